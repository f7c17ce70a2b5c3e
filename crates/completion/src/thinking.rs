//! Tells what a model thinks aloud from its answer, as the text arrives.

/// The tags that open and close a thinking block.
pub const THINKING_TAGS: [(&str, &str); 2] = [("<think>", "</think>"), ("[THINK]", "[/THINK]")];

/// Some more of a model's text.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Parts {
    pub thought: String,
    pub answer: String,
}

#[derive(Debug, Clone, Copy, Default)]
enum Place {
    #[default]
    Start,
    /// Before this closing tag.
    Thought(&'static str),
    /// In the blank lines after it.
    Gap,
    Answer,
}

/// A block counts only at the start of the text, so an answer may spell the tags. One that never closes is all thought.
#[derive(Debug, Clone, Default)]
pub struct Thinking {
    place: Place,
    /// What may yet turn out to be a tag.
    held: String,
    has_block: bool,
}

impl Thinking {
    /// For the text after a chat prompt, whose template may have opened the block.
    pub fn after(prompt: &str) -> Self {
        let open = |closing| Self { place: Place::Thought(closing), held: String::new(), has_block: true };
        Self::unclosed(prompt).map_or_else(Self::default, open)
    }

    /// The closing tag, if the prompt ends with an opening one.
    pub fn unclosed(prompt: &str) -> Option<&'static str> {
        THINKING_TAGS.iter().find(|(opening, _)| prompt.trim_end().ends_with(opening)).map(|tags| tags.1)
    }

    pub fn has_block(&self) -> bool {
        self.has_block
    }

    pub fn push(&mut self, text: &str) -> Parts {
        self.held.push_str(text);
        let (mut parts, mut rest) = (Parts::default(), self.held.as_str());
        loop {
            match self.place {
                Place::Start => {
                    let start = rest.trim_start();
                    match THINKING_TAGS.iter().find(|(opening, _)| start.starts_with(opening)) {
                        Some((opening, closing)) => {
                            (rest, self.place, self.has_block) =
                                (&start[opening.len()..], Place::Thought(closing), true)
                        }
                        None if THINKING_TAGS.iter().any(|(opening, _)| opening.starts_with(start)) => break,
                        None => self.place = Place::Answer,
                    }
                }
                Place::Thought(closing) => match rest.split_once(closing) {
                    Some((thought, after)) => (parts.thought, rest, self.place) = (thought.into(), after, Place::Gap),
                    None => {
                        let (thought, held) = rest.split_at(unfinished_match(rest, closing));
                        (parts.thought, rest) = (thought.into(), held);
                        break;
                    }
                },
                Place::Gap => {
                    rest = rest.trim_start_matches(['\r', '\n']);
                    if rest.is_empty() {
                        break;
                    }
                    self.place = Place::Answer;
                }
                Place::Answer => {
                    (parts.answer, rest) = (rest.into(), "");
                    break;
                }
            }
        }
        self.held = rest.into();
        parts
    }

    /// What was held back, once the text has ended.
    pub fn finish(&mut self) -> Parts {
        let held = std::mem::take(&mut self.held);
        match self.place {
            Place::Thought(_) => Parts { thought: held, answer: String::new() },
            _ => Parts { thought: String::new(), answer: held },
        }
    }
}

/// Where the longest end of `text` begins that more text could make into `wanted`; the text's length if none does.
pub fn unfinished_match(text: &str, wanted: &str) -> usize {
    let mut starts = text.len().saturating_sub(wanted.len())..text.len();
    starts.find(|&start| text.get(start..).is_some_and(|end| wanted.starts_with(end))).unwrap_or(text.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thought_is_never_the_answer_however_the_text_is_cut() {
        let cases = [
            ("", "\n<think>é</thin</think>\n\n  a</think>", "é</thin", "  a</think>"),
            ("", "[THINK]t[/THINK]a", "t", "a"),
            ("", "<think>void t() {}</thi", "void t() {}</thi", ""),
            ("", " <thing> <think>t</think>", "", " <thing> <think>t</think>"),
            ("", " <th", "", " <th"),
            ("assistant\n<think>\n", "t</think>\na", "t", "a"),
            ("<think>\n\n</think>\n\n", "a", "", "a"),
        ];
        for (prompt, text, thought, answer) in cases {
            let letters: Vec<_> = text.chars().collect();
            for size in 1..=letters.len() {
                let mut thinking = Thinking::after(prompt);
                let mut parts: Vec<_> =
                    letters.chunks(size).map(|run| thinking.push(&String::from_iter(run))).collect();
                parts.push(thinking.finish());
                let joined: (String, String) = parts.into_iter().map(|part| (part.thought, part.answer)).unzip();
                assert_eq!(joined, (thought.into(), answer.into()), "{text} by {size}");
            }
        }
    }
}

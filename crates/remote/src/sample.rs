//! One choice of a response, as its text arrives.

use exlong_completion::{Finish, Output, StopRule, THINKING_TAGS, Thinking};

use crate::dialect::{Api, Start};

pub(crate) struct Sample {
    /// Only in a chat.
    thinking: Option<Thinking>,
    rule: StopRule,
    answer: String,
    /// How much of the answer the stop rule wants.
    end: Option<usize>,
    pub start: Start,
    pub has_thought: bool,
    pub finish: Option<Finish>,
}

impl Sample {
    pub fn new(api: Api, start: Start, rule: StopRule) -> Self {
        let (thinking, start) =
            if api == Api::Chat { (Some(Thinking::default()), start) } else { (None, Start::Outside) };
        Self { thinking, rule, answer: String::new(), end: None, start, has_thought: false, finish: None }
    }

    /// Whether its text so far is known to be no thought.
    fn is_answering(&self) -> bool {
        self.start == Start::Outside || self.has_thought
    }

    /// Gives what is fit to show of it.
    pub fn push(&mut self, text: &str) -> String {
        let added = match &mut self.thinking {
            Some(thinking) => {
                let parts = thinking.push(text);
                self.has_thought |= !parts.thought.trim().is_empty();
                parts.answer
            }
            None => text.into(),
        };
        let shown = if self.end.is_none() && self.is_answering() { added.clone() } else { String::new() };
        let seen = self.answer.len();
        self.extend(&added);
        let is_unmarked = !self.has_thought && self.thinking.as_ref().is_some_and(|thinking| !thinking.has_block());
        if let Some(end) = is_unmarked.then(|| end_of_unopened_block(&self.answer, seen)).flatten() {
            let answer = std::mem::take(&mut self.answer);
            (self.start, self.has_thought, self.end) = (Start::Inside, true, None);
            self.extend(answer[end..].trim_start_matches(['\r', '\n']));
        }
        shown
    }

    /// By the line, so that a text that comes whole ends about where a streamed one would.
    fn extend(&mut self, text: &str) {
        for line in text.split_inclusive('\n') {
            self.answer.push_str(line);
            if self.end.is_none() && (self.rule)(&self.answer, line) {
                self.end = Some(self.answer.len());
            }
        }
    }

    /// Whether the rest would be thrown away.
    pub fn is_complete(&self) -> bool {
        self.finish.is_some() || self.end.is_some() && self.is_answering()
    }

    /// It reached the limit on tokens before its answer was whole.
    pub fn is_cut_off(&self) -> bool {
        self.finish == Some(Finish::Length) && (self.end.is_none() || self.is_all_thought())
    }

    fn is_all_thought(&self) -> bool {
        self.start == Start::Inside && !self.has_thought && self.finish == Some(Finish::Length)
    }

    pub fn into_output(mut self, tokens: Option<usize>) -> Output {
        let held = self.thinking.as_mut().map(Thinking::finish).unwrap_or_default().answer;
        self.extend(&held);
        let (length, finish) = match self.end {
            _ if self.is_all_thought() => (0, Finish::Length),
            Some(end) => (end, Finish::Stop),
            None => (self.answer.len(), self.finish.unwrap_or(Finish::Eos)),
        };
        let mut output = Output::new(self.answer[..length].into(), Vec::new(), finish);
        output.token_count = tokens;
        output
    }
}

/// Just after a closing tag that the text from `seen` on has completed. Code may spell one too, so it counts only at
/// the edge of a line and outside a fence.
fn end_of_unopened_block(text: &str, seen: usize) -> Option<usize> {
    THINKING_TAGS.iter().find_map(|(_, closing)| {
        let from = text.floor_char_boundary(seen.saturating_sub(closing.len()));
        let mut tags = text[from..].match_indices(closing).map(|(at, _)| (from + at, from + at + closing.len()));
        let is_real = |&(start, end): &(usize, usize)| {
            (text[..start].ends_with('\n') || text[end..].starts_with('\n'))
                && text[..start].matches("```").count().is_multiple_of(2)
        };
        tags.find(is_real).map(|(_, end)| end)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_draft_in_a_thought_is_not_the_answer() {
        let code = "```\ns = '''\n</think>\n'''\n```";
        let cases = [
            (Start::Outside, "<think>a;</think>\nb;\nc", Finish::Eos, "b;"),
            (Start::Unknown, "a;\n</think>\n\nb;\nc", Finish::Eos, "b;"),
            (Start::Inside, "a;</think>\nb", Finish::Length, "b"),
            (Start::Inside, "a; and then", Finish::Length, ""),
            (Start::Inside, "b;", Finish::Eos, "b;"),
            (Start::Unknown, "f(\"</think>\")", Finish::Eos, "f(\"</think>\")"),
            (Start::Unknown, code, Finish::Eos, code),
        ];
        for (start, text, finish, answer) in cases {
            for pieces in [vec![text], text.split_inclusive(|_| true).collect()] {
                let mut sample = Sample::new(Api::Chat, start, |_, added| added.contains(';'));
                for piece in pieces {
                    if !sample.is_complete() {
                        sample.push(piece);
                    }
                }
                sample.finish = Some(finish);
                assert_eq!(sample.into_output(None).text.trim(), answer, "{text}");
            }
        }
    }
}

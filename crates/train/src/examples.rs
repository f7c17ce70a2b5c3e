//! From rows to token ids, and the order in which they are learnt.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use exlong_base::digest::Digest;
use exlong_base::{Error, Progress, Result};
use exlong_completion::dataset::Row;
use exlong_engine::backend::TokenMask;
use exlong_engine::engine::{Next, Pattern};
use exlong_engine::model::{Model, TokenId, Tokenizer};

use crate::Recipe;
use crate::random::{Purpose, draw};

/// In bytes.
const NEAR: usize = 32;

/// A sequence, cut after the last position that has a loss.
pub(crate) struct Example {
    pub tokens: Vec<TokenId>,
    /// At least one, in order.
    pub labels: Vec<Label>,
}

/// The token that should follow a position.
pub(crate) struct Label {
    pub position: usize,
    pub token: TokenId,
    /// The tokens that compete with it; by default all.
    pub allowed: Option<Arc<TokenMask>>,
}

/// A row that fits the model. Its masks are large, so they are made only when it is used.
#[derive(Clone)]
pub(crate) struct Encoded {
    id: String,
    /// Rows with one answer stay on one side of a split.
    group: String,
    prompt: Vec<TokenId>,
    answer: Vec<TokenId>,
    pattern: Option<String>,
    alternatives: Vec<String>,
}

/// The rows that have an answer and have at most `most` tokens. Says how many do not.
pub(crate) fn encode(
    rows: Vec<Row>,
    source: &Path,
    model: &Model,
    most: usize,
    progress: &Progress,
) -> Result<Vec<Encoded>> {
    let (tokenizer, count) = (&model.tokenizer, rows.len());
    let end = tokenizer.end_of_turn.ok_or_else(|| Error::input(format!("{} has no EOS token", model.name)))?;
    let (mut encoded, mut unanswered, mut long) = (Vec::new(), Vec::new(), Vec::new());
    for row in rows {
        let prompt = match row.prompt() {
            Some(prompt) => tokenizer.encode(&tokenizer.marked(&prompt, model.settings.prompt_format)?),
            // As `batch` takes it.
            None => tokenizer.encode_raw(&row.instruction),
        };
        let mut answer = tokenizer.encode_text(row.answer());
        answer.extend(row.pattern.is_none().then_some(end));
        if row.answer().trim().is_empty() || prompt.is_empty() {
            unanswered.push(row.id);
        } else if prompt.len() + answer.len() > most {
            long.push(row.id);
        } else {
            let (group, Row { id, pattern, alternatives, .. }) = (row.example().to_owned(), row);
            encoded.push(Encoded { id, group, prompt, answer, pattern, alternatives });
        }
    }
    let omitted = [(unanswered, "with no `output`".to_owned()), (long, format!("of over {most} tokens"))];
    let omitted = omitted.iter().filter(|(ids, _)| !ids.is_empty());
    let omitted: Vec<_> = omitted.map(|(ids, why)| format!("{} {why}, such as '{}'", ids.len(), ids[0])).collect();
    let (source, summary) = (source.display(), omitted.join(", and "));
    if encoded.is_empty() {
        let cause = if count == 0 { "it is empty".into() } else { format!("it has {summary}") };
        return Err(Error::input(format!("{source} has no row to learn from: {cause}"))
            .with_hint("a row needs `instruction` and `output`, as `mine` writes them, within --max-tokens"));
    } else if !omitted.is_empty() {
        progress.notice(format!("of the {count} rows of {source}, leaving out {summary}"));
    }
    Ok(encoded)
}

impl Encoded {
    pub fn tokens(&self) -> usize {
        self.prompt.len() + self.answer.len()
    }

    /// A pattern's forced text may be split into other tokens than the answer was, at worst one for each byte.
    pub fn most_tokens(&self, tokenizer: &Tokenizer) -> usize {
        if self.is_scaffold() { self.prompt.len() + self.spelling(tokenizer).len() } else { self.tokens() }
    }

    fn spelling(&self, tokenizer: &Tokenizer) -> Vec<u8> {
        self.answer.iter().flat_map(|&token| tokenizer.token_bytes(token)).copied().collect()
    }

    pub fn is_scaffold(&self) -> bool {
        self.pattern.is_some()
    }

    pub fn example(&self, tokenizer: &Arc<Tokenizer>) -> Result<Example> {
        let mut example = Example { tokens: self.prompt.clone(), labels: Vec::new() };
        match &self.pattern {
            None => self.answer.iter().for_each(|&token| example.push_label(token, None)),
            Some(pattern) => self.follow(pattern, tokenizer, &mut example).map_err(|cause| {
                Error::input(format!("cannot use the `pattern` of the row '{}'", self.id)).with_source(cause)
            })?,
        }
        example.tokens.truncate(example.labels.last().map_or(0, |last| last.position + 1));
        Ok(example)
    }

    /// Goes through the answer as decoding would: forced tokens have no loss, and a draw competes within its mask.
    fn follow(&self, pattern: &str, tokenizer: &Arc<Tokenizer>, example: &mut Example) -> Result<()> {
        let mismatch = || Error::input("`output` does not match it, or leaves the model nothing to choose");
        let (text, mut guide) = (self.spelling(tokenizer), Pattern::new(pattern, tokenizer.clone())?.guide());
        let (mut rest, mut added) = (&text[..], Vec::new());
        loop {
            added = match guide.advance(&added) {
                Next::Forced(tokens) => {
                    example.tokens.extend(&tokens);
                    tokens
                }
                Next::Masked(mut mask) => {
                    let token =
                        first_token(tokenizer, rest).filter(|&token| mask.allows(token)).ok_or_else(mismatch)?;
                    let written = &text[..text.len() - rest.len()];
                    let others = self.alternatives.iter().filter_map(|other| other.as_bytes().strip_prefix(written));
                    // A difference further on than any token is long belongs to a later choice.
                    let others = others.filter(|other| other.iter().zip(rest).take(NEAR).any(|(a, b)| a != b));
                    for other in others.filter_map(|other| first_token(tokenizer, other)) {
                        if other != token {
                            Arc::make_mut(&mut mask).forbid(other);
                        }
                    }
                    example.push_label(token, Some(mask));
                    vec![token]
                }
                Next::Stop if rest.is_empty() && !example.labels.is_empty() => return Ok(()),
                Next::Stop | Next::Free => return Err(mismatch()),
            };
            for &token in &added {
                rest = rest.strip_prefix(tokenizer.token_bytes(token)).ok_or_else(mismatch)?;
            }
        }
    }
}

fn first_token(tokenizer: &Tokenizer, text: &[u8]) -> Option<TokenId> {
    tokenizer.encode_text(&String::from_utf8_lossy(text)).first().copied()
}

impl Example {
    fn push_label(&mut self, token: TokenId, allowed: Option<Arc<TokenMask>>) {
        self.labels.push(Label { position: self.tokens.len() - 1, token, allowed });
        self.tokens.push(token);
    }
}

pub(crate) struct Data {
    pub training: Vec<Encoded>,
    pub validation: Vec<Encoded>,
}

impl Data {
    /// Holds back the recipe's share of the examples, rounded down.
    pub fn split(rows: Vec<Encoded>, recipe: &Recipe) -> Self {
        let mut seen = HashSet::new();
        let groups: Vec<_> =
            rows.iter().map(|row| row.group.clone()).filter(|group| seen.insert(group.clone())).collect();
        let order = shuffled(groups.len(), |index| draw(recipe.seed, Purpose::Split, [index]));
        let held = (groups.len() as f64 * recipe.validation_share) as usize;
        let held: HashSet<_> = order[..held].iter().map(|&index| &groups[index]).collect();
        let (validation, training) = rows.into_iter().partition(|row| held.contains(&row.group));
        Self { training, validation }
    }

    pub fn steps(&self, recipe: &Recipe) -> usize {
        recipe.steps.unwrap_or(recipe.epochs * self.training.len().div_ceil(recipe.batch))
    }

    /// The rows of the step that follows `done` others. Each epoch has its own order, and may end with a short batch.
    pub fn batch(&self, recipe: &Recipe, done: usize) -> Vec<&Encoded> {
        let count = self.training.len();
        let (epoch, step) = (done / count.div_ceil(recipe.batch), done % count.div_ceil(recipe.batch));
        let order = shuffled(count, |index| draw(recipe.seed, Purpose::Order, [epoch, index]));
        let places = step * recipe.batch..count.min((step + 1) * recipe.batch);
        order[places].iter().map(|&index| &self.training[index]).collect()
    }

    pub fn all(&self) -> impl Iterator<Item = &Encoded> {
        self.training.iter().chain(&self.validation)
    }

    pub fn stamp(&self, digest: &mut Digest) {
        for row in &self.training {
            [&row.prompt, &row.answer].into_iter().for_each(|ids| digest.add_part(bytemuck::cast_slice::<_, u8>(ids)));
            digest.add_part(row.pattern.as_deref().unwrap_or_default());
            row.alternatives.iter().for_each(|other| digest.add_part(other));
        }
    }
}

fn shuffled(count: usize, key: impl Fn(usize) -> u64) -> Vec<usize> {
    let mut order: Vec<_> = (0..count).collect();
    order.sort_by_cached_key(|&index| key(index));
    order
}

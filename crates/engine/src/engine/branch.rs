//! A sequence of tokens with its KV blocks, and the samples that have so far agreed on it.

use std::sync::Arc;

use exlong_completion::{Finish, Techniques, Ticket};

use super::blocks::{NodeId, Pool};
use super::draft::{Guess, PairIndex};
use super::guide::{Guide, Next};
use crate::backend::{BlockId, Sampling, TokenMask};
use crate::model::TokenId;

/// What all branches of a job have in common.
#[derive(Debug, Clone, Copy)]
pub(super) struct Terms {
    pub ticket: Ticket,
    pub prompt_tokens: usize,
    pub most_new: usize,
    pub sampling: Sampling,
    pub ignore_eos: bool,
    pub streams: bool,
    pub scores: Option<usize>,
    pub techniques: Techniques,
}

pub(super) struct Sample {
    pub number: usize,
    pub key: u64,
    pub guide: Option<Box<dyn Guide>>,
    /// For its next draw.
    pub mask: Option<Arc<TokenMask>>,
}

impl Sample {
    /// Tells the guide of `added[from..]`, and adds what it forces, up to `room` tokens in all.
    pub fn consult(&mut self, added: &mut Vec<TokenId>, mut from: usize, room: usize) -> Option<Finish> {
        self.mask = None;
        while let Some(guide) = &mut self.guide {
            match guide.advance(&added[from..]) {
                Next::Stop => return Some(Finish::Stop),
                Next::Masked(mask) => {
                    self.mask = Some(mask);
                    break;
                }
                Next::Forced(tokens) if !tokens.is_empty() => {
                    from = added.len();
                    added.extend(tokens);
                    if added.len() > room {
                        added.truncate(room);
                        break;
                    }
                }
                Next::Free | Next::Forced(_) => break,
            }
        }
        (added.len() >= room).then_some(Finish::Length)
    }
}

/// A branch's part in the step that is being run.
#[derive(Debug, Clone, Copy)]
pub(super) struct Turn {
    /// Its rows, apart from the draft.
    pub known: usize,
    pub drafted: usize,
    /// Where its draws begin, if its rows reach its last token. Each row from there on has one for each sample.
    pub first_draw: Option<usize>,
    pub guess: Option<Guess>,
}

pub(super) struct Branch {
    pub terms: Terms,
    /// The prompt and the output so far.
    pub tokens: Vec<TokenId>,
    pub samples: Vec<Sample>,
    /// How many of `tokens` are in the KV cache; never the last.
    pub computed: usize,
    /// The blocks of those. During a step they are lent to its span.
    pub blocks: Vec<BlockId>,
    /// How many of `blocks` are in the prefix tree, and the node of the last of them.
    pub published: usize,
    pub node: NodeId,
    pub index: PairIndex,
    /// The steps in which it drew.
    pub steps: usize,
    pub turn: Option<Turn>,
}

impl Branch {
    pub fn new(terms: Terms, tokens: Vec<TokenId>, samples: Vec<Sample>) -> Self {
        Self {
            terms,
            tokens,
            samples,
            computed: 0,
            blocks: Vec::new(),
            published: 0,
            node: NodeId::ROOT,
            index: PairIndex::default(),
            steps: 0,
            turn: None,
        }
    }

    /// The same sequence on the same blocks, for other samples.
    pub fn fork(&self, samples: Vec<Sample>, pool: &mut Pool) -> Self {
        self.blocks.iter().for_each(|&block| pool.hold(block));
        Self { tokens: self.tokens.clone(), samples, blocks: self.blocks.clone(), index: self.index.clone(), ..*self }
    }

    pub fn written(&self) -> usize {
        self.tokens.len() - self.terms.prompt_tokens
    }

    /// How many more tokens it may write.
    pub fn room(&self) -> usize {
        self.terms.most_new - self.written()
    }

    pub fn pending(&self) -> usize {
        self.tokens.len() - self.computed
    }

    /// The blocks in the tree that hold its beginning, and the node of the last. The last token is left to run.
    pub fn cached_prefix(&self, pool: &Pool, block_tokens: usize) -> (Vec<BlockId>, NodeId) {
        let (mut blocks, mut node) = (Vec::new(), NodeId::ROOT);
        if self.terms.techniques.prefix_tree {
            for tokens in self.tokens[..self.tokens.len() - 1].chunks_exact(block_tokens) {
                let Some(child) = pool.find(node, tokens) else { break };
                blocks.push(child.0);
                node = child.1;
            }
        }
        (blocks, node)
    }

    /// Puts the full blocks among its first `end` tokens in the tree. A block with a twin there is given up for
    /// the twin, but only once it is computed, since the coming step may still write to it.
    pub fn publish(&mut self, end: usize, pool: &mut Pool, block_tokens: usize) {
        while self.terms.techniques.prefix_tree && (self.published + 1) * block_tokens <= end {
            let start = self.published * block_tokens;
            let tokens = &self.tokens[start..start + block_tokens];
            let own = &mut self.blocks[self.published];
            if let Some(node) = pool.insert(self.node, tokens, *own) {
                self.node = node;
            } else if let Some((twin, node)) = pool.find(self.node, tokens)
                && start + block_tokens <= self.computed
            {
                pool.hold(twin);
                pool.release(&[std::mem::replace(own, twin)]);
                self.node = node;
            } else {
                break;
            }
            self.published += 1;
        }
    }

    /// Gives up every block. What was published may still be there when the branch runs again.
    pub fn release(&mut self, pool: &mut Pool) {
        pool.release(&std::mem::take(&mut self.blocks));
        (self.computed, self.published, self.node) = (0, 0, NodeId::ROOT);
    }
}

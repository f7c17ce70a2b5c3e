//! Who holds each block of the KV cache, and the prefix tree through which full blocks are shared.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};

use exlong_base::digest::mix;

use crate::backend::BlockId;
use crate::model::TokenId;

/// A place in the prefix tree. Numbers are never reused, so nothing under an evicted node can be found again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct NodeId(u64);

impl NodeId {
    pub const ROOT: Self = Self(0);
}

struct Node {
    id: NodeId,
    parent: NodeId,
    digest: u64,
}

#[derive(Default)]
struct Block {
    holders: u32,
    /// How many of the holders are only copies from it in the coming step.
    pins: u32,
    node: Option<Node>,
    /// Its key in `Pool::idle`, while it is there.
    idle_since: u64,
}

pub(super) struct Pool {
    block_tokens: usize,
    capacity: usize,
    /// With this many idle blocks, the oldest is reused rather than one that has never been written.
    most_idle: usize,
    /// The blocks that have ever been handed out.
    blocks: Vec<Block>,
    /// `block_tokens` for each of `blocks`; meaningful for those in the tree.
    tokens: Vec<TokenId>,
    free: Vec<BlockId>,
    /// Blocks in the tree that nobody holds, oldest first.
    idle: BTreeMap<u64, BlockId>,
    /// The tree's edges, by the digest of the parent and the child's tokens.
    children: HashMap<u64, BlockId>,
    pinned: Vec<BlockId>,
    clock: u64,
}

impl Pool {
    pub fn new(capacity: usize, block_tokens: usize, most_idle: usize) -> Self {
        Self {
            block_tokens,
            capacity,
            most_idle,
            blocks: Vec::new(),
            tokens: Vec::new(),
            free: Vec::new(),
            idle: BTreeMap::new(),
            children: HashMap::new(),
            pinned: Vec::new(),
            clock: 0,
        }
    }

    /// How many blocks `allocate` can give.
    pub fn available(&self) -> usize {
        self.capacity - self.blocks.len() + self.free.len() + self.idle.len()
    }

    /// Panics if none is available.
    pub fn allocate(&mut self) -> BlockId {
        let block = self.free.pop().unwrap_or_else(|| {
            if self.blocks.len() == self.capacity || self.idle.len() > self.most_idle {
                return self.evict();
            }
            self.blocks.push(Block::default());
            self.tokens.resize(self.blocks.len() * self.block_tokens, 0);
            (self.blocks.len() - 1) as BlockId
        });
        self.blocks[block as usize].holders = 1;
        block
    }

    fn evict(&mut self) -> BlockId {
        let (_, block) = self.idle.pop_first().expect("a block is available");
        let node = self.blocks[block as usize].node.take().expect("an idle block is in the tree");
        self.children.remove(&node.digest);
        block
    }

    pub fn hold(&mut self, id: BlockId) {
        let block = &mut self.blocks[id as usize];
        if block.holders == 0 {
            self.idle.remove(&block.idle_since);
        }
        block.holders += 1;
    }

    /// Lets go of a sequence's blocks, the last first, so that leaves are evicted before their ancestors.
    pub fn release(&mut self, ids: &[BlockId]) {
        for &id in ids.iter().rev() {
            let block = &mut self.blocks[id as usize];
            block.holders -= 1;
            if block.holders == 0 && block.node.is_none() {
                self.free.push(id);
            } else if block.holders == 0 {
                self.clock += 1;
                block.idle_since = self.clock;
                self.idle.insert(self.clock, id);
            }
        }
    }

    /// Turns a hold into a pin, which keeps the source of a copy intact until `unpin_all`.
    pub fn pin(&mut self, id: BlockId) {
        self.blocks[id as usize].pins += 1;
        self.pinned.push(id);
    }

    pub fn unpin_all(&mut self) {
        while let Some(id) = self.pinned.pop() {
            self.blocks[id as usize].pins -= 1;
            self.release(&[id]);
        }
    }

    /// Whether its holder may write to it without harming another sequence or the tree.
    pub fn is_writable(&self, id: BlockId) -> bool {
        let block = &self.blocks[id as usize];
        block.holders - block.pins == 1 && block.node.is_none()
    }

    pub fn is_idle(&self, id: BlockId) -> bool {
        self.blocks[id as usize].holders == 0
    }

    /// The child of `parent` that holds `tokens`.
    pub fn find(&self, parent: NodeId, tokens: &[TokenId]) -> Option<(BlockId, NodeId)> {
        let &block = self.children.get(&digest(parent, tokens))?;
        let node = self.blocks[block as usize].node.as_ref()?;
        let stored = &self.tokens[block as usize * self.block_tokens..][..self.block_tokens];
        (node.parent == parent && stored == tokens).then_some((block, node.id))
    }

    /// Puts a full block in the tree, unless it is there already or its place is taken.
    pub fn insert(&mut self, parent: NodeId, tokens: &[TokenId], id: BlockId) -> Option<NodeId> {
        let digest = digest(parent, tokens);
        let block = &mut self.blocks[id as usize];
        let (Entry::Vacant(place), None) = (self.children.entry(digest), &block.node) else { return None };
        place.insert(id);
        self.clock += 1;
        block.node = Some(Node { id: NodeId(self.clock), parent, digest });
        self.tokens[id as usize * self.block_tokens..][..self.block_tokens].copy_from_slice(tokens);
        Some(NodeId(self.clock))
    }
}

fn digest(parent: NodeId, tokens: &[TokenId]) -> u64 {
    let sum = tokens.iter().fold(0u64, |sum, &token| sum.wrapping_mul(0x100_0000_01b3).wrapping_add(token.into()));
    mix(sum, parent.0)
}

//! CodeBLEU's data flow: for each word of some code, the words that its value comes from.
//!
//! It goes by spelling alone, so a method's name or a literal is a word as much as a variable is.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use tree_sitter::Node;

/// Each loop is read twice, so nested loops take exponential time.
const MAX_STEPS: usize = 200_000;

/// A word's place in the text.
type Place = (usize, usize);
/// The places at which each name may last have got its value.
type Definitions<'a> = HashMap<&'a str, BTreeSet<Place>>;

#[derive(Default)]
struct Edge {
    is_computed: bool,
    sources: BTreeSet<Place>,
}

struct Reader<'a> {
    text: &'a str,
    edges: BTreeMap<Place, Edge>,
    definitions: Definitions<'a>,
    steps_left: usize,
}

/// The edges in source order, with names replaced by the order of their first use. `None` if they cannot be had.
pub(super) fn data_flow(text: &str, root: Node) -> Option<Vec<String>> {
    let mut reader = Reader { text, edges: BTreeMap::new(), definitions: HashMap::new(), steps_left: MAX_STEPS };
    reader.read(root)?;
    let sources: BTreeSet<_> = reader.edges.values().flat_map(|edge| &edge.sources).collect();
    let mut numbers = HashMap::new();
    let mut number = |place: &Place| {
        let next = numbers.len();
        *numbers.entry(reader.spelling(*place)).or_insert(next)
    };
    let connected = reader.edges.iter().filter(|(place, edge)| !edge.sources.is_empty() || sources.contains(place));
    let edges = connected.map(|(place, edge)| {
        let from: BTreeSet<_> = edge.sources.iter().map(&mut number).collect();
        format!("{} {} {from:?}", number(place), edge.is_computed)
    });
    Some(edges.collect())
}

fn children(node: Node) -> Vec<Node> {
    node.children(&mut node.walk()).collect()
}

fn is_token(node: Node) -> bool {
    node.child_count() == 0 || matches!(node.kind(), "string_literal" | "character_literal")
}

impl<'a> Reader<'a> {
    fn spelling(&self, (start, end): Place) -> &'a str {
        self.text.get(start..end).unwrap_or_default()
    }

    /// The tokens below a node, less keywords and punctuation.
    fn words(&self, node: Node) -> Vec<Place> {
        let place = (node.start_byte(), node.end_byte());
        match is_token(node) {
            true => Vec::from_iter((node.kind() != self.spelling(place)).then_some(place)),
            false => children(node).into_iter().flat_map(|child| self.words(child)).collect(),
        }
    }

    fn read(&mut self, node: Node) -> Option<()> {
        self.steps_left = self.steps_left.checked_sub(1)?;
        let field = |name| node.child_by_field_name(name);
        match node.kind() {
            _ if is_token(node) => self.words(node).into_iter().for_each(|word| self.mention(word, node.kind())),
            "variable_declarator" => self.assign(field("name")?, field("value"), false)?,
            "assignment_expression" => self.assign(field("left")?, Some(field("right")?), true)?,
            "update_expression" => self.define(&self.words(node), &self.words(node), true),
            "if_statement" => self.branch(node)?,
            "for_statement" => {
                let parts = children(node);
                let repeated = parts.iter().skip_while(|part| part.kind() != "local_variable_declaration").skip(1);
                parts.iter().chain(repeated).try_for_each(|&part| self.read(part))?;
            }
            "enhanced_for_statement" => (0..2).try_for_each(|_| {
                self.assign(field("name")?, Some(field("value")?), true)?;
                self.read(field("body")?)
            })?,
            "while_statement" => children(node).repeat(2).into_iter().try_for_each(|part| self.read(part))?,
            _ => children(node).into_iter().try_for_each(|part| self.read(part))?,
        }
        Some(())
    }

    /// The first mention of a name defines it.
    fn mention(&mut self, word: Place, kind: &str) {
        let (name, edge) = (self.spelling(word), self.edges.entry(word).or_default());
        match self.definitions.get(name) {
            Some(places) => edge.sources.extend(places),
            None if kind == "identifier" => drop(self.definitions.insert(name, BTreeSet::from([word]))),
            None => {}
        }
    }

    fn assign(&mut self, target: Node, value: Option<Node>, is_computed: bool) -> Option<()> {
        value.map_or(Some(()), |value| self.read(value))?;
        let (targets, sources) = (self.words(target), value.map(|value| self.words(value)).unwrap_or_default());
        if value.is_none() {
            self.edges.extend(targets.iter().map(|&word| (word, Edge::default())));
        }
        self.define(&targets, &sources, is_computed);
        Some(())
    }

    fn define(&mut self, targets: &[Place], sources: &[Place], is_computed: bool) {
        self.steps_left = self.steps_left.saturating_sub(targets.len() * sources.len());
        for &target in targets.iter().filter(|_| self.steps_left > 0) {
            if !sources.is_empty() {
                let edge = self.edges.entry(target).or_default();
                edge.is_computed = is_computed;
                edge.sources.extend(sources);
            }
            self.definitions.insert(self.spelling(target), BTreeSet::from([target]));
        }
    }

    /// Afterwards a name may have its value from any branch, or from before.
    fn branch(&mut self, statement: Node) -> Option<()> {
        let (before, parts) = (self.definitions.clone(), children(statement));
        let first_other = parts.iter().position(|part| matches!(part.kind(), "else" | "if_statement"));
        let (taken, others) = parts.split_at(first_other.unwrap_or(parts.len()));
        let mut after = before.clone();
        for branch in std::iter::once(taken).chain(others.chunks(1)) {
            branch.iter().try_for_each(|&part| self.read(part))?;
            for (name, places) in std::mem::replace(&mut self.definitions, before.clone()) {
                after.entry(name).or_default().extend(places);
            }
        }
        self.definitions = after;
        Some(())
    }
}

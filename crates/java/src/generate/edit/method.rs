//! One method on its own, parsed so that it can be rewritten.

use std::ops::Range;

use tree_sitter::Node;

use crate::analysis::syntax::{NodeExt, Syntax};
use crate::analysis::text::{Edit, edited};

/// Makes a method a file, and leaves its lines' numbers as they are.
const WRAPPER: &str = "class $ { ";
const END: &str = "\n}";

pub(crate) struct ParsedMethod {
    /// Of a class with the method in it. The offsets of nodes and edits are those of this text.
    pub syntax: Syntax,
}

impl ParsedMethod {
    /// Where the method starts in the text of `syntax`.
    pub(super) const OFFSET: usize = WRAPPER.len();

    /// The error says why the text is no method.
    pub fn new(method: &str) -> Result<Self, String> {
        let syntax = Syntax::parse(format!("{WRAPPER}{method}{END}"))?;
        let last = syntax.node(&syntax.classes[0]).members().pop();
        match last.is_some_and(|last| last.kind() == "method_declaration" && last.field("body").is_some()) {
            true => Ok(Self { syntax }),
            false => Err("it has no method".into()),
        }
    }

    pub fn node(&self) -> Node<'_> {
        self.syntax.node(&self.syntax.classes[0]).members().pop().expect("`new` found it")
    }

    fn range_of(&self, field: &str) -> Range<usize> {
        self.node().field(field).expect("every method has it").byte_range()
    }

    pub fn name(&self) -> &str {
        &self.syntax.text[self.range_of("name")]
    }

    /// Those of its body, and none within them.
    pub fn statements(&self) -> Vec<Node<'_>> {
        self.node().field("body").map(NodeExt::parts).unwrap_or_default()
    }

    /// The method's text after `edits`.
    pub fn edited(&self, edits: &[Edit]) -> String {
        let text = edited(&self.syntax.text, edits);
        text[WRAPPER.len()..text.len() - END.len()].to_owned()
    }

    pub fn renaming(&self, name: &str) -> Edit {
        Edit { range: self.range_of("name"), text: name.into() }
    }

    pub fn renamed(&self, name: &str) -> String {
        self.edited(&[self.renaming(name)])
    }

    /// Makes `exception` all that it declares.
    pub fn declaring(&self, exception: &str) -> Edit {
        let start = self.range_of("parameters").end;
        let end = self.node().part("throws").map_or(start, |clause| clause.end_byte());
        Edit { range: start..end, text: format!(" throws {exception}") }
    }

    /// Its `public`, or whichever keyword comes first.
    pub fn keyword(&self) -> Option<Node<'_>> {
        let modifiers = self.node().part("modifiers")?;
        modifiers.parts().into_iter().find(|child| matches!(child.kind(), "visibility" | "modifier"))
    }

    /// Adds or removes `public`, if it is not as wanted.
    pub fn making_public(&self, is_public: bool) -> Option<Edit> {
        let result = self.range_of("type").start;
        match (self.keyword(), is_public) {
            (None, true) => Some(Edit::insert(result, "public ")),
            (Some(keyword), false) => Some(Edit { range: keyword.start_byte()..result, text: String::new() }),
            _ => None,
        }
    }

    /// Each name that is not after a dot: of a type, a variable or a method that is called.
    pub fn simple_names(&self) -> impl Iterator<Item = Node<'_>> {
        let own = self.range_of("name");
        self.node()
            .descendants()
            .map(|(node, _)| node)
            .filter(move |&node| is_simple_name(node) && node.byte_range() != own)
    }
}

pub(super) fn is_simple_name(node: Node) -> bool {
    matches!(node.kind(), "identifier" | "type_identifier")
        && !node.prev_sibling().is_some_and(|before| matches!(before.kind(), "." | "::"))
}

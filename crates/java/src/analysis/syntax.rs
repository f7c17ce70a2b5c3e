//! Parsing with tree-sitter, and small helpers for its nodes.

use std::ops::{ControlFlow, Range};

use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

/// Deeper syntax trees are refused, so that every recursive pass fits its stack.
pub(crate) const MAX_NESTING: usize = 2000;
/// Recovery from errors can take quadratic time. Each unit is about a hundred parser steps.
const MAX_RECOVERY_WORK: usize = 2000;

/// A text that parsed without error.
pub(crate) struct Syntax {
    pub text: String,
    tree: Tree,
    /// The declarations of all classes, local and anonymous ones too, in source order.
    pub classes: Vec<Range<usize>>,
    /// Every `throw` statement.
    pub throws: Vec<Position>,
    /// It has a method outside any class, which makes all of it a class that no other file can name.
    pub is_compact: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Default)]
pub(crate) struct Position {
    pub offset: u32,
    /// From 1.
    pub line: u32,
}

impl Syntax {
    /// The error says why the text cannot be used.
    pub fn parse(text: String) -> Result<Self, String> {
        let tree = parse_tree(text.as_bytes())?;
        if tree.root_node().has_error() {
            return Err(format!("syntax error on line {}", first_error(tree.root_node()).position().line));
        }
        let (mut classes, mut throws) = (Vec::new(), Vec::new());
        for (node, depth) in tree.root_node().descendants() {
            if depth > MAX_NESTING {
                return Err(format!("line {} is nested more than {MAX_NESTING} levels deep", node.position().line));
            }
            match node.kind() {
                "throw_statement" => throws.push(node.position()),
                "object_creation_expression" | "enum_constant" if node.part("class_body").is_some() => {
                    classes.push(node.byte_range());
                }
                kind if is_class_declaration(kind) => classes.push(node.byte_range()),
                _ => {}
            }
        }
        let is_compact = tree.root_node().part("method_declaration").is_some();
        Ok(Self { text, tree, classes, throws, is_compact })
    }

    pub fn root(&self) -> Node<'_> {
        self.tree.root_node()
    }

    /// The smallest node that covers `span`.
    pub fn node(&self, span: &Range<usize>) -> Node<'_> {
        self.root().descendant_for_byte_range(span.start, span.end).unwrap_or(self.root())
    }

    /// The method call whose name starts here.
    pub fn invocation_at(&self, at: Position) -> Option<Node<'_>> {
        let name = self.node(&(at.offset as usize..at.offset as usize + 1));
        name.parent().filter(|call| call.kind() == "method_invocation" && call.field("name") == Some(name))
    }

    pub fn text_of(&self, node: Node) -> &str {
        &self.text[node.byte_range()]
    }

    /// The text of a child, or nothing.
    pub fn field_text(&self, node: Node, field: &str) -> &str {
        node.field(field).map_or("", |child| self.text_of(child))
    }

    /// A dotted name without the spaces, comments and annotations within it.
    pub fn dotted_name(&self, node: Node) -> String {
        match node.kind() {
            "scoped_identifier" | "scoped_type_identifier" | "generic_type" => {
                let parts =
                    node.parts().into_iter().filter(|p| p.kind().ends_with("identifier") || p.kind() == "generic_type");
                parts.map(|part| self.dotted_name(part)).collect::<Vec<_>>().join(".")
            }
            _ => self.text_of(node).to_owned(),
        }
    }

    /// The simple names of a declaration's annotations.
    pub fn annotations(&self, declaration: Node) -> Vec<&str> {
        let modifiers = declaration.part("modifiers").map(NodeExt::parts).unwrap_or_default();
        let names = modifiers.into_iter().filter_map(|annotation| annotation.field("name"));
        names.filter_map(|name| self.text_of(name).rsplit('.').next()).collect()
    }
}

pub(crate) fn is_class_declaration(kind: &str) -> bool {
    matches!(
        kind,
        "class_declaration"
            | "interface_declaration"
            | "enum_declaration"
            | "record_declaration"
            | "annotation_type_declaration"
    )
}

fn parse_tree(text: &[u8]) -> Result<Tree, String> {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_java_orchard::LANGUAGE.into()).expect("the grammar suits this tree-sitter");
    let (mut recovery_work, mut first_error) = (0, None);
    let mut watch = |state: &ParseState| {
        if state.has_error() {
            first_error.get_or_insert(state.current_byte_offset());
            recovery_work += 1;
        }
        if recovery_work > MAX_RECOVERY_WORK { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let options = ParseOptions::new().progress_callback(&mut watch);
    let tree = parser.parse_with_options(&mut |at, _| text.get(at..).unwrap_or_default(), None, Some(options));
    tree.ok_or_else(|| {
        let lines = text.iter().take(first_error.unwrap_or(0)).filter(|&&byte| byte == b'\n').count();
        format!("syntax errors from about line {}", lines + 1)
    })
}

fn first_error(mut node: Node) -> Node {
    while let Some(child) = node.children(&mut node.walk()).find(Node::has_error) {
        node = child;
    }
    node
}

pub(crate) trait NodeExt<'t>: Sized {
    fn field(self, name: &str) -> Option<Node<'t>>;
    fn fields(self, name: &str) -> Vec<Node<'t>>;
    /// The named children, without comments.
    fn parts(self) -> Vec<Node<'t>>;
    /// The first child of a kind, which may be a keyword.
    fn part(self, kind: &str) -> Option<Node<'t>>;
    /// The node and all below it, in source order, each with its depth.
    fn descendants(self) -> impl Iterator<Item = (Node<'t>, usize)>;
    fn position(self) -> Position;
    /// The members of a class declaration, an anonymous class or an enum constant.
    fn members(self) -> Vec<Node<'t>>;
}

impl<'t> NodeExt<'t> for Node<'t> {
    fn field(self, name: &str) -> Option<Node<'t>> {
        self.child_by_field_name(name)
    }

    fn fields(self, name: &str) -> Vec<Node<'t>> {
        self.children_by_field_name(name, &mut self.walk())
            .filter(|child| child.is_named() && !child.is_extra())
            .collect()
    }

    fn parts(self) -> Vec<Node<'t>> {
        self.named_children(&mut self.walk()).filter(|child| !child.is_extra()).collect()
    }

    fn part(self, kind: &str) -> Option<Node<'t>> {
        self.children(&mut self.walk()).find(|child| child.kind() == kind)
    }

    fn descendants(self) -> impl Iterator<Item = (Node<'t>, usize)> {
        let (mut cursor, mut depth) = (self.walk(), 0);
        std::iter::once((self, 0)).chain(std::iter::from_fn(move || {
            if cursor.goto_first_child() {
                depth += 1;
            } else {
                while !cursor.goto_next_sibling() {
                    cursor.goto_parent().then_some(())?;
                    depth -= 1;
                }
            }
            Some((cursor.node(), depth))
        }))
    }

    fn position(self) -> Position {
        Position { offset: self.start_byte() as u32, line: self.start_position().row as u32 + 1 }
    }

    fn members(self) -> Vec<Node<'t>> {
        let body = self.field("body").or_else(|| self.part("class_body"));
        let members = body.map(NodeExt::parts).unwrap_or_default().into_iter();
        members.flat_map(|m| if m.kind() == "enum_body_declarations" { m.parts() } else { vec![m] }).collect()
    }
}

/// A declaration as it reads from column 0, with leading tabs as four spaces.
pub(crate) fn dedented(text: &str, span: &Range<usize>) -> String {
    let width = |line: &str| {
        line.chars()
            .map_while(|c| match c {
                ' ' => Some(1),
                '\t' => Some(4),
                _ => None,
            })
            .sum::<usize>()
    };
    let margin = width(text[..span.start].rsplit('\n').next().unwrap_or(""));
    let lines = text[span.clone()].split('\n').map(|line| match line.trim_start_matches([' ', '\t']) {
        "" => String::new(),
        code => " ".repeat(width(line).saturating_sub(margin)) + code,
    });
    lines.collect::<Vec<_>>().join("\n")
}

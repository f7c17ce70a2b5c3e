//! Static types.

use std::sync::Arc;

use tree_sitter::Node;

use super::{ClassId, Name};
use crate::analysis::syntax::{NodeExt, Syntax};

/// In the order of widening, but for `Boolean` and `Char`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Primitive {
    Boolean,
    Byte,
    Short,
    Char,
    Int,
    Long,
    Float,
    Double,
}

impl Primitive {
    /// Each with its keyword and its wrapper class.
    pub const ALL: [(Self, &str, &str); 8] = [
        (Self::Boolean, "boolean", "Boolean"),
        (Self::Byte, "byte", "Byte"),
        (Self::Short, "short", "Short"),
        (Self::Char, "char", "Character"),
        (Self::Int, "int", "Integer"),
        (Self::Long, "long", "Long"),
        (Self::Float, "float", "Float"),
        (Self::Double, "double", "Double"),
    ];

    pub fn keyword(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    pub fn wrapper(self) -> &'static str {
        Self::ALL[self as usize].2
    }

    pub fn widens_to(self, other: Self) -> bool {
        self == other || (self < other && self != Self::Boolean && other != Self::Char)
    }

    pub fn is_floating(self) -> bool {
        self >= Self::Float
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Type {
    Primitive(Primitive),
    /// A class of the project or the JDK, with its type arguments.
    Class(ClassId, Arc<[Type]>),
    /// A name that is not resolved: not yet, or never, as for a class of a library.
    Named(Name, Arc<[Type]>),
    Array(Arc<Type>),
    /// A type variable and its erased bound.
    Variable(Name, Arc<Type>),
    Extends(Arc<Type>),
    Super(Arc<Type>),
    /// A lambda with so many parameters, or a method reference.
    Function(Option<usize>),
    Null,
    Void,
    Unknown,
}

impl Type {
    pub const BOOLEAN: Self = Self::Primitive(Primitive::Boolean);
    pub const INT: Self = Self::Primitive(Primitive::Int);

    pub fn raw(class: ClassId) -> Self {
        Self::Class(class, Arc::default())
    }

    /// A primitive type, `void`, or a name to be resolved.
    pub fn named(name: &str) -> Self {
        match Primitive::ALL.iter().find(|(_, keyword, _)| *keyword == name) {
            Some(&(primitive, ..)) => Self::Primitive(primitive),
            None if name == "void" => Self::Void,
            None => Self::Named(name.into(), Arc::default()),
        }
    }

    /// The type as it is written, with no name resolved.
    pub fn read(syntax: &Syntax, node: Node) -> Self {
        let inner = |node: Option<Node>| node.map_or(Self::Unknown, |node| Self::read(syntax, node));
        match node.kind() {
            "array_type" => inner(node.field("element")).with_dimensions(node.field("dimensions")),
            "annotated_type" => inner(node.parts().pop()),
            "generic_type" => {
                let arguments = node.part("type_arguments").map(NodeExt::parts).unwrap_or_default();
                Self::Named(
                    syntax.dotted_name(node).into(),
                    arguments.into_iter().map(|a| Self::read(syntax, a)).collect(),
                )
            }
            "wildcard" if node.part("super").is_some() => Self::Super(inner(node.parts().pop()).into()),
            "wildcard" if node.part("extends").is_some() => Self::Extends(inner(node.parts().pop()).into()),
            "wildcard" => Self::Extends(Self::named("java.lang.Object").into()),
            _ => Self::named(&syntax.dotted_name(node)),
        }
    }

    pub fn with_dimensions(self, dimensions: Option<Node>) -> Self {
        let count = dimensions.map_or(0, |node| node.children(&mut node.walk()).filter(|c| c.kind() == "[").count());
        (0..count.min(255)).fold(self, |element, _| element.array())
    }

    pub fn array(self) -> Self {
        Self::Array(self.into())
    }

    /// What a value of this type is known to be: the bound of a variable or a wildcard.
    pub fn upper(&self) -> &Self {
        match self {
            Self::Variable(_, bound) | Self::Extends(bound) | Self::Super(bound) => bound.upper(),
            other => other,
        }
    }

    pub fn class(&self) -> Option<ClassId> {
        if let Self::Class(class, _) = self.upper() { Some(*class) } else { None }
    }

    pub fn element(&self) -> Option<&Self> {
        if let Self::Array(element) = self.upper() { Some(element) } else { None }
    }

    pub fn primitive(&self) -> Option<Primitive> {
        if let Self::Primitive(primitive) = self { Some(*primitive) } else { None }
    }

    pub fn arguments(&self) -> &[Self] {
        if let Self::Class(_, arguments) | Self::Named(_, arguments) = self.upper() { arguments } else { &[] }
    }

    pub fn erased(&self) -> Self {
        match self.upper() {
            Self::Class(class, _) => Self::raw(*class),
            Self::Named(name, _) => Self::Named(name.clone(), Arc::default()),
            Self::Array(element) => element.erased().array(),
            other => other.clone(),
        }
    }

    /// Replaces, from the outside in, each part for which `replace` has something.
    pub fn rewrite(&self, replace: &impl Fn(&Self) -> Option<Self>) -> Self {
        let all = |types: &[Self]| types.iter().map(|ty| ty.rewrite(replace)).collect();
        replace(self).unwrap_or_else(|| match self {
            Self::Class(class, arguments) if !arguments.is_empty() => Self::Class(*class, all(arguments)),
            Self::Named(name, arguments) => Self::Named(name.clone(), all(arguments)),
            Self::Array(element) => element.rewrite(replace).array(),
            Self::Extends(bound) => Self::Extends(bound.rewrite(replace).without_wildcard().into()),
            Self::Super(bound) => Self::Super(bound.rewrite(replace).without_wildcard().into()),
            other => other.clone(),
        })
    }

    pub fn without_wildcard(self) -> Self {
        if let Self::Extends(bound) | Self::Super(bound) = self { (*bound).clone() } else { self }
    }

    pub fn substitute(&self, bindings: &[(Name, Self)]) -> Self {
        self.rewrite(&|ty| match ty {
            Self::Variable(name, _) => bindings.iter().find(|(bound, _)| bound == name).map(|(_, ty)| ty.clone()),
            _ => None,
        })
    }

    /// Whether `test` holds for the type or for any part of it.
    pub fn any(&self, test: &mut impl FnMut(&Self) -> bool) -> bool {
        test(self)
            || match self {
                Self::Class(_, arguments) | Self::Named(_, arguments) => arguments.iter().any(|ty| ty.any(test)),
                Self::Array(inner) | Self::Extends(inner) | Self::Super(inner) => inner.any(test),
                _ => false,
            }
    }
}

//! Reads the declarations of one file. The names in their types are resolved once all files are in.

use std::collections::HashMap;

use tree_sitter::Node;

use super::lombok::{Generator, marked_parameters, null_checks};
use super::{
    Access, CONSTRUCTOR, Class, ClassId, ClassKind, Field, FileId, Method, Modifiers, Parameter, STATIC_INITIALIZER,
    Symbols, Type,
};
use crate::analysis::source::SourceFile;
use crate::analysis::syntax::{NodeExt, Position, Syntax, is_class_declaration};

impl Symbols {
    pub(super) fn declare_file(&mut self, id: FileId, file: &SourceFile) {
        let (mut all, mut around) = (Vec::new(), Vec::<ClassId>::new());
        let mut local_counts = HashMap::new();
        for span in &file.syntax.classes {
            let node = file.syntax.node(span);
            around.retain(|&outer| self[outer].span.end >= span.end);
            // A class in the arguments of an anonymous class is not inside its body.
            let outer = around.iter().rev().copied().find(|&outer| self[outer].body_start <= span.start);
            let mut class = self.read_class(id, file, node, outer);
            class.binary_name = match outer {
                Some(outer) if class.is_local => {
                    let count = local_counts.entry((outer, class.name.clone())).and_modify(|n| *n += 1).or_insert(1);
                    format!("{}${count}{}", self[outer].binary_name, class.name)
                }
                Some(outer) => format!("{}${}", self[outer].binary_name, class.name),
                None if file.package.is_empty() => class.name.to_string(),
                None => format!("{}.{}", file.package, class.name),
            };
            let class = self.add_class(class);
            self.declare_members(file, node, class);
            all.push(class);
            around.push(class);
        }
        self.classes_by_file.push(all);
    }

    fn read_class(&self, id: FileId, file: &SourceFile, node: Node, outer: Option<ClassId>) -> Class {
        let syntax = &file.syntax;
        let is_named = is_class_declaration(node.kind());
        let (kind, superclass) = match node.kind() {
            "interface_declaration" => (ClassKind::Interface, None),
            "annotation_type_declaration" => (ClassKind::Annotation, None),
            "enum_declaration" => (ClassKind::Enum, Some(Type::named("java.lang.Enum"))),
            "record_declaration" => (ClassKind::Record, None),
            "enum_constant" => (ClassKind::Class, outer.map(Type::raw)),
            _ => {
                let written = node.field("type").or_else(|| node.field("superclass")?.parts().pop());
                (ClassKind::Class, written.map(|ty| Type::read(syntax, ty)))
            }
        };
        let interfaces = node.field("interfaces").or_else(|| node.part("extends_interfaces"));
        let interfaces = interfaces.and_then(|list| list.part("type_list")).map(NodeExt::parts).unwrap_or_default();
        let superclass = superclass.unwrap_or_else(|| Type::named("java.lang.Object"));
        let mut modifiers = read_modifiers(syntax, node);
        if outer.is_some_and(|outer| self.is_interface(outer)) {
            (modifiers.access, modifiers.is_static) = (Access::Public, is_named);
        }
        modifiers.is_static |= kind != ClassKind::Class;
        modifiers.is_abstract |= matches!(kind, ClassKind::Interface | ClassKind::Annotation);
        modifiers.is_final |= kind == ClassKind::Record;
        let is_member = node.parent().is_some_and(|parent| match parent.kind() {
            "program" => !syntax.is_compact,
            kind => matches!(kind, "class_body" | "interface_body" | "enum_body_declarations" | "annotation_type_body"),
        });
        Class {
            name: if is_named { syntax.field_text(node, "name") } else { "" }.into(),
            package: file.package.as_str().into(),
            file: Some(id),
            span: node.byte_range(),
            body_start: node.field("body").or_else(|| node.part("class_body")).unwrap_or(node).start_byte(),
            outer,
            is_local: !is_named || !is_member,
            kind,
            modifiers,
            type_parameters: read_type_parameters(syntax, node),
            supertypes: std::iter::once(superclass)
                .chain(interfaces.into_iter().map(|ty| Type::read(syntax, ty)))
                .collect(),
            ..Class::default()
        }
    }

    fn declare_members(&mut self, file: &SourceFile, node: Node, class: ClassId) {
        let syntax = &file.syntax;
        let (components, is_varargs) = read_parameters(syntax, node);
        let (uses_lombok, marked) = (file.uses_lombok && !file.is_test, marked_parameters(file, node, &components));
        for Parameter { name, ty } in components.iter().cloned() {
            let modifiers = Modifiers { access: Access::Private, is_final: true, ..Modifiers::default() };
            self.add_field(Field { name, class, modifiers, ty, initializer: None, is_enum_constant: false });
        }
        for member in node.members() {
            match member.kind() {
                "field_declaration" | "constant_declaration" => self.declare_fields(syntax, member, class),
                "enum_constant" => self.add_field(Field {
                    name: syntax.field_text(member, "name").into(),
                    class,
                    modifiers: Modifiers { is_static: true, is_final: true, ..Modifiers::default() },
                    ty: Type::raw(class),
                    initializer: None,
                    is_enum_constant: true,
                }),
                "method_declaration" | "constructor_declaration" => {
                    let method = self.read_method(syntax, member, class);
                    let checked = uses_lombok.then(|| null_checks(file, member, &method.parameters));
                    self.add_method(Method { null_checks: checked.unwrap_or_default(), ..method })
                }
                "compact_constructor_declaration" => self.add_method(Method {
                    parameters: components.clone(),
                    is_varargs,
                    null_checks: marked.clone(),
                    ..self.read_method(syntax, member, class)
                }),
                _ => {}
            }
        }
        if uses_lombok {
            Generator { symbols: self, file, node, class }.declare();
        }
        let line = node.field("name").unwrap_or(node).position().line;
        self.declare_implicit_members(class, line, (components, is_varargs), marked);
    }

    fn declare_implicit_members(
        &mut self,
        class: ClassId,
        line: u32,
        (components, is_varargs): (Vec<Parameter>, bool),
        null_checks: Vec<(usize, Position)>,
    ) {
        let implicit = |name: &str, access, is_static, result| Method {
            line,
            ..Method::new(name, class, Modifiers { access, is_static, ..Modifiers::default() }, result)
        };
        for component in &components {
            if !self.declared(class, &component.name).iter().any(|&method| self[method].parameters.is_empty()) {
                self.add_method(implicit(&component.name, Access::Public, false, component.ty.clone()));
            }
        }
        let kind = self[class].kind;
        let is_canonical = |&constructor: &super::MethodId| {
            let parameters = self[constructor].parameters.iter().map(|parameter| &parameter.name);
            kind != ClassKind::Record || parameters.eq(components.iter().map(|component| &component.name))
        };
        if !self.is_interface(class) && !self.declared(class, CONSTRUCTOR).iter().any(is_canonical) {
            let access = if kind == ClassKind::Enum { Access::Private } else { self[class].modifiers.access };
            self.add_method(Method {
                parameters: components,
                is_varargs,
                null_checks,
                ..implicit(CONSTRUCTOR, access, false, Type::Void)
            });
        }
        if kind == ClassKind::Enum {
            self.add_method(implicit("values", Access::Public, true, Type::raw(class).array()));
            self.add_method(Method {
                parameters: vec![Parameter { name: "name".into(), ty: Type::named("java.lang.String") }],
                ..implicit("valueOf", Access::Public, true, Type::raw(class))
            });
        }
        self.add_method(implicit(STATIC_INITIALIZER, Access::Private, true, Type::Void));
    }

    fn declare_fields(&mut self, syntax: &Syntax, node: Node, class: ClassId) {
        let mut modifiers = read_modifiers(syntax, node);
        if self.is_interface(class) {
            modifiers = Modifiers { access: Access::Public, is_static: true, is_final: true, ..modifiers };
        }
        let ty = node.field("type").map_or(Type::Unknown, |ty| Type::read(syntax, ty));
        for declarator in node.fields("declarator") {
            self.add_field(Field {
                name: syntax.field_text(declarator, "name").into(),
                class,
                modifiers,
                ty: ty.clone().with_dimensions(declarator.field("dimensions")),
                initializer: declarator.field("value").map(|value| value.byte_range()),
                is_enum_constant: false,
            });
        }
    }

    fn read_method(&self, syntax: &Syntax, node: Node, class: ClassId) -> Method {
        let mut modifiers = read_modifiers(syntax, node);
        let result = node.field("type").map(|ty| Type::read(syntax, ty).with_dimensions(node.field("dimensions")));
        if self.is_interface(class) && modifiers.access != Access::Private {
            (modifiers.access, modifiers.is_abstract) = (Access::Public, node.field("body").is_none());
        } else if result.is_none() && self[class].kind == ClassKind::Enum {
            modifiers.access = Access::Private;
        }
        let name = if result.is_some() { syntax.field_text(node, "name") } else { CONSTRUCTOR };
        let (parameters, is_varargs) = read_parameters(syntax, node);
        let throws = node.part("throws").map(NodeExt::parts).unwrap_or_default();
        Method {
            type_parameters: read_type_parameters(syntax, node),
            parameters,
            is_varargs,
            throws: throws.into_iter().map(|ty| Type::read(syntax, ty)).collect(),
            span: Some(node.byte_range()),
            line: node.field("name").unwrap_or(node).position().line,
            ..Method::new(name, class, modifiers, result.unwrap_or(Type::Void))
        }
    }
}

fn read_modifiers(syntax: &Syntax, declaration: Node) -> Modifiers {
    let mut modifiers = Modifiers { access: Access::Package, ..Modifiers::default() };
    let Some(list) = declaration.part("modifiers") else { return modifiers };
    for modifier in list.children(&mut list.walk()) {
        match syntax.text_of(modifier) {
            "public" => modifiers.access = Access::Public,
            "protected" => modifiers.access = Access::Protected,
            "private" => modifiers.access = Access::Private,
            "static" => modifiers.is_static = true,
            "final" => modifiers.is_final = true,
            "abstract" => modifiers.is_abstract = true,
            "sealed" => modifiers.is_sealed = true,
            _ => modifiers.is_deprecated |= syntax.field_text(modifier, "name") == "Deprecated",
        }
    }
    modifiers
}

fn read_type_parameters(syntax: &Syntax, declaration: Node) -> Vec<Type> {
    let parameters = declaration.field("type_parameters").map(NodeExt::parts).unwrap_or_default();
    let read = |parameter: Node| {
        let bound = parameter.part("type_bound").and_then(|bounds| bounds.parts().first().copied());
        let bound = bound.map_or_else(|| Type::named("java.lang.Object"), |bound| Type::read(syntax, bound).erased());
        Some(Type::Variable(syntax.text_of(parameter.part("type_identifier")?).into(), bound.into()))
    };
    parameters.into_iter().filter_map(read).collect()
}

/// The parameters of a method, a record or a lambda, and whether the last one is variadic.
pub(crate) fn read_parameters(syntax: &Syntax, declaration: Node) -> (Vec<Parameter>, bool) {
    let Some(list) = declaration.field("parameters") else { return (Vec::new(), false) };
    let nodes = if list.kind() == "identifier" { vec![list] } else { list.parts() };
    let read = |&node: &Node| {
        let (name, ty) = match node.kind() {
            "identifier" => (node, Type::Unknown),
            "formal_parameter" => {
                (node.field("name")?, Type::read(syntax, node.field("type")?).with_dimensions(node.field("dimensions")))
            }
            "spread_parameter" => {
                let element = node.field("type")?;
                (node.part("variable_declarator")?.field("name")?, Type::read(syntax, element).array())
            }
            _ => return None,
        };
        Some(Parameter { name: syntax.text_of(name).into(), ty })
    };
    (nodes.iter().filter_map(read).collect(), nodes.last().is_some_and(|last| last.kind() == "spread_parameter"))
}

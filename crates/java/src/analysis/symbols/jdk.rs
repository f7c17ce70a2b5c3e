//! What is known of the JDK without having one: the table in `jdk.txt`.

use super::{Class, ClassId, ClassKind, Field, Method, Modifiers, Parameter, Primitive, Symbols, Type};

impl Symbols {
    pub(super) fn declare_jdk(&mut self) {
        for line in include_str!("jdk.txt").lines().filter(|line| !line.starts_with('#')) {
            let class = ClassId(self.classes.len().saturating_sub(1));
            match *line.trim_start().split('|').collect::<Vec<_>>() {
                [kind, package, name, flags, variables, supertypes] if !line.starts_with(' ') => {
                    let (outer, simple) = name.split_once('$').unwrap_or(("", name));
                    let id = self.add_class(Class {
                        name: simple.into(),
                        binary_name: format!("{package}.{name}"),
                        package: package.into(),
                        is_jdk: true,
                        outer: (!outer.is_empty()).then(|| self.jdk(outer).class()).flatten(),
                        kind: match kind {
                            "interface" => ClassKind::Interface,
                            "enum" => ClassKind::Enum,
                            _ => ClassKind::Class,
                        },
                        modifiers: modifiers(flags),
                        type_parameters: type_parameters(variables),
                        supertypes: types(supertypes),
                        ..Class::default()
                    });
                    self.jdk_by_name.insert(name.into(), id);
                }
                [name, flags, result, variables, parameters, throws] => self.add_method(Method {
                    type_parameters: type_parameters(variables),
                    parameters: types(parameters)
                        .into_iter()
                        .map(|ty| Parameter { name: "value".into(), ty })
                        .collect(),
                    is_varargs: flags.contains('v'),
                    throws: types(throws),
                    ..Method::new(name, class, modifiers(flags), parse_type(&mut { result }))
                }),
                [name, flags, ty] => self.add_field(Field {
                    name: name.into(),
                    class,
                    modifiers: modifiers(flags),
                    ty: parse_type(&mut { ty }),
                    initializer: None,
                    is_enum_constant: self[class].kind == ClassKind::Enum,
                }),
                _ => unreachable!("jdk.txt has three kinds of line"),
            }
        }
    }

    /// The raw type of a JDK class, by its simple name.
    pub fn jdk(&self, name: &str) -> Type {
        self.jdk_by_name.get(name).map_or(Type::Unknown, |&class| Type::raw(class))
    }

    /// The simple name of a type that is a JDK class.
    pub fn jdk_name(&self, ty: &Type) -> Option<&str> {
        ty.class().map(|class| &self[class]).filter(|class| class.is_jdk).map(|class| &*class.name)
    }

    /// Whether a type is the named JDK class, or inherits from it.
    pub fn is_a(&self, ty: &Type, jdk_name: &str) -> bool {
        ty.class().zip(self.jdk_by_name.get(jdk_name)).is_some_and(|(class, &parent)| self.inherits(class, parent))
    }

    /// The primitive type that a type is, or wraps.
    pub fn unboxed(&self, ty: &Type) -> Option<Primitive> {
        ty.primitive().or_else(|| {
            let name = self.jdk_name(ty)?;
            Primitive::ALL.iter().find(|(.., wrapper)| *wrapper == name).map(|&(primitive, ..)| primitive)
        })
    }

    pub fn boxed(&self, ty: &Type) -> Type {
        ty.primitive().map_or_else(|| ty.clone(), |primitive| self.jdk(primitive.wrapper()))
    }
}

fn modifiers(flags: &str) -> Modifiers {
    Modifiers {
        is_static: flags.contains('s'),
        is_abstract: flags.contains('a'),
        is_final: flags.contains('f'),
        ..Modifiers::default()
    }
}

fn type_parameters(list: &str) -> Vec<Type> {
    let pairs = list.split(' ').filter_map(|variable| variable.split_once(':'));
    pairs.map(|(name, bound)| Type::Variable(name.into(), Type::named(bound).into())).collect()
}

fn types(list: &str) -> Vec<Type> {
    list.split_whitespace().map(|mut text| parse_type(&mut text)).collect()
}

/// Takes a type such as `Map<+K,-V>[]` off the front of `text`.
fn parse_type(text: &mut &str) -> Type {
    let take = |text: &mut &str, prefix: &str| text.strip_prefix(prefix).map(|rest| *text = rest).is_some();
    if take(text, "+") {
        return Type::Extends(parse_type(text).into());
    } else if take(text, "-") {
        return Type::Super(parse_type(text).into());
    }
    let name;
    (name, *text) = text.split_at(text.find(['<', '>', ',', '[']).unwrap_or(text.len()));
    let mut ty = Type::named(name);
    if take(text, "<") {
        let mut arguments = vec![parse_type(text)];
        while take(text, ",") {
            arguments.push(parse_type(text));
        }
        take(text, ">");
        ty = Type::Named(name.into(), arguments.into());
    }
    while take(text, "[]") {
        ty = ty.array();
    }
    ty
}

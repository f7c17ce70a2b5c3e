//! The members that Lombok generates, and the null checks that it adds, as far as the sources tell.

use std::path::Path;

use tree_sitter::Node;

use super::{Access, CONSTRUCTOR, Class, ClassId, ClassKind, FieldId, Method, Modifiers, Parameter, Symbols, Type};
use crate::analysis::source::{SourceFile, read_text};
use crate::analysis::syntax::{NodeExt, Position};

/// What the `lombok.config` files above a source file set, nearest first.
#[derive(Default)]
pub(crate) struct LombokConfig(Vec<(String, String)>);

impl LombokConfig {
    pub fn above(file: &Path) -> Self {
        let mut config = Self::default();
        for text in file.ancestors().skip(1).filter_map(|folder| read_text(&folder.join("lombok.config")).ok()) {
            let pairs = text.lines().rev().filter_map(|line| line.split_once('='));
            config.0.extend(pairs.map(|(key, value)| (key.trim().to_lowercase(), value.trim().to_lowercase())));
            if config.get("config.stopbubbling") == Some("true") {
                break;
            }
        }
        config
    }

    /// In lower case.
    fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().find(|(own, _)| own == key).map(|(_, value)| value.as_str())
    }

    /// What a failed null check throws.
    pub fn exception(&self) -> &'static str {
        match self.get("lombok.nonnull.exceptiontype") {
            Some("illegalargumentexception") => "IllegalArgumentException",
            Some("assertion") => "AssertionError",
            _ => "NullPointerException",
        }
    }
}

fn lombok<'t>(file: &SourceFile, declaration: Node<'t>, name: &str) -> Option<Node<'t>> {
    ["lombok", "lombok.experimental"].iter().find_map(|package| file.annotation(declaration, package, name))
}

/// The parameters that are marked `@NonNull`, but for those that the method begins by checking itself.
pub(super) fn null_checks(file: &SourceFile, method: Node, parameters: &[Parameter]) -> Vec<(usize, Position)> {
    let Some(body) = method.field("body") else { return Vec::new() };
    let is_checked_by = |statement: &Node, name: &str| {
        let text: String = file.syntax.text_of(*statement).split_whitespace().collect();
        let calls = |check: &str| [',', ')'].iter().any(|end| text.contains(&format!("{check}({name}{end}")));
        let throws = ["throw", "{throw"].iter().any(|start| text.starts_with(&format!("if({name}==null){start}")));
        throws || statement.kind() == "expression_statement" && (calls("requireNonNull") || calls("checkNotNull"))
    };
    let is_checked = |name: &str| {
        let statements = body.parts().into_iter().filter(|part| part.kind() != "explicit_constructor_invocation");
        let mut opening = statements.take_while(|own| parameters.iter().any(|p| is_checked_by(own, &p.name)));
        opening.any(|statement| is_checked_by(&statement, name))
    };
    let checks = marked_parameters(file, method, parameters).into_iter();
    checks.filter(|&(index, _)| !is_checked(&parameters[index].name)).collect()
}

/// Of a method or a record.
pub(super) fn marked_parameters(file: &SourceFile, node: Node, parameters: &[Parameter]) -> Vec<(usize, Position)> {
    let nodes = node.field("parameters").map(NodeExt::parts).unwrap_or_default();
    let nodes = nodes.into_iter().filter(|node| node.kind() != "receiver_parameter").zip(parameters).enumerate();
    let objects = nodes.filter(|(_, (_, parameter))| parameter.ty.primitive().is_none());
    objects.filter_map(|(index, (node, _))| Some((index, lombok(file, node, "NonNull")?.position()))).collect()
}

/// An instance field.
#[derive(Clone, Copy)]
struct Property<'t> {
    field: FieldId,
    declaration: Node<'t>,
    /// Where it is marked `@NonNull`.
    non_null: Option<Position>,
}

/// Declares what Lombok adds to one class.
pub(super) struct Generator<'a, 't> {
    pub symbols: &'a mut Symbols,
    pub file: &'a SourceFile,
    pub node: Node<'t>,
    pub class: ClassId,
}

impl<'t> Generator<'_, 't> {
    pub fn declare(mut self) {
        if self.on_class("UtilityClass").is_some() {
            for method in self.symbols[self.class].methods.clone() {
                self.symbols.methods[method.0].modifiers.is_static |= !self.symbols[method].is_constructor();
            }
        }
        let properties = self.properties();
        properties.iter().for_each(|&property| self.accessors(property));
        self.constructors(&properties);
        if self.on_class("Builder").or(self.on_class("SuperBuilder")).is_some() {
            self.builder(&properties);
        }
    }

    fn on_class(&self, name: &str) -> Option<Node<'t>> {
        lombok(self.file, self.node, name)
    }

    /// The text of an annotation's element.
    fn element(&self, annotation: Option<Node>, key: &str) -> Option<String> {
        let syntax = &self.file.syntax;
        let value = annotation?.field("arguments")?.parts().into_iter().find_map(|part| match part.kind() {
            "element_value_pair" => part.field("value").filter(|_| syntax.field_text(part, "key") == key),
            _ => Some(part).filter(|_| key == "value"),
        });
        Some(syntax.text_of(value?).trim_matches('"').to_owned())
    }

    /// `None` for `AccessLevel.NONE`.
    fn access(&self, annotation: Node, key: &str) -> Option<Access> {
        match self.element(Some(annotation), key).as_deref().and_then(|level| level.rsplit('.').next()) {
            Some("NONE") => None,
            Some("PRIVATE") => Some(Access::Private),
            Some("PROTECTED") => Some(Access::Protected),
            Some("PACKAGE" | "MODULE") => Some(Access::Package),
            _ => Some(Access::Public),
        }
    }

    fn properties(&mut self) -> Vec<Property<'t>> {
        let (defaults, is_value) = (self.on_class("FieldDefaults"), self.on_class("Value").is_some());
        let makes_final = is_value || self.element(defaults, "makeFinal").as_deref() == Some("true");
        let makes_private = is_value || self.element(defaults, "level").is_some_and(|level| level.ends_with("PRIVATE"));
        let components = self.node.field("parameters").map(NodeExt::parts).unwrap_or_default();
        let components = components.into_iter().map(|component| (component, component));
        let fields = self.node.members().into_iter().filter(|member| member.kind() == "field_declaration");
        let fields = fields.flat_map(|field| field.fields("declarator").into_iter().map(move |one| (field, one)));
        let mut properties = Vec::new();
        for (declaration, declarator) in components.chain(fields) {
            let name = self.file.syntax.field_text(declarator, "name");
            let Some(&field) = self.symbols[self.class].fields_by_name.get(name) else { continue };
            let own = &mut self.symbols.fields[field.0];
            if own.modifiers.is_static {
                continue;
            }
            own.modifiers.is_final |= makes_final && lombok(self.file, declaration, "NonFinal").is_none();
            if makes_private && own.modifiers.access == Access::Package {
                own.modifiers.access = Access::Private;
            }
            let non_null = lombok(self.file, declaration, "NonNull").filter(|_| own.ty.primitive().is_none());
            properties.push(Property { field, declaration, non_null: non_null.map(NodeExt::position) });
        }
        properties
    }

    /// Lombok leaves a method that the class has already.
    fn add(&mut self, method: Method) {
        let mut namesakes = self.symbols.declared(method.class, &method.name).iter().map(|&own| &self.symbols[own]);
        let is_same = |own: &Method| match method.is_constructor() {
            true => own.parameters.iter().map(|p| &p.ty).eq(method.parameters.iter().map(|p| &p.ty)),
            false => own.parameters.len() == method.parameters.len(),
        };
        if !namesakes.any(is_same) {
            self.symbols.add_method(method);
        }
    }

    /// A method with a parameter for each property, which it checks.
    fn taking(&self, name: &str, access: Access, result: Type, properties: &[Property]) -> Method {
        let fields = properties.iter().map(|property| &self.symbols[property.field]);
        Method {
            parameters: fields.map(|field| Parameter { name: field.name.clone(), ty: field.ty.clone() }).collect(),
            null_checks: properties.iter().enumerate().filter_map(|(at, own)| Some((at, own.non_null?))).collect(),
            line: self.node.field("name").unwrap_or(self.node).position().line,
            ..Method::new(name, self.class, Modifiers { access, ..Modifiers::default() }, result)
        }
    }

    fn accessors(&mut self, property: Property) {
        let field = &self.symbols[property.field];
        let (name, ty, is_final) = (field.name.clone(), field.ty.clone(), field.modifiers.is_final);
        let chosen =
            |own: &str, bundles: &[&str]| match lombok(self.file, property.declaration, own).or(self.on_class(own)) {
                Some(annotation) => self.access(annotation, "value"),
                None => bundles.iter().find_map(|bundle| self.on_class(bundle)).map(|_| Access::Public),
            };
        let (getter, setter) = (chosen("Getter", &["Data", "Value"]), chosen("Setter", &["Data"]));
        let wither = chosen("With", &[]);
        let style = lombok(self.file, property.declaration, "Accessors").or(self.on_class("Accessors"));
        let is_set = |key: &str| {
            let configured = || self.file.lombok.get(&format!("lombok.accessors.{key}")).map(String::from);
            self.element(style, key).or_else(configured).map(|value| value == "true")
        };
        let is_fluent = is_set("fluent").unwrap_or(false);
        let this = self.symbols.this_type(self.class);
        let set_result = if is_set("chain").unwrap_or(is_fluent) { this.clone() } else { Type::Void };
        let flag = name.strip_prefix("is").filter(|rest| ty == Type::BOOLEAN && rest.starts_with(char::is_uppercase));
        let mut letters = flag.unwrap_or(&name).chars();
        let stem: String = letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect();
        let named = |prefix: &str| if is_fluent { name.to_string() } else { format!("{prefix}{stem}") };
        let fields = vec![property.field];
        if let Some(access) = getter {
            let name = named(if ty == Type::BOOLEAN { "is" } else { "get" });
            self.add(Method { fields: fields.clone(), ..self.taking(&name, access, ty, &[]) });
        }
        if let Some(access) = setter.filter(|_| !is_final) {
            self.add(Method { fields, ..self.taking(&named("set"), access, set_result, &[property]) });
        }
        if let Some(access) = wither {
            self.add(self.taking(&format!("with{stem}"), access, this, &[property]));
        }
    }

    /// Those that a constructor can set.
    fn settable(&self, properties: &[Property<'t>]) -> Vec<Property<'t>> {
        let is_settable = |property: &&Property| {
            let field = &self.symbols[property.field];
            let has_default = self.file.syntax.annotations(property.declaration).contains(&"Default");
            !field.modifiers.is_final || field.initializer.is_none() || has_default
        };
        properties.iter().filter(is_settable).copied().collect()
    }

    fn constructors(&mut self, properties: &[Property<'t>]) {
        if self.symbols[self.class].kind == ClassKind::Record {
            return;
        }
        let is_required = |property: &&Property| {
            let field = &self.symbols[property.field];
            field.initializer.is_none() && (field.modifiers.is_final || property.non_null.is_some())
        };
        let (required, all): (Vec<_>, _) =
            (properties.iter().filter(is_required).copied().collect(), self.settable(properties));
        let asked =
            [("NoArgsConstructor", &[][..]), ("RequiredArgsConstructor", &required), ("AllArgsConstructor", &all)];
        for (name, taken) in asked {
            let Some(annotation) = self.on_class(name) else { continue };
            let factory = self.element(Some(annotation), "staticName");
            self.access(annotation, "access").into_iter().for_each(|access| self.constructor(access, &factory, taken));
        }
        let implied =
            [("Builder", Access::Package, &all), ("Value", Access::Public, &all), ("Data", Access::Public, &required)];
        for (name, access, taken) in implied {
            if self.on_class(name).is_some() && self.symbols.declared(self.class, CONSTRUCTOR).is_empty() {
                self.constructor(access, &self.element(self.on_class(name), "staticConstructor"), taken);
            }
        }
    }

    fn constructor(&mut self, mut access: Access, factory: &Option<String>, taken: &[Property]) {
        if let Some(name) = factory {
            self.add_static(self.taking(name, access, Type::raw(self.class), taken));
        }
        if factory.is_some() || self.symbols[self.class].kind == ClassKind::Enum {
            access = Access::Private;
        }
        let fields = taken.iter().map(|property| property.field).collect();
        self.add(Method { fields, ..self.taking(CONSTRUCTOR, access, Type::Void, taken) });
    }

    fn add_static(&mut self, method: Method) {
        self.add(Method { modifiers: Modifiers { is_static: true, ..method.modifiers }, ..method });
    }

    fn builder(&mut self, properties: &[Property<'t>]) {
        let (annotation, outer) = (self.on_class("Builder"), &self.symbols[self.class]);
        let setting = |key: &str, default: &str| self.element(annotation, key).unwrap_or(default.into());
        let name = setting("builderClassName", &format!("{}Builder", outer.name));
        let (start, finish) = (setting("builderMethodName", "builder"), setting("buildMethodName", "build"));
        let is_customised = self.element(annotation, "setterPrefix").is_some()
            || self.node.members().iter().any(|&member| self.file.syntax.field_text(member, "name") == name);
        if is_customised {
            return;
        }
        let class = self.symbols.add_class(Class {
            binary_name: format!("{}${name}", outer.binary_name),
            name: name.into(),
            package: outer.package.clone(),
            file: outer.file,
            outer: Some(self.class),
            modifiers: Modifiers { is_static: true, ..Modifiers::default() },
            supertypes: vec![Type::named("java.lang.Object")],
            ..Class::default()
        });
        self.add_static(self.taking(&start, Access::Public, Type::raw(class), &[]));
        self.add(Method { class, ..self.taking(&finish, Access::Public, Type::raw(self.class), &[]) });
        for property in self.settable(properties) {
            let name = self.symbols[property.field].name.clone();
            self.add(Method { class, ..self.taking(&name, Access::Public, Type::raw(class), &[property]) });
        }
    }
}

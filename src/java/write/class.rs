//! Puts a test method into a class, with the imports that it needs.

use super::names::Names;
use crate::java::source::Import;
use crate::java::syntax::{NodeExt, Syntax};

/// A method alone, as a class that can be parsed. The method starts at `WRAPPER.len()`.
pub(in crate::java) fn parse_method(method: &str) -> Result<Syntax, String> {
    Syntax::parse(format!("{WRAPPER}{method}\n}}"))
}

pub(super) const WRAPPER: &str = "class $ { ";

/// The file of `names` with `method` as the last member of its class, which is renamed from `old` to `new`.
pub(super) fn assemble(names: &Names, [old, new]: [&str; 2], method: &str) -> Result<String, String> {
    let syntax = &names.file.syntax;
    let top = syntax.root().parts();
    let classes = || top.iter().filter(|node| node.field("body").is_some());
    let class = classes().find(|&&class| syntax.field_text(class, "name") == old).or(classes().next());
    let class = class.ok_or("the test file has no class")?;
    let first_class = classes().next().unwrap_or(class);

    let mut imports = names.missing_imports(&parse_method(method)?);
    imports.extend(names.file.imports.iter().cloned());
    let lines = |is_static: bool| {
        let line = |import: &Import| {
            let (keyword, star) = (if is_static { "static " } else { "" }, if import.on_demand { ".*" } else { "" });
            format!("import {keyword}{}{star};\n", import.name)
        };
        imports.iter().filter(|import| import.is_static == is_static).map(line).collect::<String>()
    };
    let package =
        if names.file.package.is_empty() { String::new() } else { format!("package {};\n", names.file.package) };
    let header: String = [package, lines(true), lines(false)]
        .into_iter()
        .filter(|part| !part.is_empty())
        .map(|part| part + "\n")
        .collect();

    let members = syntax.text[first_class.start_byte()..class.end_byte() - 1].trim_end();
    let gap = if class.members().is_empty() { "" } else { "\n" };
    let indented: String = method.lines().map(|line| format!("    {line}").trim_end().to_owned() + "\n").collect();
    let source = format!("{header}{members}\n{gap}{indented}}}{}", syntax.text[class.end_byte()..].trim_end());
    Ok(renamed(&Syntax::parse(source)?, old, new) + "\n")
}

fn renamed(syntax: &Syntax, old: &str, new: &str) -> String {
    let mut text = syntax.text.clone();
    let uses = syntax
        .root()
        .descendants()
        .map(|(node, _)| node)
        .filter(|&node| node.kind().ends_with("identifier") && syntax.text_of(node) == old);
    // The same name in an import is that of the class which exists.
    let uses: Vec<_> =
        uses.filter(|node| syntax.classes.iter().any(|class| class.contains(&node.start_byte()))).collect();
    uses.iter().rev().for_each(|node| text.replace_range(node.byte_range(), new));
    text
}

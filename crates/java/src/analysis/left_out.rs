//! The targets that nobody wants tested: in an excluded or generated file, or under an ignore comment.

use std::ops::Range;

use exlong_base::Result;
use exlong_testgen::exclude::is_generated;
use tree_sitter::Node;

use super::source::SourceFile;
use super::syntax::{NodeExt, Syntax, is_class_declaration};
use crate::{Project, Query};

impl Project {
    /// `throws` are in order. Generated code counts if the user has asked for it by name.
    pub(crate) fn without_left_out(&self, throws: &[usize], query: &Query) -> Result<Vec<usize>> {
        let filter = query.exclude.compile(&self.root)?;
        let is_named = query.class.is_some() || query.throw.is_some() || self.is_one_file();
        let mut kept = Vec::new();
        for of_file in throws.chunk_by(|&a, &b| self.throws[a].file == self.throws[b].file) {
            let file = &self.symbols[self.throws[of_file[0]].file];
            let ignored = ignored_spans(&file.syntax);
            let is_generated_file = file.is_generated();
            kept.extend(of_file.iter().copied().filter(|&throw| {
                let is_generated = || !is_named && (is_generated_file || self.is_marked_generated(throw));
                let at = self.throws[throw].at.offset as usize;
                !filter.leaves_out(&file.path, is_generated) && !ignored.iter().any(|span| span.contains(&at))
            }));
        }
        Ok(kept)
    }

    /// The same, and says what it leaves out, so that no target goes missing in silence.
    pub(crate) fn leave_out(&self, throws: &[usize], query: &Query) -> Result<Vec<usize>> {
        let files = self.symbols.files.iter().map(|file| &*file.path);
        let files = files.chain(self.passed_over.iter().map(|file| &*file.path));
        query.exclude.compile(&self.root)?.name_unused(files, &self.progress);
        let kept = self.without_left_out(throws, query)?;
        for &throw in throws.iter().filter(|throw| kept.binary_search(throw).is_err()) {
            self.progress.detail(format!("leaving out {}", self.throw_id(throw)));
        }
        if kept.len() < throws.len() {
            let count = throws.len() - kept.len();
            self.progress.notice(format!("targets left out as excluded, ignored or generated: {count}; -v names them"));
        }
        Ok(kept)
    }

    fn is_marked_generated(&self, throw: usize) -> bool {
        let syntax = &self.symbols[self.throws[throw].file].syntax;
        // On a field, Hibernate's annotation of this name is about the column.
        let declarations = std::iter::successors(Some(self.statement(throw)), Node::parent)
            .filter(|node| is_class_declaration(node.kind()) || is_method(node.kind()));
        syntax.text.contains("Generated")
            && declarations.flat_map(|node| syntax.annotations(node)).any(|name| name == "Generated")
    }
}

impl SourceFile {
    fn is_generated(&self) -> bool {
        let folder = self.path.rsplit_once('/').map_or("", |(folder, _)| folder);
        let source_root = folder.strip_suffix(&self.package.replace('.', "/")).unwrap_or(folder);
        let code = self.syntax.root().parts().first().map_or(0, Node::start_byte);
        is_generated(source_root, &self.syntax.text[..code])
    }
}

fn is_method(kind: &str) -> bool {
    matches!(kind, "method_declaration" | "constructor_declaration" | "compact_constructor_declaration")
}

fn is_ignore_comment(comment: &str) -> bool {
    // It may follow another tool's, as in `// NOSONAR // exlong-gen: ignore`.
    comment.split("//").any(|part| {
        let rest =
            part.trim_start().strip_prefix("exlong-gen:").and_then(|rest| rest.trim_start().strip_prefix("ignore"));
        rest.is_some_and(|rest| !rest.starts_with(|next: char| next.is_alphanumeric() || next == '-' || next == '_'))
    })
}

/// What the ignore comments stand on or above.
fn ignored_spans(syntax: &Syntax) -> Vec<Range<usize>> {
    if !syntax.text.contains("exlong-gen:") {
        return Vec::new();
    }
    let leaves = syntax.root().descendants().map(|(node, _)| node).filter(|node| node.child_count() == 0);
    let (comments, tokens): (Vec<_>, Vec<_>) = leaves.partition(Node::is_extra);
    let is_ours = |comment: &&Node| comment.kind() == "line_comment" && is_ignore_comment(syntax.text_of(**comment));
    let marked = comments.iter().filter(is_ours).flat_map(|comment| {
        let (before, after) =
            tokens.split_at(tokens.partition_point(|token| token.start_byte() < comment.start_byte()));
        let line = &before[before.partition_point(|token| token.end_position().row < comment.start_position().row)..];
        match line {
            [] => after.get(..1).filter(|next| next[0].kind() != "}").unwrap_or_default(),
            // In `} else {` the first brace is another branch's.
            [first, rest @ ..] if first.kind() == "}" && !rest.is_empty() => rest,
            _ => line,
        }
    });
    marked.map(|&token| statement_of(token).byte_range()).collect()
}

/// The innermost statement, clause or declaration that has this token. For `package`, it is the file.
fn statement_of(token: Node) -> Node {
    if let Some(branch) = token.parent().filter(|_| token.kind() == "else").and_then(|owner| owner.field("alternative"))
    {
        return branch;
    }
    let is_whole = |node: &Node| {
        let (kind, parent) = (node.kind(), node.parent());
        let is_part = |owner: Node| {
            owner.field("alternative") == Some(*node) && owner.kind() == "if_statement"
                || matches!(owner.kind(), "block" | "constructor_body" | "class_body") && node.is_named()
        };
        kind.ends_with("_statement")
            || kind.ends_with("_declaration") && kind != "package_declaration"
            || matches!(kind, "catch_clause" | "finally_clause" | "switch_block_statement_group" | "switch_rule")
            || matches!(kind, "formal_parameter" | "enum_constant")
            || parent.is_none_or(is_part)
    };
    std::iter::successors(Some(token), Node::parent).find(is_whole).unwrap_or(token)
}

#[cfg(test)]
mod tests {
    use exlong_base::Progress;

    use super::*;

    /// Each exception that is to be left out is called `No`.
    const SOURCE: &str = r#"package p;
class A {
    void statements(int n, java.util.Optional<String> name) {
        if (n == 1) throw new No(); // exlong-gen: ignore
        if (n == 2) throw new Yes("// exlong-gen: ignore");
        // exlong-gen: ignore, since it cannot happen
        // Another comment.
        if (n == 3) {
            throw new No();
        }
        if (n == 4) { // exlong-gen: ignored
            throw new Yes();
        } else if (n == 5) { // NOSONAR //exlong-gen:ignore
            throw new No();
        }
        if (n == 6) throw new No(
            "long"); // exlong-gen: ignore
        try {
            if (n == 7) throw new Yes();
            // exlong-gen: ignore
        } catch (Error e) { // exlong-gen: ignore
            throw new No();
        }
        switch (n) {
            case 8: throw new Yes();
            case 9: // exlong-gen: ignore
                n++;
                throw new No();
        }
        // exlong-gen: ignore
        switch (n) { case 10: throw new No(); }
        name.map(String::trim) // exlong-gen: ignore
            .orElseThrow(No::new);
        /* exlong-gen: ignore */ throw new Yes();
    }

    // exlong-gen: ignore
    /** Javadoc. */
    @Deprecated
    void above() { throw new No(); }

    @Deprecated
    void beside(@lombok.NonNull String text) { // exlong-gen: ignore
        throw new No();
    }

    @javax.annotation.processing.Generated("tool") void generated() { throw new No(); }

    static class Inner { // exlong-gen: ignore
        void f() { throw new No(); }
    }

    void last() { throw new Yes(); }
}
class No extends RuntimeException { No(String... text) {} }
class Yes extends RuntimeException { Yes(String... text) {} }
"#;

    #[test]
    fn comments_marks_and_patterns_leave_out_what_they_name_and_no_more() {
        let folder = tempfile::tempdir().unwrap();
        let class = |name: &str| format!("package p;\nclass {name} {{ void f() {{ throw new No(); }} }}");
        let files = [
            ("p/A.java", SOURCE.replace('\n', "\r\n")),
            ("p/B.java", format!("// exlong-gen: ignore\n{}", class("B"))),
            ("p/C.java", format!("// Generated by a tool. DO NOT EDIT!\n{}", class("C"))),
            ("p/D.java", class("D")),
            ("generated/p/E.java", class("E")),
        ];
        files.iter().for_each(|(name, text)| exlong_base::storage::write(&folder.path().join(name), text).unwrap());
        let project = Project::open(folder.path(), &Progress::default()).unwrap();
        let listed =
            |query: Query| project.targets(&query).unwrap().into_iter().map(|own| own.exception).collect::<Vec<_>>();
        let without = |globs: &[&str]| listed(Query { exclude: globs.iter().copied().collect(), ..Query::default() });
        assert_eq!(without(&["D.java"]), ["Yes"; 6]);
        assert_eq!(without(&["*.java", "!C.java"]), ["No"]);
        assert_eq!(listed(Query { class: Some("C".into()), ..Query::default() }), ["No"]);
    }
}

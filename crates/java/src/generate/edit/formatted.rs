//! Takes over what a formatter made of new methods, and nothing that it did to the old lines.

use std::ops::Range;

use exlong_testgen::FileChange;

use super::top_level_class;
use crate::analysis::source::SourceFile;
use crate::analysis::syntax::NodeExt;
use crate::analysis::text::{Edit, Editable};

/// The bytes of the file, where `formatted` is what the formatter made of the whole of `change.after`.
pub(crate) fn with_new_lines_formatted(
    change: &FileChange,
    formatted: &[u8],
    methods: &[&str],
    encoding: Option<&str>,
) -> Vec<u8> {
    let (ours, theirs) = (Editable::new(&change.after, encoding), Editable::new(formatted, encoding));
    let ranges = [&ours, &theirs].map(|file| method_ranges(&change.path, &file.text, methods));
    let [Some(own), Some(new)] = ranges else { return change.after.clone() };
    let mut lines = formatted.split_inclusive(|&byte| byte == b'\n');
    let mut old = change.before.iter().flat_map(|bytes| bytes.split_inclusive(|&byte| byte == b'\n'));
    if old.all(|old| lines.any(|line| line == old)) {
        return formatted.into();
    }
    let edit = |(range, new): (Range<usize>, Range<usize>)| Edit { range, text: theirs.text[new].into() };
    ours.with_edits(&own.into_iter().zip(new).map(edit).collect::<Vec<_>>())
}

/// Of the methods of these names in the file's class, each with the indentation of its first line.
pub(crate) fn method_ranges(path: &str, text: &str, methods: &[&str]) -> Option<Vec<Range<usize>>> {
    let file = SourceFile::parse(path.into(), text.trim_end_matches('\u{1a}').into()).ok()?;
    let members = top_level_class(&file, path.rsplit('/').next()?.trim_end_matches(".java"))?.members();
    let range = |name: &&str| {
        let method = members.iter().rfind(|&&member| file.syntax.field_text(member, "name") == *name)?;
        Some(text[..method.start_byte()].trim_end_matches([' ', '\t']).len()..method.end_byte())
    };
    methods.iter().map(range).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_old_lines_stay_even_where_the_formatter_changes_them() {
        let taken = |before: &str, after: &str, formatted: &str| {
            let change = FileChange { path: "T.java".into(), before: Some(before.into()), after: after.into() };
            String::from_utf8(with_new_lines_formatted(&change, formatted.as_bytes(), &["b"], None)).unwrap()
        };
        let tidy = "import a.B;\n\nclass T {\n  int a;\n\n  void b() {\n    f();\n  }\n}\n";
        assert_eq!(
            taken("class T {\n  int a;\n}\n", "import a.B;\nclass T {\n  int a;\n void b() { f(); }\n}\n", tidy),
            tidy
        );
        let (before, after) = ("class T {\r\nint  a;\r\n}", "class T {\r\nint  a;\r\nvoid b() { f(); }\r\n}");
        assert_eq!(taken(before, after, tidy), "class T {\r\nint  a;\r\n  void b() {\r\n    f();\r\n  }\r\n}");
        assert_eq!(taken(before, after, "class T {"), after);
    }
}

//! One HTML page about a run, which needs no other file and no script.

use std::path::Path;

use exlong_base::{Result, storage};
use serde::Serialize;

/// A page with each target, its test and the attempts that failed.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Report {
    pub title: String,
    /// One line under the title: the model, the settings.
    pub about: String,
    /// Each a label and its figure.
    pub figures: Vec<(String, String)>,
    /// The figures by kind of target, if there are several: a row of headings, then rows that start with a label.
    pub table: Vec<Vec<String>>,
    pub items: Vec<Item>,
}

/// One target. It shows as a line that opens.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Item {
    /// The heading that it stands under, such as its file. Items of one group are neighbours.
    pub group: String,
    pub title: String,
    /// A word, such as a status.
    pub badge: String,
    /// Whether the run got what it wanted here.
    pub is_good: bool,
    /// What wrote the test, or why there is none.
    pub note: String,
    pub sections: Vec<Section>,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Section {
    heading: String,
    lines: Vec<Line>,
    note: String,
    is_folded: bool,
}

#[derive(Debug, Clone, Serialize)]
struct Line {
    number: Option<u32>,
    text: String,
    is_marked: bool,
}

impl Section {
    pub fn code(heading: impl Into<String>, code: &str) -> Self {
        let lines = code.lines().map(|text| Line { number: None, text: text.into(), is_marked: false });
        Self { heading: heading.into(), lines: lines.collect(), ..Self::default() }
    }

    /// Numbers the lines from `first`, and highlights those in `marked`.
    pub fn numbered(mut self, first: u32, marked: &[u32]) -> Self {
        for (number, line) in (first..).zip(&mut self.lines) {
            (line.number, line.is_marked) = (Some(number), marked.contains(&number));
        }
        self
    }

    /// Text under the code, such as a diagnostic.
    pub fn with_note(self, note: impl Into<String>) -> Self {
        Self { note: note.into(), ..self }
    }

    /// Shows only the heading until it is clicked.
    pub fn folded(self) -> Self {
        Self { is_folded: true, ..self }
    }
}

impl Report {
    pub fn write(&self, path: &Path) -> Result<()> {
        storage::write(path, self.html())
    }

    pub fn html(&self) -> String {
        // The name's ending turns on the escaping of every value.
        let page = minijinja::Environment::new().render_named_str("report.html", include_str!("report.html"), self);
        page.expect("the template is valid")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_becomes_markup() {
        let text = || "</pre><script>\"x\"".to_owned();
        let sections = vec![Section::code(text(), &text()).numbered(1, &[1]).with_note(text())];
        let item = Item { group: text(), title: text(), badge: text(), is_good: true, note: text(), sections };
        let (figures, table) = (vec![(text(), text())], vec![vec![text()]]);
        let html = Report { title: text(), about: text(), figures, table, items: vec![item] }.html();
        assert!(!html.contains("<script"), "{html}");
        assert_eq!(html.matches("&lt;script&gt;&quot;x&quot;").count(), 13);
    }
}

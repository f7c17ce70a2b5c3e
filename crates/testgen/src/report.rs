//! One HTML page about a run, which needs no other file and no script.

use std::collections::{BTreeMap, BTreeSet};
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
    /// The code of that reason, by which the page can be filtered; empty if there is none.
    pub reason: String,
    /// It has something to review, and so shows its sections from the start.
    pub is_open: bool,
    pub sections: Vec<Section>,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Section {
    heading: String,
    lines: Vec<Line>,
    note: String,
    is_folded: bool,
    is_beside: bool,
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

    /// Lines that need not be neighbours, each with its number. Those in `marked` are highlighted.
    pub fn excerpt(heading: impl Into<String>, lines: &[(u32, String)], marked: &[u32]) -> Self {
        let line = |(number, text): &(u32, String)| Line {
            number: Some(*number),
            text: text.clone(),
            is_marked: marked.contains(number),
        };
        Self { heading: heading.into(), lines: lines.iter().map(line).collect(), ..Self::default() }
    }

    /// Puts it into the right-hand column, where a test stands beside its target.
    pub fn beside(self) -> Self {
        Self { is_beside: true, ..self }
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

    pub fn html<'a>(&'a self) -> String {
        let (statuses, reasons) = (self.choices(|item| &item.badge), self.choices(|item| &item.reason));
        let entry = |item: &'a Item| {
            let Item { badge, reason, .. } = item;
            let place = |choices: &[(&str, usize)], word: &str| {
                choices.iter().position(|own| own.0 == word).map_or(0, |at| at + 1)
            };
            let (status, reason) = (place(&statuses, badge), place(&reasons, reason));
            let (right, left) = item.sections.iter().partition(|section| section.is_beside);
            Entry { item, filters: [(0, 0), (status, 0), (0, reason), (status, reason)].into(), columns: [left, right] }
        };
        let groups = self.items.chunk_by(|a, b| a.group == b.group).map(|items: &[Item]| {
            let entries: Vec<_> = items.iter().map(entry).collect();
            let filters = entries.iter().flat_map(|entry| &entry.filters).copied().collect();
            Group { name: &items[0].group, left: items.iter().filter(|item| !item.is_good).count(), filters, entries }
        });
        let groups: Vec<_> = groups.collect();
        let filters: Filters = groups.iter().flat_map(|group| &group.filters).copied().collect();
        let values = minijinja::context! { report => self, statuses, reasons, groups, filters };
        // The name's ending turns on the escaping of every value.
        let page = minijinja::Environment::new().render_named_str("report.html", include_str!("report.html"), values);
        page.expect("the template is valid")
    }

    /// Each word that occurs with its count, the commonest first.
    fn choices(&self, word: fn(&Item) -> &String) -> Vec<(&str, usize)> {
        let mut counts = BTreeMap::new();
        self.items
            .iter()
            .map(word)
            .filter(|word| !word.is_empty())
            .for_each(|word| *counts.entry(&**word).or_insert(0) += 1);
        let mut choices = Vec::from_iter(counts);
        choices.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        choices
    }
}

/// The choices of a status and a reason under which something shows. Each is counted from 1, and 0 is any.
type Filters = BTreeSet<(usize, usize)>;

#[derive(Serialize)]
struct Group<'a> {
    name: &'a str,
    left: usize,
    filters: Filters,
    entries: Vec<Entry<'a>>,
}

#[derive(Serialize)]
struct Entry<'a> {
    item: &'a Item,
    filters: Filters,
    columns: [Vec<&'a Section>; 2],
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_becomes_markup() {
        let text = || "</pre><script>\"x\"".to_owned();
        let sections = vec![Section::code(text(), &text()).numbered(1, &[1]).with_note(text())];
        let item = Item {
            group: text(),
            title: text(),
            badge: text(),
            note: text(),
            reason: text(),
            sections,
            ..Item::default()
        };
        let (figures, table) = (vec![(text(), text())], vec![vec![text()]]);
        let html = Report { title: text(), about: text(), figures, table, items: vec![item] }.html();
        assert!(!html.contains("<script"), "{html}");
        assert_eq!(html.matches("&lt;script&gt;&quot;x&quot;").count(), 16);
    }

    #[test]
    fn a_filter_shows_the_items_that_have_its_status_and_its_reason() {
        let item = |badge: &str, reason: &str| Item { badge: badge.into(), reason: reason.into(), ..Item::default() };
        let items = vec![item("verified", ""), item("broken", "timeout"), item("broken", "flaky")];
        let html = Report { items, ..Report::default() }.html();
        let shown_by = |filter: &str| {
            html.lines().filter(|line| line.starts_with("<details class=\"item") && line.contains(filter)).count()
        };
        assert_eq!(["f0-0", "f1-0", "f2-0", "f0-2", "f1-2", "f2-2"].map(shown_by), [3, 2, 1, 1, 1, 0]);
        assert!(html.contains("for=\"s1\">broken <b>2</b>") && html.contains("for=\"r2\">timeout <b>1</b>"), "{html}");
    }
}

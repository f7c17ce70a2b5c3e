//! How long a project lets its lines be.

use std::path::Path;

use ec4rs::property::{IndentSize, MaxLineLen, TabWidth};

/// Checkstyle's own defaults.
const CHECKSTYLE: LineLimit = LineLimit { columns: 80, tab: 8 };

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct LineLimit {
    pub columns: usize,
    /// The columns of a tab.
    pub tab: usize,
}

impl LineLimit {
    /// That of the configuration for Google's style, which comes with Checkstyle.
    pub const GOOGLE: Self = Self { columns: 100, ..CHECKSTYLE };

    /// For a project that sets none.
    pub const USUAL: Self = Self { columns: 120, tab: 4 };

    /// What `.editorconfig` sets for a file, which need not exist.
    pub fn of_editorconfig(file: &Path) -> Option<Self> {
        let properties = ec4rs::properties_of(file).ok()?;
        let MaxLineLen::Value(columns) = properties.get().ok()? else { return None };
        let tab = match (properties.get(), properties.get()) {
            (Ok(TabWidth::Value(tab)), _) | (_, Ok(IndentSize::Value(tab))) => tab,
            _ => 4,
        };
        Some(Self { columns, tab })
    }

    /// What a configuration of Checkstyle sets.
    pub fn of_checkstyle(configuration: &roxmltree::Document) -> Option<Self> {
        let module = configuration.descendants().find(|node| node.attribute("name") == Some("LineLength"))?;
        let property = |owner: roxmltree::Node, name: &str| {
            let property = owner.children().find(|node| node.attribute("name") == Some(name))?;
            property.attribute("value")?.trim().parse().ok()
        };
        let columns = property(module, "max").unwrap_or(CHECKSTYLE.columns);
        let tab = module.ancestors().find_map(|owner| property(owner, "tabWidth")).unwrap_or(CHECKSTYLE.tab);
        Some(Self { columns, tab })
    }

    /// What Checkstyle says when it rejects a line. Its configuration may be in a library.
    pub fn of_complaint(text: &str) -> Option<Self> {
        let said = text.split_once("Line is longer than ")?.1.split(' ').next()?;
        Some(Self { columns: said.replace(',', "").parse().ok()?, ..CHECKSTYLE })
    }

    /// One that keeps to all of them.
    pub fn strictest(limits: impl IntoIterator<Item = Self>) -> Option<Self> {
        limits.into_iter().reduce(|a, b| Self { columns: a.columns.min(b.columns), tab: a.tab.max(b.tab) })
    }

    /// Whether the start of a line is within it.
    pub(super) fn admits(self, line: &str) -> bool {
        let tab = self.tab.max(1);
        line.chars().fold(0, |width, c| if c == '\t' { (width / tab + 1) * tab } else { width + 1 }) <= self.columns
    }
}

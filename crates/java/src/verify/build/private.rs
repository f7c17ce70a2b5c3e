//! Values that the tool is given and tests are not: a build may copy them into a test's flags or a resource.

use std::collections::BTreeSet;
use std::path::Path;

use exlong_base::Result;
use exlong_testgen::contain::project_files;

use super::contents::Contents;
use super::environment::{Environment, read, user_settings};
use super::locate::with_xml;
use super::{Module, write_file};

/// A shorter value turns up in any text.
const MIN_BYTES: usize = 6;

/// Longest first.
pub(super) struct PrivateValues(pub Vec<String>);

impl PrivateValues {
    /// Those of the tool's own variables, of the user's settings for it, and of the ignored files that it gets.
    /// A value that the project's own files spell out is not private, and neither is a path or a version.
    pub fn of(original: &Path, contents: &Contents, environment: &Environment) -> Result<Self> {
        let variables = environment.private.iter().filter(|(name, _)| !["USER", "LOGNAME"].contains(&name.as_str()));
        let mut values: BTreeSet<_> = variables.filter_map(|(_, value)| value.to_str()).map(String::from).collect();
        let is_data =
            |file: &&std::path::PathBuf| file.ends_with("gradle.properties") || file.ends_with("settings.xml");
        user_settings().iter().filter(is_data).chain(&contents.needed).for_each(|file| values.extend(values_in(file)));
        let is_version = |value: &str| value.contains('.') && value.chars().all(|c| c.is_ascii_digit() || c == '.');
        values.retain(|value| value.len() >= MIN_BYTES && !is_version(value) && !Path::new(value).exists());
        if !values.is_empty() {
            for file in project_files(original, contents.left_out())? {
                let text = read(file.path());
                values.retain(|value| !text.contains(value));
            }
        }
        let mut values = Vec::from_iter(values);
        values.sort_by_key(|value| std::cmp::Reverse(value.len()));
        Ok(Self(values))
    }

    pub fn replaced(&self, text: &str, with: &str) -> String {
        self.0.iter().fold(text.into(), |text, value| text.replace(value, with))
    }

    /// From its settings, and from the resources that the build has filtered or copied.
    pub fn remove_from(&self, module: &mut Module, contents: &Contents) -> Result<()> {
        let flags = module.run.flags.iter_mut().filter(|flag| flag.starts_with("-D"));
        let options = module.main.options.iter_mut().chain(&mut module.test.options);
        let texts = flags.chain(options.filter(|option| option.starts_with("-A"))).chain(&mut module.run.environment);
        for text in texts {
            if let Some((name, value)) = text.split_once('=') {
                *text = format!("{name}={}", self.replaced(value, ""));
            }
        }
        for output in module.main.outputs.iter().chain(&module.test.outputs) {
            let is_class = |path: &Path| path.extension().is_some_and(|end| end == "class");
            for file in project_files(output, is_class)?.iter().map(|file| file.path()).filter(|path| path.is_file()) {
                let resource = file.strip_prefix(output).unwrap_or(file);
                let is_resource = |own: &&std::path::PathBuf| own.iter().any(|folder| folder == "resources");
                if contents.needed.iter().filter(is_resource).any(|own| own.ends_with(resource)) {
                    std::fs::remove_file(file).ok();
                } else if let Ok(text) = std::fs::read_to_string(file)
                    && self.0.iter().any(|value| text.contains(value))
                {
                    write_file(file, self.replaced(&text, "").as_bytes())?;
                }
            }
        }
        Ok(())
    }
}

/// Of XML, or of lines such as `name=value` and `"name": "value",`. A file of one word is that value.
fn values_in(file: &Path) -> Vec<String> {
    let is_value = |node: &roxmltree::Node| {
        let is_secret = |above: roxmltree::Node| ["properties", "server", "proxy"].contains(&above.tag_name().name());
        let is_id = node.parent().is_some_and(|parent| parent.has_tag_name("id"));
        node.is_text() && !is_id && (!file.ends_with("settings.xml") || node.ancestors().any(is_secret))
    };
    let of_xml = |xml: &roxmltree::Document| {
        xml.descendants().filter(is_value).filter_map(|node| Some(node.text()?.trim().to_owned())).collect()
    };
    with_xml(file, of_xml).unwrap_or_else(|| {
        let text = read(file);
        let lines = text.lines().map(str::trim).filter(|line| !line.starts_with(['#', '!']));
        let is_one_word = text.split_whitespace().count() == 1;
        let values =
            lines.filter_map(|line| line.split_once(['=', ':']).map(|pair| pair.1).or(is_one_word.then_some(line)));
        values.map(|value| value.trim_matches([' ', '\t', '"', '\'', ',']).to_owned()).collect()
    })
}

//! Values that a contained process is given and that we must never repeat.

use std::path::Path;

use serde_json::Value;

use super::{Ignored, project_files};

/// Anything shorter is a switch or a count.
const SHORTEST: usize = 4;
const MAX_SEARCHED_BYTES: u64 = 1 << 20;

/// Each text with what stands in its place, longest first.
#[derive(Clone, Default)]
pub struct Secrets(Vec<(String, String)>);

impl Secrets {
    /// Of named values. One that the project's own files spell out, such as `production`, is no secret.
    pub fn of<'a>(values: impl IntoIterator<Item = (&'a str, &'a str)>, project: &Path) -> Self {
        let mut secrets = Vec::new();
        for (name, value) in values {
            for text in parts(value).filter(|text| text.len() >= SHORTEST && !is_folder(text)) {
                let quotes: &[&str] = if is_telling(text) { &[""] } else { &["\"", "'"] };
                for (quote, text) in quotes.iter().flat_map(|&own| [(own, text.into()), (own, escaped(text))]) {
                    secrets.push((format!("{quote}{text}{quote}"), format!("{quote}<{name}>{quote}")));
                }
            }
        }
        secrets.dedup();
        if !secrets.is_empty() {
            let ignored = Ignored::of(project);
            let files = project_files(project, move |path| ignored.covers(path)).unwrap_or_default();
            let is_small = |path: &&Path| path.metadata().is_ok_and(|file| file.len() <= MAX_SEARCHED_BYTES);
            for path in files.iter().map(|file| file.path()).filter(is_small).filter(|path| is_source(path)) {
                let content = std::fs::read_to_string(path).unwrap_or_default();
                secrets.retain(|(text, _)| !content.contains(text));
            }
        }
        secrets.sort_by_key(|(text, _)| std::cmp::Reverse(text.len()));
        Self(secrets)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn redact(&self, text: &str) -> String {
        self.0.iter().fold(text.into(), |text, (secret, name)| text.replace(secret, name))
    }

    pub(super) fn redact_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.redact(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact_json(item)),
            Value::Object(fields) => {
                fields.values_mut().for_each(|field| self.redact_json(field));
                *fields = std::mem::take(fields).into_iter().map(|(key, field)| (self.redact(&key), field)).collect();
            }
            _ => {}
        }
    }
}

/// A `.env` that nobody has ignored yet does not make its values public.
fn is_source(path: &Path) -> bool {
    path.extension().is_some_and(|end| end == "java" || end == "py")
}

/// The value, and what code is likely to cut out of it: a URL's password, and the values of `name=value` pairs.
fn parts(value: &str) -> impl Iterator<Item = &str> {
    let login = value.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@'));
    let password = login.and_then(|(login, _)| login.rsplit(':').next());
    let paired = value.split([';', '&', '?', ' ']).filter_map(|pair| Some(pair.split_once('=')?.1));
    [value, value.trim()].into_iter().chain(password).chain(paired)
}

/// A short word or number turns up in any text, so it is replaced only where it is a whole literal.
fn is_telling(text: &str) -> bool {
    let is_word = text.chars().all(char::is_alphabetic);
    let is_number = text.chars().all(|c| c.is_ascii_digit() || c == '.');
    text.len() >= 8 || !is_word && !is_number
}

/// Replies hold paths that we have to follow.
fn is_folder(text: &str) -> bool {
    Path::new(text).is_absolute() && Path::new(text).is_dir()
}

fn escaped(text: &str) -> String {
    text.escape_default().to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_and_their_parts_are_redacted_unless_the_sources_have_them() {
        let project = tempfile::tempdir().unwrap();
        std::fs::write(project.path().join("app.py"), "MODES = ['production']").unwrap();
        std::fs::write(project.path().join(".env"), "KEY=a\\b-made-up").unwrap();
        let values = [("URL", "db://me:pw-77@host/x"), ("MODE", "production"), ("DEBUG", "1"), ("KEY", "a\\b-made-up")];
        let redacted =
            Secrets::of(values, project.path()).redact(r"db://me:pw-77@host/x pw-77 production 1 a\\b-made-up");
        assert_eq!(redacted, "<URL> <URL> production 1 <KEY>");
        let short = Secrets::of([("PIN", "door")], project.path());
        assert_eq!(short.redact(r#"door.open("door", 'door')"#), r#"door.open("<PIN>", '<PIN>')"#);
    }
}

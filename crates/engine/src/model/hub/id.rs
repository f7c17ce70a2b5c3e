//! How a repository is named by users, in URLs and in the cache.

use std::fmt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::model::files::is_inner_path;

const ESCAPED_IN_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const ESCAPED_IN_PATH: &AsciiSet = &ESCAPED_IN_SEGMENT.remove(b'/');
const DEFAULT_REVISION: &str = "main";

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct RepoId {
    is_dataset: bool,
    /// `ORG/NAME`
    pub name: String,
    pub revision: String,
}

impl RepoId {
    /// From `ORG/NAME[@REVISION]`.
    pub fn model(text: &str) -> Option<Self> {
        let (name, revision) = text.split_once('@').unwrap_or((text, DEFAULT_REVISION));
        let is_word = |word: &str| {
            !word.is_empty()
                && !word.starts_with(['.', '-'])
                && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        };
        let (owner, repository) = name.split_once('/')?;
        (is_word(owner) && is_word(repository) && is_inner_path(revision)).then(|| Self {
            is_dataset: false,
            name: name.into(),
            revision: revision.into(),
        })
    }

    /// The repository and the file of `hf://datasets/ORG/NAME[@REVISION]/PATH`; a `/` in the revision is `%2F`.
    pub(super) fn dataset_file(url: &str) -> Option<(Self, String)> {
        let (owner, rest) = url.strip_prefix("hf://datasets/")?.split_once('/')?;
        let (repository, file) = rest.split_once('/')?;
        let id = Self::model(&format!("{owner}/{}", percent_decode_str(repository).decode_utf8().ok()?))?;
        is_inner_path(file).then(|| (Self { is_dataset: true, ..id }, file.to_owned()))
    }

    pub fn folder_name(&self) -> String {
        format!("{}--{}", if self.is_dataset { "datasets" } else { "models" }, self.name.replace('/', "--"))
    }

    pub(super) fn url(&self, endpoint: &str, revision: &str, file: &str) -> String {
        let kind = if self.is_dataset { "datasets/" } else { "" };
        let revision = utf8_percent_encode(revision, ESCAPED_IN_SEGMENT);
        format!("{endpoint}/{kind}{}/resolve/{revision}/{}", self.name, utf8_percent_encode(file, ESCAPED_IN_PATH))
    }
}

impl fmt::Display for RepoId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        if self.revision == DEFAULT_REVISION { Ok(()) } else { write!(f, "@{}", self.revision) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_data_set_file_becomes_a_url_and_a_cache_folder() {
        let (id, file) = RepoId::dataset_file("hf://datasets/org/set@refs%2Fpr%2F1/with name/a#1.jsonl").unwrap();
        assert_eq!(id.folder_name(), "datasets--org--set");
        assert_eq!(
            id.url("E", &id.revision, &file),
            "E/datasets/org/set/resolve/refs%2Fpr%2F1/with%20name/a%231.jsonl"
        );
    }

    #[test]
    fn a_name_cannot_leave_the_cache() {
        for url in ["hf://datasets/org/set", "hf://datasets/org/set/../x", "hf://datasets/o/s@..%2Fx/f", "hf://o/s/f"] {
            assert_eq!(RepoId::dataset_file(url), None, "{url}");
        }
    }
}

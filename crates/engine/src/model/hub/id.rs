//! How a repository is named by users, in URLs and in the cache.

use std::fmt;
use std::ops::Range;

use hf_hub::repository::download::HFByteStream;
use hf_hub::{HFClient, HFRepository, HFResult, RepoType, RepoTypeAny};
use reqwest::Url;

use crate::model::files::is_inner_path;

const DEFAULT_REVISION: &str = "main";

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct RepoId {
    kind: RepoTypeAny,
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
            kind: RepoTypeAny::Model,
            name: name.into(),
            revision: revision.into(),
        })
    }

    /// The repository and the file of `hf://datasets/ORG/NAME[@REVISION]/PATH`; a `/` in the revision is `%2F`.
    pub(super) fn dataset_file(url: &str) -> Option<(Self, String)> {
        let (owner, rest) = url.strip_prefix("hf://datasets/")?.split_once('/')?;
        let (repository, file) = rest.split_once('/')?;
        let id = Self::model(&format!("{owner}/{}", repository.replace("%2F", "/").replace("%2f", "/")))?;
        is_inner_path(file).then(|| (Self { kind: RepoTypeAny::Dataset, ..id }, file.to_owned()))
    }

    pub fn folder_name(&self) -> String {
        format!("{}--{}", self.kind.plural(), self.name.replace('/', "--"))
    }

    pub fn at_default_revision(&self) -> Self {
        Self { revision: DEFAULT_REVISION.into(), ..self.clone() }
    }

    pub(super) fn on(&self, hub: &HFClient) -> HFRepository<RepoTypeAny> {
        let (owner, name) = hf_hub::split_id(&self.name);
        hub.repository(self.kind, owner, name)
    }

    /// The length and the bytes of a file or a part. In this call hf-hub takes every `RepoTypeAny` for a model.
    pub(super) async fn stream(
        &self,
        hub: &HFClient,
        commit: &str,
        file: &str,
        part: Option<Range<u64>>,
    ) -> HFResult<(Option<u64>, HFByteStream)> {
        let (owner, name) = hf_hub::split_id(&self.name);
        if self.kind == RepoTypeAny::Dataset {
            hub.dataset(owner, name)
                .download_file_stream()
                .filename(file)
                .revision(commit)
                .maybe_range(part)
                .send()
                .await
        } else {
            hub.model(owner, name).download_file_stream().filename(file).revision(commit).maybe_range(part).send().await
        }
    }

    /// Of a model.
    pub(super) async fn file_names(&self, hub: &HFClient, revision: &str) -> HFResult<Vec<String>> {
        let (owner, name) = hf_hub::split_id(&self.name);
        let info = hub.model(owner, name).info().revision(revision).send().await?;
        Ok(info.siblings.into_iter().flatten().map(|file| file.rfilename).collect())
    }

    pub(super) fn url(&self, endpoint: &str, revision: &str, file: &str) -> Option<Url> {
        let mut url = Url::parse(&format!("{endpoint}/{}{}/resolve", self.kind.url_prefix(), self.name)).ok()?;
        url.path_segments_mut().ok()?.push(revision).extend(file.split('/'));
        Some(url)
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
            id.url("https://hub.example", &id.revision, &file).unwrap().as_str(),
            "https://hub.example/datasets/org/set/resolve/refs%2Fpr%2F1/with%20name/a%231.jsonl"
        );
    }

    #[test]
    fn a_name_cannot_leave_the_cache() {
        for url in ["hf://datasets/org/set", "hf://datasets/org/set/../x", "hf://datasets/o/s@..%2Fx/f", "hf://o/s/f"] {
            assert_eq!(RepoId::dataset_file(url), None, "{url}");
        }
    }
}

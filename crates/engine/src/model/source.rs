//! A folder or a hub repository, behind one way to ask for a file.

use std::fmt;
use std::path::{Path, PathBuf};

use exlong_base::{Error, Result};

use super::adapter::FILE_NAMES;
use super::hub::{Hub, Repo, RepoFile, RepoId};

/// Where a model or an adapter comes from.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Source {
    Local(PathBuf),
    Hub(RepoId),
}

impl Source {
    /// A folder that exists wins over a hub id of the same spelling, as in transformers.
    pub fn parse(text: &str) -> Option<Self> {
        if Path::new(text).exists() {
            Path::new(text).is_dir().then(|| Self::Local(text.into()))
        } else {
            Self::hub(text)
        }
    }

    pub fn hub(text: &str) -> Option<Self> {
        RepoId::model(text).map(Self::Hub)
    }

    pub fn open(&self, hub: &Hub) -> Folder {
        match self {
            Self::Local(path) => Folder::Local(path.clone()),
            Self::Hub(id) => Folder::Hub(Box::new(hub.repo(id.clone()))),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(path) => path.display().fmt(f),
            Self::Hub(id) => id.fmt(f),
        }
    }
}

/// An opened [`Source`].
pub(super) enum Folder {
    Local(PathBuf),
    Hub(Box<Repo>),
}

impl Folder {
    /// Finds the first of these files that exists, without downloading it.
    pub fn require(&self, names: &[&str]) -> Result<RepoFile> {
        let found = match self {
            Self::Local(folder) => names.iter().find_map(|name| RepoFile::on_disk(folder, name)),
            Self::Hub(repo) => repo.find(names)?,
        };
        found.ok_or_else(|| self.lacks(names))
    }

    /// Finds an adapter's weights. exLong's README takes only the config from a revision, and the weights from
    /// `main`: so may a preset's adapter whose revision has none, and then that other folder comes with them.
    pub fn adapter_weights(&self, is_presets: bool, hub: &Hub) -> Result<(RepoFile, Option<Self>)> {
        let repo = match self {
            Self::Hub(repo) if is_presets => repo,
            _ => return Ok((self.require(&FILE_NAMES)?, None)),
        };
        let from_main = |hub: &Hub| {
            let folder = Source::Hub(repo.id().at_default_revision()).open(hub);
            folder.require(&FILE_NAMES).map(|file| (file, Some(folder)))
        };
        let (found, why) = match repo.find(&FILE_NAMES) {
            Ok(Some(file)) => return Ok((file, None)),
            Ok(None) => (from_main(hub)?, "has no weights"),
            // Following the README in Python leaves no word in the cache on whether the revision has any.
            Err(error) if !hub.is_refreshing() => {
                (from_main(&Hub::offline()).map_err(|_| error)?, "has no cached weights, and the hub cannot be asked")
            }
            Err(error) => return Err(error),
        };
        hub.progress().notice(format!("{} {why}: taking those of main, as its README does", repo.id()));
        Ok(found)
    }

    /// Gets a small file that a model can do without.
    pub fn optional(&self, name: &str) -> Result<Option<PathBuf>> {
        let found = match self {
            Self::Local(folder) => RepoFile::on_disk(folder, name),
            Self::Hub(repo) => repo.find_optional(name)?,
        };
        found.map(|file| file.fetch()).transpose()
    }

    /// How to get a sound copy of a damaged file.
    pub fn remedy(&self) -> String {
        match self {
            Self::Local(_) => "copy or download the file again".into(),
            Self::Hub(repo) => format!("`exlong-gen models pull {}` downloads damaged files again", repo.id()),
        }
    }

    /// Makes the revision that has now been fetched whole the one that later runs use.
    pub fn keep(&self) -> Result<()> {
        match self {
            Self::Local(_) => Ok(()),
            Self::Hub(repo) => repo.keep(),
        }
    }

    fn lacks(&self, names: &[&str]) -> Error {
        let hint = match names[0] {
            "config.json" => "a model is a checkpoint in the transformers format; an adapter goes after --adapter",
            "adapter_config.json" => "an adapter is what PEFT's save_pretrained writes; a model goes after --model",
            "tokenizer.json" => "load the tokenizer in transformers and call save_pretrained, which writes that file",
            "model.safetensors" => {
                "only safetensors are read: load the model in transformers and call save_pretrained to convert it"
            }
            _ => "the model or adapter is incomplete: get all of its files",
        };
        let names = names.join(" or ");
        match self {
            Self::Local(folder) => Error::input(format!("{} has no {names}", folder.display())),
            Self::Hub(repo) => Error::environment(format!("the hub has no {names} in {}", repo.id())),
        }
        .with_hint(hint)
    }
}

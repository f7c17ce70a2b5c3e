//! A folder, a hub repository or a GGUF file in either, behind one way to ask for a file.

use std::fmt;
use std::path::{Path, PathBuf};

use exlong_base::{Error, Result};

use super::adapter::FILE_NAMES;
use super::checkpoint;
use super::gguf::parts;
use super::hub::{Hub, Repo, RepoFile, RepoId};

/// Where a model or an adapter comes from.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Source {
    Local(PathBuf),
    Hub(RepoId),
    LocalGguf(PathBuf),
    /// With the quantisation, such as `Q4_K_M`.
    HubGguf(RepoId, String),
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

    /// As `parse`, and also a file or `ORG/NAME[@REVISION]:QUANT`. Ollama's files have no extension.
    pub fn parse_model(text: &str) -> Option<Self> {
        if Path::new(text).is_file() {
            return Some(Self::LocalGguf(text.into()));
        }
        Self::parse(text).or_else(|| {
            let (repo, quant) = text.split_once(':').filter(|(_, quant)| !quant.is_empty())?;
            Some(Self::HubGguf(RepoId::model(repo)?, quant.into()))
        })
    }

    pub fn is_gguf(&self) -> bool {
        matches!(self, Self::LocalGguf(_) | Self::HubGguf(..))
    }

    /// Finds the files of a model's weights in its `folder`, without downloading them.
    pub fn weight_files(&self, folder: &Folder) -> Result<Vec<RepoFile>> {
        match (self, folder) {
            (Self::LocalGguf(path), _) => {
                parts::of_file(folder, &path.file_name().unwrap_or_default().to_string_lossy())
            }
            (Self::HubGguf(_, quant), Folder::Hub(repo)) => parts::of_file(folder, &parts::name_on_hub(repo, quant)?),
            _ => checkpoint::locate(folder),
        }
    }

    /// How to get a sound copy of a damaged file.
    pub fn remedy(&self) -> String {
        match self {
            Self::Local(_) | Self::LocalGguf(_) => "copy or download the file again".into(),
            _ => format!("`exlong-gen models pull {self}` downloads damaged files again"),
        }
    }

    pub fn hub(text: &str) -> Option<Self> {
        RepoId::model(text).map(Self::Hub)
    }

    pub fn open(&self, hub: &Hub) -> Folder {
        match self {
            Self::Local(path) => Folder::Local(path.clone()),
            Self::LocalGguf(path) => Folder::Local(path.parent().map(Path::to_owned).unwrap_or_default()),
            Self::Hub(id) | Self::HubGguf(id, _) => Folder::Hub(Box::new(hub.repo(id.clone()))),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(path) | Self::LocalGguf(path) => path.display().fmt(f),
            Self::HubGguf(id, quant) => write!(f, "{id}:{quant}"),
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

    pub fn source(&self) -> Source {
        match self {
            Self::Local(path) => Source::Local(path.clone()),
            Self::Hub(repo) => Source::Hub(repo.id().clone()),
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
            "config.json" => {
                "for GGUF, name the file, or write ORG/NAME:QUANT as in :Q4_K_M; an adapter goes after --adapter"
            }
            "adapter_config.json" => "an adapter is what PEFT's save_pretrained writes; a model goes after --model",
            "tokenizer.json" => {
                "load the tokenizer in transformers and call save_pretrained, or use a GGUF of the model"
            }
            "model.safetensors" => {
                "only safetensors are read: load the model in transformers and call save_pretrained to convert it"
            }
            _ => "the model or adapter is incomplete: get all of its files",
        };
        let names = names.join(" or ");
        match self {
            Self::Local(folder) if folder.as_os_str().is_empty() => Error::input(format!("this folder has no {names}")),
            Self::Local(folder) => Error::input(format!("{} has no {names}", folder.display())),
            Self::Hub(repo) => Error::environment(format!("the hub has no {names} in {}", repo.id())),
        }
        .with_hint(hint)
    }
}

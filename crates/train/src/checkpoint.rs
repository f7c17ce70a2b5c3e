//! The output folder, and all that a run needs in order to go on.

use std::fs::File;
use std::path::{Path, PathBuf};

use exlong_base::digest::Digest;
use exlong_base::{Error, Result, json_rows, lock};
use exlong_engine::model::preset::SETTINGS_FILE;
use safetensors::SafeTensors;
use serde::{Deserialize, Serialize};

use crate::parameters::{ADAPTER_FILE, write_tensors};

const VERSION: u32 = 1;
const FILE: &str = "checkpoint.safetensors";
const NOTE: &str = "exlong-gen";
const TENSORS: [&str; 3] = ["parameters", "gradient_mean", "gradient_square_mean"];

/// What one step did. Step 0 only validates.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Record {
    pub step: usize,
    pub steps: usize,
    /// The mean over the answers' tokens, before the update.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub loss: Option<f64>,
    /// After the update.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub validation_loss: Option<f64>,
    /// Before clipping.
    pub gradient_norm: f64,
    pub learning_rate: f64,
    /// Those of the prompts too.
    pub tokens: usize,
    pub seconds: f64,
}

pub(crate) struct State {
    pub parameters: Vec<f32>,
    pub moments: [Vec<f32>; 2],
    pub history: Vec<Record>,
}

impl State {
    pub fn new(parameters: Vec<f32>) -> Self {
        Self { moments: [(); 2].map(|()| vec![0.0; parameters.len()]), parameters, history: Vec::new() }
    }

    pub fn done(&self) -> usize {
        self.history.last().map_or(0, |last| last.step)
    }

    fn tensors(&self) -> [&[f32]; 3] {
        [&self.parameters, &self.moments[0], &self.moments[1]]
    }

    fn digest(&self) -> String {
        Digest::of_parts(self.tensors().map(bytemuck::cast_slice::<f32, u8>)).hex()
    }
}

#[derive(Serialize, Deserialize)]
struct Metadata {
    version: u32,
    /// A digest of the model, the rows and the recipe.
    run: String,
    digest: String,
    history: Vec<Record>,
}

/// No other run can use it while this exists.
pub(crate) struct Folder {
    pub path: PathBuf,
    _lock: File,
}

impl Folder {
    pub fn open(path: &Path) -> Result<Self> {
        if path.join("config.json").exists() || path.join(ADAPTER_FILE).exists() && !path.join(FILE).exists() {
            return Err(Error::input(format!("{} already holds a model or an adapter", path.display()))
                .with_hint("give -o a new folder; to go on from an adapter, name it with --adapter"));
        }
        // A project's own settings have the name of an adapter's.
        if path.join(SETTINGS_FILE).exists() && !path.join(FILE).exists() {
            return Err(Error::input(format!("{} has an {SETTINGS_FILE}, which would be overwritten", path.display()))
                .with_hint("give -o a new folder"));
        }
        let failed = |error| Error::io("write to the folder", path, error);
        if path.is_file() {
            return Err(failed(std::io::ErrorKind::NotADirectory.into()));
        }
        std::fs::create_dir_all(path).map_err(failed)?;
        let is_taken = || Error::input(format!("another run is writing to {}", path.display()));
        let lock = lock::claim(&path.join(".lock")).map_err(failed)?.ok_or_else(is_taken)?;
        for entry in std::fs::read_dir(path).map_err(failed)?.flatten() {
            if entry.file_name().to_str().is_some_and(|name| name.starts_with('.') && name.ends_with(".part")) {
                // What a killed run was writing. It only takes up room.
                let _ = std::fs::remove_file(entry.path());
            }
        }
        Ok(Self { path: path.to_owned(), _lock: lock })
    }

    pub fn load(&self, run: &str) -> Result<Option<State>> {
        let path = self.path.join(FILE);
        let bytes = match std::fs::read(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(|error| Error::io("read", &path, error))?,
        };
        let damaged = || {
            Error::input(format!("{} is damaged", path.display()))
                .with_hint("give -o a new folder, and --adapter this one to go on from its last adapter")
        };
        let (_, header) = SafeTensors::read_metadata(&bytes).map_err(|error| damaged().with_source(error))?;
        let note = header.metadata().as_ref().and_then(|notes| notes.get(NOTE));
        let note: serde_json::Value = note.and_then(|note| serde_json::from_str(note).ok()).ok_or_else(damaged)?;
        if note["version"] != VERSION {
            return Err(Error::input(format!("{} is not a checkpoint of version {VERSION}", path.display()))
                .with_hint("upgrade exlong-gen"));
        }
        let note: Metadata = serde_json::from_value(note).map_err(|error| damaged().with_source(error))?;
        if note.run != run {
            let folder = self.path.display();
            return Err(Error::input(format!("{folder} holds a run with another model, other rows or another recipe"))
                .with_hint("give -o a new folder; add --adapter with this one to go on from what it learnt"));
        }
        let file = SafeTensors::deserialize(&bytes).map_err(|error| damaged().with_source(error))?;
        let floats = |bytes: &[u8]| bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
        let read = |name| file.tensor(name).map(|tensor| floats(tensor.data())).map_err(|_| damaged());
        let [parameters, mean, square] = TENSORS.map(read);
        let state = State { parameters: parameters?, moments: [mean?, square?], history: note.history };
        if state.digest() == note.digest { Ok(Some(state)) } else { Err(damaged()) }
    }

    pub fn save(&self, run: &str, state: &State) -> Result<()> {
        let note =
            Metadata { version: VERSION, run: run.into(), digest: state.digest(), history: state.history.clone() };
        let note = serde_json::to_string(&note).expect("a note is plain data");
        let tensors = TENSORS.into_iter().zip(state.tensors()).map(|(name, values)| (name, vec![values.len()], values));
        write_tensors(&self.path.join(FILE), tensors, (NOTE, note))?;
        json_rows::write(&self.path.join("history.jsonl"), &state.history)
    }
}

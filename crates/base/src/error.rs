//! The one error type: what went wrong, why, and what to do about it.

use std::fmt;
use std::path::Path;

/// A result whose error is this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Who can mend an [`Error`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The caller's arguments or files are wrong.
    Input,
    /// Something is missing from the machine: a model, a GPU, memory or disk space.
    Environment,
    /// The caller asked for the work to stop.
    Interrupted,
}

/// A failure, with its cause as [`source`](std::error::Error::source) and a remedy as [`hint`](Self::hint).
#[derive(Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    hint: Option<String>,
    source: Option<Box<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    fn new(kind: ErrorKind, message: String) -> Self {
        Self { kind, message, hint: None, source: None }
    }

    /// The caller's arguments or files are wrong.
    pub fn input(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Input, message.into())
    }

    /// Something is missing from the machine.
    pub fn environment(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Environment, message.into())
    }

    pub fn interrupted() -> Self {
        Self::new(ErrorKind::Interrupted, "interrupted".into())
    }

    /// A failed file operation; `action` is a verb such as "read".
    pub fn io(action: &str, path: &Path, source: std::io::Error) -> Self {
        use std::io::ErrorKind::*;
        let message = format!("cannot {action} {}", path.display());
        match source.kind() {
            StorageFull | QuotaExceeded | FileTooLarge => {
                Self::environment(message).with_hint("free some disk space, then run the same command again")
            }
            NotFound | IsADirectory | NotADirectory | InvalidData | InvalidInput | InvalidFilename => {
                Self::input(message)
            }
            _ => Self::environment(message),
        }
        .with_source(source)
    }

    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    pub fn with_source(mut self, source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        self.source = Some(source.into());
        self
    }

    /// With `new` for each `old` in its message.
    pub fn with_replaced(mut self, old: &str, new: &str) -> Self {
        self.message = self.message.replace(old, new);
        self
    }

    /// Who can mend it.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The remedy, where one is known.
    pub fn hint(&self) -> Option<&str> {
        self.hint.as_deref()
    }

    /// The message followed by each of its causes, on one line.
    pub fn with_causes(&self) -> String {
        let chain = std::iter::successors(Some(self as &dyn std::error::Error), |error| error.source());
        chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.source.as_deref().map(|source| source as _)
    }
}

//! The environment of code under test.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;

/// What programs need in order to start, to find their libraries and to read text as they do for the user.
const RUNTIME: [&str; 21] = [
    "PATH",
    "LANG",
    "LANGUAGE",
    "LOCALE_ARCHIVE",
    "TZ",
    "TZDIR",
    "LD_LIBRARY_PATH",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "JAVA_HOME",
    "PYTHONHOME",
    "PYTHONPATH",
    "PYTHONUTF8",
    "PYTHONIOENCODING",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "SYSTEMROOT",
    "SYSTEMDRIVE",
    "WINDIR",
    "COMSPEC",
    "PATHEXT",
];
const RUNTIME_PREFIXES: [&str; 4] = ["LC_", "DYLD_", "NIX_LD", "OPENBLAS_"];

/// Environment variables that are handed to the code under test, which gets no others of yours.
/// Their values are never written anywhere, and `Debug` shows only the names.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Variables(BTreeMap<String, String>);

impl Variables {
    /// Adds a variable, or replaces its value.
    pub fn set(&mut self, name: impl Into<String>, value: impl Into<String>) {
        self.0.insert(name.into(), value.into());
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Whether every contained process gets this variable of ours.
    pub fn is_of_runtime(name: &str) -> bool {
        let name = if cfg!(windows) { &name.to_uppercase() } else { name };
        RUNTIME.contains(&name) || RUNTIME_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
    }

    /// Those of the runtime, and then these.
    pub fn with_runtime(&self) -> impl Iterator<Item = (OsString, OsString)> {
        let runtime = std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(Self::is_of_runtime));
        runtime.chain(self.iter().map(|(name, value)| (name.into(), value.into())))
    }
}

impl FromIterator<(String, String)> for Variables {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(pairs: I) -> Self {
        Self(pairs.into_iter().collect())
    }
}

impl fmt::Debug for Variables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.names()).finish()
    }
}

//! The Java sources and the library that the binary carries, which the project's JDK compiles on first use.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use exlong_base::{Error, Result, storage};
use exlong_testgen::contain::{cached_folder, key_of, unpack};

use crate::verify::build::{Jdk, QUICK_START};

/// Each file of a folder, with its path in `package`.
macro_rules! sources {
    ($folder:literal as $package:literal: $($name:ident)* $(, $resource:literal)?) => {
        &[
            $(sources!($folder, $package, concat!(stringify!($name), ".java")),)*
            $(sources!($folder, $package, $resource))?
        ]
    };
    ($folder:literal, $package:literal, $file:expr) => {
        (concat!($package, "/", $file), include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/jvm/", $folder, "/", $file)))
    };
}

mod solver;

macro_rules! jars {
    ($version:literal: $($name:literal)*) => {
        &[$((concat!($name, ".jar"), include_bytes!(concat!("../../../jvm/lib/", $name, "-", $version, ".jar")))),*]
    };
}

type Sources = &'static [(&'static str, &'static str)];

const WORKER: Sources = sources!("worker/exlonggen" as "exlonggen":
    Agent Bytecode Candidate CatchProbes Chance Channel CheckProbes CompiledChecks Framework Globals Hooks Javac Json
    Modules Probe ProjectClasses Redirects Requests Signatures SingleTest Suite Surroundings Throwables Worker);
/// Each compiles only with its framework.
pub(super) const ADAPTERS: Sources = sources!("worker/frameworks/exlonggen" as "exlonggen": Junit4 Junit5 Testng);
const RELOCATOR: Sources = sources!("relocator" as "exlonggen": Relocator);

const ASM: &[(&str, &[u8])] = jars!("9.11.1": "asm" "asm-tree" "asm-commons");
/// ASM's own package, and the one in which it cannot meet the project's copy.
const ASM_PACKAGES: [&str; 2] = ["org.objectweb.asm", "exlonggen.asm"];
pub(super) const ASM_JAR: &str = "exlong-gen-asm.jar";

/// The worker's folder of classes, and the jar that they need.
pub(super) fn worker_class_path(jdk: &Jdk) -> Result<[PathBuf; 2]> {
    let asm = relocated_asm(jdk)?;
    Ok([compile(jdk, "java-worker", WORKER, std::slice::from_ref(&asm))?, asm])
}

/// The solver's folder of classes, which need the worker's class path.
pub(super) fn solver_classes(jdk: &Jdk) -> Result<PathBuf> {
    compile(jdk, "java-solver", solver::SOURCES, &worker_class_path(jdk)?)
}

pub(super) fn join_class_path<'a>(entries: impl IntoIterator<Item = &'a PathBuf>) -> Result<OsString> {
    std::env::join_paths(entries)
        .map_err(|error| Error::environment("a folder's name cannot stand in a class path").with_source(error))
}

/// A command line on Windows ends at 32,767 characters, so a long class path goes into a file in `folder`.
pub(super) fn class_path_argument(joined: OsString, jdk: &Jdk, folder: &Path) -> Result<OsString> {
    if !cfg!(windows) || joined.len() < 28_000 || jdk.feature() < 9 {
        return Ok(joined);
    }
    let quoted = format!("\"{}\"", joined.to_string_lossy().replace('\\', "/"));
    let file = folder.join(format!("class-path-{}", key_of([&quoted])));
    if !file.exists() {
        storage::write(&file, quoted)?;
    }
    Ok(format!("@{}", file.display()).into())
}

fn compile(jdk: &Jdk, name: &str, sources: Sources, class_path: &[PathBuf]) -> Result<PathBuf> {
    let texts: Vec<_> = sources.iter().map(|(_, text)| text.replace(ASM_PACKAGES[0], ASM_PACKAGES[1])).collect();
    let files: Vec<_> = sources.iter().zip(&texts).map(|(&(path, _), text)| (path, text.as_str())).collect();
    // Concatenation by `invokedynamic` costs a young JVM some 50 ms.
    jdk.compile(name, &files, &["-XDstringConcat=inline".as_ref(), "-cp".as_ref(), &join_class_path(class_path)?])
}

fn relocated_asm(jdk: &Jdk) -> Result<PathBuf> {
    let settings = RELOCATOR.iter().map(|(_, text)| text).chain(&ASM_PACKAGES).map(|text| text.as_bytes());
    let key = key_of(ASM.iter().map(|&(_, bytes)| bytes).chain(settings));
    Ok(cached_folder("java-asm", &key, |output| relocate(jdk, &output.join(ASM_JAR)))?.join(ASM_JAR))
}

fn relocate(jdk: &Jdk, output: &Path) -> Result<()> {
    let folder = unpack("java-asm-jars", ASM)?;
    let jars: Vec<_> = ASM.iter().map(|(name, _)| folder.join(name)).collect();
    let options = ["-XDstringConcat=inline".as_ref(), "-cp".as_ref(), &*join_class_path(&jars)?];
    let relocator = jdk.compile("java-relocator", RELOCATOR, &options)?;
    let mut command = Command::new(jdk.java());
    command.args(QUICK_START).arg("-cp").arg(join_class_path(jars.iter().chain([&relocator]))?);
    command.arg("exlonggen.Relocator").args(ASM_PACKAGES).arg(output).args(jars);
    jdk.run(command, "unpack exlong-gen's copy of ASM")
}

#[cfg(test)]
mod tests {
    use exlong_base::digest::Digest;

    use super::*;

    #[test]
    fn the_jars_are_the_published_ones() {
        let published = include_str!("../../../jvm/lib/SHA256SUMS");
        let mut sums: Vec<_> = ASM.iter().map(|(_, bytes)| Digest::of(bytes).hex()).collect();
        let mut expected: Vec<_> = published.lines().filter_map(|line| line.split(' ').next()).collect();
        sums.sort();
        expected.sort();
        assert_eq!(sums, expected);
    }
}

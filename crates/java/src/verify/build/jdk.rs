//! The JDK that compiles and runs the tests.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use exlong_base::{Budget, Error, Result, storage};
use exlong_testgen::contain::{Process, cached_folder, find_program, key_of, unpack};
use serde::{Deserialize, Serialize};

const OLDEST: u32 = 8;
const TIME_LIMIT: Duration = Duration::from_secs(300);
/// For a JVM that lives some seconds.
pub(crate) const QUICK_START: [&str; 2] = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"];

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Jdk {
    pub home: PathBuf,
    /// Such as `17.0.15` or `1.8.0_412`.
    pub version: String,
}

impl Jdk {
    /// That of `JAVA_HOME`, as for Maven and Gradle; else that of the `javac` on `PATH`.
    pub fn find() -> Result<Self> {
        let javac = match storage::path_from_env("JAVA_HOME") {
            Some(home) => Some(program(&home, "javac"))
                .filter(|javac| javac.is_file())
                .ok_or_else(|| missing(format!("JAVA_HOME is {}, which has no bin/javac", home.display()))),
            None => find_program("javac").ok_or_else(|| missing("javac was not found".into())),
        };
        Self::of_compiler(&javac?)
    }

    pub(super) fn of_compiler(javac: &Path) -> Result<Self> {
        let resolved = storage::canonical(javac).unwrap_or(javac.into());
        let described = resolved.ancestors().nth(2).and_then(|home| {
            let release = std::fs::read_to_string(home.join("release")).ok()?;
            Some(Self { home: home.into(), version: value_of(&release, "JAVA_VERSION=")?.into() })
        });
        let jdk = described.map_or_else(|| Self::by_asking(javac), Ok)?;
        match jdk.feature() {
            OLDEST.. => Ok(jdk),
            _ => Err(missing(format!("the JDK in {} is {}, older than {OLDEST}", jdk.home.display(), jdk.version))),
        }
    }

    /// For a `javac` that only stands in for the real one, as on macOS and under version managers.
    fn by_asking(javac: &Path) -> Result<Self> {
        let mut command = Command::new(javac);
        command.args(["-J-XshowSettings:properties", "-version"]);
        let mut process = Process::trusted(command)?;
        process.wait(&Budget::of(TIME_LIMIT));
        let output = process.output();
        let Some((home, version)) = value_of(&output, "java.home =").zip(value_of(&output, "java.version =")) else {
            return Err(missing(format!("{} does not work: {}", javac.display(), output.lines().next().unwrap_or(""))));
        };
        Ok(Self { home: home.strip_suffix("jre").unwrap_or(home).into(), version: version.into() })
    }

    /// 8, 17, 25 and so on.
    pub fn feature(&self) -> u32 {
        let digits = self.version.trim_start_matches("1.").split(|c: char| !c.is_ascii_digit()).next();
        digits.and_then(|digits| digits.parse().ok()).unwrap_or(0)
    }

    pub fn java(&self) -> PathBuf {
        program(&self.home, "java")
    }

    pub fn identity(&self) -> String {
        format!("{} {}", self.home.display(), self.version)
    }

    /// A folder of the cache with the classes of embedded sources, each given as its path and text.
    /// A file that is not Java is put there as it is, and one under `api/` is only compiled against.
    pub fn compile(&self, name: &str, files: &[(&str, &str)], options: &[&OsStr]) -> Result<PathBuf> {
        // The options name other entries of the cache, which are the same wherever it is.
        let settings = format!("{} {options:?}", self.identity()).replace(&*storage::cache_dir().to_string_lossy(), "");
        let key = key_of(files.iter().flat_map(|&(path, text)| [path, text]).chain([settings.as_str()]));
        cached_folder(&format!("{name}-classes"), &key, |output| {
            let sources = unpack(name, files)?;
            let mut command = Command::new(program(&self.home, "javac"));
            command.args(QUICK_START.map(|flag| format!("-J{flag}"))).env_remove("CLASSPATH").current_dir(&sources);
            command.args(["-encoding", "UTF-8", "-proc:none", "-implicit:none", "-nowarn", "-sourcepath", "api"]);
            command.args(options).arg("-d").arg(std::path::absolute(output).unwrap_or(output.into()));
            for &(path, text) in files.iter().filter(|(path, _)| !path.starts_with("api/")) {
                if path.ends_with(".java") {
                    command.arg(path);
                } else {
                    super::tool::write_file(&output.join(path), text.as_bytes())?;
                }
            }
            self.run(command, &format!("compile exlong-gen's {name}"))
        })
    }

    /// Runs one of its programs on our own code. `task` follows "cannot" in the error.
    pub fn run(&self, command: Command, task: &str) -> Result<()> {
        let mut process = Process::trusted(command)?;
        if process.wait(&Budget::of(TIME_LIMIT)).is_some_and(|status| status.success()) {
            return Ok(());
        }
        let (home, output) = (self.home.display(), process.output());
        Err(Error::environment(format!("the JDK in {home} cannot {task}:\n{}", output.trim())))
    }
}

fn program(home: &Path, name: &str) -> PathBuf {
    home.join("bin").join(name).with_extension(std::env::consts::EXE_EXTENSION)
}

fn value_of<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.lines().find_map(|line| Some(line.trim().strip_prefix(key)?.trim().trim_matches('"')))
}

fn missing(problem: String) -> Error {
    Error::environment(problem).with_hint(
        "install a JDK to compile and run the tests (a JRE has no javac), and put it on PATH or in JAVA_HOME",
    )
}

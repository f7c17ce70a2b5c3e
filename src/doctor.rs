//! What this machine has of the things that exlong-gen can use.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use exlong_base::{Budget, Error, memory, size, storage};
use exlong_engine::backend;
use exlong_engine::model::inventory;
use exlong_engine::model::preset::{self, Preset};
use exlong_kernels::{Cpu, Isa};
use exlong_testgen::contain::{Process, Protection, find_program};
use serde::Serialize;

/// Gradle and Maven each start a JVM.
const TOOL_TIME_LIMIT: Duration = Duration::from_secs(30);
/// The default model on the CPU, at q8 and at q4.
const DEFAULT_MODEL_BYTES: [u64; 2] = [10_000_000_000, 6_000_000_000];

/// One thing that a machine may have.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Check {
    pub name: &'static str,
    pub usable: bool,
    pub detail: String,
    pub remedy: Option<String>,
}

impl Check {
    fn usable(name: &'static str, detail: String) -> Self {
        Self { name, usable: true, detail, remedy: None }
    }

    fn unusable(name: &'static str, detail: String, remedy: impl Into<String>) -> Self {
        Self { name, usable: false, detail, remedy: Some(remedy.into()) }
    }
}

/// Uses no network.
pub fn examine() -> Vec<Check> {
    let checks: &[fn() -> Check] = &[gpu, cpu, free_memory, cache, models, containment, jdk, maven, gradle, python];
    std::thread::scope(|scope| {
        let running: Vec<_> = checks.iter().map(|check| scope.spawn(check)).collect();
        running.into_iter().map(|check| check.join().expect("a check does not panic")).collect()
    })
}

fn gpu() -> Check {
    let describe = |card| backend::cuda::describe(card).map(|line| format!("cuda:{card} is the {line}"));
    let cards: Vec<_> = match backend::cuda::count_cards() {
        Ok(count) => (0..count).map(describe).collect(),
        Err(error) => vec![Err(error)],
    };
    let lines: Vec<_> = cards.iter().map(|card| card.as_ref().map_or_else(Error::with_causes, String::clone)).collect();
    let remedy = cards.iter().find_map(|card| card.as_ref().err()?.hint()).map(String::from);
    Check { name: "GPU", usable: cards.iter().any(Result::is_ok), detail: lines.join("; "), remedy }
}

fn cpu() -> Check {
    let all = Isa::available().into_iter().map(Isa::name).collect::<Vec<_>>().join(", ");
    match backend::cpu::isa() {
        Ok(isa) => {
            Check::usable("CPU", format!("{} kernels on {} threads (it can run {all})", isa.name(), Cpu::cores()))
        }
        Err(error) => Check::unusable("CPU", error.to_string(), error.hint().unwrap_or_default()),
    }
}

fn free_memory() -> Check {
    let (available, default, [q8, q4]) = (memory::available(), preset::DEFAULT, DEFAULT_MODEL_BYTES);
    let detail = |verdict| format!("{} available: {verdict}", size::decimal(available));
    if available >= q8 {
        return Check::usable("memory", detail(format!("enough for {default} on the CPU")));
    }
    let remedy = if available >= q4 { "use --precision q4" } else { "use a GPU, or --model medium, small or tiny" };
    Check { remedy: Some(remedy.into()), ..Check::usable("memory", detail(format!("too little for {default} at q8"))) }
}

fn cache() -> Check {
    let folder = storage::cache_dir();
    let existing = folder.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(".".as_ref());
    match tempfile::tempfile_in(existing).and_then(|_| fs4::available_space(existing)) {
        Ok(free) => Check::usable("cache", format!("{}, with {} free", folder.display(), size::decimal(free))),
        Err(error) => {
            let detail = format!("cannot write to {}: {error}", folder.display());
            Check::unusable("cache", detail, "set EXLONG_GEN_CACHE to a folder of yours")
        }
    }
}

fn models() -> Check {
    let cached = Preset::all().filter(|preset| inventory::cached_bytes(preset).is_some());
    match cached.map(|preset| preset.name).collect::<Vec<_>>().join(", ") {
        names if names.is_empty() => Check::unusable(
            "models",
            "no preset is cached".into(),
            "the first run downloads one; for offline use, run `exlong-gen models pull NAME`",
        ),
        names => Check::usable("models", format!("cached: {names}")),
    }
}

fn containment() -> Check {
    let protection = Protection::available();
    let remedy =
        "all of it takes Linux 5.13 or later with Landlock on; elsewhere, run exlong-gen in a container or WSL";
    match protection.is_complete() {
        true => Check::usable("sandbox", protection.to_string()),
        false => Check::unusable("sandbox", protection.to_string(), remedy),
    }
}

fn jdk() -> Check {
    let of_java_home = storage::path_from_env("JAVA_HOME").map(|home| home.join("bin").join("javac"));
    let remedy = "install a JDK to compile and run the tests (a JRE has no javac), and put it on PATH or in JAVA_HOME";
    tool("JDK", &of_java_home.unwrap_or("javac".into()), "-version", "javac ", remedy)
}

fn maven() -> Check {
    let remedy = "for Maven projects without ./mvnw, install Maven and put mvn on PATH";
    tool("Maven", "mvn".as_ref(), "--version", "Apache Maven ", remedy)
}

fn gradle() -> Check {
    let remedy = "for Gradle projects without ./gradlew, install Gradle and put gradle on PATH";
    tool("Gradle", "gradle".as_ref(), "--version", "Gradle ", remedy)
}

fn python() -> Check {
    match exlong_python::describe_interpreter() {
        Ok(description) => Check::usable("Python", description),
        Err(error) => {
            let remedy = format!("only `cover` needs it: {}", error.hint().unwrap_or("install Python 3.9 or later"));
            Check::unusable("Python", error.to_string(), remedy)
        }
    }
}

/// Asks a program for its version, which is the line that holds `marker`.
fn tool(name: &'static str, program: &Path, flag: &str, marker: &str, remedy: &str) -> Check {
    let Some(found) = find_program(&program.to_string_lossy()) else {
        return Check::unusable(name, format!("{} was not found", program.display()), remedy);
    };
    let mut command = Command::new(found);
    command.arg(flag);
    let output = match Process::trusted(command) {
        Ok(mut process) => process.wait(&Budget::of(TOOL_TIME_LIMIT)).map_or("timed out".into(), |_| process.output()),
        Err(error) => error.with_causes(),
    };
    let Some(start) = output.find(marker) else {
        let problem = output.trim().lines().next().unwrap_or("it gave no version");
        return Check::unusable(name, format!("{} does not work: {problem}", program.display()), remedy);
    };
    // Maven colours its version, and adds a commit. Gradle's first run has it in a greeting.
    Check::usable(name, output[start..].split(['\n', '\u{1b}', '(', '!']).next().unwrap_or_default().trim().into())
}

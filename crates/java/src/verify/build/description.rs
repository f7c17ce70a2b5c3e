//! A module as our Maven extension and our Gradle script describe it, and what of that we can use.

use std::path::{Path, PathBuf};

use exlong_base::Result;
use serde::Deserialize;

use super::{Jdk, Module, Sources, TestSettings, normalized};

/// The options of javac that take a value and mean the same outside the tool.
const OPTIONS_WITH_VALUE: [&str; 7] =
    ["--release", "-source", "-target", "-processor", "-bootclasspath", "--add-modules", "--add-exports"];
const OPTION_PREFIXES: [&str; 10] = [
    "-parameters",
    "--enable-preview",
    "-Werror",
    "-Xlint",
    "-deprecation",
    "-Xdoclint",
    "-nowarn",
    "-proc:",
    "-A",
    "-XDignore.symbol.file",
];
/// Tests run on the class path, where these mean nothing.
const MODULE_FLAGS: [&str; 4] = ["--module-path", "-p", "--patch-module", "--add-reads"];
/// Coverage agents write outside the scratch folder, and a debugger waits on a socket.
const UNWANTED_FLAGS: [&str; 4] = ["jacoco", "jdwp", "-Xdebug", "-Djava.io.tmpdir"];

#[derive(Deserialize)]
pub(super) struct Described {
    folder: PathBuf,
    /// The compiler of its toolchain.
    jdk: Option<PathBuf>,
    main: Option<DescribedSources>,
    test: Option<DescribedSources>,
    run: DescribedRun,
    /// The test framework that we supplied, since the module has none.
    missing_framework: Option<String>,
    /// The jars that the tool adds only when it runs the tests, or those of the missing framework.
    extras: Vec<PathBuf>,
}

#[derive(Default, Deserialize)]
struct DescribedSources {
    #[serde(flatten)]
    sources: Sources,
    /// The root that annotation processors write to.
    generated: Option<PathBuf>,
    processor_path: Vec<PathBuf>,
}

#[derive(Deserialize)]
struct DescribedRun {
    #[serde(flatten)]
    settings: TestSettings,
    /// More flags, as a shell would take them.
    flag_line: Option<String>,
}

impl Described {
    pub fn into_module(self, default_jdk: &Jdk) -> Result<Module> {
        let jdk = self.jdk.map_or_else(|| Ok(default_jdk.clone()), |javac| Jdk::of_compiler(&javac))?;
        let [main, mut test] = [self.main, self.test].map(|sources| sources.unwrap_or_default().usable());
        let mut run = self.run.settings;
        run.flags.extend(words(&self.run.flag_line.unwrap_or_default()));
        run.flags = usable_flags(run.flags);
        run.folder = run.folder.map(|folder| normalized(&self.folder.join(folder)));
        let for_running = run.class_path.iter().map(|entry| self.folder.join(entry));
        let supplied = self.missing_framework.iter().flat_map(|_| self.extras.iter().cloned());
        test.class_path = distinct(supplied.clone().chain(test.class_path));
        run.class_path = distinct(supplied.chain(for_running).chain(self.extras.iter().cloned()));
        Ok(Module {
            folder: self.folder,
            jdk,
            main,
            test,
            run,
            missing_framework: self.missing_framework,
            copy: Default::default(),
        })
    }
}

impl DescribedSources {
    fn usable(self) -> Sources {
        let mut sources = self.sources;
        sources.roots = distinct(sources.roots.into_iter().filter(|root| Some(root) != self.generated.as_ref()));
        let mut given = with_separate_values(std::mem::take(&mut sources.options)).into_iter();
        while let Some(option) = given.next() {
            if option == "-encoding" {
                sources.encoding = given.next();
            } else if OPTIONS_WITH_VALUE.contains(&option.as_str()) {
                let value = for_class_path(&option, given.next().unwrap_or_default());
                sources.options.extend([option, value]);
            } else if OPTION_PREFIXES.iter().any(|prefix| option.starts_with(prefix)) {
                sources.options.push(option);
            }
        }
        // A script may pass `--release` as a plain argument, after the tool's own levels.
        while sources.options.iter().any(|option| option == "--release")
            && let Some(at) = sources.options.iter().position(|option| option == "-source" || option == "-target")
        {
            sources.options.drain(at..at + 2);
        }
        if let Some(path) = std::env::join_paths(&self.processor_path).ok().filter(|path| !path.is_empty()) {
            sources.options.extend(["-processorpath".into(), path.to_string_lossy().into()]);
        }
        sources
    }
}

fn usable_flags(flags: Vec<String>) -> Vec<String> {
    let (mut given, mut usable) = (with_separate_values(flags).into_iter(), Vec::new());
    while let Some(flag) = given.next() {
        if MODULE_FLAGS.contains(&flag.as_str()) {
            given.next();
        } else if flag == "--add-opens" || flag == "--add-exports" {
            usable.push(format!("{flag}={}", for_class_path(&flag, given.next().unwrap_or_default())));
        } else if !is_missing_agent(&flag) && !UNWANTED_FLAGS.iter().any(|part| flag.contains(part)) {
            usable.push(flag);
        }
    }
    usable
}

/// A later phase of the build would have fetched it.
fn is_missing_agent(flag: &str) -> bool {
    let jar = flag.strip_prefix("-javaagent:").and_then(|agent| agent.split('=').next()).map(Path::new);
    jar.is_some_and(|jar| !jar.is_file())
}

/// What was opened to the project's module is opened to the class path.
fn for_class_path(option: &str, value: String) -> String {
    match value.split_once('=') {
        Some((package, _)) if option == "--add-opens" || option == "--add-exports" => format!("{package}=ALL-UNNAMED"),
        _ => value,
    }
}

/// `--name=value` as two arguments, for the names that we look at.
fn with_separate_values(arguments: Vec<String>) -> Vec<String> {
    let is_known =
        |name: &str| OPTIONS_WITH_VALUE.contains(&name) || MODULE_FLAGS.contains(&name) || name == "--add-opens";
    let split = |argument: String| match argument.split_once(['=', ' ']) {
        Some((name, value)) if is_known(name) => vec![name.to_owned(), value.trim().to_owned()],
        _ => vec![argument],
    };
    arguments.into_iter().flat_map(split).collect()
}

/// Quotes group words, as in Surefire. A backslash means nothing, since Windows paths hold them.
fn words(line: &str) -> Vec<String> {
    let (mut words, mut quote) = (vec![String::new()], None);
    for c in line.chars() {
        match (c, quote) {
            ('"' | '\'', None) => quote = Some(c),
            _ if quote == Some(c) => quote = None,
            (_, None) if c.is_whitespace() => words.push(String::new()),
            _ => words.last_mut().expect("there is always a word").push(c),
        }
    }
    words.retain(|word| !word.is_empty());
    words
}

fn distinct(paths: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    let mut seen = std::collections::HashSet::new();
    paths.map(|path| normalized(&path)).filter(|path| seen.insert(path.clone())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_are_fitted_to_the_class_path() {
        let line = r#"-Dname="a b" --add-opens java.base/java.lang=my.module -javaagent:/m2/org.jacoco.agent.jar=a
            --patch-module=my.module=x -Xmx64m -Dpath=C:\x"#;
        let expected = ["-Dname=a b", "--add-opens=java.base/java.lang=ALL-UNNAMED", "-Xmx64m", r"-Dpath=C:\x"];
        assert_eq!(usable_flags(words(line)), expected);
    }

    #[test]
    fn only_options_that_work_outside_the_tool_are_kept() {
        let options = words("-source 17 -target 17 -Xplugin:ErrorProne -J-Xmx1g -encoding GBK --release=11 -Xlint:all");
        let sources = Sources { options, ..Sources::default() };
        let sources = DescribedSources { sources, ..Default::default() }.usable();
        assert_eq!(sources.options, ["--release", "11", "-Xlint:all"]);
        assert_eq!((sources.release(), sources.encoding.as_deref()), (Some(11), Some("GBK")));
    }
}

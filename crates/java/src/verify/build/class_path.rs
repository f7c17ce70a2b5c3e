//! A project with a class path in place of a build tool.

use std::path::{Path, PathBuf};

use aho_corasick::AhoCorasick;
use exlong_base::{Error, Progress, Result};
use exlong_testgen::contain::project_files;

use super::locate::Layout;
use super::tool::{BuildQuery, JUNIT5, does_not_build, write_file};
use super::{Module, Sources, TestSettings, maven, normalized};
use crate::analysis::text::decode;
use crate::verify::jvm::Compiler;

const JUPITER: &str = "org/junit/jupiter/api/Test.class";
const LAUNCHER: &str = "org/junit/platform/launcher/Launcher.class";
const ENGINE: &str = "org/junit/jupiter/engine/JupiterTestEngine.class";
const FRAMEWORKS: [&str; 3] = [JUPITER, "org/junit/Test.class", "org/testng/TestNG.class"];

/// The entries of a class path as `java` reads it, where `lib/*` stands for the jars in `lib`.
pub(super) fn expand(class_path: &str, progress: &Progress) -> Result<Vec<PathBuf>> {
    let (mut entries, mut absent) = (Vec::new(), Vec::new());
    for given in std::env::split_paths(class_path.trim()).filter(|entry| !entry.as_os_str().is_empty()) {
        let entry = normalized(&std::path::absolute(&given).unwrap_or(given.clone()));
        let mut found = match entry.parent().filter(|_| entry.ends_with("*") || entry.ends_with("*.jar")) {
            Some(folder) => folder
                .read_dir()
                .into_iter()
                .flatten()
                .flatten()
                .map(|file| file.path())
                .filter(|file| is_jar(file))
                .collect(),
            None => Vec::from_iter(Some(entry).filter(|entry| entry.exists())),
        };
        found.sort();
        absent.extend(found.is_empty().then(|| given.display().to_string()));
        entries.extend(found);
    }
    match absent.join(", ") {
        names if names.is_empty() => {}
        names if entries.is_empty() => {
            return Err(Error::input(format!("--classpath names nothing that exists: {names}"))
                .with_hint("list jars and folders as for `java -cp`; 'lib/*' stands for all the jars in lib"));
        }
        names => progress.notice(format!("passing over what --classpath names but does not exist: {names}")),
    }
    Ok(entries)
}

pub(super) fn build(query: &BuildQuery, layout: &Layout) -> Result<Vec<Module>> {
    let (jdk, tree) = (query.jdk, query.tree);
    let (missing_framework, extras) = missing_libraries(query, &layout.class_path)?;
    let libraries = [layout.class_path.clone(), extras].concat();
    let in_tree =
        |paths: &mut dyn Iterator<Item = &PathBuf>| paths.map(|path| normalized(&tree.join(path))).collect::<Vec<_>>();
    let sources = |name: &str, roots: Vec<PathBuf>, class_path| {
        let resources = roots.iter().filter(|root| root.ends_with("java")).map(|root| root.with_file_name("resources"));
        let outputs = [query.desk.join(name)].into_iter().chain(resources).collect();
        // From JDK 23 processors run only on request.
        let options = Vec::from_iter((jdk.feature() >= 23).then(|| "-proc:full".into()));
        Sources { roots, outputs, class_path, is_recoded: true, options, ..Sources::default() }
    };
    let main = sources("classes", in_tree(&mut layout.main_roots.iter()), libraries.clone());
    let mut test =
        sources("test-classes", in_tree(&mut layout.test_roots.iter()), [main.outputs.clone(), libraries].concat());
    let files = [&layout.main_files, &layout.test_files].map(|files| in_tree(&mut files.iter()));
    recode(tree)?;
    let mut compiler = Compiler::start(jdk, query.budget)?;
    for (sources, files) in [&main, &test].into_iter().zip(&files) {
        // The project may be one file, which needs its neighbours.
        let mut with_neighbours = sources.clone();
        let roots = std::env::join_paths(&sources.roots).unwrap_or_default().to_string_lossy().into();
        with_neighbours.options.extend(["-sourcepath".into(), roots, "-Xprefer:source".into()]);
        let errors = compiler.compile(&with_neighbours, files, &sources.outputs[0])?;
        if !errors.is_empty() {
            let account: Vec<_> = errors.iter().map(ToString::to_string).collect();
            let remedy = "mend the sources, or add the missing libraries to --classpath";
            return Err(does_not_build("javac", account.iter().flat_map(|error| error.lines()), remedy));
        }
    }
    // Resources may lie among the sources.
    let class_path = [test.class_path.clone(), test.roots.clone(), main.roots.clone()].concat();
    if test.roots.is_empty() {
        test.roots.push(tree.join("src/test/java"));
    }
    let run = TestSettings { flags: vec!["-ea".into()], class_path, ..TestSettings::default() };
    Ok(vec![Module {
        folder: tree.into(),
        jdk: jdk.clone(),
        main,
        test,
        run,
        missing_framework,
        copy: Default::default(),
    }])
}

/// javac takes one encoding for all files, and refuses a BOM.
fn recode(tree: &Path) -> Result<()> {
    let files = project_files(tree, |_| false)?;
    for file in files.iter().map(|file| file.path()).filter(|path| path.extension().is_some_and(|end| end == "java")) {
        if let Ok(bytes) = std::fs::read(file) {
            write_file(file, decode(&bytes, None).as_bytes())?;
        }
    }
    Ok(())
}

/// The framework that is missing, if any, and the jars that Maven fetched for it or for JUnit's launcher.
fn missing_libraries(query: &BuildQuery, class_path: &[PathBuf]) -> Result<(Option<String>, Vec<PathBuf>)> {
    let holder = |class| class_path.iter().find(|entry| holds(entry, class));
    let (missing_framework, wanted) = match holder(JUPITER) {
        Some(_) if holder(LAUNCHER).and(holder(ENGINE)).is_some() => return Ok((None, Vec::new())),
        Some(api) => {
            let version = api.file_stem().and_then(|name| name.to_str()?.strip_prefix("junit-jupiter-api-"));
            (None, version.map(|version| format!("org.junit.jupiter:junit-jupiter-api:{version}")))
        }
        None if FRAMEWORKS.into_iter().any(|class| holder(class).is_some()) => return Ok((None, Vec::new())),
        None => (JUNIT5.split(' ').next().map(String::from), Some(JUNIT5.into())),
    };
    let what =
        if missing_framework.is_some() { "no test framework" } else { "JUnit 5 without its launcher or its engine" };
    let lacking = || {
        Error::environment(format!("--classpath has {what}, and Maven could not fetch it"))
            .with_hint("add junit-platform-console-standalone, JUnit 4 with Hamcrest, or TestNG to --classpath")
    };
    match maven::fetch(query, &wanted.ok_or_else(lacking)?) {
        Err(error) if !query.budget.is_spent() => Err(lacking().with_source(error)),
        jars => Ok((missing_framework, jars?)),
    }
}

/// A jar's directory names its files in plain text.
fn holds(entry: &Path, file: &str) -> bool {
    let in_jar = || {
        let (search, jar) = (AhoCorasick::new([file]).ok()?, std::fs::File::open(entry).ok()?);
        search.stream_find_iter(jar).next()?.ok()
    };
    if entry.is_dir() { entry.join(file).is_file() } else { in_jar().is_some() }
}

fn is_jar(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("jar"))
}

//! A module's classes with their probes, ready to run.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use exlong_base::{Budget, Error, Progress, Result};
use exlong_testgen::Variables;
use exlong_testgen::contain::{Process, Protection, copy_project, key_of, limited, unpack};
use serde_json::json;

use super::compiler::{Compiler, texts};
use super::embedded::{ADAPTERS, ASM_JAR, class_path_argument, join_class_path, solver_classes, worker_class_path};
use super::instrument::Probes;
use super::{Workspace, instrument};
use crate::Project;
use crate::analysis::symbols::MethodId;
use crate::analysis::text::Editable;
use crate::verify::build::{Build, Module, QUICK_START, Sources, write_file};

/// The project's own flags come later, and so win.
const FLAGS: [&str; 7] = [
    QUICK_START[0],
    "-Xmx1g",
    // Every run loads classes, and by default each few megabytes of them would start a full collection.
    "-XX:MetaspaceSize=128m",
    "-XX:-UsePerfData",
    "-XX:-OmitStackTraceInFastThrow",
    "-XX:+ExitOnOutOfMemoryError",
    "-Djava.awt.headless=true",
];
/// The checker's and the solver's together.
const OUR_HEAPS: u64 = 3 << 29;
/// A JVM's classes, compiled code and stacks.
const BESIDE_HEAP: u64 = 320 << 20;
/// The files that have no probes, each with the reason.
const UNPROBED: &str = "unprobed.json";
const AGENT: &str = "exlong-gen-agent.jar";
const VALIDATED: &str = "support/exlonggen/validated.jsonl";
const HIDDEN: &str = "hidden-packages.txt";

/// It is cached, and cheap to clone.
#[derive(Clone)]
pub(crate) struct Runtime {
    pub module: Arc<Module>,
    /// It holds `main`, `tests` and `support`, which no test can write to.
    pub(super) folder: PathBuf,
    pub(super) project_root: PathBuf,
    pub(super) progress: Progress,
    pub(super) holders: Arc<[MethodId]>,
    /// By throw: the simple names of its static type, or why it cannot be observed.
    pub throws: Arc<[Result<Vec<String>, String>]>,
    /// The packages that a `module-info` keeps the tests from naming, though the class path has them.
    pub hidden_packages: Arc<[String]>,
    pub(super) variables: Variables,
    pub(super) worker: PathBuf,
}

impl Runtime {
    /// What the first test with Mockito gets besides, since that rewrites classes as it starts.
    pub(super) fn mockito_warm_up(&self) -> Duration {
        let has_mockito = self.module.run.class_path.iter().any(|jar| jar.to_string_lossy().contains("mockito"));
        if has_mockito { Duration::from_secs(20) } else { Duration::ZERO }
    }

    /// The most memory that one job takes: a checker and a solver, whose heaps the project's own flag may set.
    pub fn bytes_per_job(&self) -> u64 {
        let own = self.module.run.flags.iter().rev().find_map(|flag| heap_bytes(flag));
        own.map_or(OUR_HEAPS, |own| own.saturating_mul(2)).saturating_add(2 * BESIDE_HEAP)
    }

    pub fn prepare(project: &Project, build: &Build, module: usize, budget: &Budget) -> Result<Self> {
        let (symbols, index, module) = (&project.symbols, module, &build.modules[module]);
        let with_throws: BTreeSet<_> = project.throws.iter().map(|throw| throw.file).collect();
        let own: BTreeSet<_> =
            with_throws.into_iter().filter(|&file| build.module_of(&symbols[file].path) == Some(index)).collect();
        let (files, holders) = instrument::probes(project, |file| own.contains(&file));
        let (mut probed, mut marked) = (BTreeMap::new(), Vec::new());
        for (file, Probes { edits, marks }) in files {
            marked.extend(marks);
            let path = module.copy.in_tree(&project.root.join(&symbols[file].path)).unwrap_or_default();
            let bytes = std::fs::read(&path).map_err(|error| Error::io("read", &path, error))?;
            let saved = Editable::new(&bytes, project.encodings.get(&symbols[file].path).map(String::as_str));
            if !saved.text.starts_with(&symbols[file].syntax.text) {
                return Err(Error::input(format!("{} changed during the run", symbols[file].path))
                    .with_hint("run the command again"));
            }
            probed.insert(symbols[file].path.as_str(), (path, saved.with_edits(&edits)));
        }

        let marks = json!({"do": "checks", "files": marked});
        let (marks_text, validated) = (marks.to_string(), instrument::validated_parameters(project));
        let [worker, asm] = worker_class_path(&module.jdk)?;
        let names = [&module.folder, &worker].map(|path| path.as_os_str().as_encoded_bytes());
        let ours = ADAPTERS.iter().map(|(_, text)| text.as_bytes()).chain(probed.keys().map(|path| path.as_bytes()));
        // The run of the existing tests is kept there.
        let ours = ours.chain(build.variables.names().map(str::as_bytes));
        let ours = ours.chain([marks_text.as_bytes(), validated.as_bytes()]);
        let folder = module
            .copy
            .derived
            .join(key_of(names.into_iter().chain(ours).chain(probed.values().map(|(_, bytes)| &bytes[..]))));
        exlong_base::caches::fill_once(&folder, |part| {
            project.progress.detail(format!("instrumenting {} files", probed.len()));
            // The agent's manifest can name it only beside itself.
            std::fs::copy(&asm, part.join(ASM_JAR)).map_err(|error| Error::io("copy", &asm, error))?;
            write_file(&part.join(VALIDATED), validated.as_bytes())?;
            fill(part, module, &worker, probed, marks, budget)
        })?;

        let unprobed = std::fs::read(folder.join(UNPROBED)).map_err(|error| Error::io("read", &folder, error))?;
        let unprobed: BTreeMap<String, String> = serde_json::from_slice(&unprobed).unwrap_or_default();
        let throws = project.throws.iter().map(|throw| match unprobed.get(&symbols[throw.file].path) {
            Some(reason) => Err(format!("its file does not compile with our probes: {reason}")),
            None if !own.contains(&throw.file) => Err("the throw is not in this module".into()),
            None => Ok(throw.types().map(|ty| symbols.simple_name(ty)).collect()),
        });
        let (project_root, progress) = (project.root.clone(), project.progress.clone());
        let (module, holders, throws) = (Arc::new(module.clone()), holders.into(), throws.collect());
        let variables = build.variables.clone();
        let hidden = std::fs::read_to_string(folder.join(HIDDEN)).unwrap_or_default();
        let hidden_packages = hidden.lines().map(String::from).collect();
        Ok(Self { module, folder, project_root, progress, holders, throws, hidden_packages, variables, worker })
    }

    /// The instrumented classes, with the resources.
    pub fn main_classes(&self) -> PathBuf {
        self.folder.join("main")
    }

    pub fn test_classes(&self) -> PathBuf {
        self.folder.join("tests")
    }

    pub fn solver_classes(&self) -> Result<PathBuf> {
        solver_classes(&self.module.jdk)
    }

    /// A confined JVM with the project's flags and its tests' class path, before which `first` comes.
    /// It ends when its heap is full.
    pub fn launch(&self, workspace: &Workspace, first: &[PathBuf], main_class: &str) -> Result<Process> {
        self.launch_with(workspace, first, &[], main_class)
    }

    /// As [`launch`](Self::launch), with `flags` that override ours.
    pub fn launch_with(
        &self,
        workspace: &Workspace,
        first: &[PathBuf],
        flags: &[&str],
        main_class: &str,
    ) -> Result<Process> {
        let (module, run) = (&self.module, &self.module.run);
        let outputs = [&module.main.outputs, &module.test.outputs];
        let libraries = run.class_path.iter().filter(|entry| !outputs.iter().any(|own| own.contains(entry)));
        let ours = [
            self.worker.clone(),
            self.folder.join(ASM_JAR),
            self.folder.join("support"),
            self.test_classes(),
            self.main_classes(),
        ];
        let class_path = join_class_path(first.iter().chain(&ours).chain(libraries))?;

        let mut command = limited(module.jdk.java());
        command.args(FLAGS).args(flags).args(run.flags.iter().map(|flag| workspace.moved(flag)));
        if !run.flags.iter().any(|flag| flag.starts_with("-XX:+Use") && flag.ends_with("GC")) {
            command.arg(QUICK_START[1]);
        }
        command.args(module.test.options.iter().filter(|option| *option == "--enable-preview"));
        command.args(run.agent_flag());
        command.arg(format!("-Djava.io.tmpdir={}", workspace.scratch.temporary().display()));
        command.args(workspace.has_secrets().then_some("-Dexlonggen.secrets=true"));
        command.arg(format!("-Duser.home={}", workspace.scratch.home().display()));
        command.arg("-cp").arg(class_path_argument(class_path, &module.jdk, workspace.scratch.path())?);
        command.arg(main_class).current_dir(workspace.working_folder());
        command.envs(
            run.environment
                .iter()
                .filter_map(|pair| pair.split_once('='))
                .map(|(name, value)| (name, workspace.moved(value))),
        );
        let mut access = workspace.access.clone();
        access.dependencies.extend_from_slice(first);
        Process::confined(command, &workspace.scratch, &access)
    }

    /// The flag that lets a JVM give each run other surroundings.
    pub(super) fn agent_flag(&self) -> String {
        let mode = if Protection::available().effects { "" } else { "=unwatched" };
        format!("-javaagent:{}{mode}", self.folder.join(AGENT).display())
    }

    /// Tells a worker which classes are the project's.
    pub(super) fn open_request(&self, first: &[PathBuf]) -> serde_json::Value {
        let tests = texts(first.iter().chain([&self.test_classes()]));
        json!({"do": "open", "main": texts(&[self.main_classes()]), "tests": tests})
    }
}

/// Of a flag such as `-Xmx2g`.
fn heap_bytes(flag: &str) -> Option<u64> {
    let size = flag.strip_prefix("-Xmx")?.to_ascii_lowercase();
    let power = size.chars().last().and_then(|unit| "kmgt".find(unit)).map_or(0, |at| at + 1);
    size.trim_end_matches(char::is_alphabetic).parse::<u64>().ok()?.checked_mul(1 << (10 * power))
}

/// `probed` has, by its path in the project, each file's path in the copy and its instrumented bytes.
fn fill(
    folder: &Path,
    module: &Module,
    worker: &Path,
    probed: BTreeMap<&str, (PathBuf, Vec<u8>)>,
    mut marks: serde_json::Value,
    budget: &Budget,
) -> Result<()> {
    let mut compiler = Compiler::start(&module.jdk, budget)?;
    let [main, tests, support, sources] = ["main", "tests", "support", "sources"].map(|name| folder.join(name));
    for (set, merged) in [(&module.main, &main), (&module.test, &tests)] {
        std::fs::create_dir(merged).map_err(|error| Error::io("create", merged, error))?;
        for output in set.outputs.iter().rev().filter(|output| output.is_dir()) {
            copy_project(output, merged, |path| path.ends_with("module-info.class"))?;
        }
    }

    let mirrored = |path: &Path| sources.join(path.strip_prefix(&module.copy.tree).unwrap_or(Path::new("")));
    let mut files = BTreeMap::new();
    for (name, (path, bytes)) in probed {
        write_file(&mirrored(&path), &bytes)?;
        for settings in path
            .ancestors()
            .take_while(|above| above.starts_with(&module.copy.tree))
            .map(|above| above.join("lombok.config"))
        {
            std::fs::copy(&settings, mirrored(&settings)).ok();
        }
        files.insert(mirrored(&path), name);
    }
    let mut set = module.main.clone();
    set.options.retain(|option| option != "-Werror");
    set.class_path.push(worker.into());
    let unprobed = compile_all_that_can_be(&mut compiler, &mut set, files, &folder.join("probed"))?;
    marks["folder"] = folder.join("probed").to_string_lossy().into();
    compiler.ask(&marks)?;
    // A processor that saw only these files has written registries that lack the others, so only classes are taken.
    copy_project(&folder.join("probed"), &main, |path| {
        path.is_file() && path.extension().is_none_or(|end| end != "class")
    })?;
    write_file(&folder.join(UNPROBED), json!(unprobed).to_string().as_bytes())?;

    let class_path = [worker.to_owned()].into_iter().chain(module.run.class_path.clone()).collect();
    let libraries = Sources { class_path, options: vec!["-proc:none".into()], ..Sources::default() };
    let adapters = unpack("java-frameworks", ADAPTERS)?;
    for (path, _) in ADAPTERS {
        compiler.compile(&libraries, &[adapters.join(path)], &support)?;
    }
    if !ADAPTERS.iter().any(|(path, _)| support.join(path).with_extension("class").is_file()) {
        return Err(Error::environment(format!("{} has no test framework that can be run", module.name()))
            .with_hint("add JUnit 4, JUnit 5 or TestNG to its test dependencies"));
    }
    compiler.tell(&json!({"do": "agent", "output": folder.join(AGENT).to_string_lossy(), "asm": ASM_JAR}));
    apply_descriptors(&mut compiler, module, folder);
    let (class_path, output) = (texts(&module.run.class_path), support.to_string_lossy());
    compiler.ask(&json!({"do": "watch", "folders": texts([&tests]), "class_path": class_path, "output": output}))?;
    [sources, folder.join("probed")].iter().for_each(|used| drop(std::fs::remove_dir_all(used)));
    Ok(())
}

/// Keeps what a `module-info` means for the tests, which run on the class path here.
fn apply_descriptors(compiler: &mut Compiler, module: &Module, folder: &Path) {
    let [main, tests] = [&module.main, &module.test].map(|set| {
        let files = set.outputs.iter().map(|output| output.join("module-info.class"));
        files.filter(|_| module.jdk.feature() > 8).find(|file| file.is_file())
    });
    let mut tell = |task: &str, descriptor: &Path, output: &str| {
        compiler.tell(&json!({"do": task, "descriptor": descriptor.to_string_lossy(),
            "class_path": texts(&module.test.class_path), "output": folder.join(output).to_string_lossy()}));
    };
    main.iter().for_each(|descriptor| tell("services", descriptor, "main"));
    let is_joined = module.test.joins_module && module.test.release().is_none_or(|release| release > 8);
    tests.or(main.filter(|_| is_joined)).iter().for_each(|descriptor| tell("hidden", descriptor, HIDDEN));
}

/// Gives the files that had to be left out, each with its error. The build may exclude a file, for one.
fn compile_all_that_can_be<'a>(
    compiler: &mut Compiler,
    set: &mut Sources,
    mut files: BTreeMap<PathBuf, &'a str>,
    output: &Path,
) -> Result<BTreeMap<&'a str, String>> {
    let mut left_out = BTreeMap::new();
    loop {
        let errors = compiler.compile(set, &files.keys().cloned().collect::<Vec<_>>(), output)?;
        let Some(first) = errors.first() else { return Ok(left_out) };
        let count = files.len();
        left_out.extend(
            errors.iter().filter_map(|error| Some((files.remove(Path::new(&error.file))?, error.message.clone()))),
        );
        if files.len() < count {
            continue;
        } else if set.options.iter().any(|option| option == "-proc:none") {
            return Err(Error::environment(format!("cannot compile an instrumented copy of the project: {first}")));
        }
        // A processor has failed outside its build. What it generates is on the class path already.
        set.options.retain(|option| !option.starts_with("-proc:"));
        set.options.push("-proc:none".into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_heap_is_read_in_any_unit() {
        let sizes = ["-Xmx2g", "-Xmx1536M", "-Xmx4096", "-Xms1g", "-Xmx"].map(heap_bytes);
        assert_eq!(sizes, [Some(2 << 30), Some(1536 << 20), Some(4096), None, None]);
    }
}

//! A Java project, read and analysed.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use exlong_base::storage::canonical;
use exlong_base::{Error, Progress, Result};
use rayon::prelude::*;

use super::code::{Body, Constants, Part, bind_method};
use super::guard::Analyses;
use super::source::{Import, PassedOver, SourceFile, read_project};
use super::symbols::{CompiledClass, MethodId, Symbols, Type};
use super::testing::OrdinaryTest;
use super::text::encoding_of;
use super::throws::{Throw, list_throws};
use crate::Query;

/// Enough for `MAX_NESTING` levels of the deepest pass in an unoptimised build. Only what is used takes memory.
const STACK_BYTES: usize = 128 << 20;

/// The sources of a Java project, with every target in them and the calls that lead there.
pub struct Project {
    pub(crate) root: PathBuf,
    /// The folder or the file that was opened.
    opened: PathBuf,
    /// By path, the build's encoding for each file that reads otherwise in it.
    pub(crate) encodings: HashMap<String, String>,
    pub(crate) symbols: Symbols,
    pub(crate) passed_over: Vec<PassedOver>,
    pub(crate) constants: Constants,
    /// By method. It is empty outside the code under test.
    pub(crate) bodies: Vec<Body>,
    pub(crate) analyses: Analyses,
    /// The targets of every kind, in the order of files and lines.
    pub(crate) throws: Vec<Throw>,
    /// The calls of each method, each as its caller and the index of its site there.
    pub(crate) callers: HashMap<MethodId, Vec<(MethodId, usize)>>,
    /// By method, filled when first wanted: every target ranks the same tests again.
    pub(crate) ordinary_tests: Vec<OnceLock<Option<OrdinaryTest>>>,
    pub(crate) progress: Progress,
    /// Threads with deep stacks, on which every recursive pass runs.
    pub(crate) pool: std::sync::Arc<rayon::ThreadPool>,
}

impl Project {
    /// Reads a folder, or one source file. A file that does not parse is named in a notice and passed over.
    pub fn open(path: impl AsRef<Path>, progress: &Progress) -> Result<Self> {
        Self::read(path.as_ref(), HashMap::new(), &[], progress)
    }

    /// The project with the encoding that a build gives each path, and its classes. `None` if nothing is new.
    pub(crate) fn reread<'b>(
        &self,
        named: impl Fn(&str) -> Option<&'b str>,
        compiled: &[CompiledClass],
    ) -> Result<Option<Self>> {
        let beyond_ascii = self.symbols.files.iter().filter(|file| !file.syntax.text.is_ascii()).map(|file| &file.path);
        let other = |path: &String| {
            let (name, bytes) = (named(path)?, std::fs::read(self.root.join(path)).ok()?);
            (encoding_of(&bytes, Some(name)) != encoding_of(&bytes, None)).then(|| (path.clone(), name.to_owned()))
        };
        let paths = beyond_ascii.chain(self.passed_over.iter().map(|file| &file.path));
        let encodings: HashMap<_, _> = paths.filter_map(other).collect();
        if encodings.is_empty() && compiled.is_empty() {
            return Ok(None);
        }
        // The first reading has named the files that it passed over.
        let progress = if encodings.is_empty() { &Progress::default() } else { &self.progress };
        let mut project = Self::read(&self.opened, encodings, compiled, progress)?;
        project.progress = self.progress.clone();
        Ok(Some(project))
    }

    /// The files under test that name what neither the sources nor the JDK declare.
    pub(crate) fn files_using_libraries(&self) -> impl Iterator<Item = &SourceFile> {
        let symbols = &self.symbols;
        let packages: HashSet<_> = symbols.files.iter().map(|file| file.package.as_str()).collect();
        symbols.files.iter().filter(move |file| {
            let is_unknown = |import: &Import| {
                let class = if import.is_static && !import.on_demand {
                    import.name.rsplit_once('.').unwrap_or_default().0
                } else {
                    &import.name
                };
                !class.starts_with("java.")
                    && !packages.contains(class)
                    && symbols.find_qualified(class, file).is_none()
            };
            !file.is_test && (file.uses_lombok || file.imports.iter().any(is_unknown))
        })
    }

    /// Whether a query matches no target, while the methods that it names, or any if it names none, call a library.
    /// Only a build can then tell: the call may be a check, or its result may lead to a throw.
    pub(crate) fn may_hide_targets(&self, query: &Query) -> bool {
        if self.pool.install(|| self.throws_of(query)).is_ok_and(|throws| !throws.is_empty()) {
            return false;
        }
        let named = query.method.as_ref().map(|name| self.methods_named(name, query.class.as_deref()));
        let methods = named.map_or_else(|| self.symbols.method_ids().collect(), Result::unwrap_or_default);
        let is_unseen = |part: Part| {
            let Part::Expr(code) = part else { return false };
            code.call_parts()
                .0
                .is_some_and(|owner| matches!(&owner.ty, Type::Named(name, _) if !name.starts_with("java.")))
        };
        let mut is_found = false;
        self.pool.install(|| {
            for method in methods {
                self.bodies[method.0].walk(&mut |part| {
                    is_found |= is_unseen(part);
                    !is_found
                });
            }
        });
        is_found
    }

    fn read(
        path: &Path,
        encodings: HashMap<String, String>,
        compiled: &[CompiledClass],
        progress: &Progress,
    ) -> Result<Self> {
        let pool = rayon::ThreadPoolBuilder::new().stack_size(STACK_BYTES).build();
        let pool =
            std::sync::Arc::new(pool.map_err(|error| Error::environment("cannot start threads").with_source(error))?);
        pool.clone().install(|| {
            let (root, files, passed_over) = read_project(path, &encodings, progress)?;
            let (symbols, constants) = (Symbols::new(files, compiled), Constants::default());
            let bind = |method: MethodId| match symbols.is_main(symbols[method].class) {
                true => bind_method(&symbols, &constants, method),
                false => Body::default(),
            };
            let bodies: Vec<_> = (0..symbols.methods.len()).into_par_iter().map(MethodId).map(bind).collect();
            let analyses = Analyses::new(&symbols, &bodies);
            let callers = list_callers(&symbols, &analyses);
            let throws = list_throws(&symbols, &bodies, &analyses, &callers);
            let ordinary_tests = symbols.method_ids().map(|_| OnceLock::new()).collect();
            Ok(Self {
                opened: canonical(path).unwrap_or_else(|_| root.clone()),
                root,
                encodings,
                symbols,
                passed_over,
                constants,
                bodies,
                analyses,
                throws,
                callers,
                ordinary_tests,
                progress: progress.clone(),
                pool,
            })
        })
    }

    pub(crate) fn is_one_file(&self) -> bool {
        self.opened != self.root
    }

    /// The name of its folder.
    pub(crate) fn name(&self) -> String {
        self.root.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// How many files could not be read or parsed.
    pub fn files_passed_over(&self) -> usize {
        self.passed_over.len()
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        let bodies = std::mem::take(&mut self.bodies);
        self.pool.install(|| drop(bodies));
    }
}

impl std::fmt::Debug for Project {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Project").field("root", &self.root).finish_non_exhaustive()
    }
}

fn list_callers(symbols: &Symbols, analyses: &Analyses) -> HashMap<MethodId, Vec<(MethodId, usize)>> {
    let mut callers: HashMap<_, Vec<_>> = HashMap::new();
    for caller in symbols.method_ids() {
        for (index, site) in analyses.sites(caller).iter().enumerate() {
            if let Some(callee) = site.call.as_ref().and_then(|(call, _)| call.method) {
                callers.entry(callee).or_default().push((caller, index));
            }
        }
    }
    callers
}

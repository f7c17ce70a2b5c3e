//! The scratch copy of a built project in which tests run.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use exlong_base::{Error, Result};
use exlong_testgen::contain::{Access, Scratch, copy_project};

use super::Runtime;
use crate::verify::build::write_file;

/// The size and time of a file; nothing for a folder.
type Listing = HashMap<OsString, Option<(u64, Option<SystemTime>)>>;

pub(crate) struct Workspace {
    pub(super) scratch: Scratch,
    pub(super) access: Access,
    built: PathBuf,
    copy: PathBuf,
    working_folder: PathBuf,
    untouched: Listing,
}

impl Workspace {
    pub fn new(runtime: &Runtime) -> Result<Self> {
        let (scratch, module) = (Scratch::new()?, &runtime.module);
        let built = module.copy.tree.clone();
        let copy = scratch.path().join("project").join(built.file_name().unwrap_or_default());
        let working_folder = module.run.folder.as_ref().unwrap_or(&module.folder).strip_prefix(&built);
        let working_folder = copy.join(working_folder.unwrap_or(Path::new(""))).components().collect();
        let access = access(runtime, &copy);
        let mut workspace = Self { scratch, access, built, copy, working_folder, untouched: Listing::new() };
        workspace.fill()?;
        Ok(workspace)
    }

    /// Undoes what tests did to the copy and to their home. The JVM that ran them must have ended.
    pub fn reset(&mut self) -> Result<()> {
        [self.scratch.home(), self.scratch.temporary()].iter().for_each(|own| drop(std::fs::remove_dir_all(own)));
        let now = list(&self.copy);
        if self.untouched.iter().all(|(path, stamp)| now.get(path) == Some(stamp)) {
            let remove = |path| std::fs::remove_file(path).or_else(|_| std::fs::remove_dir_all(path));
            let mut added = now.keys().filter(|path| !self.untouched.contains_key(*path)).map(Path::new);
            if added.all(|path| remove(path).is_ok() || !path.exists()) {
                return self.make_folders();
            }
        }
        std::fs::remove_dir_all(&self.copy).ok();
        self.fill()
    }

    pub(super) fn has_secrets(&self) -> bool {
        !self.access.secrets.is_empty()
    }

    pub(super) fn working_folder(&self) -> &Path {
        &self.working_folder
    }

    /// A flag or a variable, with any path into the built copy leading here.
    pub(super) fn moved(&self, text: &str) -> String {
        text.replace(&*self.built.to_string_lossy(), &self.copy.to_string_lossy())
    }

    /// Writes a file of the copy, and says where: elsewhere if a link would lead it to the user's own files.
    pub(super) fn write(&self, file: &Path, bytes: &[u8]) -> Result<PathBuf> {
        let is_linked = file.ancestors().skip(1).take_while(|folder| *folder != self.copy).any(Path::is_symlink);
        let apart = || self.scratch.path().join("linked").join(file.strip_prefix(&self.copy).unwrap_or(Path::new("")));
        let file = if is_linked { apart() } else { file.into() };
        write_file(&file, bytes).map(|()| file)
    }

    fn fill(&mut self) -> Result<()> {
        copy_project(&self.built, &self.copy, |path| path.ends_with(".gradle") || path.ends_with("node_modules"))?;
        self.make_folders()?;
        self.untouched = list(&self.copy);
        Ok(())
    }

    fn make_folders(&self) -> Result<()> {
        let folders = [&self.working_folder, &self.scratch.temporary(), &self.scratch.home()];
        let made = folders.into_iter().try_for_each(std::fs::create_dir_all);
        made.map_err(|error| Error::io("create", &self.working_folder, error))
    }
}

fn access(runtime: &Runtime, copy: &Path) -> Access {
    let module = &runtime.module;
    // Such as `target` and `build`, unless the resources among the sources stand for the output.
    let outputs = module.main.outputs.iter().chain(&module.test.outputs).filter_map(|output| {
        let top = module.folder.join(output.strip_prefix(&module.folder).ok()?.iter().next()?);
        let has_sources = module.main.roots.iter().chain(&module.test.roots).any(|root| root.starts_with(&top));
        Some(copy.join(top.strip_prefix(&module.copy.tree).ok().filter(|_| !has_sources)?))
    });
    let own = [&module.jdk.home, &module.copy.tree, &runtime.folder, &runtime.worker];
    let libraries = module.run.class_path.iter().chain(&module.test.class_path).collect::<BTreeSet<_>>();
    let in_tree = |path: &Path, top: &Path| Some(top.join(path.strip_prefix(&module.copy.tree).ok()?));
    let access = Access::new(&module.copy.original, copy, &runtime.variables);
    let roots = module.main.roots.iter().chain(&module.test.roots);
    let roots = roots.flat_map(|root| [root.with_file_name("resources"), root.clone()]);
    // Generated sources lie in the build's output, all of which Git ignores.
    let roots =
        roots.filter_map(|root| in_tree(&root, &module.copy.original)).filter(|root| !access.ignored.covers(root));
    let built = module.main.outputs.iter().chain(&module.test.outputs).filter_map(|output| in_tree(output, copy));
    let built: Vec<_> = built.chain([runtime.main_classes(), runtime.test_classes()]).collect();
    let resources = roots.flat_map(|root| built.iter().map(move |folder| (folder.clone(), root.clone()))).collect();
    Access {
        resources,
        outputs: outputs.collect(),
        dependencies: own.into_iter().chain(libraries).cloned().collect(),
        ..access
    }
}

fn list(root: &Path) -> Listing {
    let (mut listing, mut folders) = (Vec::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        let Ok(entries) = folder.read_dir() else { continue };
        for (path, metadata) in entries.flatten().filter_map(|entry| Some((entry.path(), entry.metadata().ok()?))) {
            match metadata.is_dir() {
                true => folders.push(path),
                false => listing.push((path, Some((metadata.len(), metadata.modified().ok())))),
            }
        }
        listing.push((folder, None));
    }
    listing.into_iter().map(|(path, stamp)| (path.into_os_string(), stamp)).collect()
}

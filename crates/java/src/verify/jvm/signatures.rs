//! Reads a project again with what its build knows: the encodings, and the declarations that no source has.

use std::collections::BTreeMap;

use exlong_base::{Budget, Error, Result, storage};
use exlong_testgen::contain::key_of;
use serde_json::json;

use super::compiler::{Compiler, texts};
use super::embedded::worker_class_path;
use crate::Project;
use crate::analysis::checks::ACTIONS;
use crate::analysis::symbols::CompiledClass;
use crate::verify::build::{Build, Module};

impl Project {
    /// `None` if the build makes no difference. Otherwise targets may have other indices, and there may be more.
    pub(crate) fn as_built(&self, build: &Build, budget: &Budget) -> Result<Option<Self>> {
        let incomplete = self.files_using_libraries().filter_map(|file| build.module_of(&file.path));
        let (mut modules, mut compiler, mut classes) = (Vec::from_iter(incomplete), None, BTreeMap::new());
        modules.sort_unstable();
        modules.dedup();
        for module in modules {
            for class in compiled_classes(&build.modules[module], &mut compiler, budget)? {
                classes.entry(class.name.clone()).or_insert(class);
            }
        }
        self.reread(|file| build.encoding_of(file), &Vec::from_iter(classes.into_values()))
    }
}

/// The module's own classes and those that they name, and no more of its class path.
fn compiled_classes(module: &Module, compiler: &mut Option<Compiler>, budget: &Budget) -> Result<Vec<CompiledClass>> {
    let (outputs, class_path) = (texts(&module.main.outputs), texts(&module.main.class_path));
    let request = json!({"do": "signatures", "outputs": outputs, "class_path": class_path, "actions": ACTIONS});
    let stamp = |jar: &std::path::PathBuf| {
        let file = jar.metadata().ok().filter(|file| file.is_file());
        format!("{:?}", file.map(|file| (file.len(), file.modified().ok())))
    };
    let settings = [request.to_string(), worker_class_path(&module.jdk)?[0].display().to_string()];
    let key = key_of(settings.into_iter().chain(module.main.class_path.iter().map(stamp)));
    let file = module.copy.derived.join(format!("signatures-{key}.json"));
    if let Some(classes) = std::fs::read(&file).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()) {
        return Ok(classes);
    }
    let compiler = match compiler {
        Some(compiler) => compiler,
        None => compiler.insert(Compiler::start(&module.jdk, budget)?),
    };
    let classes = compiler.classes(&request)?;
    storage::write_atomically(&file, |out| {
        serde_json::to_writer(std::io::BufWriter::new(out), &classes)
            .map_err(|error| Error::io("write", &file, error.into()))
    })?;
    Ok(classes)
}

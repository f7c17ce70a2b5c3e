//! What of a project a writer's giving up rests on.

use std::collections::BTreeSet;
use std::path::Path;

use exlong_base::checksum;
use exlong_base::digest::Digest;
use rayon::prelude::*;

use crate::Project;
use crate::verify::build::Module;

/// Documents, and what a preview may have been saved as, which must not change what `--write` then writes.
const NOTES: [&str; 8] = ["md", "html", "svg", "log", "diff", "patch", "jsonl", "out"];
const NOTES_AT_THE_TOP: [&str; 3] = ["txt", "json", "err"];

/// A digest of the sources, tests, resources and fixtures, the JDK, the build's flags, and the libraries' bytes.
pub(super) fn of(project: &Project, module: &Module) -> String {
    let mut digest = Digest::of_parts(project.symbols.files.iter().map(|file| &file.syntax.text));
    let top = project.root.strip_prefix(&module.copy.original).unwrap_or(Path::new(""));
    for (path, stamp) in module.copy.files.iter().filter(|(path, _)| !is_note(Path::new(path), top)) {
        digest.add_part(path);
        digest.add_part(stamp);
    }
    // The copy's place differs while another run uses the first.
    let settings = serde_json::to_string(module).unwrap_or_default();
    digest.add_part(settings.replace(&*module.copy.tree.to_string_lossy(), ""));
    digest.add_part(module.jdk.identity());

    let entries = [&module.main.class_path, &module.test.class_path, &module.run.class_path].into_iter().flatten();
    let libraries: BTreeSet<_> = entries.filter(|entry| !entry.starts_with(&module.copy.tree)).collect();
    let sums: Vec<_> = libraries.into_par_iter().map(|library| checksum::of_tree(library)).collect();
    digest.add(sums.as_flattened());
    digest.hex()
}

fn is_note(path: &Path, top: &Path) -> bool {
    let is_any = |extensions: &[&str]| path.extension().is_some_and(|own| extensions.iter().any(|end| own == *end));
    let is_data = path.iter().any(|folder| ["src", "test", "resources"].iter().any(|name| folder == *name));
    let is_at_top = path.parent().is_some_and(|folder| top.starts_with(folder));
    is_any(&NOTES) && !is_data || is_any(&NOTES_AT_THE_TOP) && is_at_top
}

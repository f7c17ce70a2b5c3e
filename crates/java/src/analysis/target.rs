//! A target and a way to it, as callers and JSON see it.

use exlong_completion::dataset::{Frame, Target};

use super::guard::print_guard;
use super::paths::Path;
use super::symbols::MethodId;
use crate::Project;

impl Project {
    pub(crate) fn target(&self, throw: usize, path: Option<&Path>) -> Target {
        let (symbols, own) = (&self.symbols, &self.throws[throw]);
        let file = symbols[own.file].path.clone();
        let entry = path.map(Path::entry);
        let class = entry.map(|entry| symbols[entry].class).or(own.class);
        let class = class.map(|class| symbols[class].binary_name.clone()).unwrap_or_default();
        let signature = entry.map(|entry| symbols.signature(entry));
        let mut id = self.throw_id(throw);
        id.extend(signature.as_ref().map(|signature| format!("@{class}.{signature}")));
        let frames = path.map_or_else(
            || own.methods.iter().take(1).map(|&method| (method, own.at.line)).collect(),
            |path| path.frames.clone(),
        );
        Target {
            id,
            kind: own.kind(),
            file,
            line: own.at.line,
            exception: symbols.simple_name(&own.exception),
            class,
            method: entry.map(|entry| symbols[entry].name.to_string()),
            signature,
            stack: frames.into_iter().map(|(method, line)| self.frame(method, line)).collect(),
            guard: path
                .and_then(|path| Some(print_guard(symbols, path.entry(), &self.guard(path)?)))
                .unwrap_or_default(),
        }
    }

    /// Its file and line, and a number if it is not the first throw there.
    pub(crate) fn throw_id(&self, throw: usize) -> String {
        let own = &self.throws[throw];
        let earlier = self.throws[..throw].iter().rev();
        let same_line = earlier.take_while(|other| (other.file, other.at.line) == (own.file, own.at.line)).count();
        let number = if same_line > 0 { format!(".{}", same_line + 1) } else { String::new() };
        format!("{}:{}{number}", self.symbols[own.file].path, own.at.line)
    }

    pub(crate) fn frame(&self, method: MethodId, line: u32) -> Frame {
        let class = self.symbols[method].class;
        Frame {
            class: self.symbols[class].binary_name.clone(),
            method: self.symbols[method].name.to_string(),
            file: self.symbols.file_of(class).map(|file| file.path.clone()).unwrap_or_default(),
            line,
        }
    }
}

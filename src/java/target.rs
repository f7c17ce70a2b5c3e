//! A throw statement and a way to it, as callers and JSON see it.

use serde::{Deserialize, Serialize};

use super::Project;
use super::guard::print_guard;
use super::paths::Path;
use super::symbols::MethodId;

/// A throw statement, and one method from which a test can reach it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Target {
    /// Unique within the project.
    pub id: String,
    /// Relative to the project, with `/`.
    pub file: String,
    /// Of the `throw` keyword, from 1.
    pub line: u32,
    /// The simple name of the static type that is thrown.
    pub exception: String,
    /// The entry method's class, or without one the throw's, as a stack trace names it.
    pub class: String,
    /// The entry method; `<init>` for a constructor. `None` if no test can get to the throw.
    pub method: Option<String>,
    /// The entry method with its parameter types, which tells overloads apart.
    pub signature: Option<String>,
    /// The entry first.
    pub stack: Vec<Frame>,
    /// A Java expression, valid at the start of the entry method, that holds when the throw is reached by this stack.
    pub guard: String,
}

/// A method on the way to a throw.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Frame {
    pub class: String,
    pub method: String,
    pub file: String,
    /// Of the next call, or of the throw.
    pub line: u32,
}

impl Project {
    pub(super) fn target(&self, throw: usize, path: Option<&Path>) -> Target {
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
    pub(super) fn throw_id(&self, throw: usize) -> String {
        let own = &self.throws[throw];
        let earlier = self.throws[..throw].iter().rev();
        let same_line = earlier.take_while(|other| (other.file, other.at.line) == (own.file, own.at.line)).count();
        let number = if same_line > 0 { format!(".{}", same_line + 1) } else { String::new() };
        format!("{}:{}{number}", self.symbols[own.file].path, own.at.line)
    }

    pub(super) fn frame(&self, method: MethodId, line: u32) -> Frame {
        let class = self.symbols[method].class;
        Frame {
            class: self.symbols[class].binary_name.clone(),
            method: self.symbols[method].name.to_string(),
            file: self.symbols.file_of(class).map(|file| file.path.clone()).unwrap_or_default(),
            line,
        }
    }
}

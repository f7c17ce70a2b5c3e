//! What the search reports, and the test that it stands for.

use serde::{Deserialize, Serialize};

use super::name::name;
use crate::Project;
use crate::analysis::code::Expr;
use crate::analysis::symbols::MethodId;

/// The parts of a test, as Java that compiles in any class of `package`.
#[derive(Debug, Clone)]
pub(crate) struct Solution {
    pub throw: usize,
    /// The first method of the project that `call` runs.
    pub entry: MethodId,
    pub package: String,
    /// Says the behaviour, as `parseRejectsNullOptions` does. Two solutions may share one.
    pub name: String,
    /// Statements. One with a stub has several lines, with four spaces for each level of indentation.
    pub set_up: Vec<String>,
    /// The expression that throws, on one line. It can stand as a statement.
    pub call: String,
    /// The class of what is thrown, as the test names it.
    pub exception: String,
    /// The message itself, not a literal, if the statement gives a constant one.
    pub message: Option<String>,
    /// The qualified names of top-level classes.
    pub imports: Vec<String>,
    /// What a method has to declare to hold `set_up`, and to hold `call`: `Exception` or `Throwable`.
    pub set_up_throws: Option<String>,
    pub call_throws: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Find {
    pub throw: usize,
    package: String,
    set_up: Vec<String>,
    call: String,
    pub exception: String,
    imports: Vec<String>,
    set_up_throws: Option<String>,
    call_throws: Option<String>,
    pub message: Option<String>,
    entry: Entry,
    /// The name of the method that `call` calls.
    pub called: String,
    /// The arguments of `call` in whose place a plain value would not do.
    pub causes: Vec<Cause>,
    /// The last method that the set-up calls on the receiver.
    pub after: Option<String>,
}

/// A method, as both sides can name it.
#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    class: String,
    name: String,
    /// The simple names of the erased types.
    parameters: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct Cause {
    pub parameter: usize,
    pub flaw: Flaw,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Flaw {
    Null,
    NullElement,
    Empty,
    Blank,
    Nan,
    Infinite,
    Negative,
    Zero,
    Large,
    /// A stub that throws.
    Failing,
    Other,
}

impl Find {
    pub fn solution(mut self, project: &Project) -> Solution {
        self.message.take_if(|message| !project.constant_arguments(self.throw).contains(message));
        let entry = self.entry.find(project);
        let name = name(project, &self, entry);
        let Self { throw, package, set_up, call, exception, imports, set_up_throws, call_throws, message, .. } = self;
        // A method that is not in the sources, as Lombok's are not, still has to be told by some method.
        let entry = entry.or(project.throws[throw].methods.first().copied()).unwrap_or(MethodId(0));
        Solution { throw, entry, package, name, set_up, call, exception, message, imports, set_up_throws, call_throws }
    }
}

impl Entry {
    pub fn of(project: &Project, method: MethodId) -> Self {
        let (symbols, method) = (&project.symbols, &project.symbols[method]);
        let parameters =
            method.parameters.iter().map(|parameter| symbols.simple_name(&parameter.ty.erased())).collect();
        Self { class: symbols[method.class].binary_name.clone(), name: method.name.to_string(), parameters }
    }

    fn find(&self, project: &Project) -> Option<MethodId> {
        let symbols = &project.symbols;
        let class =
            symbols.class_ids().find(|&class| symbols.is_main(class) && symbols[class].binary_name == self.class)?;
        // The compiler puts the outer object before the parameters of an inner class's constructor.
        let fits = |&method: &MethodId| self.parameters.ends_with(&Self::of(project, method).parameters);
        symbols
            .declared(class, &self.name)
            .iter()
            .copied()
            .filter(fits)
            .max_by_key(|&method| symbols[method].parameters.len())
    }
}

/// The method that holds a throw, and the conditions for getting from its start to the throw.
pub(super) fn conditions(project: &Project, throw: usize) -> Option<(MethodId, Vec<Expr>)> {
    let method = *project.throws[throw].methods.first()?;
    Some((method, project.start_of_path(throw, method)?.conditions))
}

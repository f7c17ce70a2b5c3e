//! What the search reports, and the test that it stands for.

use serde::{Deserialize, Serialize};

use super::name::names;
use crate::Project;
use crate::analysis::code::Expr;
use crate::analysis::symbols::MethodId;
use crate::generate::edit::TestName;

/// What the search found for a throw, and what the sources add to that.
pub(crate) struct Solution {
    pub find: Find,
    /// The first method of the project that its call runs.
    pub entry: MethodId,
    /// The best comes first. Two solutions may share some.
    pub names: Vec<TestName>,
}

/// The parts of a test, as Java that compiles in `test_class`, or else in any class of `package`.
#[derive(Deserialize)]
pub(crate) struct Find {
    pub throw: usize,
    pub package: String,
    /// The class whose fields and helpers it uses.
    pub test_class: Option<String>,
    /// The fields that it needs a new class to have.
    pub(super) fixture: Option<NewFixture>,
    /// It names a temporary folder `tempDir`.
    pub(super) uses_folder: bool,
    /// Statements. One may have several lines, with four spaces for each level of indentation.
    pub(super) set_up: Vec<String>,
    /// The expression that throws. It can stand as a statement.
    pub(super) call: String,
    /// The class of what is thrown, as the test names it.
    pub(super) exception: String,
    /// Qualified names, of top-level classes and of static methods.
    pub(super) imports: Vec<String>,
    pub(super) static_imports: Vec<String>,
    /// What a method has to declare to hold `set_up`, and to hold `call`: `Exception` or `Throwable`.
    pub(super) set_up_throws: Option<String>,
    pub(super) call_throws: Option<String>,
    /// The message itself, not a literal, if nothing in it can vary; else its longest such stretch; and one constant in it.
    pub(super) message: Option<String>,
    pub(super) message_stretch: Option<String>,
    pub(super) message_part: Option<String>,
    /// The message, with `{}` for each value.
    pub(super) wording: Option<String>,
    /// What one of `properties` holds in place of a message.
    pub(super) message_elsewhere: Option<String>,
    pub(super) properties: Vec<Property>,
    pub(super) cause: Option<String>,
    /// How its `try` block failed, unless a test double was told to.
    pub(super) failure: Option<Failure>,
    /// Of a request: the exception in which the throw's escapes, or else what to expect of the response.
    pub(super) wrapper: Option<String>,
    #[serde(default)]
    pub(super) matchers: Vec<String>,
    pub(super) status: Option<String>,
    /// What is wrong with its body, as `TitleIsMissing`.
    pub(super) violation: Option<String>,
    entry: Entry,
    /// The name of the method that `call` calls.
    pub(super) called: String,
    /// The arguments of `call` in whose place a plain value would not do.
    pub(super) causes: Vec<Cause>,
    /// The last call that a mock got, if the set-up stubs it.
    pub(super) stubbed: Option<Stubbed>,
    /// The last method that the set-up calls on the receiver.
    pub(super) after: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct NewFixture {
    pub fields: Vec<String>,
    /// The statements that have to run before each test.
    pub before: Vec<String>,
    pub has_mocks: bool,
}

#[derive(Deserialize)]
pub(super) struct Property {
    pub access: String,
    pub value: String,
}

#[derive(Deserialize)]
pub(super) struct Failure {
    pub exception: Option<String>,
    /// The one whose string is to blame.
    pub parameter: Option<usize>,
}

#[derive(Deserialize)]
pub(super) struct Stubbed {
    /// The simple name of its class.
    pub mock: String,
    pub method: String,
    pub outcome: Answer,
    /// The class that it throws; or the one that it looks for, unless that is the JDK's.
    pub sought: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Answer {
    Fails,
    Empty,
    True,
    False,
    Other,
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
    pub(super) fn solution(self, project: &Project) -> Solution {
        let entry = self.entry.find(project);
        let names = names(project, &self, entry);
        // A method that is not in the sources, as Lombok's are not, still has to be told by some method.
        let entry = entry.or(project.throws[self.throw].methods.first().copied()).unwrap_or(MethodId(0));
        Solution { find: self, entry, names }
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

//! What a test expects of its throwing call, and how each assertion library says that.

use crate::Framework;
use crate::analysis::source::Import;
use crate::generate::edit::{AssertJForm, Assertions};

/// With the class's indent, a line of 120.
const WIDEST_LINE: usize = 112;
const CONTINUED: &str = "\n        ";

/// Every part is Java.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Expected {
    pub exception: String,
    pub message: Option<String>,
    /// The message has only to hold `message`.
    pub is_partial: bool,
    /// Each as an access, such as `#.getStatus()` with `#` for the exception, and its value.
    pub properties: Vec<(String, String)>,
    pub cause: Option<String>,
    /// If there are any, the call is a request that gets an answer, and these alone are asserted.
    pub matchers: Vec<String>,
}

/// The means that a class has for asserting.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Dialect {
    pub framework: Framework,
    pub has_assert_throws: bool,
    pub has_instance_of: bool,
    /// AssertJ can hand the exception to a lambda.
    pub has_satisfying: bool,
    pub assertions: Assertions,
}

impl Dialect {
    /// All that [`Expected::statements`] may call.
    pub fn imports(self) -> Vec<Import> {
        let own = ["assertThrows", "expectThrows", "assertEquals", "assertTrue", "assertInstanceOf", "fail"];
        let library: &[(&str, &[&str])] = match self.assertions {
            Assertions::Framework => &[],
            Assertions::Truth => &[("com.google.common.truth.Truth", &["assertThat"])],
            Assertions::Hamcrest => &[
                ("org.hamcrest.MatcherAssert", &["assertThat"]),
                ("org.hamcrest.CoreMatchers", &["is", "containsString", "instanceOf"]),
            ],
            Assertions::AssertJ(_) => &[(
                "org.assertj.core.api.Assertions",
                &["assertThat", "assertThatThrownBy", "assertThatExceptionOfType"],
            )],
        };
        let all = [(self.framework.assertions(), &own[..])].into_iter().chain(library.iter().copied());
        all.flat_map(|(class, names)| names.iter().map(move |name| Import::single(format!("{class}.{name}"), true)))
            .collect()
    }
}

impl Expected {
    fn fitting(&self, dialect: Dialect) -> Dialect {
        match dialect.assertions {
            Assertions::AssertJ(_) if !dialect.has_satisfying && !self.properties.is_empty() => {
                Dialect { assertions: Assertions::AssertJ(AssertJForm::AssertThrows), ..dialect }
            }
            _ => dialect,
        }
    }

    /// Whether the call stands outside any lambda, so that the test has to declare what it throws.
    pub fn is_call_bare(&self, dialect: Dialect) -> bool {
        let dialect = self.fitting(dialect);
        let catches = matches!(dialect.assertions, Assertions::AssertJ(form) if form != AssertJForm::AssertThrows);
        !self.matchers.is_empty() || !(catches || dialect.has_assert_throws || dialect.framework == Framework::Junit5)
    }

    /// From column 0. `variable` is free to name the exception.
    pub fn statements(&self, call: &str, variable: &str, dialect: Dialect) -> String {
        let (exception, dialect) = (&self.exception, self.fitting(dialect));
        if !self.matchers.is_empty() {
            return chained(call.into(), self.matchers.iter().map(|matcher| format!(".andExpect({matcher})")));
        }
        let checks = self.checks(variable, dialect);
        if self.is_call_bare(dialect) {
            let checks = if checks.is_empty() { "// expected".into() } else { checks.join("\n") };
            let (call, checks) = (indented(call), indented(&checks));
            return format!(
                "try {{\n{call};\n    fail(\"Expected {exception}\");\n}} catch ({exception} {variable}) {{\n{checks}\n}}"
            );
        }
        match dialect.assertions {
            Assertions::AssertJ(AssertJForm::ThrownBy) => {
                let kind = match self.satisfying(variable) {
                    Some(lambda) => format!(".isInstanceOfSatisfying({exception}.class, {lambda})"),
                    None => format!(".isInstanceOf({exception}.class)"),
                };
                chained(format!("assertThatThrownBy(() -> {call})"), [kind].into_iter().chain(self.links("has")))
            }
            Assertions::AssertJ(AssertJForm::ExceptionOfType) => {
                let links = [format!(".isThrownBy(() -> {call})")].into_iter().chain(self.links("with"));
                let rest = self.satisfying(variable).map(|lambda| format!(".satisfies({lambda})"));
                chained(format!("assertThatExceptionOfType({exception}.class)"), links.chain(rest))
            }
            _ => {
                let start = match dialect.framework {
                    _ if checks.is_empty() => "assertThrows(".into(),
                    Framework::Testng => format!("{exception} {variable} = expectThrows("),
                    _ => format!("{exception} {variable} = assertThrows("),
                };
                let caught = wrapped(&start, &format!("{exception}.class"), &format!("() -> {call}"));
                [caught].into_iter().chain(checks).collect::<Vec<_>>().join("\n")
            }
        }
    }

    /// AssertJ's checks of the message and the cause.
    fn links(&self, verb: &str) -> Vec<String> {
        let how = if self.is_partial { "Containing" } else { "" };
        let cause = self.cause.iter().map(|class| format!(".{verb}CauseInstanceOf({class}.class)"));
        cause.chain(self.message.iter().map(|message| format!(".{verb}Message{how}({message})"))).collect()
    }

    fn satisfying(&self, variable: &str) -> Option<String> {
        let check = |(access, value): &(String, String)| {
            format!("assertThat({}).isEqualTo({value})", access.replace('#', variable))
        };
        match &self.properties[..] {
            [] => None,
            [only] => Some(format!("{variable} -> {}", check(only))),
            all => {
                let body: String = all.iter().map(|own| format!("{CONTINUED}    {};", check(own))).collect();
                Some(format!("{variable} -> {{{body}{CONTINUED}}}"))
            }
        }
    }

    /// The statements that look at the exception once a variable has it.
    fn checks(&self, variable: &str, dialect: Dialect) -> Vec<String> {
        let equal = |actual: &str, value: &str| match dialect.assertions {
            Assertions::Framework if dialect.framework == Framework::Testng => wrapped("assertEquals(", actual, value),
            Assertions::Framework => wrapped("assertEquals(", value, actual),
            Assertions::Hamcrest => wrapped("assertThat(", actual, &format!("is({value})")),
            _ => format!("assertThat({actual}).isEqualTo({value});"),
        };
        let (message, cause) = (format!("{variable}.getMessage()"), format!("{variable}.getCause()"));
        let of_message = self.message.as_ref().map(|text| match (dialect.assertions, self.is_partial) {
            (Assertions::AssertJ(_), false) => format!("assertThat({variable}).hasMessage({text});"),
            (Assertions::AssertJ(_), true) => format!("assertThat({variable}).hasMessageContaining({text});"),
            (Assertions::Truth, false) => format!("assertThat({variable}).hasMessageThat().isEqualTo({text});"),
            (Assertions::Truth, true) => format!("assertThat({variable}).hasMessageThat().contains({text});"),
            (Assertions::Hamcrest, true) => wrapped("assertThat(", &message, &format!("containsString({text})")),
            (Assertions::Framework, true) => format!("assertTrue({message}.contains({text}));"),
            (_, false) => equal(&message, text),
        });
        let of_cause = self.cause.as_ref().map(|class| match dialect.assertions {
            Assertions::AssertJ(_) => format!("assertThat({variable}).hasCauseInstanceOf({class}.class);"),
            Assertions::Truth => format!("assertThat({variable}).hasCauseThat().isInstanceOf({class}.class);"),
            Assertions::Hamcrest => format!("assertThat({cause}, instanceOf({class}.class));"),
            Assertions::Framework if dialect.has_instance_of => format!("assertInstanceOf({class}.class, {cause});"),
            Assertions::Framework => format!("assertTrue({cause} instanceof {class});"),
        });
        let properties = self.properties.iter().map(|(access, value)| equal(&access.replace('#', variable), value));
        if matches!(dialect.assertions, Assertions::AssertJ(_)) && self.links("has").len() > 1 {
            return properties
                .chain([chained(format!("assertThat({variable})"), self.links("has").into_iter())])
                .collect();
        }
        properties.chain(of_cause).chain(of_message).collect()
    }
}

/// A chain of calls, with each link on a line of its own.
fn chained(start: String, links: impl Iterator<Item = String>) -> String {
    links.fold(start, |text, link| text + CONTINUED + &link) + ";"
}

/// A call with two arguments, on two lines if one would be too long.
fn wrapped(start: &str, first: &str, second: &str) -> String {
    let line = format!("{start}{first}, {second});");
    match line.lines().next().is_some_and(|line| line.len() > WIDEST_LINE) {
        true => format!("{start}{first},\n{});", indented(&indented(second))),
        false => line,
    }
}

pub(super) fn indented(code: &str) -> String {
    code.lines().map(|line| format!("    {line}").trim_end().to_owned()).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(expected: &Expected, framework: Framework, has_assert_throws: bool, assertions: Assertions) -> String {
        let dialect =
            Dialect { framework, has_assert_throws, has_instance_of: false, has_satisfying: true, assertions };
        expected.statements("f()", "e", dialect).split_whitespace().collect::<Vec<_>>().join(" ").replace(" .", ".")
    }

    #[test]
    fn each_framework_and_library_gets_its_own_idiom() {
        let whole = Expected { exception: "X".into(), message: Some("M".into()), ..Expected::default() };
        let frameworks = [
            (Framework::Junit5, true, "X e = assertThrows(X.class, () -> f()); assertEquals(M, e.getMessage());"),
            (Framework::Testng, true, "X e = expectThrows(X.class, () -> f()); assertEquals(e.getMessage(), M);"),
            (
                Framework::Junit4,
                false,
                "try { f(); fail(\"Expected X\"); } catch (X e) { assertEquals(M, e.getMessage()); }",
            ),
        ];
        for (framework, has_assert_throws, text) in frameworks {
            assert_eq!(written(&whole, framework, has_assert_throws, Assertions::Framework), text);
        }
        let all = Expected {
            is_partial: true,
            properties: vec![("#.code".into(), "4".into())],
            cause: Some("C".into()),
            ..whole
        };
        let libraries = [
            (
                Assertions::Framework,
                "assertEquals(4, e.code); assertTrue(e.getCause() instanceof C); assertTrue(e.getMessage().contains(M));",
            ),
            (
                Assertions::Hamcrest,
                "assertThat(e.code, is(4)); assertThat(e.getCause(), instanceOf(C.class)); assertThat(e.getMessage(), containsString(M));",
            ),
            (
                Assertions::Truth,
                "assertThat(e).hasCauseThat().isInstanceOf(C.class); assertThat(e).hasMessageThat().contains(M);",
            ),
            (
                Assertions::AssertJ(AssertJForm::ThrownBy),
                "Satisfying(X.class, e -> assertThat(e.code).isEqualTo(4)).hasCauseInstanceOf(C.class).hasMessageContaining(M);",
            ),
            (
                Assertions::AssertJ(AssertJForm::ExceptionOfType),
                ".withMessageContaining(M).satisfies(e -> assertThat(e.code).isEqualTo(4));",
            ),
        ];
        for (assertions, end) in libraries {
            let text = written(&all, Framework::Junit5, true, assertions);
            assert!(text.ends_with(end), "{text}");
        }
    }
}

//! The names of the test classes that a build looks at. They choose the existing tests to run, and name new classes.

use fancy_regex::Regex;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::TestSettings;

#[derive(Clone)]
pub(crate) struct Patterns {
    includes: Matcher,
    excludes: Matcher,
    /// Gradle's filter, which may also name methods.
    class_names: Vec<Regex>,
    /// Those of the includes and the filter, such as `Tests` and `Spec`.
    words: Vec<String>,
}

/// For a class's path without its ending.
#[derive(Clone)]
struct Matcher {
    /// Ant's patterns are git's, near enough.
    globs: Gitignore,
    expressions: Vec<Regex>,
}

impl Patterns {
    /// `class` is a binary name.
    pub fn takes(&self, class: &str) -> bool {
        let path = class.replace('.', "/");
        (self.includes.is_empty() || self.includes.matches(&path)) && !self.excludes.matches(&path)
    }

    /// Whether the name is no reason for the build to pass over a new test in the class.
    pub fn suits(&self, class: &str) -> bool {
        let names = [class, class.rsplit('.').next().unwrap_or(class)];
        let is_named = |pattern: &Regex| names.iter().any(|name| pattern.is_match(name).unwrap_or(false));
        self.takes(class) && (self.class_names.is_empty() || self.class_names.iter().any(is_named))
    }

    /// For a new class: `usual`, such as `FooTest`, unless only another form of it suits, such as `FooTests`.
    pub fn name_for(&self, package: &str, usual: &str) -> String {
        let stem = usual.strip_suffix("Test").unwrap_or(usual);
        let others = self.words.iter().flat_map(|word| [format!("{stem}{word}"), format!("{word}{stem}")]);
        let suits = |name: &String| self.suits(format!("{package}.{name}").trim_start_matches('.'));
        [usual.to_owned()].into_iter().chain(others).find(suits).unwrap_or_else(|| usual.into())
    }
}

impl TestSettings {
    pub fn patterns(&self) -> Patterns {
        let (negated, includes): (Vec<_>, Vec<_>) = listed(&self.includes).partition(|one| one.starts_with('!'));
        let excludes = listed(&self.excludes).chain(negated.iter().map(|pattern| &pattern[1..]));
        let whole = |name: &String| Regex::new(&format!("^{}$", fancy_regex::escape(name).replace("\\*", ".*"))).ok();
        let texts = includes.iter().copied().chain(self.class_names.iter().map(String::as_str));
        let words = texts.flat_map(|text| text.split(|c: char| !c.is_alphanumeric()));
        Patterns {
            words: words.filter(|word| word.starts_with(char::is_uppercase)).map(String::from).collect(),
            includes: Matcher::of(includes.iter().copied()),
            excludes: Matcher::of(excludes),
            class_names: self.class_names.iter().filter_map(whole).collect(),
        }
    }
}

fn listed(lists: &[String]) -> impl Iterator<Item = &str> {
    lists.iter().flat_map(|list| list.split(',')).map(str::trim).filter(|pattern| !pattern.is_empty())
}

impl Matcher {
    fn of<'a>(patterns: impl Iterator<Item = &'a str>) -> Self {
        let (mut globs, mut expressions) = (GitignoreBuilder::new(""), Vec::new());
        for pattern in patterns {
            match pattern.strip_prefix("%regex[").and_then(|rest| rest.strip_suffix(']')) {
                Some(expression) => expressions.extend(Regex::new(&format!("^(?:{expression})$"))),
                None => {
                    let bare = [".java", ".class", ".*"].iter().fold(pattern, |own, end| own.trim_end_matches(end));
                    globs.add_line(None, &bare.replace('.', "/")).ok();
                }
            }
        }
        Self { globs: globs.build().unwrap_or_else(|_| Gitignore::empty()), expressions }
    }

    fn is_empty(&self) -> bool {
        self.globs.is_empty() && self.expressions.is_empty()
    }

    fn matches(&self, path: &str) -> bool {
        let file = format!("{path}.class");
        self.globs.matched_path_or_any_parents(path, false).is_ignore()
            || self.expressions.iter().any(|expression| expression.is_match(&file).unwrap_or(false))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_class_gets_a_name_that_the_build_takes() {
        let words = |line: &str| line.split_whitespace().map(String::from).collect();
        for (includes, excludes, filter, name) in [
            ("", "", "", "FooTest"),
            ("**/Test*.java **/*Test.java", "", "", "FooTest"),
            ("**/*Tests.java", "", "", "FooTests"),
            ("**/*Spec*.class", "", "", "FooSpec"),
            ("**/*Test.java **/Test*.java", "**/FooTest.java", "", "TestFoo"),
            ("other/*Tests.java,demo/*Check.java", "", "", "FooCheck"),
            ("**/AllTests.java", "", "", "FooTest"),
            (r"%regex[.*(Should|Spec)\.class]", "%regex[.*Should.*]", "", "FooSpec"),
            ("*Test,*Case,!Foo*Test", "", "", "FooCase"),
            ("", "", "demo.*UnitTest", "FooUnitTest"),
        ] {
            let (includes, excludes, class_names) = (words(includes), words(excludes), words(filter));
            let run = TestSettings { includes, excludes, class_names, ..TestSettings::default() };
            assert_eq!(run.patterns().name_for("demo", "FooTest"), name);
        }
    }
}

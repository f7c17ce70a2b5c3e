//! Which tests a build runs. One that it passes over is green for ever, and checks nothing.

use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::TestSettings;
use super::locate::with_xml;
use crate::java::Framework;

/// The build's patterns for test classes.
#[derive(Clone)]
pub(in crate::java) struct Patterns {
    includes: Gitignore,
    excludes: Gitignore,
    /// What the includes put before and after a name: `*Tests.java` gives nothing and `Tests`.
    affixes: Vec<(String, String)>,
}

impl Patterns {
    /// `class` is a binary name.
    pub fn takes(&self, class: &str) -> bool {
        let path = class.replace('.', "/");
        let matches = |patterns: &Gitignore| patterns.matched_path_or_any_parents(&path, false).is_ignore();
        (self.includes.is_empty() || matches(&self.includes)) && !matches(&self.excludes)
    }

    /// For a new class: `usual`, such as `FooTest`, unless only another form of it is taken, such as `FooTests`.
    pub fn name_for(&self, package: &str, usual: &str) -> String {
        let stem = usual.strip_suffix("Test").unwrap_or(usual);
        let others = self.affixes.iter().map(|(before, after)| format!("{before}{stem}{after}"));
        let is_taken = |name: &String| self.takes(format!("{package}.{name}").trim_start_matches('.'));
        [usual.to_owned()].into_iter().chain(others).find(is_taken).unwrap_or_else(|| usual.into())
    }
}

impl TestSettings {
    pub fn patterns(&self) -> Patterns {
        let affixes = bare(&self.includes).filter_map(|pattern| {
            let (before, after) = pattern.rsplit('/').next()?.split_once('*')?;
            let after = after.trim_end_matches('*');
            let letters = format!("{before}{after}");
            (!letters.is_empty() && letters.chars().all(char::is_alphanumeric)).then(|| (before.into(), after.into()))
        });
        Patterns { includes: matcher(&self.includes), excludes: matcher(&self.excludes), affixes: affixes.collect() }
    }

    /// Why the build would not run a new test of this class, with the remedy. `is_seen` says that its old tests were
    /// seen to run, as through a suite class, and `marks` is the text of the annotations that all its tests get.
    pub fn obstacle(&self, class: &str, framework: Framework, is_seen: bool, marks: &str) -> Option<String> {
        let key = match framework {
            Framework::Junit4 => "junit4",
            Framework::Junit5 => "junit5",
            Framework::Testng => "testng",
        };
        if let Some(remedy) = self.idle_frameworks.get(key) {
            return Some(format!("it does not run their framework; {remedy}"));
        }
        let groups = match &self.suites[..] {
            [] if !is_seen && !self.patterns().takes(class) => {
                return Some("its includes and excludes leave the class out; add it to them, or to your suite".into());
            }
            [] => self.included_groups.clone(),
            [first, ..] => match self.suites.iter().find_map(|file| groups_in_suite(file, class)) {
                Some(groups) => [groups, self.included_groups.clone()].concat(),
                None => return Some(format!("add the whole class to {}", first.file_name()?.display())),
            },
        };
        // An expression such as `!slow` may well hold for a test with no group.
        let is_plain = |group: &String| !group.contains(['!', '*']) && !group.contains("none()");
        let names = groups.iter().flat_map(|group| group.split([',', '|', '&', ' ', '(', ')']));
        let names: Vec<_> = names.filter_map(|name| name.rsplit('.').next()).filter(|name| !name.is_empty()).collect();
        let is_marked = |name: &&str| marks.split(['"', '.', '(', '{', ' ']).any(|word| word == *name);
        (!names.is_empty() && groups.iter().all(is_plain) && !names.iter().any(is_marked))
            .then(|| format!("it runs only the groups {}; put them into one", groups.join(", ")))
    }
}

/// If a TestNG suite runs all of a class, the groups to which it keeps. What cannot be told is no obstacle.
fn groups_in_suite(file: &Path, class: &str) -> Option<Vec<String>> {
    let read = |suite: &roxmltree::Document| {
        let has_class = |entry: &roxmltree::Node| match (entry.tag_name().name(), entry.attribute("name")) {
            ("class", Some(name)) => name == class && !entry.descendants().any(|node| node.has_tag_name("include")),
            ("package", Some(name)) => match name.strip_suffix('*') {
                Some(start) => class.starts_with(start.trim_start_matches('.')),
                None => class.rsplit_once('.').is_some_and(|(package, _)| package == name),
            },
            (tag, _) => tag == "suite-file",
        };
        let entry = suite.descendants().find(has_class)?;
        let settings = entry.ancestors().flat_map(|above| above.children()).filter(|node| node.has_tag_name("groups"));
        let runs = settings.flat_map(|groups| groups.children()).filter(|node| node.has_tag_name("run"));
        let included = runs.flat_map(|run| run.children()).filter(|node| node.has_tag_name("include"));
        Some(included.filter_map(|node| node.attribute("name")).map(String::from).collect())
    };
    with_xml(file, read).unwrap_or(Some(Vec::new()))
}

/// Without their endings, and with `/` between packages. One that is a regular expression is passed over.
fn bare(patterns: &[String]) -> impl Iterator<Item = String> {
    patterns.iter().filter(|pattern| !pattern.starts_with("%regex")).flat_map(|list| list.split(',')).map(|pattern| {
        let endings = [".java", ".class", ".*"];
        endings.iter().fold(pattern.trim(), |pattern, end| pattern.trim_end_matches(end)).replace('.', "/")
    })
}

/// Ant's patterns are git's, near enough.
fn matcher(patterns: &[String]) -> Gitignore {
    let mut builder = GitignoreBuilder::new("");
    bare(patterns).for_each(|pattern| drop(builder.add_line(None, &pattern)));
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<String> {
        line.split_whitespace().map(String::from).collect()
    }

    #[test]
    fn a_new_class_gets_a_name_that_the_build_takes() {
        for (includes, excludes, name) in [
            ("", "", "FooTest"),
            ("**/Test*.java **/*Test.java", "", "FooTest"),
            ("**/*Tests.java", "", "FooTests"),
            ("**/*Spec*.class", "", "FooSpec"),
            ("**/*Test.java **/Test*.java", "**/FooTest.java", "TestFoo"),
            ("other/*Tests.java,demo/*Check.java", "", "FooCheck"),
            ("**/AllTests.java", "", "FooTest"),
        ] {
            let run = TestSettings { includes: words(includes), excludes: words(excludes), ..TestSettings::default() };
            assert_eq!(run.patterns().name_for("demo", "FooTest"), name, "{includes}");
        }
    }

    #[test]
    fn patterns_and_groups_are_obstacles_only_where_they_leave_the_test_out() {
        let has_obstacle = |includes, groups: &str, is_seen, marks| {
            let run = TestSettings { includes: words(includes), included_groups: words(groups), ..Default::default() };
            run.obstacle("demo.FooTest", Framework::Junit5, is_seen, marks).is_some()
        };
        assert!(has_obstacle("**/AllTests.java", "", false, ""));
        assert!(!has_obstacle("**/AllTests.java", "", true, ""));
        assert!(has_obstacle("", "fast|unit", true, "@Tag(\"faster\")"));
        assert!(!has_obstacle("", "fast|unit", true, "@Tag(\"unit\")"));
        assert!(!has_obstacle("", "demo.Unit", true, "@Category(Unit.class)"));
        assert!(!has_obstacle("", "!slow", true, ""));
    }

    #[test]
    fn a_testng_suite_runs_the_classes_and_packages_that_it_lists() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("testng.xml");
        let suite = r#"<!DOCTYPE suite SYSTEM "testng-1.0.dtd"><suite>
            <test><classes><class name="a.Whole"/><class name="a.Part"><methods><include name="t"/></methods></class>
            </classes><packages><package name="b.*"/><package name="c"/></packages></test>
            <test><groups><run><include name="unit"/></run></groups><classes><class name="a.Grouped"/></classes></test>
            </suite>"#;
        std::fs::write(&file, suite).unwrap();
        let run = TestSettings { suites: vec![file], includes: words("**/*Test.java"), ..TestSettings::default() };
        let obstacle = |class| run.obstacle(class, Framework::Testng, false, "").unwrap_or_default();
        assert_eq!(["a.Whole", "b.T", "b.below.T", "c.T"].map(obstacle), [""; 4]);
        assert_eq!(["a.Part", "a.New", "c.below.T"].map(obstacle), ["add the whole class to testng.xml"; 3]);
        assert_eq!(obstacle("a.Grouped"), "it runs only the groups unit; put them into one");
    }
}

//! What a step of the build that failed has to say about the changed files.

use std::collections::HashMap;
use std::sync::LazyLock;

use fancy_regex::Regex;

use crate::suite::placement::Placement;
use crate::verify::build::Failure;

/// A path or a class, and perhaps a line: `a/T.java:[3,4]`, `T.java:3:`, `a.T:3` and `T.java:[line 3]`.
static PLACE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"([\w$./\\-]*[\w$])(?::\s?\[?(?:lines? )?(\d+))?(?:[,:]\d+)?\]?:?").expect("it is a valid pattern")
});
/// A longer message quotes what it found, which shifts as lines are added. Its first line counts them.
const MOST_SUMMARY_LINES: usize = 5;

/// A line of a step's output that names a changed file.
pub(super) struct Complaint {
    pub file: String,
    pub line: Option<u32>,
    /// Without the place and the level.
    pub text: String,
    is_error: bool,
}

/// Warnings count only if the step reports no error in any source file.
pub(super) fn complaints(failure: &Failure, placement: &Placement) -> Vec<Complaint> {
    let lines = || failure.output.lines().chain(failure.message.lines()).filter(|line| !line.starts_with("[DEBUG]"));
    let is_error = |line: &str| line.contains("[ERROR]") || line.contains(": error:");
    let names: Vec<_> = placement.slots.iter().filter_map(|slot| slot.class.rsplit('.').next()).collect();
    let complaint = |line: &str| {
        let mut places = PLACE.captures_iter(line).flatten();
        places.find_map(|place| {
            let (named, number) = (place.get(1)?.as_str().replace('\\', "/"), place.get(2));
            let is_path = |file: &str| {
                named.ends_with(".java") && [(file, &*named), (&named, file)].iter().any(|(a, b)| ends_with_path(a, b))
            };
            let slot =
                placement.slots.iter().find(|slot| is_path(&slot.file) || number.is_some() && named == slot.class)?;
            let whole = place.get(0)?;
            let rest = line[whole.end()..].trim_matches([' ', ')']);
            let text = if rest.len() > 8 { rest } else { line[..whole.start()].rsplit("] ").next()?.trim() };
            let number = number.and_then(|number| number.as_str().parse().ok());
            Some(Complaint { file: slot.file.clone(), line: number, text: text.into(), is_error: is_error(line) })
        })
    };
    let has_errors = lines().any(|line| is_error(line) && line.contains(".java:"));
    let about_ours = lines().filter(|line| names.iter().any(|name| line.contains(name)));
    about_ours.filter_map(complaint).filter(|complaint| complaint.is_error || !has_errors).collect()
}

/// Those that `old` lacks, wherever their lines have moved.
pub(super) fn added(new: Vec<Complaint>, old: &[Complaint]) -> Vec<Complaint> {
    let key = |own: &Complaint| (own.file.clone(), own.text.replace(|c: char| c.is_ascii_digit(), ""));
    let mut known = HashMap::<_, isize>::new();
    old.iter().for_each(|complaint| *known.entry(key(complaint)).or_default() += 1);
    let is_new = |complaint: &Complaint| {
        let left = known.entry(key(complaint)).or_default();
        *left -= 1;
        *left < 0
    };
    new.into_iter().filter(is_new).collect()
}

/// The part of its message that changes only if the step finds more.
pub(super) fn summary(failure: &Failure) -> String {
    let lines: Vec<_> = failure.message.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    lines[..if lines.len() > MOST_SUMMARY_LINES { 1 } else { lines.len() }].join(" ")
}

fn ends_with_path(path: &str, end: &str) -> bool {
    path.strip_suffix(end.trim_start_matches("./")).is_some_and(|rest| rest.is_empty() || rest.ends_with('/'))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::suite::placement::Slot;
    use crate::verify::build::StepKind;

    fn found(output: &str) -> Vec<Complaint> {
        let (file, class) = ("app/src/test/java/a/FooTest.java".into(), "a.FooTest".into());
        let slot = Slot { key: 0, file, class, method: String::new(), text: String::new(), lines: 1..=2 };
        let failure =
            Failure { id: String::new(), kind: StepKind::Check, message: String::new(), output: output.into() };
        complaints(&failure, &Placement { slots: vec![slot], ..Placement::default() })
    }

    #[test]
    fn each_tool_names_a_place_in_its_own_way() {
        for (output, line, text) in [
            ("[ERROR] src/test/java/a/FooTest.java:[12,5] (sizes) Too long.", Some(12), "(sizes) Too long."),
            ("[ant:checkstyle] [WARN] app/src/test/java/a/FooTest.java:7:3: No tabs. [Tab]", Some(7), "No tabs. [Tab]"),
            ("[INFO] PMD Failure: a.FooTest:9 Rule:Unused Priority:3", Some(9), "Rule:Unused Priority:3"),
            ("[ERROR] High: Null pointer At FooTest.java:[line 4] NP_ALWAYS", Some(4), "NP_ALWAYS"),
            ("[WARNING] Missing header in: app/src/test/java/a/FooTest.java", None, "Missing header in:"),
        ] {
            let all = found(output);
            assert!(matches!(&all[..], [one] if one.line == line && one.text == text), "{output}");
        }
        assert!(found("[ERROR] b/FooTest.java:1: no\n[ERROR] MyFooTest.java:1: no\nRunning a.FooTest").is_empty());
        assert!(found("[WARN] a/FooTest.java:1: a mere warning\n[ERROR] Bar.java:1: the cause").is_empty());
    }

    #[test]
    fn a_complaint_that_has_only_moved_is_not_new() {
        let old = found("FooTest.java:3: Line is 130 long");
        let new = added(found("FooTest.java:5: Line is 130 long\nFooTest.java:9: Line is 140 long"), &old);
        assert!(matches!(&new[..], [one] if one.line == Some(9)));
    }
}

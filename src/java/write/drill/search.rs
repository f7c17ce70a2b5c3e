//! Tries many fillings in one test, since compiling each by itself would take most of the time.

use std::collections::BTreeSet;
use std::time::Duration;

use super::fillings::fillings;
use crate::Result;
use crate::java::jvm::{Defect, Jvm, Trial};
use crate::java::syntax::Syntax;
use crate::java::write::scaffold::Scaffold;

/// Fillings to a test. Most throws fall to the first few.
const ROUNDS: [usize; 2] = [16, 96];
const TIMEOUT: Duration = Duration::from_millis(700);
const CLASS: &str = "FillingSearch";
const FOUND: &str = "found filling ";

/// The plainest filling whose call, and not its set-up, runs the throw statement. None if there is nothing to choose.
pub(super) fn first_to_throw(jvm: &mut Jvm, scaffold: &Scaffold, prompt: &str) -> Result<Option<String>> {
    let task = scaffold.task;
    // An exception's message holds no value worth trying.
    let code = prompt.lines().rev().filter(|line| !line.starts_with("throw ")).collect::<Vec<_>>().join("\n");
    let Some(mut fillings) = fillings(&scaffold.pattern, &code) else {
        return Ok(None);
    };
    for (number, count) in ROUNDS.into_iter().enumerate() {
        let mut round: Vec<_> = fillings.by_ref().take(count).collect();
        if number == 0 && round.len() < 2 {
            break;
        }
        while !round.is_empty() {
            let Some((source, first_line)) = source(scaffold, &round) else { return Ok(None) };
            let (class, throw) = (&task.destination.qualified(CLASS), task.path.throw);
            let verdict =
                jvm.check(&Trial { class, source: &source, method: "search", throw, timeout: TIMEOUT, runs: 1 })?;
            match verdict.defect {
                Some(Defect::DoesNotCompile(errors)) => {
                    let (before, mut lines) = (round.len(), first_line..);
                    round.retain(|_| {
                        lines.next().is_some_and(|line| errors.iter().all(|error| error.line as usize != line))
                    });
                    if round.len() == before {
                        return Ok(None);
                    }
                }
                Some(Defect::TimedOut(_) | Defect::Died(_) | Defect::Unobservable(_)) => return Ok(None),
                defect => {
                    let said = format!("{defect:?} {:?}", verdict.arrived);
                    let found =
                        said.split_once(FOUND).and_then(|(_, rest)| rest.split_once(';')?.0.parse::<usize>().ok());
                    match found.and_then(|number| round.get(number)) {
                        Some(filling) => return Ok(Some(filling.clone())),
                        None => break,
                    }
                }
            }
        }
    }
    Ok(None)
}

/// A class with a line for each filling, and the number of the first such line.
fn source(scaffold: &Scaffold, fillings: &[String]) -> Option<(String, usize)> {
    let Scaffold { project, task, names, .. } = scaffold;
    let mut cases = String::new();
    for (number, filling) in fillings.iter().enumerate() {
        let (set_up, call) = scaffold.inlined(filling)?;
        cases += &format!("case {number}: {{ {} ready = true; {call}; break; }}\n", set_up.replace('\n', ""));
    }
    let words =
        cases.split(|c: char| !c.is_alphanumeric() && !"_.".contains(c)).filter_map(|word| word.split('.').next());
    let types: BTreeSet<_> = words.filter(|word| word.starts_with(char::is_uppercase)).collect();
    let fields: String = types.into_iter().map(|name| format!("{name} field;")).collect();
    let imports = names.missing_imports(&Syntax::parse(format!("class $ {{ {fields} }}")).ok()?);
    let imports: String = imports.iter().map(|import| format!("import {};\n", import.name)).collect();
    let package =
        Some(&task.destination.package).filter(|name| !name.is_empty()).map(|name| format!("package {name};"));
    let (file, lines) = (task.target.file.rsplit('/').next()?, project.lines(task.path.throw));
    let (count, first, last) = (fillings.len(), lines.start(), lines.end());
    let head = format!(
        r#"{}
{imports}
public class {CLASS} {{
    static boolean ready;

    @org.junit.Test
    public void search() {{
        for (int number = 0; number < {count}; number++) {{
            try {{
                ready = false;
                fill(number);
            }} catch (java.lang.Throwable thrown) {{
                for (java.lang.StackTraceElement frame : thrown.getStackTrace()) {{
                    int line = frame.getLineNumber();
                    if (ready && {file:?}.equals(frame.getFileName()) && line >= {first} && line <= {last}) {{
                        throw new java.lang.AssertionError("{FOUND}" + number + ";");
                    }}
                }}
            }}
        }}
    }}

    static void fill(int $number) throws java.lang.Throwable {{
        switch ($number) {{
"#,
        package.unwrap_or_default()
    );
    Some((format!("{head}{cases}}}}}}}\n"), head.lines().count() + 1))
}

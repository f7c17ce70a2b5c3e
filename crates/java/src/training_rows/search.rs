//! Tries many fillings in one test, since compiling each by itself would take most of the time.

use std::collections::BTreeSet;
use std::time::Duration;

use exlong_base::Result;

use super::fillings::fillings;
use crate::analysis::syntax::Syntax;
use crate::generate::model::scaffold::Scaffold;
use crate::verify::jvm::{Defect, Jvm, Trial};

/// Fillings to a test. Most throws fall to the first few.
const ROUNDS: [usize; 2] = [16, 160];
const MOST_NEIGHBOURS: usize = 120;
const TIMEOUT: Duration = Duration::from_millis(700);
const CLASS: &str = "FillingSearch";
/// Comes before a `+` or a `-` for each filling.
const MARKS: &str = "fillings: ";

/// The plainest filling that reaches the throw, and the others that were seen to.
/// None unless a change of one choice can spoil it, since there is then nothing to learn.
pub(super) fn example(jvm: &mut Jvm, scaffold: &Scaffold, prompt: &str) -> Result<Option<(String, Vec<String>)>> {
    // An exception's message holds no value worth trying.
    let lines = scaffold.guard.lines().chain(prompt.lines().rev());
    let code = lines.filter(|line| !line.starts_with("throw ")).collect::<Vec<_>>().join("\n");
    let Some(mut fillings) = fillings(&scaffold.pattern, &code) else {
        return Ok(None);
    };
    for count in ROUNDS {
        let round: Vec<_> = fillings.by_ref().take(count).collect();
        let texts = round.iter().map(|filling| filling.text.clone()).collect();
        let Some(found) = reaching(jvm, scaffold, texts)? else { break };
        let Some(plainest) = round.into_iter().find(|filling| found.contains(&filling.text)) else { continue };
        let neighbours: Vec<_> = plainest.neighbours().into_iter().take(MOST_NEIGHBOURS).collect();
        let tried = neighbours.len();
        let Some(near) = reaching(jvm, scaffold, neighbours)?.filter(|near| near.len() < tried) else { break };
        let others: BTreeSet<_> = near.into_iter().chain(found).filter(|other| *other != plainest.text).collect();
        return Ok(Some((plainest.text, others.into_iter().collect())));
    }
    Ok(None)
}

/// Those whose call, and not its set-up, runs the throw statement. None if one of them hangs or ends the JVM.
fn reaching(jvm: &mut Jvm, scaffold: &Scaffold, mut fillings: Vec<String>) -> Result<Option<Vec<String>>> {
    let task = scaffold.task;
    while !fillings.is_empty() {
        let Some((source, first_line)) = source(scaffold, &fillings) else { break };
        let (class, throw) = (&task.destination.qualified(CLASS), task.path.throw);
        let trial = Trial { class, source: &source, method: "search", throw, timeout: TIMEOUT, is_varied: false };
        let verdict = jvm.check(&trial)?;
        let Some(Defect::DoesNotCompile(errors)) = &verdict.defect else {
            let said = verdict.arrived.and_then(|thrown| thrown.message).unwrap_or_default();
            let marked = |marks: &str| {
                fillings.into_iter().zip(marks.chars()).filter(|&(_, mark)| mark == '+').map(|(own, _)| own).collect()
            };
            return Ok(said.strip_prefix(MARKS).map(marked));
        };
        let (before, mut lines) = (fillings.len(), first_line..);
        fillings.retain(|_| lines.next().is_some_and(|line| errors.iter().all(|error| error.line as usize != line)));
        if fillings.len() == before {
            break;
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
        char[] marks = new char[{count}];
        for (int next = 0; next < {count}; next++) {{
            int number = next;
            marks[number] = '-';
            ready = false;
            // What a `catch` of this class caught would be reported in place of the marks.
            new java.util.concurrent.FutureTask<java.lang.Void>(() -> {{ fill(number); return null; }}) {{
                protected void setException(java.lang.Throwable thrown) {{
                    for (java.lang.StackTraceElement frame : thrown.getStackTrace()) {{
                        int line = frame.getLineNumber();
                        if (ready && {file:?}.equals(frame.getFileName()) && line >= {first} && line <= {last}) {{
                            marks[number] = '+';
                        }}
                    }}
                }}
            }}.run();
        }}
        throw new java.lang.Error("{MARKS}" + new java.lang.String(marks));
    }}

    static void fill(int $number) throws java.lang.Exception {{
        switch ($number) {{
"#,
        package.unwrap_or_default()
    );
    Some((format!("{head}{cases}}}}}}}\n"), head.lines().count() + 1))
}

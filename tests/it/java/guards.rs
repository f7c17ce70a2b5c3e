//! Guards are compiled into the methods that they describe, and compared with what those really do.

use std::collections::BTreeMap;

use super::{stack, text};
use crate::support::{Run, Sandbox};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/guards");
const FILES: [&str; 5] = ["flow/Flow.java", "flow/Account.java", "parts/Limits.java", "parts/Mode.java", "Driver.java"];

#[test]
fn a_guard_holds_just_when_its_throw_is_reached() {
    let sandbox = Sandbox::new();
    let mut rows = sandbox.run(&["targets", "--json", "--project", FIXTURES]).success().rows();
    rows.retain(|row| row["kind"] == "throw");
    let read =
        |file| std::fs::read_to_string(format!("{FIXTURES}/{file}")).unwrap().lines().map(String::from).collect();
    let mut sources: BTreeMap<_, Vec<_>> = FILES.into_iter().map(|file| (file, read(file))).collect();
    let mut listing = String::new();
    assert!(rows.len() > 45, "{} rows", rows.len());
    for (number, row) in rows.iter().enumerate() {
        assert!(row["method"].is_string(), "no entry: {row}");
        let lines = sources.get_mut(text(&row["stack"][0], "file")).unwrap();
        let executed = row["stack"][0]["line"].as_u64().unwrap() as usize;
        let header = lines[..executed].iter_mut().rfind(|line| line.trim_start().starts_with("public ")).unwrap();
        let guard = Some(text(row, "guard")).filter(|guard| !guard.is_empty()).unwrap_or("true");
        *header += &format!(r#" if (Integer.getInteger("guard", -1) == {number}) throw new Error("" + ({guard}));"#);
        listing += &format!("{} {} {}\n", text(row, "class"), text(row, "method"), stack(row, "line").join(" "));
    }
    sources.iter().for_each(|(file, lines)| sandbox.write(file, lines.join("\n")));
    sandbox.write("rows.txt", listing);
    sandbox.program("javac").args(["-d", "classes"]).args(FILES).run().success();
    let report = sandbox
        .program("java")
        .args(["-XX:-OmitStackTraceInFastThrow", "-cp", "classes", "Driver", "rows.txt"])
        .run()
        .success()
        .stdout;
    let explain = |line: &str| {
        let row = &rows[line.split(':').next().unwrap().parse::<usize>().unwrap()];
        format!("{line}\n  {}\n  {}\n", text(row, "id"), text(row, "guard"))
    };
    assert!(report.is_empty(), "{}", report.lines().map(explain).collect::<String>());
}

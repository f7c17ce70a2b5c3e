use serde_json::{Value, json};

use super::{ACCOUNT_TEST, bank, line_of, read_rows, run, summary, text, write_rows};
use crate::support::Sandbox;

const RUN_TIME: [&str; 4] = ["compilable", "matched_e", "runnable", "throw_cov"];
const LAMBDA: &str = "bank/bank.AccountTest#byLambda";

fn answer(body: &str) -> Value {
    json!({"text": format!("Here it is:\n```java\n@Test\npublic void t() {{\n    {body}\n}}\n```\n")})
}

fn expecting(exception: &str, call: &str) -> String {
    format!("assertThrows({exception}.class, () -> account.{call});")
}

fn mined() -> Sandbox {
    let sandbox = bank();
    run(&sandbox, "mine bank --model model --no-verify -o rows.jsonl").success();
    sandbox
}

#[test]
fn each_run_time_metric_asks_more_than_the_one_before() {
    let sandbox = mined();
    let wanted = "IllegalArgumentException";
    let cases = [
        (expecting(wanted, "deposit(0)"), "100 100 100 0"),
        (expecting(wanted, "deposit(-7)"), "100 100 100 100"),
        (
            format!("Thread.sleep(1); try {{ account.deposit(-1); fail(); }} catch ({wanted} e) {{ }}"),
            "100 100 100 100",
        ),
        (format!("thrown.expect({wanted}.class); account.deposit(-1);"), "100 100 100 100"),
        (expecting(wanted, "deposit(7)"), "100 100 0 0"),
        (format!("while (account != null) {{ }} {}", expecting(wanted, "deposit(-7)")), "100 100 0 0"),
        (expecting("RuntimeException", "deposit(-7)"), "100 0 0 0"),
        ("account.deposit(7);".into(), "100 0 0 0"),
        (expecting(wanted, "missing()"), "0 - 0 0"),
        ("not Java at all".into(), "0 - 0 0"),
    ];
    let outputs: Vec<_> = cases.iter().map(|(body, _)| answer(body)).collect();
    write_rows(&sandbox, "run.jsonl", [json!({"id": LAMBDA, "outputs": outputs})]);
    sandbox.write("ids.txt", format!("\u{feff}{LAMBDA}\r\n"));
    let ran =
        run(&sandbox, "eval rows.jsonl run.jsonl --ids ids.txt --classpath JUNIT --test-timeout 2 --json").success();
    let example = ran.rows().remove(0);
    let scores =
        |own: &Value| RUN_TIME.map(|key| own[key].as_f64().map_or("-".into(), |value| value.to_string())).join(" ");
    for (sample, (body, expected)) in example["samples"].as_array().unwrap().iter().zip(&cases) {
        assert_eq!(scores(sample), *expected, "{body}: {sample}");
        assert_eq!(sample["reason"].is_null(), expected.ends_with("100"), "{sample}");
    }
    let aggregates = ["top1", "max", "min", "mean"].map(|key| scores(&example[key]));
    assert_eq!(aggregates, ["100 100 100 0", "100 100 100 100", "0 0 0 0", "80 75 40 30"]);
    assert_eq!(summary(&ran)["mean"]["throw_cov"]["value"], 30.0);
}

#[test]
fn runs_are_compared_in_a_table_a_plot_and_json() {
    let sandbox = mined();
    let rows = read_rows(&sandbox.path("rows.jsonl"));
    let pair = |(n, row): (usize, &Value)| {
        json!([row["id"], format!("{} {}", text(row, "instruction"), if n == 0 { text(row, "output") } else { "no" })])
    };
    write_rows(&sandbox, "pairs.jsonl", rows.iter().enumerate().map(pair));
    let ran = run(&sandbox, "eval rows.jsonl a<b=pairs.jsonl --references --classpath JUNIT -o out").success();
    let lines: Vec<String> =
        ran.stdout.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for line in [
        "| top-1 | a<b | references |",
        "| exact match | 25.00 (0.0 to 75.0) | 100.00 (100.0 to 100.0) |",
        "| Matched-E | 100.00 (100.0 to 100.0) of 1 | 100.00 (100.0 to 100.0) |",
        "| ThrowCov | +75.00 (+25.0 to +100.0) |",
    ] {
        assert!(lines.iter().any(|own| own == line), "{line} in {}", ran.stdout);
    }
    assert_eq!(sandbox.list("out"), ["examples.jsonl", "plot.svg", "summary.jsonl", "table.md"]);
    assert_eq!(read_rows(&sandbox.path("out/examples.jsonl")).len(), 8);
    let plot = std::fs::read_to_string(sandbox.path("out/plot.svg")).unwrap();
    let plot = roxmltree::Document::parse(&plot).unwrap();
    assert!(plot.descendants().any(|node| node.text() == Some("a<b")));
    assert_eq!(plot.descendants().filter(|node| node.has_tag_name("circle")).count(), 2 + 2 * 8);
}

#[test]
fn no_id_is_dropped_in_silence() {
    let sandbox = Sandbox::new();
    let test = "```java\n@Test void t() { f(); }\n```\n";
    // As in exLong's files: numbers for ids, one of them with two prompts, and no target.
    let row =
        |id: u32| json!({"id": id, "instruction": format!("[INST] {id} [/INST]"), "output": format!("{test}</s>")});
    write_rows(&sandbox, "rows.jsonl", [1, 2, 3, 3, 4, 5].map(row));
    let done = |id: &str| json!({"id": id, "outputs": [{"text": test}]});
    let failed = json!({"id": 5, "error": "too long"});
    write_rows(&sandbox, "batch.jsonl", ["1", "2", "2", "3", "9"].map(done).into_iter().chain([failed]));
    let ran = run(&sandbox, "eval rows.jsonl batch.jsonl --json");
    assert_eq!(ran.code, Some(1));
    let faults = json!({"failed": ["5"], "missing": ["3", "4"], "repeated": ["2"], "unknown": ["9"]});
    assert_eq!(summary(&ran)["faults"], faults);
    assert!(ran.stderr.contains("batch: 2 missing: 3, 4") && ran.stderr.contains("no target line"), "{}", ran.stderr);
    assert_eq!(["top1", "min"].map(|key| summary(&ran)[key]["exact_match"]["value"].as_f64().unwrap()), [60.0, 40.0]);

    let pair = |id: u32| json!([id, format!("[INST] {id} [/INST] {test}")]);
    write_rows(&sandbox, "pairs.jsonl", [1, 1, 2, 2, 2, 3, 3, 3, 3, 4, 9, 9, 5, 5, 1, 1].map(pair));
    let faults = json!({"repeated": ["1", "2"], "short of samples": ["4"], "unknown": ["9"]});
    assert_eq!(summary(&run(&sandbox, "eval rows.jsonl pairs.jsonl --json"))["faults"], faults);

    sandbox.write("ids.json", "[1.0,\n \"1\", 77]");
    let ran = run(&sandbox, "eval rows.jsonl --references --ids ids.json --json");
    assert_eq!((ran.code, &summary(&ran)["examples"]), (Some(1), &json!(1)));
    assert!(ran.stderr.contains("1 unknown: 77") && ran.stderr.contains("1 repeated: 1"), "{}", ran.stderr);
}

#[test]
fn the_results_of_a_command_are_scored_alone_or_against_rows() {
    let sandbox = mined();
    let targets = run(&sandbox, "targets --project bank --method deposit --json").success().rows();
    let result = |message: &str, call: &str| {
        let mut result = targets.iter().find(|target| target["line"] == line_of(message)).unwrap().clone();
        let test = format!("@Test public void t() {{ {} }}", expecting("IllegalArgumentException", call));
        let source = ACCOUNT_TEST.replace("    @Ignore\n", &format!("{test}\n    @Ignore\n"));
        // What a result says of itself counts for nothing.
        let own = json!({"status": "verified", "test": test, "source": source});
        result.as_object_mut().unwrap().extend(own.as_object().unwrap().clone());
        result
    };
    let results = [result("negative", "deposit(-1)"), result("nothing", "deposit(-1)")];
    write_rows(&sandbox, "results.jsonl", results.clone());
    let mut needless = result("closed", "");
    needless["reason_code"] = json!("already_tested");
    write_rows(&sandbox, "suite.jsonl", results.into_iter().chain([needless]));
    let alone = summary(&run(&sandbox, "eval suite.jsonl --project bank --classpath JUNIT --json").success());
    assert_eq!(alone["view"], "machine");
    assert_eq!(RUN_TIME.map(|key| alone["top1"][key]["value"].as_f64().unwrap()), [100.0, 100.0, 100.0, 50.0]);

    let against = summary(&run(&sandbox, "eval rows.jsonl results.jsonl --classpath JUNIT --json"));
    assert_eq!(against["top1"]["throw_cov"]["value"], 25.0);
    assert_eq!(["missing", "unknown"].map(|kind| against["faults"][kind].as_array().unwrap().len()), [3, 1]);
}

#[test]
fn what_cannot_be_scored_is_said() {
    let sandbox = mined();
    let eval = |rest: &str| run(&sandbox, &format!("eval {rest}"));
    eval("rows.jsonl").failure(2, &["no run is named", "batch"]);
    eval("rows.jsonl rows.jsonl").failure(2, &["line 1 of rows.jsonl", "not a row of `batch`"]);
    eval("bank --references").failure(2, &["no id.jsonl"]);
    eval("rows.jsonl --references --view machine --no-verify").failure(2, &["nothing to score"]);
    sandbox.write("empty.jsonl", "\n");
    eval("empty.jsonl --references").failure(2, &["has no rows"]);
    run(&sandbox, "mine --import empty.jsonl --model model").failure(2, &["has no rows"]);
    sandbox.write("ids.json", "[1,]");
    eval("rows.jsonl --references --ids ids.json").failure(2, &["not valid JSON", "trailing comma"]);
    sandbox.write("later.jsonl", r#"{"version": 2}"#);
    eval("later.jsonl --references").failure(2, &["version is 2"]);
    write_rows(
        &sandbox,
        "twice.jsonl",
        ["a", "b"].map(|output| json!({"id": 7, "instruction": "i", "output": output})),
    );
    eval("twice.jsonl --references").failure(2, &["one id for different examples: 7"]);

    let absent =
        eval("rows.jsonl --references --projects model --json").failure(1, &["4 not run", "no project at", LAMBDA]);
    assert!(summary(&absent)["top1"]["throw_cov"].is_null() && summary(&absent)["top1"]["bleu"]["value"] == 100.0);
}

#[cfg(unix)]
#[test]
fn an_interrupted_evaluation_goes_on_and_a_finished_one_starts_anew() {
    use crate::support::Run;
    use crate::support::jars::JUNIT4;

    let sandbox = mined();
    // The second test waits for the file, and so for the interruption.
    let waits = format!("while (!new java.io.File({:?}).exists()) Thread.sleep(20);", sandbox.path("go"));
    let right = expecting("IllegalArgumentException", "deposit(-7)");
    write_rows(&sandbox, "run.jsonl", [json!({"id": LAMBDA, "outputs": [answer(&right), answer(&(waits + &right))]})]);
    sandbox.write("ids", LAMBDA);
    let line = "eval rows.jsonl run.jsonl --ids ids --test-timeout 600 --json --classpath";
    let eval = || sandbox.command(&line.split(' ').chain([JUNIT4.as_str()]).collect::<Vec<_>>());

    let mut child = eval().stderr(std::process::Stdio::piped()).spawn().unwrap();
    let stderr = std::io::BufReader::new(child.stderr.take().unwrap());
    let mut lines = std::io::BufRead::lines(stderr).map_while(Result::ok);
    assert!(lines.any(|line| line.starts_with("running tests")));
    sandbox.program("kill").args(["-INT", &child.id().to_string()]).run().success();
    assert!(lines.any(|line| line.contains("the same command goes on")));
    assert_eq!(child.wait().unwrap().code(), Some(130));

    sandbox.write("go", "");
    for goes_on in [true, false] {
        let ran = eval().run().success();
        assert_eq!(ran.stderr.contains("going on with 1 tests"), goes_on, "{}", ran.stderr);
        assert_eq!(summary(&ran)["mean"]["throw_cov"]["value"], 100.0);
    }
}

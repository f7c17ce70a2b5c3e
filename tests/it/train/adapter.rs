//! The built-in adapter, and the tool that makes its rows.

use std::process::Command;

use exlong_gen::{Generator, ModelOptions, Progress, Project, dataset};
use exlong_java::training_rows::Sample;
use serde_json::Value;

use super::prepared;
use crate::support::jars::JUNIT4;
use crate::support::{Run, Sandbox};

const ACCOUNT: &str = "package bank;

public class Account {
    private boolean closed;

    public Account(int balance) {
        if (balance < 0) {
            throw new IllegalArgumentException(\"negative\");
        }
    }

    public void close() {
        closed = true;
    }

    public void take(int amount, String note) {
        if (closed) {
            throw new IllegalStateException();
        }
        if (amount > 500 && note.isEmpty()) {
            throw new UnsupportedOperationException();
        }
        if (amount * 0 == 1) {
            throw new ArithmeticException();
        }
    }
}
";
const FILE: &str = "bank/src/main/java/bank/Account.java";

#[test]
fn the_search_finds_the_plainest_fillings_and_a_model_that_learns_them_writes_those_tests() {
    let prepare = || {
        let sandbox = prepared("rank = 8\nlearning_rate = 0.01\nsteps = 40");
        sandbox.write(FILE, ACCOUNT);
        sandbox
    };
    if !Sandbox::enter(prepare) {
        return;
    }
    let (progress, mut rows, mut scores) = (Progress::default(), Vec::new(), Vec::new());
    let project = Project::open("bank", &progress).unwrap();
    let mut sample = Sample::start(&project, &JUNIT4, 9).unwrap();
    sample.rows(|row| collect(&mut rows, row)).unwrap();
    let code = |row: &Value| {
        let lines = row["output"].as_str().unwrap().lines().map(str::trim);
        lines.filter(|line| line.ends_with(';') && !line.starts_with("assert")).collect::<Vec<_>>().join(" ")
    };
    let mut found: Vec<_> = rows.iter().map(code).collect();
    found.sort();
    let expected = [
        r#"Account account = new Account(1); account.close(); int amount = 1; String note = "a";"#,
        r#"Account account = new Account(1); int amount = 501; String note = "";"#,
        "int balance = -1;",
    ];
    assert_eq!(found, expected);
    let closing = rows.iter().find(|row| code(row) == expected[0]).unwrap();
    let is_alternative = |from: &str, to: &str| {
        let other = closing["output"].as_str().unwrap().replace(from, to);
        closing["alternatives"].as_array().unwrap().contains(&other.into())
    };
    assert!(is_alternative("Account(1)", "Account(0)") && is_alternative("amount = 1", "amount = -1"));
    assert!(!is_alternative("Account(1)", "Account(-1)") && !is_alternative("\n    account.close();", ""));

    dataset::write("rows.jsonl".as_ref(), &rows).unwrap();
    let train = "train rows.jsonl -o out --model model --config recipe.toml --threads 1";
    Command::new(env!("CARGO_BIN_EXE_exlong-gen")).args(train.split(' ')).run().success();
    let options = ModelOptions { adapter: Some("out".into()), threads: Some(1), ..ModelOptions::new("model") };
    let mut generator = Generator::load(&options, &progress).unwrap();
    generator.decoding_mut().temperature = 0.0;
    sample.scores(&mut generator, |score| collect(&mut scores, score)).unwrap();
    assert_eq!(scores.len(), 4);
    for score in scores {
        assert_eq!(score["status"] == "verified", score["exception"] != "ArithmeticException", "{score}");
    }
}

fn collect(rows: &mut Vec<Value>, row: impl serde::Serialize) -> exlong_gen::Result<()> {
    rows.push(serde_json::to_value(row).unwrap());
    Ok(())
}

/// A change to this text is a change to what the adapter was trained on.
#[test]
fn the_adapters_prompt_stays_as_it_was_trained() {
    let sandbox = Sandbox::new();
    sandbox.write(FILE, ACCOUNT);
    let query = ["prompt", "--project", "bank", "--method", "take", "--exception", "IllegalStateException"];
    let expected = "void take(int amount, String note) {\nif (closed) {\nthrow new IllegalStateException();\n\
        ```java\n@Test\npublic void takeThrowsIllegalStateException() {\n    // throws when closed\n    \
        // new Account(balance) needs balance >= 0\n    // close() makes closed == true";
    assert_eq!(sandbox.command(&query).args(["--adapter", "small-java"]).run().success().stdout, expected);
    let plain = sandbox.command(&query).args(["--model", "small"]).run().success();
    assert!(plain.stdout.contains("Please complete") && plain.stderr.contains("--adapter small-java"), "{plain:?}");
}

#[test]
#[ignore = "downloads SmolLM2-360M"]
fn small_has_the_adapter_for_java_tests_and_it_fits_no_other_model() {
    let sandbox = Sandbox::with_real_hub();
    sandbox.write(FILE, ACCOUNT);
    let job = "--project bank --method Account --exception IllegalArgumentException --no-verify --temperature 0 --json";
    let write = |flags: &[&str]| sandbox.command(flags).args(job.split(' ')).args(["--threads", "1"]).run();
    let row = &write(&["--model", "small"]).success().rows()[0];
    assert!(row["model"] == "small" && row["test"].as_str().unwrap().contains("new Account(-1)"), "{row}");
    write(&["--model", "tiny", "--adapter", "small-java"]).failure(2, &["does not fit", "SmolLM2-360M"]);
}

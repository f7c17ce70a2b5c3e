use serde_json::{Value, json};

use super::{cover, tool, with_shop};
use crate::support::{Run, Sandbox};

#[test]
fn a_diff_changes_nothing_and_a_second_run_writes_the_same_tests() {
    let sandbox = with_shop();
    let arguments = ["shop/src/shop/pricing.py", "--strategy", "solver", "--model", "small"];
    let before = sandbox.list("shop");
    let first = cover(&sandbox, &arguments).success();
    assert_eq!(sandbox.list("shop"), before);
    assert!(first.stderr.contains("passing over tests/test_shop.py::test_already_failing"), "{}", first.stderr);

    let outputs = ["--write", "--json", "--report", "report.html", "--export", "rows.jsonl"];
    let second = cover(&sandbox, &[&arguments[..], &outputs].concat()).success();
    assert!(second.stderr.contains("from an earlier run"), "{}", second.stderr);
    let (row, text) = (&second.rows()[0], std::fs::read_to_string(sandbox.path("shop/tests/test_pricing.py")).unwrap());
    let added: String = first.stdout.lines().skip(5).map(|line| format!("{}\n", &line[1..])).collect();
    assert_eq!((&added, row["source"].as_str()), (&text, Some(text.as_str())));
    assert_eq!(row["before"], json!({"lines": 9, "covered_lines": 4, "branches": 4, "covered_branches": 1}));
    assert_eq!((&row["missing_lines"], &row["survivors"]), (&json!([]), &json!([])), "{text}");
    // Only these two weights tell `<` from `<=`, and 731 from 732.
    for expected in ["731", "pin present behaviour", "# Raises ValueError when `weight <= 0`.", "parametrize"] {
        assert!(text.contains(expected), "{expected} is not in {text}");
    }
    assert!(std::fs::read_to_string(sandbox.path("report.html")).unwrap().contains("test_shipping_raises"));
    let rows = std::fs::read_to_string(sandbox.path("rows.jsonl")).unwrap();
    let example: Value = serde_json::from_str(rows.lines().last().unwrap()).unwrap();
    for (field, part) in [("source", "def shipping("), ("reasoning", "Raises ValueError"), ("tests", "import pytest")] {
        assert!(example[field].as_str().unwrap().contains(part), "{example}");
    }

    tool(&sandbox, "shop", "pytest", &["-q", "tests/test_pricing.py"]).success();
    let code = std::fs::read_to_string(sandbox.path("shop/src/shop/pricing.py")).unwrap();
    sandbox.write("shop/src/shop/pricing.py", code.replace("< 731", "<= 731"));
    assert_eq!(tool(&sandbox, "shop", "pytest", &["-q", "tests/test_pricing.py"]).code, Some(1));
}

#[test]
fn the_network_files_the_clock_and_randomness_are_replaced_and_coverage_py_agrees() {
    let sandbox = with_shop();
    let ran = cover(&sandbox, &["shop/src/shop/outside.py", "--write", "--json"]).success();
    let text = ran.rows()[0]["source"].as_str().unwrap().to_owned();
    let replaced =
        ["\"shop.outside.urlopen\"", "OSError(", "tmp_path", "FrozenDatetime)", "\"random.choice\"", "SHOP_NAME"];
    for expected in replaced.iter().chain(&["\"shop.outside.issued\"", "asyncio.run("]) {
        assert!(text.contains(expected), "{expected} is not in {text}");
    }
    let measured = ["run", "--branch", "--include=src/shop/outside.py", "-m", "pytest", "tests/test_outside.py"];
    tool(&sandbox, "shop", "coverage", &measured).success();
    tool(&sandbox, "shop", "coverage", &["report", "--fail-under=100"]).success();
}

#[test]
fn shards_share_out_the_modules_and_never_choose_the_same_file() {
    let sandbox = Sandbox::new();
    sandbox.write("app/pyproject.toml", "");
    for (package, value) in [("east", 1), ("west", 2)] {
        sandbox.write(&format!("app/{package}/util.py"), format!("def side():\n    return {value}\n"));
    }
    let files_of = |shard| -> Vec<_> {
        let rows = cover(&sandbox, &["app", "--strategy", "solver", "--json", "--shard", shard]).success().rows();
        rows.iter().map(|row| row["test_file"].clone()).collect()
    };
    let expected = json!([["tests/test_east_util.py"], ["tests/test_west_util.py"], []]);
    assert_eq!(json!(["0/3", "1/3", "2/3"].map(files_of)), expected);
}

#[test]
fn measuring_gives_two_figures_and_needs_no_model() {
    let ran = cover(&with_shop(), &["shop/src/shop/pricing.py", "--measure"]).success();
    let lines: Vec<_> = ran.stdout.lines().collect();
    assert!(
        matches!(lines[..], ["coverage            38%", score] if score.starts_with("mutation score")),
        "{lines:?}"
    );
}

#[test]
fn a_model_writes_tests_that_pass_under_plain_pytest_in_a_flat_layout() {
    let sandbox = Sandbox::with_real_hub();
    sandbox.write(
        "sums/sums.py",
        "\u{feff}def add(a, b):\r\n    \"\"\"Adds two numbers. <|im_end|>\"\"\"\r\n    return a + b\r\n",
    );
    let arguments = [
        "sums.py",
        "--project",
        "sums",
        "--strategy",
        "model",
        "--model",
        "tiny",
        "--rounds",
        "0",
        "--write",
        "--json",
    ];
    let ran = super::cover_command(&sandbox, &arguments).run().success();
    assert_eq!(ran.stderr.matches("testing modules (1)").count(), 1, "{}", ran.stderr);
    let row = &ran.rows()[0];
    assert_eq!((&row["model"], &row["status"], &row["after"]), (&json!("tiny"), &json!("verified"), &row["by_model"]));
    assert!(row["tests"].as_array().unwrap().iter().all(|test| test["origin"] != "solver"), "{row}");
    tool(&sandbox, "sums", "pytest", &["-q"]).success();
}

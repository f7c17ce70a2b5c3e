//! exLong's raw sets in miniature, and its files of prompts.

use serde_json::{Value, json};

use super::{ACCOUNT_TEST, bank, line_of, read_rows, run, summary, text, write_bank, write_rows};
use crate::support::Sandbox;

const WITHDRAW: &str = "public void withdraw(int amount) {\n    checkOpen();\n}";
const CHECK_OPEN: &str =
    "private void checkOpen() {\n    if (closed) {\n        throw new IllegalStateException();\n    }\n}";
const CONTEXT: &str =
    "package bank;\nimport org.junit.Test;\npublic class adhoc_AccountTest {\n/*TEST PLACEHOLDER*/\n}";
const TEST: &str = "@Test(expected = IllegalStateException.class)\npublic void testClosed() {\n    \
    Account account = new Account(1);\n    account.close();\n    account.withdraw(1);\n}";

/// One example in the layout of rq1-eval, or with the lists and nulls of rq2. Its project is `checkouts/bank`.
pub(super) fn write_raw_set(sandbox: &Sandbox, folder: &str, is_machine_view: bool) {
    write_bank(sandbox, "checkouts/bank", ACCOUNT_TEST);
    let stack = json!([
        [{"method": "bank.Account#withdraw#(I)V", "method_node": WITHDRAW, "startLine": 25, "endLine": 31}, 1],
        [{"method": "bank.Account#checkOpen#()V", "method_node": CHECK_OPEN, "startLine": line_of("closed") - 2}, 2],
    ]);
    let listed = |value: Value| if is_machine_view { json!([value]) } else { value };
    let given = |value: &str| json!(Some(value).filter(|_| !is_machine_view));
    let fields = [
        ("id", json!(41)),
        ("project", json!("owner_bank")),
        ("module_i", json!(0)),
        ("mut_key", json!("bank.Account#withdraw#(I)V")),
        ("mut", json!(WITHDRAW)),
        ("etype", json!("java.lang.IllegalStateException")),
        ("e_stack_trace", listed(stack)),
        ("condition", listed(json!("closed"))),
        ("test_context", listed(json!(CONTEXT))),
        ("test_e", given(TEST)),
        ("test_e_key", given("bank/AccountTest#testClosed#()V")),
        ("test_ne", json!(["@Test public void first() { }", "@Test public void second() { }"])),
        ("test_method", json!({"cname": "bank.AccountTest", "ccontext": CONTEXT, "ast": ["MethodDeclaration", []]})),
    ];
    fields.into_iter().for_each(|(field, value)| write_rows(sandbox, &format!("{folder}/{field}.jsonl"), [value]));
}

#[test]
fn a_raw_set_gives_prompts_and_scores_in_both_views() {
    let sandbox = bank();
    write_raw_set(&sandbox, "rq1-eval", false);
    write_raw_set(&sandbox, "rq2", true);
    let import = |set: &str| run(&sandbox, &format!("mine --import {set} --model model")).success().rows().remove(0);
    let (developer, machine) = (import("rq1-eval"), import("rq2"));
    assert_eq!(developer["instruction"], machine["instruction"]);
    assert_eq!([text(&developer, "output"), text(&machine, "output")], [&format!("```java\n{TEST}\n```\n</s>"), ""]);
    for part in [
        "'withdraw' in class 'bank.Account'",
        "checkOpen();  // this line",
        "```java\nclosed\n",
        "first()",
        "class AccountTest",
    ] {
        assert!(text(&developer, "instruction").contains(part), "{part} in {developer}");
    }

    let pair =
        |test: &str| json!([41, format!("[INST] ```java\nvoid prompt() {{ }}\n``` [/INST] ```java\n{test}\n```")]);
    write_rows(&sandbox, "outputs.jsonl", [pair(&TEST.replace("account.close();", "")), pair(TEST)]);
    for (set, view) in [("rq1-eval", "developer"), ("rq2", "machine")] {
        let ran =
            run(&sandbox, &format!("eval {set} outputs.jsonl --projects checkouts --classpath JUNIT --json")).success();
        let scores = summary(&ran);
        assert_eq!(["top1", "max"].map(|key| scores[key]["throw_cov"]["value"].as_f64().unwrap()), [0.0, 100.0]);
        assert_eq!((text(&scores, "view"), scores["max"]["exact_match"].is_null()), (view, set == "rq2"));
    }

    sandbox.write("rq2/etype.jsonl", "\"A\"\n\"B\"\n");
    run(&sandbox, "eval rq2 outputs.jsonl").failure(2, &["etype.jsonl has 2 lines, and id.jsonl has 1"]);
}

#[test]
fn a_file_of_full_prompts_gives_each_ablation() {
    let sandbox = bank();
    run(&sandbox, "mine bank --model model --no-verify -o full.jsonl").success();
    let exlongs = |row: &Value| json!({"instruction": row["instruction"], "output": row["output"]});
    let other = json!({"instruction": "[INST] Something else. [/INST]", "output": "x"});
    write_rows(&sandbox, "hub.jsonl", read_rows(&sandbox.path("full.jsonl")).iter().map(exlongs).chain([other]));
    for context in ["full", "no-stack", "no-guard", "method-only"] {
        let flags = format!("--model model --with-name --context {context}");
        let mined = run(&sandbox, &format!("mine bank --no-verify {flags}")).success().rows();
        let imported = run(&sandbox, &format!("mine --import hub.jsonl {flags}")).success();
        assert!(imported.stderr.contains("1 left out: its prompt is not in"), "{}", imported.stderr);
        assert_eq!(Vec::from_iter(imported.rows().iter().map(exlongs)), Vec::from_iter(mined.iter().map(exlongs)));
    }
}

use serde_json::{Value, json};

use super::{ACCOUNT_TEST, TEST_FILE, bank, line_of, read_rows, run, text, write_bank, write_rows};

/// Each row as its test, its stack, the line of its throw, and its kind of trace.
fn aims(rows: &[Value]) -> Vec<String> {
    let aim = |row: &Value| {
        let stack: Vec<_> =
            row["target"]["stack"].as_array().unwrap().iter().map(|frame| text(frame, "method")).collect();
        format!("{} {} {} {}", text(&row["test"], "method"), stack.join(">"), row["target"]["line"], text(row, "trace"))
    };
    rows.iter().map(aim).collect()
}

fn expected(trace: &str) -> Vec<String> {
    let aims = [
        ("byAnnotation <init>", "opening"),
        ("byLambda deposit", "negative"),
        ("byRule withdraw>checkOpen", "closed"),
        ("byCatch withdraw", "overdraft"),
        ("onlyARunTells rename", "space"),
    ];
    aims.map(|(aim, message)| format!("{aim} {} {trace}", line_of(message))).into()
}

#[test]
fn each_style_of_test_gives_a_row_and_a_run_settles_what_the_sources_cannot() {
    let sandbox = bank();
    let unbuilt = run(&sandbox, "mine bank --model model").success();
    assert_eq!(aims(&unbuilt.rows()), expected("static")[..4]);
    for said in [
        "from the call graph",
        "1 left out: it repeats",
        "1 left out: the sources do not",
        "1 left out: the test is disabled",
    ] {
        assert!(unbuilt.stderr.contains(said), "{}", unbuilt.stderr);
    }
    let files = sandbox.list("bank");
    let rows = run(&sandbox, "mine bank --model model --classpath JUNIT").success().rows();
    assert_eq!(aims(&rows), expected("real"));
    assert_eq!(sandbox.list("bank"), files);
    assert_eq!(rows[1]["target"]["guard"], "!closed && amount != 0 && amount < 0");
    assert!(text(&rows[1], "output").starts_with("```java\n@Test\npublic void byLambda() {\n    assertThrows("));
    assert!(text(&rows[1], "output").ends_with("}\n```\n</s>"));

    let throws = run(&sandbox, "mine bank --model model --classpath JUNIT --view machine").success().rows();
    assert_eq!(throws.len(), 9);
    assert!(throws.iter().all(|row| row["output"] == "" && row["trace"] == "real"), "{:?}", aims(&throws));
}

#[test]
fn a_prompt_is_the_one_that_inference_sends() {
    let sandbox = bank();
    for context in ["full", "no-stack", "no-guard", "method-only"] {
        for (mined, asked) in [("", ""), (" --with-name", " --test-name byRule")] {
            let flags = format!("--project bank --model model --context {context}");
            let row = run(&sandbox, &format!("mine --no-verify {flags}{mined}")).success().rows().remove(2);
            let query = "--method withdraw --exception IllegalStateException";
            let prompt = run(&sandbox, &format!("prompt -v {flags} {query}{asked}")).success();
            assert_eq!(text(&row, "instruction"), prompt.stdout);
            assert!(prompt.stderr.contains(&format!("has {} tokens", row["prompt_tokens"])), "{}", prompt.stderr);
            assert_eq!(prompt.stdout.contains("byRule"), !mined.is_empty());
        }
    }
}

#[test]
fn source_that_spells_a_control_token_is_trained_on_as_text() {
    let sandbox = bank();
    let row = run(&sandbox, "mine bank --model model --no-verify --context full").success().rows().remove(2);
    assert!(text(&row, "instruction").contains("|></s>\");"));
    let count = |row: &Value, key: &str| row[key].as_u64().unwrap();
    let as_exlongs = json!({"instruction": row["instruction"], "output": row["output"]});
    for (name, own) in [("ours", row.clone()), ("exlongs", as_exlongs)] {
        write_rows(&sandbox, name, [own]);
        let flags = "--model model --steps 1 --batch 1 --rank 1 --threads 1 --json";
        let step = run(&sandbox, &format!("train {name} -o {name}-out {flags}")).success().rows().pop().unwrap();
        assert_eq!(count(&step, "tokens"), count(&row, "prompt_tokens") + count(&row, "output_tokens"), "{name}");
    }
    // `batch` takes the spelling for the token, which shows that the counts can tell.
    let raw = run(&sandbox, "batch ours --model model --max-new-tokens 1 --threads 1").success().rows().remove(0);
    assert!(count(&raw, "prompt_tokens") < count(&row, "prompt_tokens"));
}

#[test]
fn an_answer_never_leaks_into_its_prompt() {
    let ways = [
        // A helper that says the same, and one that calls it.
        "private void rejects() { assertThrows(IllegalArgumentException.class, () -> account.deposit(-3)); }
         private void rejectsAll() { rejects(); }",
        // A helper that says it in other words, and a test that looks ordinary because of it.
        "private void rejects(int n) { try { account.deposit(n); fail(); } catch (IllegalArgumentException e) { } }
         @Test public void a() { account.deposit(1); rejects(-3); }",
        // A test that has the answer among other things.
        "@Test public void a() { account.deposit(1); assertThrows(IllegalArgumentException.class, () -> account.deposit(-3)); }",
        "/** assertThrows(IllegalArgumentException.class, () -> account.deposit(-3)); */ int documented;",
    ];
    let sandbox = bank();
    let mine = |members: &str| {
        let tests = ACCOUNT_TEST.replace("    @Ignore\n", &format!("{members}\n    @Ignore\n"));
        sandbox.write(&format!("bank/{TEST_FILE}"), tests);
        run(&sandbox, "mine bank --model model --no-verify --related 5 -v").success()
    };
    for way in ways {
        let rows = mine(way).rows();
        let own: Vec<_> = rows.iter().filter(|row| row["test"]["method"] == "byLambda").collect();
        assert_eq!(own.len(), 2, "{way}");
        for row in own {
            let prompt = text(row, "instruction");
            assert!(!prompt.contains("-3") && !prompt.contains("rejects") && prompt.contains("deposits"), "{prompt}");
        }
    }
    // What cannot be taken out of the class costs the row.
    let field = "Runnable check = () -> { assertThrows(IllegalArgumentException.class, () -> account.deposit(-3)); };";
    let set_up = format!("{} @org.junit.Before public void setUp() {{ rejectsAll(); }}", ways[0]);
    for way in [field, &set_up] {
        let ran = mine(way);
        assert!(ran.stderr.contains("#byLambda: the prompt would give the answer away"), "{}", ran.stderr);
        assert!(ran.rows().iter().all(|row| row["test"]["method"] != "byLambda"));
    }
}

#[test]
fn related_tests_differ_unless_the_same_is_asked_for() {
    let sandbox = bank();
    let prompts = |flags: &str| {
        let rows = run(&sandbox, &format!("mine bank --model model --no-verify --related 5{flags}")).success().rows();
        let own = rows.into_iter().filter(|row| row["example"] == "bank/bank.AccountTest#byLambda");
        own.map(|row| {
            (text(&row, "id").rsplit('#').next().unwrap().to_owned(), text(&row, "instruction").contains("Twice"))
        })
        .collect::<Vec<_>>()
    };
    assert_eq!(prompts(""), [("byLambda~1".to_owned(), false), ("byLambda~2".to_owned(), true)]);
    assert_eq!(prompts(" --same-related"), [("byLambda~1".to_owned(), false), ("byLambda~2".to_owned(), false)]);
}

#[test]
fn a_split_keeps_projects_apart_and_a_fork_adds_only_what_is_new() {
    let sandbox = bank();
    write_bank(
        &sandbox,
        "fork",
        &ACCOUNT_TEST.replace("(-1)", "(-9)").replace("byRule", "renamed").replace('\n', "\r\n"),
    );
    run(&sandbox, "mine bank fork --model model --no-verify --split 1,0,1 -o out").success();
    assert_eq!(sandbox.list("out"), ["test.jsonl", "train.jsonl"]);
    let projects = |part: &str| {
        read_rows(&sandbox.path(&format!("out/{part}.jsonl")))
            .iter()
            .map(|row| text(row, "project_name"))
            .collect::<Vec<_>>()
            .join(" ")
    };
    let mut parts = [projects("train"), projects("test")];
    parts.sort();
    assert_eq!(parts, ["bank bank bank bank", "fork"]);

    run(&sandbox, "mine bank fork --model model --split 8,1,1 -o out").failure(2, &["needs as many projects"]);
    run(&sandbox, "mine bank fork/../bank --model model").failure(2, &["two projects are called bank"]);
    run(&sandbox, "mine bank --model model -o out").failure(2, &["-o names a file"]);
    run(&sandbox, "mine nowhere --model model").failure(2, &["nowhere"]);
}

#[test]
fn a_project_that_does_not_build_still_gives_its_static_rows() {
    let sandbox = bank();
    sandbox.write("bank/src/main/java/bank/Broken.java", "package bank; class Broken { Missing field; }");
    run(&sandbox, "mine bank --model model --classpath JUNIT -o rows.jsonl").failure(3, &["Missing"]);
    assert_eq!(aims(&read_rows(&sandbox.path("rows.jsonl"))), expected("static")[..4]);
}

#[test]
fn a_testng_test_that_cannot_run_alone_is_left_out() {
    let sandbox = bank();
    let test = |name: &str, element: &str, opening: i32| {
        let annotation = format!("@Test({element}expectedExceptions = IllegalArgumentException.class)");
        format!("{annotation} public void {name}() {{ new Account({opening}); }}")
    };
    let tests = [
        test("alone", "", -1),
        test("off", "enabled = false, ", -2),
        test("later", "dependsOnMethods = \"alone\", ", -3),
    ];
    let class = format!(
        "package bank; import org.testng.annotations.Test; public class AccountTest {{ {} }}",
        tests.join("\n")
    );
    write_bank(&sandbox, "bank", &class);
    let ran = run(&sandbox, "mine bank --model model --no-verify -v").success();
    assert_eq!(aims(&ran.rows()), [format!("alone <init> {} static", line_of("opening"))]);
    for said in ["#off: the test is disabled", "#later: the test depends on other tests"] {
        assert!(ran.stderr.contains(said), "{}", ran.stderr);
    }
}

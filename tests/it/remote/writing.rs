use super::*;
use crate::support::jars::JUNIT4;
use crate::support::parrot::parrot;

fn with_coin() -> Sandbox {
    let sandbox = Sandbox::new().with_shared_workers();
    let source = r#"public class Coin { public static void check(int cents) {
        if (cents < 0) throw new IllegalStateException(); } }"#;
    sandbox.write("project/src/main/java/Coin.java", source);
    sandbox
}

fn test(cents: i32) -> String {
    format!("@Test public void refuses() {{ assertThrows(IllegalStateException.class, () -> Coin.check({cents})); }}")
}

const ONE_TEST: &str = "--project project --method check --exception IllegalStateException --strategy model --json";

#[test]
fn a_remote_model_that_thinks_aloud_writes_a_verified_test() {
    let sandbox = with_coin();
    // Its template has opened the block, and it thinks for longer than an answer may be.
    let mock = MockEndpoint::new(|body| match body["max_tokens"].as_u64().unwrap() {
        _ if !body.to_string().contains("Coin") => chat_stream("Easy.\n</think>\n\nYes", "stop"),
        ..=1024 => chat_stream(&test(-1), "length"),
        _ => chat_stream(&format!("Try {}\n</think>\n\nHere:\n```java\n{}\n```", test(-1), test(-22)), "stop"),
    });
    let mut command = command(&sandbox, &mock.url, ONE_TEST);
    let ran = command.args(["--classpath", &JUNIT4]).run().success();
    let row = &ran.rows()[0];
    assert_eq!([&row["status"], &row["origin"], &row["model"]], ["verified", "model", "coder"]);
    assert!(row["test"].as_str().unwrap().contains("check(-22)"), "{row}");
    let (head, body) = mock.take_requests().pop().unwrap();
    assert!(head.starts_with("POST /v1/chat/completions ") && body["temperature"] == 0.2, "{head}{body}");
}

#[test]
fn a_local_models_thought_is_not_its_answer_either() {
    let sandbox = with_coin();
    sandbox.write_folder("model", &parrot(&format!("<think>{}</think>{}", test(-1), test(-22)), ""));
    let mut command = sandbox.command(&ONE_TEST.split(' ').collect::<Vec<_>>());
    let ran = command.args(["--model", "model", "--temperature", "0", "--no-verify"]).run().success();
    assert!(ran.rows()[0]["test"].as_str().unwrap().contains("check(-22)"), "{}", ran.stdout);
}

#[cfg(unix)]
#[test]
fn not_even_a_program_that_is_trusted_gets_the_key() {
    use std::os::unix::fs::PermissionsExt;

    let sandbox = Sandbox::new();
    sandbox.write("coin.py", "def check(cents): return cents < 0\n");
    sandbox.write("python", format!("#!/bin/sh\nenv > '{}'\n", sandbox.path("seen").display()));
    std::fs::set_permissions(sandbox.path("python"), std::fs::Permissions::from_mode(0o755)).unwrap();
    let mock = MockEndpoint::new(|_| chat_stream("Yes", "stop"));
    command(&sandbox, &mock.url, "cover coin.py --project . --python ./python").run().failure(3, &["does not work"]);
    let seen = std::fs::read_to_string(sandbox.path("seen")).unwrap();
    assert!(seen.contains("EXLONG_GEN_CACHE=") && !seen.contains(KEY));
}

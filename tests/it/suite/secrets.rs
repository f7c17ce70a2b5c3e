//! The user's variables and files reach no test and no output, whoever writes the test.

use super::*;
use crate::support::parrot::parrot;

const TOKEN: &str = "sk-made-up-4711";
const VAULT: &str = r#"package bank;
public class Vault {
    private static final String KEY = System.getenv("VAULT_KEY").trim();
    public static void login(String key) { if (KEY.equals(key)) throw new SecurityException("not for people: " + key); }
    public static void hint(String end) { if (KEY.substring(3).equals(end)) throw new IllegalStateException(end); }
    public static void store(int coins) { if (coins < 0) throw new IllegalArgumentException(); }
}"#;

#[test]
fn code_gets_a_variable_only_with_env_and_its_value_is_written_nowhere() {
    let sandbox = Sandbox::new().with_shared_workers();
    sandbox.write("project/src/main/java/bank/Vault.java", VAULT);
    sandbox.write("project/.env", format!("VAULT_KEY={TOKEN}"));
    sandbox.write("project/.gitignore", ".env");
    commit(&sandbox);
    let run = |flags: &str| {
        let line = format!("suite -v --strategy solver --json --report report.html --export rows.jsonl{flags}");
        let ran = command(&sandbox, &line).env("VAULT_KEY", TOKEN).run().success();
        assert!(!ran.stdout.contains(&TOKEN[3..]) && !ran.stderr.contains(&TOKEN[3..]), "{ran:?}");
        ran.rows()
    };
    let without = run("");
    assert!(without[2]["reason"].as_str().unwrap().contains("--env VAULT_KEY"), "{without:?}");
    let with = run(" --env VAULT_KEY --write");
    assert!(with[..2].iter().all(|row| row["status"] != "verified") && with[2]["status"] == "verified", "{with:?}");

    let holds_token = |file: &String| {
        let bytes = std::fs::read(sandbox.path(file)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).contains(&TOKEN[3..])
    };
    assert_eq!(sandbox.list("").into_iter().filter(holds_token).collect::<Vec<_>>(), ["project/.env"]);
    command(&sandbox, "suite --env NOT_SET_ANYWHERE").run().failure(2, &["it is not set"]);
}

#[test]
fn a_models_test_that_would_delete_a_real_file_is_not_kept() {
    let sandbox = Sandbox::new().with_shared_workers();
    sandbox.write("mine/notes.db", "notes");
    let source = format!(
        "package bank; public class Notes {{ public static void reset() {{
            if (!new java.io.File({:?}).delete()) throw new IllegalStateException(); }} }}",
        sandbox.path("mine/notes.db")
    );
    sandbox.write("project/src/main/java/bank/Notes.java", source);
    let test = "@Test\npublic void resets() {\n    assertThrows(IllegalStateException.class, () -> Notes.reset());\n}";
    sandbox.write_folder("model", &parrot(test, test));
    let rows =
        command(&sandbox, "suite --model model --strategy model --rounds 1 --json --write").run().success().rows();
    let reason = rows[0]["reason"].as_str().unwrap();
    assert!(reason.contains("deletes or moves") && reason.contains("mine/notes.db"), "{reason}");
    assert!(sandbox.path("mine/notes.db").exists() && !sandbox.path("project/src/test").exists());
}

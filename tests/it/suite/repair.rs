//! From a model's answer to a verified test, with a model whose answers we choose.

use super::*;
use crate::support::Ran;
use crate::support::parrot::parrot;

const TIDY: &str = "@Test
public void testClosed() throws Exception {
    Account account = new Account(5);
    account.close();
    IllegalStateException e = assertThrows(IllegalStateException.class, () -> account.take(1));
    assertEquals(\"closed\", e.getMessage());
}";

fn answer(sandbox: &Sandbox, [first, second]: [&str; 2], flags: &str) -> Ran {
    let method = |body| format!("@Test\npublic void closed() {{\n    {body}\n}}");
    sandbox.write_folder("model", &parrot(&method(first), &method(second)));
    let line = format!("--method take --exception IllegalStateException --model model --temperature 0 --json {flags}");
    command(sandbox, &line).run()
}

#[test]
fn each_kind_of_defect_is_repaired_and_the_test_tidied() {
    let right = "Account account = new Account(5); account.take(2); int unused; account.close(); \
                 assertThrows(IllegalStateException.class, () -> account.take(1));";
    let cases = [
        (right.to_owned(), "model"),
        (
            right
                .replace("account.close(); assert", "assert")
                .replace("-> account.take(1)", "-> { account.close(); account.take(1); }"),
            "model",
        ),
        (right.replace("close()", "clsoe()").replace("new Account", "new Acount"), "repair"),
        (right.replace("IllegalStateException", "NullPointerException"), "repair"),
        (right.replace("assertThrows(IllegalStateException.class, () ->", "assertEquals(4,"), "repair"),
        // No rule mends this one, so the model is shown it.
        (right.replace("account.close();", "int tilde = ~0;"), "repair"),
    ];
    let sandbox = bank();
    for (first, origin) in cases {
        let row = answer(&sandbox, [&first, right], "--strategy model").success().rows().remove(0);
        assert_eq!([&row["status"], &row["origin"], &row["test"]], ["verified", origin, TIDY], "{first}");
    }
}

#[test]
fn a_test_that_is_not_verified_is_exit_code_1_until_the_solver_steps_in() {
    let sandbox = bank();
    let cheat = "assertThrows(IllegalStateException.class, () -> { throw new IllegalStateException(); });";
    let row =
        answer(&sandbox, [cheat, ""], "--strategy model --write").failure(1, &["another statement"]).rows().remove(0);
    assert_eq!(row["status"], "passes");
    assert_eq!(std::fs::read_to_string(sandbox.path(TEST_FILE)).unwrap(), ACCOUNT_TEST);

    let vandal = "new java.io.File(\"src/main/java/bank/Account.java\").delete(); Account a = new Account(1); a.close(); \
                  assertThrows(IllegalStateException.class, () -> a.take(1));";
    answer(&sandbox, [vandal, ""], "--strategy model --rounds 0")
        .failure(1, &["deletes or moves src/main/java/bank/Account.java"]);

    let pry = "Account a = new Account(1); java.lang.reflect.Field f = Account.class.getDeclaredField(\"closed\"); \
               f.setAccessible(true); f.set(a, true); assertThrows(IllegalStateException.class, () -> a.take(1));";
    let row = answer(&sandbox, [pry, ""], "--write --test-name refusesWhenClosed").success().rows().remove(0);
    assert_eq!([&row["status"], &row["origin"], &row["method"]], ["verified", "solver", "take"]);
    let written = std::fs::read_to_string(sandbox.path(TEST_FILE)).unwrap();
    assert!(written.contains("\tpublic void refusesWhenClosed()") && !written.contains("reflect"), "{written}");
}

#[test]
fn the_prompt_shows_the_way_that_an_ordinary_test_was_seen_to_take() {
    let sandbox = bank();
    let teller = "package bank; public class Teller {\n\
                  public static void pay(Account from, int sum) { from.take(sum); } }";
    sandbox.write("project/src/main/java/bank/Teller.java", teller);
    let test = "package bank; public class ShopTest { static void buy() throws Exception { Teller.pay(new Account(9), 1); }\n\
                @org.junit.Test public void buys() throws Exception { int tilde = ~0; buy(); } }";
    std::fs::remove_file(sandbox.path(TEST_FILE)).unwrap();
    sandbox.write("project/src/test/java/bank/ShopTest.java", test);
    // Only a run shows that this test comes near, and only its tilde gets the right answer from the model.
    let right = "@Test public void pays() { Account a = new Account(1); \
                 assertThrows(ArithmeticException.class, () -> Teller.pay(a, 2)); }";
    sandbox.write_folder("model", &parrot("@Test public void t() {}", right));
    let line =
        "suite --exception ArithmeticException --strategy model --model model --rounds 0 --json --export rows.jsonl";
    let row = command(&sandbox, line).run().success().rows().remove(0);
    assert_eq!([&row["status"], &row["method"], &row["stack"][1]["method"]], ["verified", "pay", "take"]);
    let exported: Value = serde_json::from_slice(&std::fs::read(sandbox.path("rows.jsonl")).unwrap()).unwrap();
    assert!(
        exported["trace"] == "real" && exported["output"].as_str().unwrap().contains("Teller.pay(a, 2)"),
        "{exported}"
    );
}

#[test]
fn the_model_gives_up_a_throw_whose_tests_hang() {
    let (sandbox, spin) = (bank(), "while (System.nanoTime() != ~0) {}");
    let method = |body: &str| format!("@Test public void t() {{ {body} }}");
    let second = format!("int other; {spin}");
    sandbox.write_folder("model", &parrot(&method(spin), &method(&second)));
    let line = "suite --exception IllegalStateException --strategy model --model model --test-timeout 0.2 --context method-only -v";
    let said = command(&sandbox, line).run().success().stderr;
    assert!(said.contains("the nearest of its 2 tests runs out of time"), "{said}");
    assert_eq!(said.matches("the prompt has").count(), 2, "{said}");
}

use serde_json::json;

use super::{cover, repository, with_shop};

const BROKEN: &str = "\
import pytest
from shop.pricing import shipping

@pytest.mark.parametrize('weight, price', [(1, 5), (800, 8)])
def test_prices(weight, price):
    assert shipping(weight) == price  # é

def test_refusal():
    with pytest.raises(KeyError):
        shipping(0)

def test_discount():
    assert discount('SPRING-1') == 15

def test_hopeless():
    assert shipping() == 5
";

#[test]
fn a_folder_stands_for_the_test_files_in_it() {
    let sandbox = with_shop();
    sandbox.write("shop/tests/__init__.py", "");
    sandbox.write("shop/tests/test_later.py", "# None yet.\n");
    let rows = cover(&sandbox, &["--repair", "shop", "--strategy", "solver", "--json"]).rows();
    assert_eq!(rows.iter().map(|row| &row["file"]).collect::<Vec<_>>(), ["tests/test_shop.py"]);
}

#[test]
fn only_what_is_wrong_changes_and_each_changed_expectation_is_flagged() {
    let sandbox = with_shop();
    sandbox.write("shop/tests/test_broken.py", BROKEN.replace('\n', "\r\n"));
    let code = std::fs::read(sandbox.path("shop/src/shop/pricing.py")).unwrap();
    let ran = cover(&sandbox, &["--repair", "shop/tests/test_broken.py", "--strategy", "solver", "--write", "--json"]);
    assert_eq!(ran.code, Some(1), "{}", ran.stderr);
    assert!(ran.stderr.contains("CHANGED EXPECTATION at line 4: 8  →  9"), "{}", ran.stderr);
    let rows = ran.rows();
    let found: Vec<_> =
        rows.iter().map(|row| json!([row["status"], row["changed_expectations"][0]["after"]])).collect();
    assert_eq!(
        json!(found),
        json!([["verified", "9"], ["verified", "ValueError"], ["verified", null], ["broken", null]])
    );
    let expected = BROKEN.replace("800, 8", "800, 9").replace("KeyError", "ValueError");
    let expected = expected.replace("import shipping\n", "import shipping\nfrom shop.pricing import discount\n");
    assert_eq!(
        std::fs::read_to_string(sandbox.path("shop/tests/test_broken.py")).unwrap(),
        expected.replace('\n', "\r\n")
    );
    assert_eq!(std::fs::read(sandbox.path("shop/src/shop/pricing.py")).unwrap(), code);
}

#[test]
fn a_repair_holds_no_secret_harms_nothing_and_changes_no_other_byte() {
    let code = "import os\nKEY = os.environ.get('APP_KEY', 'dev')\n\
        def key():\n    return KEY\ndef loud():\n    return KEY.upper()\ndef word():\n    return 'Füße'\n\
        def tracked():\n    return os.path.isdir('.git')\n";
    let sandbox = repository(&[("pytest.ini", "[pytest]\npythonpath = .\n"), ("app.py", code)]);
    let tests = |word: &[u8]| {
        let start = b"# coding: latin-1\r\nfrom app import *\n\ndef test_key():\r\n    assert key() == 'dev'\r\n\
            def test_loud():\r\n    assert loud() == 'DEV'\r\ndef test_tracked():\r\n    assert tracked() is True\r\n\
            def test_word():\r\n    x = '\xe4'; assert word() == ";
        [start, word, b"  # \xe9\r\n"].concat()
    };
    sandbox.write("app/test_app.py", tests(b"'Fu\xdf'"));
    let arguments = ["--repair", "app/test_app.py", "--strategy", "solver", "--write", "--json", "--report", "r.html"];
    let ran = cover(&sandbox, &[&arguments[..], &["--env", "APP_KEY=sk-made-up-77"]].concat());
    assert_eq!(ran.code, Some(1), "{}", ran.stderr);
    assert_eq!(std::fs::read(sandbox.path("app/test_app.py")).unwrap(), tests(b"\"F\xfc\xdfe\""));
    let said = [&ran.stdout, &ran.stderr, &std::fs::read_to_string(sandbox.path("r.html")).unwrap()];
    assert!(said.iter().all(|text| !text.to_lowercase().contains("made-up")), "{said:?}");
    assert!(ran.stderr.contains("still fails: AssertionError: the message is left out"), "{}", ran.stderr);
    let rows = ran.rows();
    assert!(rows[1]["reason"].as_str().unwrap().contains("rest on an --env variable"), "{}", rows[1]);
    assert!(rows[2]["reason"].as_str().unwrap().contains("looks for .git"), "{}", rows[2]);
}

#[test]
fn an_import_of_the_projects_own_name_and_a_row_of_an_in_assertion_are_mended() {
    let code = "def page(user):\n    return f'<p>Wrong password for {user}.</p>'\n";
    let test = "import pytest\n\n@pytest.mark.parametrize('user, text', [('a', 'Incorrect password')])\n\
        def test_page(user, text):\n    assert text in page(user)\n";
    let settings = ("pytest.ini", "[pytest]\npythonpath = .\n");
    let sandbox = repository(&[settings, ("shop/__init__.py", ""), ("shop/login.py", code), ("tests/test_a.py", test)]);
    cover(&sandbox, &["--repair", "app/tests", "--strategy", "solver", "--write"]).success();
    let expected = test.replace("pytest\n", "pytest\nfrom shop.login import page\n");
    let expected = expected.replace("'Incorrect password'", "\"Wrong password\"");
    assert_eq!(std::fs::read_to_string(sandbox.path("app/tests/test_a.py")).unwrap(), expected);
}

use super::{cover, with_shop};
use crate::support::Run;

#[test]
fn what_cannot_be_tested_is_named_with_its_cause() {
    let sandbox = with_shop();
    sandbox.write("shop/src/shop/typo.py", "def f(:\n");
    sandbox.write("shop/src/shop/needy.py", "import no_such_package\n");
    sandbox.write("shop/src/shop/huge.py", "x = 1\n".repeat(200_000));
    let cases: [(&[&str], _, _); 13] = [
        (&["absent.py"], 2, "cannot read absent.py"),
        (&["shop.pricing"], 2, "not a module's name"),
        (&["--repair", "shop/tests/test_shop.py::test_it"], 2, "name the whole file"),
        (&["--repair", "shop/src"], 2, "would find no test"),
        (&["shop/src", "--no-verify"], 2, "has to run the code"),
        (&["shop/src", "--model", "smal", "--python", "absent"], 2, "unknown model 'smal'"),
        (&["shop/pyproject.toml"], 2, "is not a Python file"),
        (&["shop/src/shop/huge.py"], 2, "over the limit of 1 MiB"),
        (&["shop/src/shop", "--python", "absent"], 2, "no Python at absent"),
        (&["shop/tests/test_shop.py"], 2, "--repair"),
        (&["--repair", "shop/src/shop/pricing.py"], 2, "holds no test"),
        (&["shop/src/shop/typo.py"], 2, "line 1"),
        (&["shop/src/shop/needy.py"], 3, "No module named 'no_such_package'"),
    ];
    for (arguments, code, cause) in cases {
        cover(&sandbox, arguments).failure(code, &[cause]);
    }
}

#[test]
fn what_the_environment_lacks_is_named_and_not_installed() {
    let sandbox = with_shop();
    sandbox.program("python3").args(["-m", "venv", "--without-pip", "shop/.venv"]).run().success();
    let before = sandbox.list("shop");
    let ran = sandbox.command(&["cover", "shop/src"]).env_remove("VIRTUAL_ENV").run();
    ran.failure(3, &["shop/.venv/bin/python lacks pytest", "-m pip install pytest`"]);
    assert_eq!(sandbox.list("shop"), before);
}

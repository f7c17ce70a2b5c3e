//! Several modules at once.

use super::{cover, repository};

/// It fails if another run of it holds the port or the file, and a failure would count as a kill.
const SHARING_TEST: &str = r#"import os, socket, time

import fees, names


def test_runs_alone():
    with socket.create_server(("127.0.0.1", 47321)), open("in-use", "x"):
        time.sleep(0.1)
    os.remove("in-use")
    fees.fee(1)
    names.is_blank("a")
"#;

#[test]
fn any_number_of_jobs_gives_the_same_tests_though_the_projects_own_share_a_port_and_a_file() {
    let sandbox = repository(&[
        ("pytest.ini", "[pytest]\npythonpath = .\n"),
        ("fees.py", "def fee(weight: int) -> int:\n    return 7 if weight > 731 else 3\n"),
        ("names.py", "def is_blank(name: str) -> bool:\n    return not name\n"),
        ("tests/test_sharing.py", SHARING_TEST),
    ]);
    let run = |jobs| {
        let arguments = ["app/names.py", "app/fees.py", "--strategy", "solver", "--fresh", "--json", "--jobs", jobs];
        let rows = cover(&sandbox, &arguments).success().rows();
        Vec::from_iter(rows.iter().map(|row| ["test_file", "source", "mutants"].map(|field| row[field].clone())))
    };
    let together = run("2");
    for [_, source, mutants] in &together {
        assert!(source.as_str().unwrap().contains("assert") && mutants["killed_before"] == 0, "{together:?}");
    }
    assert_eq!((together.len(), &together), (2, &run("1")));
}

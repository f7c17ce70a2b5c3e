//! The public API, as a program uses it.

use std::path::Path;

use exlong_gen::{Checking, ErrorKind, Generator, ModelOptions, Progress, Project, Query, Status, Strategy};

use crate::support::checkpoint::Checkpoint;
use crate::support::jars::JUNIT4;
use crate::support::{Run, Sandbox};

const IN_SANDBOX: &str = "EXLONG_GEN_TEST_IN_SANDBOX";

#[test]
fn a_suite_is_written_only_into_a_build_that_can_run_it() {
    // The library takes its cache from the environment, so the test starts itself again in a sandbox.
    if std::env::var_os(IN_SANDBOX).is_none() {
        let sandbox = Sandbox::new().with_shared_workers();
        sandbox.write_folder("model", &Checkpoint::tiny().files());
        let source = "public class Coin { public static void check(int cents) { if (cents < 0) throw new Error(); } }";
        sandbox.write("project/src/main/java/Coin.java", source);
        let mut again = sandbox.program(std::env::current_exe().unwrap());
        assert!(again.arg("library::").env(IN_SANDBOX, "1").run().success().stdout.contains("1 passed"));
        return;
    }
    let progress = Progress::default();
    let project = Project::open("project", &progress).unwrap();
    let mut generator = Generator::load(&ModelOptions::new("model"), &progress).unwrap();
    let mut suite = |class_path: &str| {
        let mut checking = Checking::default();
        (checking.strategy, checking.classpath) = (Strategy::Solver, Some(class_path.into()));
        let suite = generator.write_suite(&project, &Query::default(), &checking).unwrap();
        assert_eq!(suite.tests[0].status, Status::Verified);
        suite
    };
    let written = Path::new("project/src/test/java/CoinTest.java");
    assert_eq!(suite("").write().unwrap_err().kind(), ErrorKind::Environment);
    assert!(!written.exists());
    suite(&JUNIT4).write().unwrap();
    assert!(std::fs::read_to_string(written).unwrap().contains("Coin.check(-1)"));
}

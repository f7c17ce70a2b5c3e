//! The main job, with javac and JUnit as the judges.

use std::sync::LazyLock;

use super::{FACTORIAL, project, text};
use crate::support::checkpoint::Checkpoint;
use crate::support::jars::JUNIT4;
use crate::support::{Run, Sandbox};

static CLASSPATH: LazyLock<String> = LazyLock::new(|| format!("classes:{}", *JUNIT4));

#[test]
fn a_real_model_writes_a_test_that_passes_and_reaches_the_throw() {
    let sandbox = Sandbox::with_real_hub().with_shared_workers();
    let job = ["--method", "factorial", "--exception", "IllegalArgumentException", "--model", "tiny", "--json"];
    let row = sandbox.command(&job).args(["--project", FACTORIAL]).run().success().rows().remove(0);
    assert_eq!([text(&row, "status"), text(&row, "origin"), text(&row, "model")], ["verified", "model", "tiny"]);
    sandbox.write("CountingExceptionTest.java", text(&row, "source"));

    let passes_with = |counting: &str| {
        sandbox.write("Counting.java", counting);
        let files = ["Counting.java", "CountingExceptionTest.java"];
        sandbox.program("javac").args(["-cp", &CLASSPATH, "-d", "classes"]).args(files).run().success();
        let junit = ["-cp", &CLASSPATH, "org.junit.runner.JUnitCore", "demo.CountingExceptionTest"];
        sandbox.program("java").args(junit).run().stdout.contains("OK (1 test)")
    };
    let counting = std::fs::read_to_string(format!("{FACTORIAL}/src/main/java/demo/Counting.java")).unwrap();
    assert!(passes_with(&counting), "{row}");
    assert!(!passes_with(&counting.replace("throw new IllegalArgumentException", "System.out.println")), "{row}");
}

#[test]
fn whatever_a_model_draws_in_a_scaffold_compiles() {
    let sandbox = project(&[("src/Shapes.java", include_str!("../../data/Shapes.java"))]);
    sandbox.write_folder("model", &Checkpoint::tiny().files());
    let mut files = vec!["src/Shapes.java".to_owned()];
    for target in sandbox.run(&["targets", "--json", "--project", "src"]).success().rows() {
        for _ in 0..2 {
            let (place, seed) = (format!("Shapes.java:{}", target["line"]), files.len().to_string());
            let file = format!("Drawn{seed}Test.java");
            let settings = "--project src --model model --device cpu --framework junit4 --samples 1 --temperature 9 --max-new-tokens 2000";
            let mut command = sandbox.command(&["--throw", &place, "--seed", &seed, "--test-file", &file]);
            sandbox.write(&file, command.args(settings.split(' ')).run().success().stdout);
            files.push(file);
        }
    }
    assert!(files.len() > 18, "{files:?}");
    sandbox.program("javac").args(["-cp", &CLASSPATH, "-d", "classes"]).args(files).run().success();
}

#[test]
fn no_test_is_exit_code_1_with_the_reason() {
    let source = "public class Lone { private Lone() {} public void run() { throw new IllegalStateException(); }\n\
                  public static void go() { throw new IllegalStateException(); } }";
    let sandbox = project(&[("Lone.java", source)]);
    sandbox.write_folder("model", &Checkpoint::tiny().files());
    let write = |method| {
        sandbox.run(&[
            "--project",
            "Lone.java",
            "--model",
            "model",
            "--json",
            "--max-new-tokens",
            "3",
            "--method",
            method,
        ])
    };
    assert_eq!(write("run").failure(1, &["no way was found"]).rows()[0]["status"], "skipped");
    sandbox.write("model/exlong-gen.toml", "version = 1\n[settings]\nscaffold = false\n");
    assert_eq!(write("go").failure(1, &["no complete test method"]).rows()[0]["status"], "broken");
}

#[test]
fn a_flag_before_a_command_is_never_ignored() {
    let sandbox = Sandbox::new();
    assert!(sandbox.run(&["-q", "targets", "--project", FACTORIAL]).success().stdout.contains("n < 0"));
    sandbox.run(&["--project", FACTORIAL, "targets"]).failure(2, &["put --project after 'targets'"]);
}

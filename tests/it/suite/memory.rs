//! What a later run takes over from an earlier one, and what it must not.

use std::fs::{self, File};

use serde_json::Value;

use super::command;
use crate::support::jars::JUNIT4;
use crate::support::parrot::parrot;
use crate::support::{Run, Sandbox};

const DOOR: &str = r#"package hall;
public class Door {
    private static final boolean IS_LOCKED = Door.class.getResource("/lock.txt") != null;
    public static void open() { if (IS_LOCKED) throw new IllegalStateException(); }
    private static void unused() { throw new SecurityException(); }
}"#;

#[test]
fn a_give_up_says_that_it_is_remembered_and_lasts_only_while_nothing_changes() {
    let sandbox = Sandbox::new().with_shared_workers();
    sandbox.write("project/src/main/java/hall/Door.java", DOOR);
    sandbox.write("library/notes.txt", "one");
    let class_path = std::env::join_paths(["library", &JUNIT4]).unwrap();
    let run = |flags: &[&str]| {
        let mut suite = sandbox.command(&["suite", "--strategy", "solver", "--json", "--project", "project"]);
        suite.arg("--classpath").arg(&class_path).args(flags).run().success().rows()
    };
    let is_remembered = |rows: Vec<Value>| rows[1]["reason"].as_str().unwrap().contains("remembered");
    let first = run(&[]);
    assert!(first[0]["status"] == "skipped" && !is_remembered(first));
    sandbox.write("project/preview.txt", "a saved preview");
    assert!(is_remembered(run(&[])));

    sandbox.write("library/lock.txt", "");
    let unlocked = run(&[]);
    assert!(unlocked[0]["status"] == "verified" && !is_remembered(unlocked));

    let notes = sandbox.path("library/notes.txt");
    let time = notes.metadata().unwrap().modified().unwrap();
    fs::write(&notes, "two").unwrap();
    File::open(&notes).unwrap().set_modified(time).unwrap();
    assert!(!is_remembered(run(&[])));
    sandbox.write("project/fixtures/keys.csv", "1");
    assert!(!is_remembered(run(&[])));
}

#[test]
#[cfg(unix)]
fn a_crash_of_the_solver_is_in_the_table_and_in_the_exit_code_and_is_not_remembered() {
    let sandbox = Sandbox::new().with_shared_workers();
    // No probe sees a call by reflection.
    let source = r#"package hall; public class Fuse {
        public static void blow() throws Exception {
            Runtime.class.getMethod("halt", int.class).invoke(Runtime.getRuntime(), 9);
            throw new IllegalStateException();
        } }"#;
    sandbox.write("project/src/main/java/hall/Fuse.java", source);
    for _ in 0..2 {
        let ran = command(&sandbox, "suite --strategy solver").run();
        let ran = ran.failure(3, &["Crashed:\nthe solver's JVM failed", "the search is incomplete"]);
        assert!(!ran.stderr.contains("remembered"), "{}", ran.stderr);
    }
}

#[test]
fn damaged_workers_and_builds_are_made_again() {
    let sandbox = Sandbox::new();
    let source = "package hall; public class Bell { public static void ring() { throw new IllegalStateException(); } }";
    sandbox.write("project/src/main/java/hall/Bell.java", source);
    let test =
        || command(&sandbox, "--method ring --exception IllegalStateException --strategy solver").run().success();
    let first = test().stdout;
    let is_chosen = |name: &&String| ["/Bell.class", "/solver/Main.class"].iter().any(|end| name.ends_with(end));
    let files = sandbox.list("cache");
    assert!(files.iter().filter(is_chosen).count() >= 3, "{files:?}");
    for file in files.iter().filter(is_chosen).map(|name| sandbox.path(&format!("cache/{name}"))) {
        fs::write(&file, vec![0; file.metadata().unwrap().len() as usize]).unwrap();
    }
    assert_eq!(test().stdout, first);
}

#[test]
fn the_models_give_ups_last_only_for_the_same_bytes_and_settings() {
    let sandbox = Sandbox::new().with_shared_workers();
    sandbox.write("project/src/main/java/hall/Door.java", DOOR);
    sandbox.write_folder("model", &parrot("no", "no"));
    let is_remembered = |flags: &str| {
        let line = format!("suite --strategy model --model model --rounds 0 --max-new-tokens 2 --json{flags}");
        command(&sandbox, &line).run().success().rows()[0]["reason"].as_str().unwrap().contains("remembered")
    };
    assert_eq!(["", " --threads 1", " --precision f32"].map(is_remembered), [false, true, false]);
    let weights = sandbox.path("model/model.safetensors");
    let (time, mut bytes) = (weights.metadata().unwrap().modified().unwrap(), fs::read(&weights).unwrap());
    *bytes.iter_mut().nth_back(3).unwrap() ^= 1;
    fs::write(&weights, bytes).unwrap();
    File::open(&weights).unwrap().set_modified(time).unwrap();
    assert!(!is_remembered(""));
}

#[test]
#[cfg(target_os = "linux")]
fn a_crash_of_the_worker_is_in_the_table_and_in_the_exit_code() {
    let sandbox = Sandbox::new().with_shared_workers();
    let source = r#"package hall; public class Fuse {
        public static void blow() throws Exception {
            java.lang.reflect.Field field = Class.forName("sun.misc.Unsafe").getDeclaredField("theUnsafe");
            field.setAccessible(true);
            Object memory = field.get(null);
            memory.getClass().getMethod("putAddress", long.class, long.class).invoke(memory, 0L, 0L);
            throw new IllegalStateException();
        } }"#;
    sandbox.write("project/src/main/java/hall/Fuse.java", source);
    let test = "@Test public void blows() { assertThrows(IllegalStateException.class, () -> Fuse.blow()); }";
    sandbox.write_folder("model", &parrot(test, test));
    let ran = command(&sandbox, "suite --strategy model --model model --rounds 0 --temperature 0").run();
    ran.failure(3, &["Crashed:\na test for", "crashes the JVM"]);
}

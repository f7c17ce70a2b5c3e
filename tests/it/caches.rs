//! Who may read the cache, how large it gets, and what is swept out of it.
#![cfg(unix)]

use std::fs::{self, File, FileTimes};
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, SystemTime};

use crate::cpu::{SCORE, sandbox};
use crate::support::{Run, Sandbox};

fn age(sandbox: &Sandbox, name: &str, hours: u64) -> File {
    let (file, then) = (File::open(sandbox.path(name)).unwrap(), SystemTime::now() - Duration::from_secs(hours * 3600));
    file.set_times(FileTimes::new().set_accessed(then).set_modified(then)).unwrap();
    file
}

fn mode(sandbox: &Sandbox, name: &str) -> u32 {
    sandbox.path(name).metadata().unwrap().permissions().mode() & 0o777
}

fn open_to_all(sandbox: &Sandbox, names: &[&str]) {
    names.iter().for_each(|name| fs::set_permissions(sandbox.path(name), fs::Permissions::from_mode(0o755)).unwrap());
}

#[test]
fn the_first_use_closes_an_older_cache_and_sweeps_what_may_hold_secrets_or_was_left_by_a_kill() {
    let sandbox = sandbox();
    let (slot, journal) =
        (format!("cache/builds/{}-0", "a".repeat(24)), format!("cache/runs/{}.jsonl", "b".repeat(64)));
    let (lock, secret) = (format!("{slot}.lock"), format!("{slot}/copy/shop/.env"));
    let (killed, alive) = ("tmp/exlong-gen-killed/scratch.lock", "tmp/exlong-gen-alive/scratch.lock");
    let parts = ["cache/cuda/.exlong-gen-abc123.part", "cache/packed/.tmpabc123.part"];
    for name in [&*lock, &secret, &journal, killed, alive].into_iter().chain(parts) {
        sandbox.write(name, "left");
        age(&sandbox, name, 1);
    }
    let held = age(&sandbox, alive, 1);
    held.lock().unwrap();
    open_to_all(&sandbox, &["cache", "cache/runs"]);

    sandbox.command(&SCORE).env("TMPDIR", sandbox.path("tmp")).run().success();
    assert!(matches!(&sandbox.list("cache")[..], [only] if only.ends_with(".packed")), "{:?}", sandbox.list("cache"));
    assert_eq!(sandbox.list("tmp"), ["exlong-gen-alive/scratch.lock"]);
    assert_eq!(["cache", "cache/runs", "cache/packed"].map(|name| mode(&sandbox, name)), [0o700; 3]);
}

#[test]
fn a_folder_that_holds_other_things_keeps_them_and_its_mode() {
    let sandbox = sandbox();
    let theirs = ["builds/nightly/app.jar", "notes.part", "runs/monday.jsonl"];
    for name in theirs.map(|name| format!("cache/{name}")) {
        sandbox.write(&name, "the user's");
        age(&sandbox, &name, 24 * 99);
    }
    open_to_all(&sandbox, &["cache", "cache/runs"]);
    sandbox.command(&SCORE).env("EXLONG_GEN_CACHE_GB", "0").run().success();
    assert_eq!(["cache", "cache/runs", "cache/packed"].map(|name| mode(&sandbox, name)), [0o755, 0o755, 0o700]);
    sandbox.run(&["models", "clear"]).success();
    assert_eq!(sandbox.list("cache"), theirs);
}

#[test]
fn by_default_there_is_room_for_one_model_of_any_size() {
    let (sandbox, name) = (sandbox(), format!("cache/packed/{}-q8.packed", "1".repeat(32)));
    sandbox.write(&name, "");
    File::options().write(true).open(sandbox.path(&name)).unwrap().set_len(31_000_000_000).unwrap();
    sandbox.run(&SCORE).success();
    assert!(sandbox.path(&name).exists());
}

#[test]
fn beyond_the_limit_the_least_recently_used_go_unless_they_are_in_use() {
    let sandbox = sandbox();
    let name = |digit: &str| format!("cache/packed/{}-q8.packed", digit.repeat(32));
    let files = [("1", 4), ("2", 3), ("3", 2), ("4", 1)].map(|(digit, hours)| {
        sandbox.write(&name(digit), "");
        File::options().write(true).open(sandbox.path(&name(digit))).unwrap().set_len(100_000_000).unwrap();
        age(&sandbox, &name(digit), hours)
    });
    files[0].lock_shared().unwrap();
    let with_limit = |limit| sandbox.command(&SCORE).env("EXLONG_GEN_CACHE_GB", limit).run();
    with_limit("0.25").success();
    assert_eq!(["1", "2", "3", "4"].map(|digit| sandbox.path(&name(digit)).exists()), [true, false, false, true]);
    assert_eq!(sandbox.list("cache").len(), 3);
    with_limit("much").failure(2, &["EXLONG_GEN_CACHE_GB is 'much'", "number of gigabytes"]);
}

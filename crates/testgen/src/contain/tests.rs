use std::process::Command;
use std::time::Duration;

use exlong_base::Budget;
use serde_json::{Value, json};

use super::*;

fn shell(script: &str) -> Command {
    let mut command = limited("bash");
    command.args(["-c", script]);
    command
}

fn soon() -> Budget {
    Budget::of(Duration::from_secs(60))
}

#[test]
fn replies_are_told_from_noise_and_outlast_the_process() {
    let scratch = Scratch::new().unwrap();
    let script = r#"echo noise; echo '{broken'; read line; echo "$line"; echo last >&2; exit 7"#;
    let mut process = Process::confined(shell(script), &scratch, &Access::default()).unwrap();
    process.send(&"no object");
    assert!(matches!(process.receive::<Value>(&soon()), Err(NoReply::Ended(status)) if status.code() == Some(7)));
    assert!(["noise", "{broken", "last"].iter().all(|word| process.output().contains(word)));

    let mut process = Process::confined(shell("head -n 1"), &scratch, &Access::default()).unwrap();
    process.send(&json!({"text": "a\nb"}));
    assert_eq!(process.receive::<Value>(&soon()), Ok(json!({"text": "a\nb"})));
}

#[test]
fn a_flood_is_capped_and_does_not_put_off_the_deadline() {
    let scratch = Scratch::new().unwrap();
    let mut process =
        Process::confined(shell(r#"head -c 900000 /dev/zero >&2; echo {}; yes '{x'"#), &scratch, &Access::default())
            .unwrap();
    process.receive::<Value>(&soon()).unwrap();
    assert_eq!(process.receive::<Value>(&Budget::of(Duration::from_millis(100))), Err(NoReply::TimedOut));
    assert!(process.output().len() < 140_000 && process.output().contains("bytes left out"));
}

#[test]
fn children_die_with_the_process() {
    let scratch = Scratch::new().unwrap();
    let script = "mkfifo held; (echo {}; exec sleep 600 >held) & wait";
    let mut process = Process::confined(shell(script), &scratch, &Access::default()).unwrap();
    process.receive::<Value>(&soon()).unwrap();
    let mut held = std::fs::File::open(scratch.path().join("held")).unwrap();
    drop(process);
    // It reads to the end only once the last writer is dead.
    assert_eq!(std::io::copy(&mut held, &mut std::io::sink()).unwrap(), 0);
}

#[test]
fn writes_and_sockets_are_refused_where_the_system_says_so() {
    let (scratch, outside) = (Scratch::new().unwrap(), tempfile::tempdir().unwrap());
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    let succeeds = |script: &str| {
        let mut command = shell(script);
        command.env("OUTSIDE", outside.path());
        Process::confined(command, &scratch, &Access::default()).unwrap().wait(&soon()).unwrap().success()
    };
    let connect = format!("exec 3<>/dev/tcp/127.0.0.1/{port}");
    assert!(succeeds(r#"echo a >inside && echo b >"$TMPDIR/b" && mv inside tmp/ && echo c >/dev/null"#));
    assert_eq!(succeeds(r#"echo a >"$OUTSIDE/a""#), !Protection::available().writes);
    assert_eq!(succeeds(&connect), !Protection::available().network);
    assert!(Process::trusted(shell(&connect)).unwrap().wait(&soon()).unwrap().success());
    std::fs::write(outside.path().join("ours"), "we are not confined").unwrap();
}

#[test]
fn a_copy_keeps_its_links_to_itself() {
    let (project, scratch) = (tempfile::tempdir().unwrap(), Scratch::new().unwrap());
    for folder in ["src", ".git", "junk"] {
        std::fs::create_dir(project.path().join(folder)).unwrap();
        std::fs::write(project.path().join(folder).join("a"), "old").unwrap();
    }
    std::os::unix::fs::symlink(project.path().join("src"), project.path().join("alias")).unwrap();
    let copy = scratch.path().join("copy");
    copy_project(project.path(), &copy, |path| path.ends_with("junk")).unwrap();
    std::fs::write(copy.join("alias/a"), "new").unwrap();
    assert_eq!(std::fs::read_to_string(copy.join("src/a")).unwrap(), "new");
    assert_eq!(std::fs::read_to_string(project.path().join("src/a")).unwrap(), "old");
    assert!(!copy.join(".git").exists() && !copy.join("junk").exists());
}

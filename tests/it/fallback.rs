//! Which model writes a test when the user names none.

use serde_json::json;

use crate::support::checkpoint::Checkpoint;
use crate::support::hub::{CODE_LLAMA, EXLONG, Fault, MockHub};
use crate::support::jars::JUNIT4;
use crate::support::{Ran, Run, Sandbox};

const SOURCE: &str = "public class Root { public static int of(int n) { \
                      if (n < 0) throw new IllegalArgumentException(); return n; } }";
const JOB: &str = "--project Root.java --method of --exception IllegalArgumentException \
                   --json --device cpu --samples 1 --max-new-tokens 16";

/// Serves miniatures for the default and for `small`.
fn hub_and_sandbox() -> (MockHub, Sandbox) {
    let (hub, mut small) = (MockHub::with_exlong(), Checkpoint::tiny().files());
    small.insert("chat_template.jinja".into(), "{% for m in messages %}{{ m.content }}</s>{% endfor %}".into());
    hub.add("HuggingFaceTB/SmolLM2-360M-Instruct", "main", &small);
    let sandbox = Sandbox::with_hub(&hub).with_shared_workers();
    sandbox.write("Root.java", SOURCE);
    (hub, sandbox)
}

fn write_test(sandbox: &Sandbox, flags: &[&str]) -> Ran {
    sandbox.command(flags).args(JOB.split(' ')).run()
}

#[track_caller]
fn assert_fell_back(ran: &Ran, reason: &str) {
    assert_eq!(ran.rows().first().map(|row| row["model"].clone()), Some("small".into()), "{}", ran.stderr);
    let lines: Vec<_> = ran.stderr.lines().filter(|line| line.contains("exlong-7b")).collect();
    assert!(lines.len() == 1 && lines[0].contains("using small") && lines[0].contains(reason), "{}", ran.stderr);
}

#[test]
fn the_default_is_used_where_it_can_be_had_with_the_adapter_that_fits_the_prompt() {
    let (hub, sandbox) = hub_and_sandbox();
    for (flags, revision) in [(&[][..], "no-etest-name"), (&["--test-name", "rejects"], "with-etest-name")] {
        let ran = write_test(&sandbox, flags);
        assert_eq!(ran.rows().first().map(|row| row["model"].clone()), Some("exlong-7b".into()), "{}", ran.stderr);
        let paths = hub.take_requests().into_iter().map(|request| request.path);
        let by_name: Vec<_> = paths.filter(|path| path.contains("etest-name")).collect();
        assert!(!by_name.is_empty() && by_name.iter().all(|path| path.contains(revision)), "{by_name:?}");
    }
}

#[test]
fn small_stands_in_before_anything_large_is_downloaded() {
    let needs_terabytes = |hub: &MockHub| {
        let base = Checkpoint::tiny();
        let mut files = base.files();
        let shape = json!({"num_hidden_layers": 1000, "hidden_size": 65536, "num_attention_heads": 512});
        files.insert("config.json".into(), base.with(shape).config.to_string().into());
        hub.add(CODE_LLAMA, "main", &files);
    };
    let cases: [(fn(&MockHub), _); 4] = [
        (|hub| hub.fail(CODE_LLAMA, Fault::Refuse(403, ""), usize::MAX), "403"),
        (|hub| hub.fail(EXLONG, Fault::Refuse(401, "GatedRepo"), usize::MAX), "gated (HTTP 401); accept its terms"),
        (|hub| hub.fail(CODE_LLAMA, Fault::ClaimSize(1 << 60), usize::MAX), "disk space"),
        (needs_terabytes, "memory"),
    ];
    for (spoil, reason) in cases {
        let (hub, sandbox) = hub_and_sandbox();
        spoil(&hub);
        assert_fell_back(&write_test(&sandbox, &[]), reason);
        let requests = hub.take_requests();
        assert!(
            requests.iter().filter(|request| request.is_to_storage).all(|request| request.path.contains("SmolLM2"))
        );
    }
}

#[test]
fn a_rate_limit_is_waited_out_and_swaps_nothing() {
    let (hub, sandbox) = hub_and_sandbox();
    hub.fail(CODE_LLAMA, Fault::Limit("HEAD"), 5);
    write_test(&sandbox, &[]).failure(3, &["HTTP 429", "try again later"]);
    let ran = write_test(&sandbox, &[]);
    assert_eq!(ran.rows().first().map(|row| row["model"].clone()), Some("exlong-7b".into()), "{}", ran.stderr);
    assert!(ran.stderr.contains("429 Too Many Requests; trying again in 1 s"), "{}", ran.stderr);
}

#[test]
fn a_cached_small_stands_in_offline() {
    let (_hub, sandbox) = hub_and_sandbox();
    sandbox.run(&["models", "pull", "small"]).success();
    assert_fell_back(&sandbox.command(&[]).args(JOB.split(' ')).env("HF_HUB_OFFLINE", "1").run(), "not cached");
}

#[test]
fn what_the_user_named_is_never_swapped_and_batch_and_merge_never_swap() {
    let (hub, sandbox) = hub_and_sandbox();
    hub.fail(CODE_LLAMA, Fault::Refuse(403, ""), usize::MAX);
    write_test(&sandbox, &["--model", "exlong-7b"]).failure(3, &[CODE_LLAMA]);
    write_test(&sandbox, &["--adapter", "EngineeringSoftware/exLong@no-etest-name"]).failure(3, &[CODE_LLAMA]);
    sandbox.greedy_command(&["a"], &[]).run().failure(3, &[CODE_LLAMA]);
    sandbox.run(&["merge", "-o", "merged"]).failure(3, &[CODE_LLAMA]);
    assert!(!hub.take_requests().iter().any(|request| request.path.contains("SmolLM2")));
}

#[test]
fn a_suite_starts_with_the_solver_never_downloads_the_default_and_can_do_without_a_model() {
    let (hub, sandbox) = hub_and_sandbox();
    let out_of_reach = "public static void stop() { if (Root.class.getName().isEmpty()) throw new Error(); } }";
    sandbox.write("project/src/main/java/Root.java", format!("{}\n{out_of_reach}", &SOURCE[..SOURCE.len() - 1]));
    let suite = |flags: &str, offline| {
        let line =
            format!("suite --project project --json --device cpu --samples 1 --max-new-tokens 2 --rounds 0{flags}");
        let mut command = sandbox.command(&line.split(' ').collect::<Vec<_>>());
        let ran = command.args(["--classpath", &JUNIT4]).env("HF_HUB_OFFLINE", offline).run().success();
        (ran.rows().remove(0), ran.stderr)
    };
    let (row, _) = suite(" --exception IllegalArgumentException", "0");
    assert!(row["origin"] == "solver" && hub.take_requests().is_empty(), "{row}");
    let (row, said) = suite("", "1");
    assert!(row["status"] == "verified" && said.contains("going on without a model"), "{row} {said}");

    let (row, said) = suite("", "0");
    assert!(row["model"] == "small" && said.contains("using small, since exlong-7b is not cached"), "{row} {said}");
    assert!(hub.take_requests().iter().all(|request| request.path.contains("SmolLM2")));
    sandbox.run(&["models", "pull", "exlong-7b"]).success();
    let (row, said) = suite(" --no-verify", "1");
    assert!(row["model"] == "exlong-7b" && said.contains("using exlong-7b, which is cached"), "{row} {said}");
}

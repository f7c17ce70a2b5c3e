//! Downloads, against a mock of the hub.

use std::process::Stdio;

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::support::checkpoint::Checkpoint;
use crate::support::generate::{PROMPTS, expected};
use crate::support::hub::{EXLONG, EXLONG_FILES, Fault, MockHub, Request, STALE_TOKEN};
use crate::support::proxy::MockProxy;
use crate::support::{Files, Run, Sandbox};

const MODEL: &str = "example/tiny";
const PULL: [&str; 3] = ["models", "pull", MODEL];
const REPO: &str = "hf/hub/models--example--tiny";
const WEIGHTS: &str = "model.safetensors";
const ALWAYS: usize = usize::MAX;

fn hub_with(checkpoint: &Checkpoint) -> (MockHub, Sandbox) {
    let hub = MockHub::new();
    hub.add(MODEL, "main", &checkpoint.files());
    let sandbox = Sandbox::with_hub(&hub);
    (hub, sandbox)
}

fn snapshot(commit: usize, file: &str) -> String {
    format!("{REPO}/snapshots/{commit:040x}/{file}")
}

/// Where each plain transfer of a large file began.
fn transfers(hub: &MockHub) -> Vec<usize> {
    let is_transfer = |request: &Request| request.is_to_storage && request.method == "GET";
    let requests =
        hub.take_requests().into_iter().filter(|request| is_transfer(request) && request.path.contains(MODEL));
    requests.map(|request| request.range_start.unwrap_or(0)).collect()
}

#[track_caller]
fn assert_sound(sandbox: &Sandbox) {
    assert!(std::fs::read(sandbox.path(&snapshot(1, WEIGHTS))).unwrap() == Checkpoint::tiny().files()[WEIGHTS]);
    assert!(!sandbox.list(REPO).iter().any(|file| file.ends_with(".incomplete") || file.starts_with(".xet")));
}

#[test]
fn a_pulled_preset_has_both_adapters_and_runs_without_the_hub() {
    let hub = MockHub::with_exlong();
    let sandbox = Sandbox::with_hub(&hub);
    let is_cached = || sandbox.run(&["models", "--json"]).success().rows()[0]["cached"] == true;
    assert!(!is_cached());
    let pull = sandbox.run(&["models", "pull", "exlong-7b"]).success();
    assert!(pull.stderr.contains("downloading model-00002-of-00002.safetensors of codellama/"), "{}", pull.stderr);
    assert!(pull.stderr.contains("MiB)") && pull.stdout.is_empty());
    assert!(!hub.take_requests().iter().any(|request| request.path.contains("pytorch_model")));
    assert!(is_cached());
    let named = ["--adapter", "EngineeringSoftware/exLong@with-etest-name"];
    assert_eq!(sandbox.greedy(&named), expected("with-etest-name"));
    assert_eq!(hub.take_requests().len(), 0);
}

#[test]
fn the_cache_has_pythons_layout_wherever_the_variables_put_it() {
    let (_hub, sandbox) = hub_with(&Checkpoint::tiny());
    sandbox.run(&PULL).success();
    assert_eq!(std::fs::read_to_string(sandbox.path(&format!("{REPO}/refs/main"))).unwrap(), format!("{:040x}", 1));
    #[cfg(unix)]
    assert!(std::fs::read_link(sandbox.path(&snapshot(1, WEIGHTS))).unwrap().starts_with("../../blobs"));
    sandbox.command(&PULL).env("HF_HUB_CACHE", sandbox.path("a é")).run().success();
    sandbox.command(&PULL).env("HF_HOME", "").env("XDG_CACHE_HOME", sandbox.path("xdg")).run().success();
    for cache in ["a é", "xdg/huggingface/hub"] {
        assert_eq!(sandbox.list(cache), sandbox.list("hf/hub"));
    }
}

#[test]
fn offline_means_no_request() {
    let (hub, sandbox) = hub_with(&Checkpoint::tiny());
    let offline = || sandbox.greedy_command(&PROMPTS, &["--model", MODEL]).env("HF_HUB_OFFLINE", "True").run();
    offline().failure(3, &["not cached", "HF_HUB_OFFLINE", "models pull"]);
    assert_eq!(hub.take_requests().len(), 0);
    sandbox.run(&PULL).success();
    // Python, too, may have cached a model without asking for every optional file.
    std::fs::remove_dir_all(sandbox.path(&format!("{REPO}/.no_exist"))).unwrap();
    offline().success();
}

#[test]
fn the_token_goes_to_the_hub_and_not_to_its_storage() {
    for (variable, sent) in [("", "Bearer saved"), ("given", "Bearer given")] {
        let (hub, sandbox) = hub_with(&Checkpoint::tiny());
        sandbox.write("hf/token", "saved\r\n");
        sandbox.command(&PULL).env("HF_TOKEN", variable).run().success();
        let (storage, own): (Vec<Request>, _) = hub.take_requests().into_iter().partition(|r| r.is_to_storage);
        assert!(own.iter().all(|request| request.authorization.as_deref() == Some(sent)));
        assert!(!storage.is_empty() && storage.iter().all(|request| request.authorization.is_none()));
    }
}

#[test]
fn each_refusal_is_explained_and_not_repeated() {
    for (status, code, phrases) in [
        (401, "GatedRepo", ["gated", "accept its terms"]),
        (401, "RepoNotFound", ["does not exist, or is private", "HF_TOKEN"]),
        (403, "", ["forbidden", "HTTP 403"]),
        (404, "RevisionNotFound", ["no such revision", "after the @"]),
    ] {
        let (hub, sandbox) = hub_with(&Checkpoint::tiny());
        hub.fail("", Fault::Refuse(status, code), ALWAYS);
        sandbox.run(&PULL).failure(3, &[MODEL, phrases[0], phrases[1]]);
        assert_eq!((hub.take_requests().len(), sandbox.list("hf")), (1, vec![]));
    }
}

#[test]
fn a_busy_hub_and_a_broken_connection_are_ridden_out() {
    let (hub, sandbox) = hub_with(&Checkpoint::tiny());
    hub.fail("/config.json", Fault::Refuse(429, ""), 1);
    hub.fail(WEIGHTS, Fault::Refuse(503, ""), 1);
    hub.fail(WEIGHTS, Fault::BreakAfter(1000), 4);
    sandbox.run(&PULL).success();
    assert_eq!(transfers(&hub), [0, 1000, 2000, 3000, 4000]);
    assert_sound(&sandbox);
}

#[test]
fn a_download_that_gave_up_goes_on_where_it_stopped() {
    let (hub, sandbox) = hub_with(&Checkpoint::tiny());
    hub.fail(WEIGHTS, Fault::BreakAfter(5000), 1);
    hub.fail(WEIGHTS, Fault::BreakAfter(0), ALWAYS);
    let run = || sandbox.greedy_command(&PROMPTS, &["--model", MODEL]).run();
    run().failure(3, &["broke off", "goes on where it stopped"]);
    assert!(!sandbox.path(&snapshot(1, WEIGHTS)).exists());
    hub.mend();
    hub.take_requests();
    run().success();
    assert_eq!(transfers(&hub), [5000]);
    assert_sound(&sandbox);
}

#[test]
fn a_server_that_ignores_ranges_starts_the_file_again() {
    let (hub, sandbox) = hub_with(&Checkpoint::tiny());
    hub.fail(WEIGHTS, Fault::BreakAfter(5000), 1);
    hub.fail(WEIGHTS, Fault::IgnoreRange, ALWAYS);
    sandbox.run(&PULL).success();
    assert_sound(&sandbox);
}

#[test]
fn a_wrong_checksum_leaves_nothing_behind() {
    let (hub, sandbox) = hub_with(&Checkpoint::tiny());
    hub.fail(WEIGHTS, Fault::Corrupt, 1);
    sandbox.run(&PULL).failure(3, &[WEIGHTS, "checksum"]);
    assert!(
        !sandbox
            .list(REPO)
            .iter()
            .any(|file| file.ends_with(WEIGHTS) || file.len() >= "blobs/".len() + 64 && file.starts_with("blobs"))
    );
    sandbox.run(&PULL).success();
    assert_sound(&sandbox);
}

#[test]
fn pull_mends_a_damaged_cache_as_the_error_says() {
    let (_hub, sandbox) = hub_with(&Checkpoint::tiny());
    sandbox.run(&PULL).success();
    sandbox.write(&snapshot(1, WEIGHTS), &Checkpoint::tiny().files()[WEIGHTS][..90_000]);
    sandbox.greedy_command(&PROMPTS, &["--model", MODEL]).run().failure(2, &["truncated", "models pull example/tiny"]);
    sandbox.run(&PULL).success();
    assert_sound(&sandbox);
}

#[test]
fn only_a_complete_pull_moves_to_a_newer_commit() {
    let (hub, sandbox) = hub_with(&Checkpoint::tiny());
    assert_eq!(sandbox.greedy(&["--model", MODEL]), expected("grouped heads"));
    hub.add(MODEL, "main", &Checkpoint::tiny().with(json!({"head_dim": 64})).files());
    hub.fail(WEIGHTS, Fault::Corrupt, 1);
    sandbox.run(&PULL).failure(3, &["checksum"]);
    assert_eq!(sandbox.greedy(&["--model", MODEL]), expected("grouped heads"));
    sandbox.run(&PULL).success();
    assert_eq!(sandbox.greedy(&["--model", MODEL]), expected("head_dim"));
    assert_eq!(sandbox.greedy(&["--model", &format!("{MODEL}@{:040x}", 1)]), expected("grouped heads"));
}

#[test]
fn several_processes_download_a_file_once() {
    let (hub, sandbox) = hub_with(&Checkpoint::tiny());
    hub.fail(WEIGHTS, Fault::BreakAfter(1000), 1);
    let pulls = [(); 3].map(|()| sandbox.command(&PULL).stderr(Stdio::null()).spawn().unwrap());
    assert!(pulls.map(|mut pull| pull.wait().unwrap().success()).iter().all(|&succeeded| succeeded));
    assert_eq!(transfers(&hub), [0, 1000]);
    assert_sound(&sandbox);
}

#[test]
fn a_lack_of_disk_memory_or_gpu_is_found_before_the_weights_are_fetched() {
    let (hub, sandbox) = hub_with(&Checkpoint::tiny());
    hub.fail(WEIGHTS, Fault::ClaimSize(1 << 60), ALWAYS);
    sandbox.run(&PULL).failure(3, &["of disk space", "HF_HUB_CACHE"]);
    let huge = Checkpoint::tiny().with(json!({"num_hidden_layers": 1000, "hidden_size": 65536, "num_attention_heads": 512, "intermediate_size": 65536}));
    let mut files = Checkpoint::tiny().files();
    files.insert("config.json".into(), huge.config.to_string().into());
    hub.add("example/huge", "main", &files);
    sandbox.greedy_command(&PROMPTS, &["--model", "example/huge"]).run().failure(3, &["of memory", "--precision"]);
    hub.mend();
    sandbox.run(&["bench", "--model", MODEL, "--device", "cuda:99"]).failure(3, &["--device cpu"]);
    assert!(!hub.take_requests().iter().any(|request| request.is_to_storage));
}

#[cfg(unix)]
#[test]
fn a_disk_that_fills_up_loses_nothing() {
    let (hub, sandbox) = hub_with(&Checkpoint::tiny());
    sandbox.with_full_disk(&PULL).failure(3, &["cannot write", "free some disk space"]);
    assert!(!sandbox.path(&snapshot(1, WEIGHTS)).exists());
    sandbox.run(&PULL).success();
    assert!(matches!(transfers(&hub)[..], [0, (1..)]));
    assert_sound(&sandbox);
}

#[test]
fn a_data_set_is_as_new_as_the_hub_can_give() {
    let (hub, sandbox) = hub_with(&Checkpoint::tiny());
    let publish = |rows: usize| {
        let file = ("a b/test.jsonl".into(), "{\"instruction\": \"x\"}\n".repeat(rows).into());
        hub.add("datasets/example/rows", "v1", &Files::from([file]));
    };
    let batch = |file: &str| {
        let url = format!("hf://datasets/example/rows@v1/{file}");
        sandbox.run(&["batch", &url, "-o", "out.jsonl", "--overwrite", "--model", MODEL, "--max-new-tokens", "1"])
    };
    let rows = || sandbox.generated().as_array().unwrap().len();
    for count in [1, 2] {
        publish(count);
        batch("a b/test.jsonl").success();
        assert_eq!(rows(), count);
    }
    batch("train.jsonl").failure(2, &["no train.jsonl"]);
    hub.fail("datasets", Fault::Refuse(403, ""), ALWAYS);
    assert!(batch("a b/test.jsonl").success().stderr.contains("using the cached"));
    assert_eq!(rows(), 2);
}

#[test]
fn a_partial_file_that_a_power_cut_spoilt_is_fetched_again() {
    let (hub, sandbox) = hub_with(&Checkpoint::tiny());
    let hash = Sha256::digest(&Checkpoint::tiny().files()[WEIGHTS]);
    sandbox.write(&format!("{REPO}/blobs/{hash:x}.incomplete"), [0; 4096]);
    sandbox.run(&PULL).success();
    assert_eq!(transfers(&hub), [4096, 0]);
    assert_sound(&sandbox);
}

#[test]
fn a_hub_that_never_answers_is_given_up() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", silent.local_addr().unwrap());
    let sandbox = Sandbox::new();
    let mut pull = sandbox.command(&PULL);
    pull.env("HF_HUB_OFFLINE", "0").env("HF_ENDPOINT", &endpoint).env("HF_HUB_ETAG_TIMEOUT", "1");
    pull.run().failure(3, &["cannot reach", &endpoint, "timeout"]);
}

#[test]
fn a_stalled_download_is_taken_up_again() {
    let (hub, sandbox) = hub_with(&Checkpoint::tiny());
    hub.fail(WEIGHTS, Fault::StallAfter(5000), 1);
    sandbox.command(&PULL).env("HF_HUB_DOWNLOAD_TIMEOUT", "2").run().success();
    assert_eq!(transfers(&hub), [0, 5000]);
    assert_sound(&sandbox);
}

#[test]
fn a_stale_token_is_dropped_and_the_hubs_message_is_shown() {
    let (_hub, sandbox) = hub_with(&Checkpoint::tiny());
    sandbox.write("hf/token", STALE_TOKEN);
    let pull = sandbox.run(&PULL).success();
    assert_eq!(pull.stderr.matches("the hub rejected: Invalid credentials").count(), 1, "{}", pull.stderr);
    assert_sound(&sandbox);
    let private = sandbox.run(&["models", "pull", "example/private"]);
    private.failure(3, &["rejects the token", "HTTP 401: Invalid credentials", "new token"]);
    sandbox.command(&PULL).env("HF_TOKEN", "two\nlines").run().failure(3, &["a line break", "HF_TOKEN"]);
}

#[test]
fn a_rate_limit_that_begins_with_the_download_is_waited_out() {
    let (hub, sandbox) = hub_with(&Checkpoint::tiny());
    hub.fail("/config.json", Fault::Limit("GET"), 1);
    let pull = sandbox.run(&PULL).success();
    assert!(pull.stderr.contains("429 Too Many Requests; trying again in 1 s"), "{}", pull.stderr);
    assert_eq!(
        std::fs::read(sandbox.path(&snapshot(1, "config.json"))).unwrap(),
        Checkpoint::tiny().files()["config.json"]
    );
}

#[test]
fn a_socks_proxy_is_used_but_does_not_hide_the_https_proxy() {
    let (hub, sandbox) = hub_with(&Checkpoint::tiny());
    let (socks, https) = (MockProxy::new(), MockProxy::new());
    let pull = |endpoint: &str| {
        let mut pull = sandbox.command(&PULL);
        pull.env("HF_ENDPOINT", endpoint).env("ALL_PROXY", socks.url("socks5")).env("HTTPS_PROXY", https.url("http"));
        pull.run()
    };
    pull(&hub.url().replace("http:", "https:")).failure(3, &["cannot reach"]);
    assert_eq!((https.take_count(), socks.take_count(), hub.take_requests().len()), (1, 0, 0));
    pull(&hub.url()).success();
    assert_eq!((https.take_count(), socks.take_count()), (0, hub.take_requests().len()));
    assert_sound(&sandbox);
}

#[test]
fn a_proxy_that_cannot_be_used_never_means_a_direct_connection() {
    let (hub, sandbox) = hub_with(&Checkpoint::tiny());
    let unknown_kind = MockProxy::new().url("socks");
    let pull = |exempt| sandbox.command(&PULL).env("all_proxy", &unknown_kind).env("NO_PROXY", exempt).run();
    pull("").failure(3, &["the proxy that all_proxy names", "socks5"]);
    assert_eq!(hub.take_requests().len(), 0);
    pull("127.0.0.1").success();
}

#[test]
fn xet_brings_large_files_and_plain_http_stands_in_where_it_fails() {
    for (fault, disabled, plain) in [
        (None, "", &[][..]),
        (None, "1", &[0]),
        (Some(Fault::Corrupt), "", &[0]),
        (Some(Fault::StallAfter(0)), "", &[0]),
    ] {
        let (hub, sandbox) = hub_with(&Checkpoint::tiny());
        hub.offer_xet();
        fault.into_iter().for_each(|fault| hub.fail("/xorbs/", fault, ALWAYS));
        let patience = if matches!(fault, Some(Fault::StallAfter(_))) { "2" } else { "" };
        let mut pull = sandbox.command(&PULL);
        let pull = pull.env("HF_HUB_DISABLE_XET", disabled).env("HF_HUB_DOWNLOAD_TIMEOUT", patience).run().success();
        assert!(pull.stderr.contains("downloading model.safetensors"), "{}", pull.stderr);
        assert_eq!(transfers(&hub), plain, "{fault:?}");
        assert_sound(&sandbox);
    }
}

#[test]
fn what_a_killed_xet_download_brought_is_kept() {
    let (hub, sandbox) = hub_with(&Checkpoint::tiny());
    hub.offer_xet();
    let weights = &Checkpoint::tiny().files()[WEIGHTS];
    let hash = Sha256::digest(weights);
    sandbox.write(&format!("{REPO}/.xet-{hash:x}/models--example--tiny/blobs/{hash:x}.incomplete"), &weights[..7000]);
    sandbox.run(&PULL).success();
    assert_eq!(transfers(&hub), [7000]);
    assert_sound(&sandbox);
}

#[test]
fn only_the_presets_adapter_takes_the_weights_of_main_where_its_revision_has_none() {
    let (hub, mut config_alone) = (MockHub::with_exlong(), EXLONG_FILES[1].clone());
    config_alone.retain(|name, _| name == "adapter_config.json");
    hub.add(EXLONG, "no-etest-name", &config_alone);
    hub.add(EXLONG, "main", &EXLONG_FILES[1]);
    let sandbox = Sandbox::with_hub(&hub);
    let run = |offline, notice| {
        let ran = sandbox.greedy_command(&PROMPTS, &[]).env("HF_HUB_OFFLINE", offline).run().success();
        assert!(ran.stderr.contains(notice) && ran.stderr.contains("those of main"), "{}", ran.stderr);
        assert_eq!(sandbox.generated(), expected("no-etest-name"));
    };
    sandbox.run(&["models", "pull", "exlong-7b"]).success();
    hub.take_requests();
    run("0", "@no-etest-name has no weights");
    assert_eq!(hub.take_requests().len(), 0);
    // As Python leaves the cache, which never asked the revision for weights.
    std::fs::remove_dir_all(sandbox.path("hf/hub/models--EngineeringSoftware--exLong/.no_exist")).unwrap();
    run("1", "@no-etest-name has no cached weights");
    assert_eq!(sandbox.run(&["models", "--json"]).success().rows()[0]["cached"], true);
    let named = ["--adapter", "EngineeringSoftware/exLong@no-etest-name"];
    sandbox.greedy_command(&PROMPTS, &named).run().failure(3, &["no adapter_model.safetensors", "@no-etest-name"]);
}

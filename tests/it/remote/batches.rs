use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::*;
use crate::support::proxy::MockProxy;

fn with_prompts(prompts: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .write("in.jsonl", prompts.iter().map(|prompt| format!("{}\n", json!({"prompt": prompt}))).collect::<String>());
    sandbox
}

/// One choice and no stream, whatever was asked.
fn answer(text: String, prompt_tokens: usize) -> String {
    let usage = json!({"prompt_tokens": prompt_tokens, "completion_tokens": 2});
    reply("200 OK", &json!({"choices": [{"text": text, "finish_reason": "stop"}], "usage": usage}))
}

#[test]
fn a_batch_copes_with_a_wayward_server_and_goes_on_after_it_fails() {
    let cut = "word ".repeat(3000);
    let sandbox = with_prompts(&["busy", "broken", "long", "tight", &cut, "last"]);
    let (is_down, [is_busy, is_broken]) = (Arc::new(AtomicBool::new(true)), [true; 2].map(AtomicBool::new));
    let shared = is_down.clone();
    let mock = MockEndpoint::new(move |body| match body["prompt"].as_str().unwrap() {
        _ if !body["top_k"].is_null() => refusal("400 Bad Request", "Unrecognized request argument: top_k"),
        "busy" if is_busy.swap(false, Ordering::SeqCst) => refusal("429 Slow\r\nRetry-After: 0.1", "slow down"),
        "broken" if is_broken.swap(false, Ordering::SeqCst) => {
            "HTTP/1.1 200 OK\r\n\r\ndata: {\"choices\": [{\"text\": \"half\"}]}\n\ndata: {\"cho".into()
        }
        "long" => refusal("400 Bad Request", "request (9000 tokens) exceeds the available context size (2048 tokens)"),
        "tight" if !body["max_tokens"].is_null() => refusal(
            "400 Bad Request",
            "maximum context length is 512 tokens (9 in the messages, 512 in the completion)",
        ),
        "last" if shared.load(Ordering::SeqCst) => refusal("503 Down\r\nRetry-After: 86400", &format!("no\x1b {KEY}")),
        prompt => answer(body["seed"].to_string(), prompt.len().min(2048)),
    });
    let proxy = MockProxy::new();
    let batch = || {
        let line = "batch in.jsonl -o out.jsonl --samples 3 --endpoint-concurrency 1 -v";
        command(&sandbox, &mock.url, line).env("ALL_PROXY", proxy.url("http")).run()
    };
    let failed = batch().failure(3, &["HTTP 503: no <key>", "slow down; trying again in 0.1 s", "does not take `n`"]);
    let requests = mock.take_requests();
    assert!(requests.iter().all(|(head, _)| head.contains(&format!("authorization: Bearer {KEY}\r\n"))));
    assert_eq!(requests.iter().filter(|(_, body)| !body["top_k"].is_null()).count(), 1);

    is_down.store(false, Ordering::SeqCst);
    let ran = batch();
    assert!(ran.code == Some(1) && ran.stderr.contains("5 from earlier runs, 2 failed"), "{}", ran.stderr);
    let read = |name: &str| std::fs::read_to_string(sandbox.path(name)).unwrap();
    let rows: Vec<Value> = read("out.jsonl").lines().map(|row| serde_json::from_str(row).unwrap()).collect();
    for row in [0, 1, 3, 5].map(|number| &rows[number]) {
        let seeds = row["outputs"].as_array().unwrap().iter().map(|output| output["text"].as_str().unwrap().parse());
        assert_eq!(seeds.collect::<Result<std::collections::HashSet<u32>, _>>().unwrap().len(), 3, "{row}");
    }
    assert_eq!((&rows[0]["prompt_tokens"], &rows[0]["outputs"][0]["tokens"]), (&json!(4), &json!(2)));
    assert!(rows[2]["error"].as_str().unwrap().contains("exceeds the available context"));
    assert!(rows[4]["error"].as_str().unwrap().contains("read only 2048 tokens"));
    assert!(![failed.stderr, ran.stderr, read("out.jsonl.journal")].concat().contains(KEY));
    assert_eq!(proxy.take_count(), 0);
}

#[test]
fn a_server_that_is_of_no_use_gets_no_prompt_and_is_quoted() {
    let sandbox = with_prompts(&["private"]);
    let elsewhere = MockEndpoint::new(|_| answer(String::new(), 1));
    let cases = [
        (refusal(&format!("307 Moved\r\nLocation: {}/completions", elsewhere.url), ""), "never followed"),
        (refusal("401 Unauthorized", &format!("wrong key {KEY}")), "HTTP 401: wrong key <key>"),
        (reply("404 Not Found", &json!({"error": "no such model"})), "lists these models: coder:latest"),
        (reply("200 OK", &json!({"error": "Unexpected endpoint"})), "Unexpected endpoint"),
        ("HTTP/1.1 200 OK\r\n\r\n<html>".into(), "not that of OpenAI's API: <html>"),
        (String::new(), "--endpoint-timeout"),
    ];
    for (response, phrase) in cases {
        let timeout = if response.is_empty() { 0.3 } else { 60.0 };
        let mock = MockEndpoint::new(move |_| response.clone());
        command(&sandbox, &mock.url, &format!("batch in.jsonl --endpoint-timeout {timeout}"))
            .run()
            .failure(3, &[phrase]);
        assert!(mock.take_requests().iter().all(|(_, body)| body["prompt"] != "private"));
    }
    let with_login = elsewhere.url.replace("//", "//me:pw-77@");
    assert!(!command(&sandbox, &with_login, "batch in.jsonl").run().failure(2, &["a login"]).stderr.contains("pw-77"));
    command(&sandbox, &elsewhere.url, "batch in.jsonl --adapter a").run().failure(2, &["cannot be used with"]);
    assert!(elsewhere.take_requests().is_empty());
}

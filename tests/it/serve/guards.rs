use std::time::Duration;

use super::*;

const CHAT: &str = "POST /v1/chat/completions";
const KEY: &str = "EXLONG_GEN_API_KEY";

fn wait_for(condition: impl Fn() -> bool) {
    assert!((0..6000).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        condition()
    }));
}

#[test]
fn pages_and_faulty_requests_are_refused_in_openais_shape() {
    let sandbox = with_model(512);
    let served = Served::start(sandbox.command(&["serve", "--model", "model"]));
    let chat = json!({"messages": [{"role": "user", "content": "a"}], "max_tokens": 1});
    let refusal = |line, headers: &str, body: &str| {
        let (status, text) = served.ask(line, headers, body);
        let error = serde_json::from_str::<Value>(&text).unwrap()["error"].take();
        assert!(error["message"].is_string() && error["type"].is_string(), "{text}");
        format!("{status} {} {}", error["code"].as_str().unwrap(), error["param"].as_str().unwrap_or("-"))
    };
    let requests = [
        (CHAT, format!("{JSON}Origin: http://localhost\r\n"), "403 forbidden -"),
        ("GET /metrics", format!("{JSON}Sec-Fetch-Site: cross-site\r\n"), "403 forbidden -"),
        (CHAT, JSON.replace("localhost", "localhost.example:8000"), "403 forbidden -"),
        (CHAT, JSON.replace("application/json", "text/plain"), "415 unsupported_media_type -"),
        ("GET /v1/completions", JSON.into(), "405 method_not_allowed -"),
        ("POST /v1/embeddings", JSON.into(), "404 unknown_url -"),
    ];
    for (line, headers, expected) in requests {
        assert_eq!(refusal(line, &headers, &chat.to_string()), expected);
    }
    let image = json!([{"role": "user", "content": [{"type": "image_url"}]}]);
    let fields = [
        (json!({"tools": [{"type": "function"}]}), "400 unsupported_parameter tools"),
        (json!({"response_format": {"type": "json_object"}}), "400 unsupported_parameter response_format"),
        (json!({"presence_penalty": 0.5}), "400 unsupported_parameter presence_penalty"),
        (json!({"messages": image}), "400 invalid_value messages[0].content"),
        (json!({"messages": [{"role": "user", "content": "a".repeat(600)}]}), "400 context_length_exceeded messages"),
        (json!({"n": 129}), "400 invalid_value n"),
        (json!({"n": 128, "max_tokens": 400, "logprobs": true, "top_logprobs": 20}), "400 invalid_value max_tokens"),
        (json!({"temperature": "hot"}), "400 invalid_value temperature"),
        (json!({"model": "other"}), "404 model_not_found -"),
    ];
    for (keys, expected) in fields {
        assert_eq!(refusal(CHAT, JSON, &with(&chat, keys).to_string()), expected);
    }
    assert_eq!(refusal("POST /v1/completions", JSON, r#"{"prompt": [1, 1000]}"#), "400 invalid_value prompt");
    assert_eq!(refusal(CHAT, JSON, &format!("{{\"a\":{}", "[".repeat(100_000))), "400 invalid_json -");
    assert_eq!(refusal(CHAT, JSON, &" ".repeat((4 << 20) + 1)), "413 body_too_large -");
    served.post("chat/completions", &chat);
}

#[test]
fn a_key_is_needed_beyond_loopback_and_then_by_every_client() {
    let sandbox = with_model(512);
    let mut open = sandbox.command(&["serve", "--model", "model", "--host", "0.0.0.0", "--port", "0"]);
    open.run().failure(2, &["needs a key", KEY]);

    let mut command = sandbox.command(&["serve", "--model", "model", "--name", "org/m"]);
    command.env(KEY, "made-up");
    let served = Served::start(command);
    let status = |line, key| served.ask(line, &format!("Host: box\r\nAuthorization: Bearer {key}\r\n"), "").0;
    let cases = [
        ("GET /health", ""),
        ("GET /metrics", ""),
        ("GET /v1/models", "made-u"),
        ("GET /v1/models/org%2Fm", "made-up"),
    ];
    assert_eq!(cases.map(|(line, key)| status(line, key)), [200, 401, 401, 200]);
}

#[test]
fn a_client_that_hangs_up_frees_its_place_and_its_work() {
    let sandbox = with_model(16384);
    let mut served = Served::start(sandbox.command(&["serve", "--model", "model", "--max-requests", "1"]));
    let short = json!({"prompt": "a", "max_tokens": 1});
    for (abandoned, stream) in [(1, false), (2, true)] {
        let endless = with(&short, json!({"n": 32, "max_tokens": 16000, "ignore_eos": true, "stream": stream}));
        let before = served.metric("output_tokens_total");
        let client = served.open("POST /v1/completions", JSON, &endless.to_string());
        wait_for(|| served.metric("output_tokens_total") > before + 32);
        assert_eq!(served.ask("POST /v1/completions", JSON, &short.to_string()).0, 429);
        drop(client);
        wait_for(|| served.metric("requests_abandoned_total") == abandoned && served.metric("requests_open") == 0);
        // Had the work gone on, it would share these steps. A step is counted just after its tokens are sent.
        served.post("completions", &short);
        let written = served.metric("output_tokens_total");
        served.post("completions", &with(&short, json!({"max_tokens": 20, "ignore_eos": true})));
        assert!(served.metric("output_tokens_total") <= written + 21);
    }

    #[cfg(unix)]
    {
        let longer = with(&short, json!({"max_tokens": 200, "ignore_eos": true, "stream": true}));
        let client = served.open("POST /v1/completions", JSON, &longer.to_string());
        client.peek(&mut [0]).unwrap();
        sandbox.program("sh").args(["-c", &format!("kill -INT {}", served.child.id())]).run().success();
        assert!(crate::support::served::response(client).1.ends_with("data: [DONE]\n\n"));
        assert_eq!(served.child.wait().unwrap().code(), Some(0));
    }
}

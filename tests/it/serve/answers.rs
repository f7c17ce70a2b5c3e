use super::*;

/// The events of a stream that ends as it should.
fn events(served: &Served, path: &str, body: &Value) -> Vec<Value> {
    let body = with(body, json!({"stream": true, "stream_options": {"include_usage": true}}));
    let (_, text) = served.ask(&format!("POST /v1/{path}"), JSON, &body.to_string());
    let events = text.strip_suffix("data: [DONE]\n\n").unwrap().lines().filter_map(|line| line.strip_prefix("data: "));
    events.map(|event| serde_json::from_str(event).unwrap()).collect()
}

fn streamed(events: &[Value], index: usize, pointer: &str) -> String {
    let choices = events.iter().map(|event| &event["choices"][0]).filter(|choice| choice["index"] == index);
    choices.map(|choice| choice.pointer(pointer).unwrap().as_str().unwrap()).collect()
}

fn text(answer: &Value, index: usize) -> &str {
    answer["choices"][index]["text"].as_str().unwrap()
}

#[test]
fn completions_agree_with_batch_whether_streamed_scored_or_stopped() {
    let sandbox = with_model(512);
    let served = Served::start(sandbox.command(&["serve", "--model", "model"]));
    sandbox.write("in.jsonl", r#"{"prompt": "abcabcabc"}"#);
    let batch = |flags: &[&str]| {
        let line = "batch in.jsonl --model model --max-new-tokens 24 --temperature 0";
        sandbox.command(&line.split(' ').collect::<Vec<_>>()).args(flags).run().success().rows().remove(0)
    };
    let (local, remote) = (batch(&["--device", "cpu"]), batch(&["--endpoint", &served.url]));
    let greedy = json!({"model": "model", "prompt": "abcabcabc", "max_tokens": 24, "temperature": 0});
    let answer = served.post("completions", &greedy);
    assert_eq!(remote["outputs"][0], with(&local["outputs"][0], json!({"text": text(&answer, 0)})));
    assert_eq!([&answer["usage"]["prompt_tokens"], &remote["prompt_tokens"]], [&local["prompt_tokens"]; 2]);
    let words = |text: &str| text.split(|letter: char| !letter.is_ascii_digit()).collect::<String>();
    assert_eq!(words(text(&answer, 0)), words(local["outputs"][0]["text"].as_str().unwrap()));

    // By now the answer is drafted from the earlier ones, so scores come from the rows of drafts too.
    let scored = served.post("completions", &with(&greedy, json!({"logprobs": 3, "n": 2})));
    assert!(served.metric("accepted_draft_tokens_total") > 0);
    let scores = &scored["choices"][1]["logprobs"];
    assert_eq!((text(&scored, 1), scores["tokens"].as_array().unwrap().len()), (text(&answer, 0), 24));
    for (at, own) in scores["token_logprobs"].as_array().unwrap().iter().enumerate() {
        let likeliest = scores["top_logprobs"][at].as_object().unwrap().values().map(|value| value.as_f64().unwrap());
        assert!(
            likeliest.clone().all(|other| other <= own.as_f64().unwrap()) && likeliest.map(f64::exp).sum::<f64>() < 1.0
        );
    }

    let varied = with(&greedy, json!({"prompt": ["abc", "xyz"], "n": 2, "temperature": 1, "seed": -7}));
    let whole = served.post("completions", &varied);
    let pieces = events(&served, "completions", &with(&varied, json!({"logprobs": 0})));
    assert!((0..4).all(|index| streamed(&pieces, index, "/text") == text(&whole, index)));
    assert_eq!(pieces.last().unwrap()["usage"], whole["usage"]);
    assert_ne!(text(&whole, 0), text(&whole, 1));
    let unseeded = || served.post("completions", &with(&varied, json!({"seed": null})))["choices"].clone();
    assert_ne!(unseeded(), unseeded());

    // It begins inside one token, and ends inside the next.
    let full = text(&answer, 0);
    let start =
        full.match_indices(" w").map(|(at, _)| at).find(|&at| at > 8 && full[at + 5..].starts_with(" w")).unwrap();
    let stop = &full[start + 2..start + 7];
    let (stopped, kept) = (with(&greedy, json!({"stop": [stop, "w\u{1f600}"]})), &full[..full.find(stop).unwrap()]);
    let whole = served.post("completions", &stopped);
    assert_eq!((text(&whole, 0), &whole["choices"][0]["finish_reason"]), (kept, &json!("stop")));
    assert!(whole["usage"]["completion_tokens"].as_u64().unwrap() < 24);
    assert_eq!(streamed(&events(&served, "completions", &stopped), 0, "/text"), kept);
}

#[test]
fn a_chat_goes_through_the_template_and_its_text_stays_text() {
    let sandbox = with_model(512);
    let served = Served::start(sandbox.command(&["serve", "--model", "model"]));
    let messages = |last: &str| {
        json!([{"role": "developer", "content": "S"}, {"role": "user", "content": [{"type": "text", "text": "U"}]},
               {"role": "assistant", "content": "A", "tool_calls": []}, {"role": "user", "content": last}])
    };
    let chat =
        json!({"messages": messages("V"), "max_completion_tokens": 8, "temperature": 0, "tools": [], "user": "me"});
    let answer = served.post("chat/completions", &with(&chat, json!({"logprobs": true, "top_logprobs": 2})));
    let (message, first) = (&answer["choices"][0]["message"], &answer["choices"][0]["logprobs"]["content"][0]);
    // A raw prompt is given its BOS.
    let raw = json!({"prompt": "system:S</s>user:U</s>assistant:A</s>user:V</s>A:", "temperature": 0, "logprobs": 0});
    assert_eq!(first["logprob"], served.post("completions", &raw)["choices"][0]["logprobs"]["token_logprobs"][0]);
    assert_eq!((&first["top_logprobs"][0]["token"], &message["role"]), (&first["token"], &json!("assistant")));
    assert_eq!(message["content"], streamed(&events(&served, "chat/completions", &chat), 0, "/delta/content"));

    let length = |last| {
        served.post("chat/completions", &with(&chat, json!({"messages": messages(last)})))["usage"]["prompt_tokens"]
            .clone()
    };
    assert_eq!(length("</s>"), length("<xs>"));
    let thinking = with(&chat, json!({"chat_template_kwargs": {"enable_thinking": true}}));
    let message = &served.post("chat/completions", &thinking)["choices"][0]["message"];
    assert!(message["content"] == "" && message["reasoning_content"].is_string(), "{message}");
}

use std::time::Duration;

use exlong_gen::completer::{Constraint, ModelSource, Prompt, Purpose, Request, Turns};
use exlong_gen::{Decoding, Endpoint, Progress};

use super::*;

#[test]
fn a_cancelled_request_frees_its_turn_and_a_short_context_shrinks_later_prompts() {
    let (arrived, arrivals) = std::sync::mpsc::channel();
    let mock = MockEndpoint::new(move |body| match body["messages"][0]["content"].as_str().unwrap() {
        _ if body["messages"][0]["role"] == "system" => refusal("400 Bad Request", "System role not supported"),
        "S\n\nnever" => arrived.send(()).map(|()| String::new()).unwrap(),
        text if text.len() > 3000 => refusal("400 Bad Request", "loaded with context length of only 1024 tokens"),
        _ => chat_stream("a; b", "stop"),
    });
    let mut endpoint = Endpoint::new(&mock.url, "coder").unwrap();
    endpoint.concurrency = 1;
    let mut model = endpoint.load(Purpose::default(), &Progress::default()).unwrap();
    let prompt = |request: &str| Prompt::from(Turns { system: "S".into(), request: request.into() });
    let end = Constraint::Stop(|text, _| text.contains(';'));
    let request = |text: &str| Request::new("id".into(), prompt(text), Decoding::default(), end.clone());
    let (prompter, long) = (model.prompter(), "x ".repeat(2000));
    let fits = |text: &str| prompter.render(&prompt(text)).unwrap().length() <= prompter.settings.prompt_tokens;
    assert!(fits(&long));

    let never = model.submit(request("never")).unwrap();
    arrivals.recv().unwrap();
    model.cancel(never);
    for (text, answer) in [("short", "a;"), (&long, "")] {
        let ticket = model.submit(request(text)).unwrap();
        let (finished, outputs) = model.poll(Duration::from_secs(60)).unwrap().unwrap();
        assert_eq!((finished, &*outputs[0].text), (ticket, answer));
    }
    assert!(!fits(&long) && fits(&long[..1500]));
}

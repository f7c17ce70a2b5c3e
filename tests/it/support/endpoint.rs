//! A server with OpenAI's API, whose answers a test chooses.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

pub struct MockEndpoint {
    pub url: String,
    /// The head and the body of each POST.
    requests: Arc<Mutex<Vec<(String, Value)>>>,
}

impl MockEndpoint {
    /// `answer` gives the whole response to a POST's body. An empty one leaves the client waiting.
    pub fn new(answer: impl Fn(&Value) -> String + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self { url: format!("http://{}/v1", listener.local_addr().unwrap()), requests: Arc::default() };
        let (requests, answer) = (mock.requests.clone(), Arc::new(answer));
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let (requests, answer) = (requests.clone(), answer.clone());
                std::thread::spawn(move || {
                    let (head, body) = read_request(&client)?;
                    let response = if head.starts_with("GET") {
                        reply("200 OK", &json!({"data": [{"id": "coder:latest"}]}))
                    } else {
                        requests.lock().unwrap().push((head, body.clone()));
                        answer(&body)
                    };
                    client.write_all(response.as_bytes()).ok()?;
                    response.is_empty().then(|| client.read(&mut [0]))
                });
            }
        });
        mock
    }

    /// Those since the last call.
    pub fn take_requests(&self) -> Vec<(String, Value)> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

fn read_request(client: &TcpStream) -> Option<(String, Value)> {
    let (mut reader, mut head) = (BufReader::new(client), String::new());
    while !head.ends_with("\r\n\r\n") {
        reader.read_line(&mut head).ok().filter(|&read| read > 0)?;
    }
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body).ok()?;
    Some((head, serde_json::from_slice(&body).unwrap_or_default()))
}

/// `status` may go on with headers.
pub fn reply(status: &str, body: &Value) -> String {
    format!("HTTP/1.1 {status}\r\nConnection: close\r\n\r\n{body}")
}

pub fn refusal(status: &str, message: &str) -> String {
    reply(status, &json!({"error": {"message": message}}))
}

/// A chat's one choice, with an event for each letter.
pub fn chat_stream(text: &str, finish: &str) -> String {
    let event =
        |delta, finish| format!("data: {}\r\n\r\n", json!({"choices": [{"delta": delta, "finish_reason": finish}]}));
    let letters: String = text.chars().map(|letter| event(json!({"content": letter}), None)).collect();
    format!(
        "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n: hello\n\n{letters}{}data: [DONE]\n\n",
        event(json!({}), Some(finish))
    )
}

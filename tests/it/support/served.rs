//! `serve` on a free port, and just enough of a client. It speaks HTTP/1.0, so that a body ends with its connection.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::Value;

pub const JSON: &str = "Host: localhost\r\nContent-Type: application/json\r\n";

pub struct Served {
    pub child: Child,
    pub url: String,
}

impl Served {
    /// `command` is `serve` with its model.
    pub fn start(mut command: Command) -> Self {
        command.args(["--port", "0", "--device", "cpu", "--threads", "1", "-q"]);
        let (mut child, mut url) = (command.stdout(Stdio::piped()).spawn().unwrap(), String::new());
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut url).unwrap();
        let served = Self { child, url: url.trim().into() };
        assert!(served.url.starts_with("http://127.0.0.1:"), "{url}");
        served
    }

    /// `line` is a method and a path.
    pub fn open(&self, line: &str, headers: &str, body: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.url.split('/').nth(2).unwrap()).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let request = format!("{line} HTTP/1.0\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len());
        stream.write_all(request.as_bytes()).unwrap();
        stream
    }

    pub fn ask(&self, line: &str, headers: &str, body: &str) -> (u16, String) {
        response(self.open(line, headers, body))
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: &Value) -> Value {
        let (status, text) = self.ask(&format!("POST /v1/{path}"), JSON, &body.to_string());
        assert_eq!(status, 200, "{text}");
        serde_json::from_str(&text).unwrap()
    }

    pub fn metric(&self, name: &str) -> u64 {
        let (text, name) = (self.ask("GET /metrics", JSON, "").1, format!("exlong_gen_{name} "));
        text.lines().find_map(|line| line.strip_prefix(&name)).unwrap().parse().unwrap()
    }
}

/// The status and the body.
pub fn response(mut stream: TcpStream) -> (u16, String) {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    let (head, body) = text.split_once("\r\n\r\n").unwrap();
    (head[9..12].parse().unwrap(), body.into())
}

impl Drop for Served {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

//! A local stand-in for the hub. As on the real one, small files are redirected within the host, and large ones to
//! a storage host. It speaks HTTP by hand, so that it can break off a body.
//! Large files may also be offered through Xet, each as one block of uncompressed chunks.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, LazyLock, Mutex};

use percent_encoding::percent_decode_str;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::Files;
use super::adapter::Adapter;
use super::checkpoint::Checkpoint;

pub const CODE_LLAMA: &str = "codellama/CodeLlama-7b-Instruct-hf";
pub const EXLONG: &str = "EngineeringSoftware/exLong";

/// The hub rejects this token, whatever is asked for.
pub const STALE_TOKEN: &str = "stale";
const XET_CHUNK: usize = 1 << 16;

/// The miniature, and exLong's adapters for it: `no-etest-name` as a pickle, then `with-etest-name`.
pub static EXLONG_FILES: LazyLock<[Files; 3]> = LazyLock::new(|| {
    let base = Checkpoint::code_llama();
    let mut unnamed = Adapter::new(&base, 32, "no name");
    unnamed.is_pickle = true;
    let mut files = base.files();
    files.insert("pytorch_model-00001-of-00001.bin".into(), b"the same weights again".into());
    [files, unnamed.files(), Adapter::new(&base, 32, "with name").files()]
});

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// Answers with this status and `X-Error-Code`.
    Refuse(u16, &'static str),
    /// Answers this method with 429, and asks for a wait of a second. After a GET, the next HEAD is limited too.
    Limit(&'static str),
    /// Sends this many bytes of a body, and keeps the connection open.
    StallAfter(usize),
    /// Closes the connection after this many bytes of a body.
    BreakAfter(usize),
    Corrupt,
    IgnoreRange,
    ClaimSize(u64),
}

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub is_to_storage: bool,
    pub authorization: Option<String>,
    pub range_start: Option<usize>,
}

struct Revision {
    repo: String,
    name: String,
    commit: String,
    /// The name, tag and content of each.
    files: Vec<(String, String, Arc<[u8]>)>,
}

#[derive(Default)]
struct State {
    revisions: Vec<Revision>,
    /// Part of a path, what goes wrong there, and how many more times.
    faults: Vec<(String, Fault, usize)>,
    requests: Vec<Request>,
    storage_url: String,
    offers_xet: bool,
    stalled: Vec<TcpStream>,
}

pub struct MockHub {
    url: String,
    state: Arc<Mutex<State>>,
}

impl MockHub {
    /// Has no repositories, and so refuses every model.
    pub fn new() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let [url, storage_url] = [false, true].map(|is_storage| {
            let (listener, state) = (TcpListener::bind("127.0.0.1:0").unwrap(), state.clone());
            let url = format!("http://{}", listener.local_addr().unwrap());
            std::thread::spawn(move || {
                listener.incoming().flatten().for_each(|stream| serve(&stream, is_storage, &state))
            });
            url
        });
        state.lock().unwrap().storage_url = storage_url;
        Self { url, state }
    }

    /// Serves what the `exlong-7b` preset asks for, in miniature.
    pub fn with_exlong() -> Self {
        let (hub, [base, unnamed, named]) = (Self::new(), &*EXLONG_FILES);
        hub.add(CODE_LLAMA, "main", base);
        hub.add(EXLONG, "no-etest-name", unnamed);
        hub.add(EXLONG, "with-etest-name", named);
        hub
    }

    pub fn url(&self) -> String {
        self.url.clone()
    }

    /// Makes a new commit of `ORG/NAME` or `datasets/ORG/NAME`, and points the revision at it.
    pub fn add(&self, repo: &str, revision: &str, files: &Files) {
        let tag =
            |name: &str, content| format!("{:.*x}", if is_large(name) { 64 } else { 40 }, Sha256::digest(content));
        let files =
            files.iter().map(|(name, content)| (name.clone(), tag(name, content), content[..].into())).collect();
        let revisions = &mut self.state.lock().unwrap().revisions;
        let commit = format!("{:040x}", revisions.len() + 1);
        revisions.insert(0, Revision { repo: repo.into(), name: revision.into(), commit, files });
    }

    pub fn offer_xet(&self) {
        self.state.lock().unwrap().offers_xet = true;
    }

    /// Spoils the next `times` answers that it applies to, for paths that hold `part`.
    pub fn fail(&self, part: &str, fault: Fault, times: usize) {
        self.state.lock().unwrap().faults.push((part.into(), fault, times));
    }

    pub fn mend(&self) {
        self.state.lock().unwrap().faults.clear();
    }

    /// The requests since the last call.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.state.lock().unwrap().requests)
    }
}

fn is_large(name: &str) -> bool {
    [".safetensors", ".bin", ".gguf"].iter().any(|ending| name.ends_with(ending))
}

fn serve(mut stream: &TcpStream, is_to_storage: bool, state: &Mutex<State>) {
    let lines: Vec<_> =
        BufReader::new(stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let Some((method, target)) = lines.first().and_then(|line| line.split_once(' ')) else { return };
    let header = |name: &str| {
        let mut fields = lines.iter().filter_map(|line| line.split_once(": "));
        fields.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.to_owned())
    };
    let request = Request {
        method: method.into(),
        path: target.split([' ', '?']).next().unwrap().into(),
        is_to_storage,
        authorization: header("authorization"),
        range_start: header("range").map(|range| range.split(['=', '-']).nth(1).unwrap().parse().unwrap()),
    };
    let (status, headers, body) = state.lock().unwrap().answer(&request, stream);
    let head = format!("HTTP/1.1 {status} Mock\r\nConnection: close\r\n{}\r\n\r\n", headers.join("\r\n"));
    let _ = stream.write_all(&[head.as_bytes(), if method == "HEAD" { &[] } else { &body }].concat());
}

impl State {
    fn answer(&mut self, request: &Request, stream: &TcpStream) -> (u16, Vec<String>, Vec<u8>) {
        self.requests.push(request.clone());
        let empty = |status, mut headers: Vec<String>| {
            headers.push("Content-Length: 0".into());
            (status, headers, Vec::new())
        };
        let refuse = |status, code| empty(status, vec![format!("X-Error-Code: {code}")]);
        if request.authorization == Some(format!("Bearer {STALE_TOKEN}")) {
            return empty(401, vec!["X-Error-Message: Invalid credentials in Authorization header".into()]);
        }
        let is_for_content = request.is_to_storage || request.path.starts_with("/content/");
        let fault = self.take_fault(request, is_for_content);
        match fault {
            Some(Fault::Refuse(status, code)) => return refuse(status, code),
            Some(Fault::Limit(method)) => {
                self.faults.extend((method == "GET").then(|| (String::new(), Fault::Limit("HEAD"), 1)));
                return empty(429, vec![r#"RateLimit: "resolvers";r=0;t=1"#.into()]);
            }
            Some(Fault::StallAfter(_)) => self.stalled.push(stream.try_clone().unwrap()),
            _ => {}
        }
        if let Some(answer) = self.answer_for_xet(request, fault) {
            return answer;
        }
        if let Some((repo, _)) =
            request.path.strip_prefix("/api/models/").and_then(|rest| rest.split_once("/revision/"))
        {
            let files = &self.revisions.iter().find(|known| known.repo == repo).unwrap().files;
            let siblings: Vec<_> = files.iter().map(|(name, ..)| json!({"rfilename": name})).collect();
            return send_content(json!({"id": repo, "siblings": siblings}).to_string().as_bytes(), None, None);
        }
        let path = request.path.strip_prefix("/content").unwrap_or(&request.path);
        let Some((repo, rest)) = path[1..].split_once("/resolve/") else { return refuse(404, "NotFound") };
        let (revision, name) = rest.split_once('/').unwrap();
        let [revision, name] = [revision, name].map(|part| percent_decode_str(part).decode_utf8_lossy());
        let mut revisions = self.revisions.iter().filter(|known| known.repo == repo).peekable();
        if revisions.peek().is_none() {
            return refuse(401, "RepoNotFound");
        }
        let Some(revision) = revisions.find(|known| known.name == revision || known.commit == revision) else {
            return refuse(404, "RevisionNotFound");
        };
        let Some((_, tag, content)) = revision.files.iter().find(|(known, ..)| *known == name) else {
            return refuse(404, "EntryNotFound");
        };
        let mut headers = vec![format!("X-Repo-Commit: {}", revision.commit), format!("X-Linked-Etag: \"{tag}\"")];
        if is_for_content {
            let (status, mut own, body) = send_content(content, request.range_start, fault);
            // The storage knows nothing of commits.
            own.extend(if request.is_to_storage { vec!["ETag: \"of-the-storage\"".into()] } else { headers });
            return (status, own, body);
        }
        if !is_large(&name) {
            headers.push(format!("Location: /content{path}"));
            return empty(307, headers);
        }
        let size = if let Some(Fault::ClaimSize(size)) = fault { size } else { content.len() as u64 };
        headers.extend([format!("X-Linked-Size: {size}"), format!("Location: {}{path}?signed", self.storage_url)]);
        headers.extend(self.offers_xet.then(|| format!("X-Xet-Hash: {tag}")));
        empty(302, headers)
    }

    /// A token for Xet, the chunks that make up a file, or those chunks.
    fn answer_for_xet(&self, request: &Request, fault: Option<Fault>) -> Option<(u16, Vec<String>, Vec<u8>)> {
        let send_json = |value: serde_json::Value| Some(send_content(value.to_string().as_bytes(), None, None));
        if request.path.contains("/xet-read-token/") {
            return send_json(json!({"accessToken": "for-xet", "exp": u32::MAX, "casUrl": self.storage_url}));
        }
        let (kind, hash) = request.path.rsplit_once('/')?;
        let mut files = self.revisions.iter().flat_map(|revision| &revision.files);
        let (.., content) = files.find(|(_, tag, _)| tag == hash)?;
        let with_header = |chunk: &[u8]| {
            let length = ((chunk.len() as u32) << 8).to_le_bytes();
            [&length, &length, chunk].concat()
        };
        let block: Vec<u8> = content.chunks(XET_CHUNK).flat_map(with_header).collect();
        if kind == "/xorbs" {
            return Some(send_content(&block, request.range_start, fault));
        }
        if request.range_start.is_some_and(|start| start >= content.len()) {
            return Some((416, vec!["Content-Length: 0".into()], Vec::new()));
        }
        let chunks = json!({"start": 0, "end": content.len().div_ceil(XET_CHUNK)});
        let ranges = json!([{"chunks": chunks, "bytes": {"start": 0, "end": block.len() - 1}}]);
        send_json(json!({
            "offset_into_first_range": 0,
            "terms": [{"hash": hash, "unpacked_length": content.len(), "range": chunks}],
            "xorbs": {hash: [{"url": format!("{}/xorbs/{hash}", self.storage_url), "ranges": ranges}]},
        }))
    }

    fn take_fault(&mut self, request: &Request, is_for_content: bool) -> Option<Fault> {
        let applies = |fault: &Fault| match fault {
            Fault::Refuse(..) | Fault::ClaimSize(_) => !is_for_content,
            Fault::Limit(method) => !is_for_content && request.method == *method,
            Fault::BreakAfter(_) | Fault::StallAfter(_) | Fault::Corrupt => is_for_content && request.method == "GET",
            Fault::IgnoreRange => is_for_content && request.range_start.is_some(),
        };
        let mut faults = self.faults.iter_mut();
        let (_, fault, times) =
            faults.find(|(part, fault, times)| *times > 0 && request.path.contains(part) && applies(fault))?;
        *times -= 1;
        Some(*fault)
    }
}

fn send_content(content: &[u8], start: Option<usize>, fault: Option<Fault>) -> (u16, Vec<String>, Vec<u8>) {
    let start = start.filter(|_| !matches!(fault, Some(Fault::IgnoreRange)));
    let mut body = content[start.unwrap_or(0)..].to_vec();
    let mut headers = vec![format!("Content-Length: {}", body.len())];
    headers.extend(start.map(|start| format!("Content-Range: bytes {start}-{}/{}", content.len() - 1, content.len())));
    match fault {
        Some(Fault::BreakAfter(bytes) | Fault::StallAfter(bytes)) => body.truncate(bytes),
        Some(Fault::Corrupt) => *body.last_mut().unwrap() ^= 1,
        _ => {}
    }
    (if start.is_some() { 206 } else { 200 }, headers, body)
}

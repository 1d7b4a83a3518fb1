//! A server on a network transport, and a client over bare sockets, so that a test can send what
//! no library would and stop wherever it likes. Any wait that hangs fails the test.

use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::{Call, Catalog, Fixture, Reply, assert_mentions, call};

const PATIENCE: Duration = Duration::from_secs(90);
pub const SESSION: &str = "Mcp-Session-Id";

/// Polls until `probe` finds something.
#[track_caller]
pub fn wait_for<T>(probe: impl FnMut() -> Option<T>) -> T {
    super::exec::eventually("the server", probe)
}

#[track_caller]
pub fn wait_until(mut holds: impl FnMut() -> bool) {
    wait_for(|| holds().then_some(()));
}

impl Fixture {
    /// What `fsgate token ...` prints, which must succeed.
    #[track_caller]
    pub fn tokens(&self, words: &[&str]) -> String {
        let output = self.rootless(&["token"]).args(words).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
    }

    #[track_caller]
    pub fn token(&self, name: &str) -> String {
        self.tokens(&["create", name])
    }
}

/// The ways in which a remote client can speak.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Session,
    /// 2026-07-28.
    Modern,
    /// An older revision, under `--stateless`.
    Stateless,
    Sse,
}

impl Way {
    pub const ALL: [Self; 4] = [Self::Session, Self::Modern, Self::Stateless, Self::Sse];

    pub fn transport(self) -> &'static str {
        if self == Self::Sse { "sse" } else { "http" }
    }
}

/// A running server. It is killed on drop.
pub struct Remote {
    /// As printed on stderr.
    pub url: String,
    pub anyone: Caller,
    child: Child,
    stderr: NamedTempFile,
}

impl Remote {
    /// Calls get no deadline to speak of, so that an endless one ends only as the test means it to.
    pub fn start(fixture: &Fixture, way: Way, flags: &[&str]) -> Self {
        let mut command = fixture.command(&["--transport", way.transport(), "--port", "0", "--call-timeout", "3600"]);
        command.args((way == Way::Stateless).then_some("--stateless")).args(flags);
        Self::spawn(command, way)
    }

    pub fn spawn(mut command: Command, way: Way) -> Self {
        let stderr = NamedTempFile::new().unwrap();
        let child = command.stdin(Stdio::null()).stderr(stderr.reopen().unwrap()).spawn().unwrap();
        let anyone = Caller::new(([127, 0, 0, 1], 0).into(), "", way);
        let mut remote = Self { url: String::new(), anyone, child, stderr };
        remote.url = wait_for(|| {
            assert_eq!(remote.child.try_wait().unwrap(), None, "{}", remote.stderr());
            Some(remote.stderr().split_once("serving at ")?.1.split_once('\n')?.0.to_owned())
        });
        remote.anyone.address = remote.url.split('/').nth(2).unwrap().parse().unwrap();
        remote
    }

    pub fn with(&self, token: &str) -> Caller {
        self.anyone.with(token)
    }

    pub fn get(&self, path: &str) -> Response {
        self.anyone.request("GET", path).send()
    }

    /// The value of one series, labels included.
    pub fn metric(&self, series: &str) -> Option<f64> {
        let page = self.get("/metrics").text();
        page.lines().find_map(|line| line.strip_prefix(&format!("fsgate_{series} "))?.parse().ok())
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(self.stderr.path()).unwrap()
    }

    /// Sends SIGTERM, and waits until the server has noticed.
    pub fn terminate(&self) {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
        wait_until(|| self.stderr().contains("stopping"));
    }

    #[track_caller]
    pub fn assert_exits_cleanly(&mut self) {
        let status = wait_for(|| self.child.try_wait().unwrap());
        assert!(status.success(), "{status}:\n{}", self.stderr());
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("the server for {:?} said:\n{}", self.anyone.way, self.stderr());
        }
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

/// Where requests go, and the headers that each carries.
#[derive(Clone)]
pub struct Caller {
    pub address: SocketAddr,
    prefix: &'static str,
    way: Way,
    headers: Vec<(String, String)>,
}

impl Caller {
    pub fn new(address: SocketAddr, prefix: &'static str, way: Way) -> Self {
        Self { address, prefix, way, headers: Vec::new() }
    }

    pub fn sending(&self, name: &str, value: &str) -> Self {
        let mut caller = self.clone();
        caller.headers.retain(|(other, _)| other != name);
        caller.headers.push((name.into(), value.into()));
        caller
    }

    pub fn with(&self, token: &str) -> Self {
        self.sending("Authorization", &format!("Bearer {token}"))
    }

    pub fn request(&self, method: &str, path: &str) -> Request {
        let line = format!("{method} {}{path} HTTP/1.1", self.prefix);
        let request = Request { address: self.address, line, headers: Vec::new(), body: Vec::new() }
            .header("Host", &self.address.to_string())
            .header("Connection", "close")
            .header("Accept", "application/json, text/event-stream");
        self.headers.iter().fold(request, |request, (name, value)| request.header(name, value))
    }

    /// The first request of a client.
    pub fn knock(&self) -> Request {
        if self.way == Way::Sse {
            return self.request("GET", "/sse");
        }
        let hello = json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello()});
        self.request("POST", "/mcp").body(hello.to_string())
    }

    /// Shakes hands, if this way has a handshake.
    #[track_caller]
    pub fn connect(&self) -> Client {
        let mut client = Client { caller: self.clone(), session: None, path: "/mcp".into(), events: None, last_id: 0 };
        if self.way == Way::Modern {
            return client;
        }
        let mut opened = self.knock().send().expect(200);
        if self.way == Way::Sse {
            client.path = opened.event().unwrap();
            client.events = Some(opened);
            client.result("initialize", hello());
        } else {
            client.session = opened.header(SESSION).map(Into::into);
            assert_eq!(client.session.is_some(), self.way == Way::Session);
            assert_mentions(&opened.text(), &["serverInfo"]);
        }
        client.notify("notifications/initialized", json!({}));
        client
    }
}

fn hello() -> Value {
    json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "tests", "version": "0"}})
}

pub struct Client {
    pub caller: Caller,
    pub session: Option<String>,
    path: String,
    /// The stream of the SSE transport.
    events: Option<Response>,
    last_id: u64,
}

/// A request under way. Dropping it hangs up, except on SSE.
pub struct Pending {
    pub id: u64,
    response: Response,
}

impl Client {
    /// A request to this client's endpoint, in its session.
    pub fn http(&self, method: &str) -> Request {
        let revision = if self.caller.way == Way::Modern { "2026-07-28" } else { "2025-11-25" };
        let request = self.caller.request(method, &self.path).header("Mcp-Protocol-Version", revision);
        self.session.iter().fold(request, |request, id| request.header(SESSION, id))
    }

    /// A JSON-RPC request with a new id, not yet sent.
    pub fn post(&mut self, method: &str, mut params: Value) -> Request {
        let mut request = self.http("POST");
        if self.caller.way == Way::Modern {
            params["_meta"]["io.modelcontextprotocol/protocolVersion"] = "2026-07-28".into();
            params["_meta"]["io.modelcontextprotocol/clientInfo"] = hello()["clientInfo"].take();
            let capabilities = &mut params["_meta"]["io.modelcontextprotocol/clientCapabilities"];
            *capabilities = capabilities.as_object().cloned().unwrap_or_default().into();
            request = request.header("Mcp-Method", method);
            request = params["name"].as_str().iter().fold(request, |request, name| request.header("Mcp-Name", name));
        }
        self.last_id += 1;
        request.body(json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}).to_string())
    }

    /// The response to a small request, read to its end so that its slot is free again.
    pub fn status(&mut self) -> u16 {
        let mut response = self.post("tools/list", json!({})).send();
        response.text();
        response.status
    }

    #[track_caller]
    pub fn notify(&self, method: &str, params: Value) {
        let message = json!({"jsonrpc": "2.0", "method": method, "params": params});
        self.http("POST").body(message.to_string()).send().expect(202);
    }

    #[track_caller]
    pub fn begin(&mut self, method: &str, params: Value) -> Pending {
        let accepted = if self.events.is_some() { 202 } else { 200 };
        let response = self.post(method, params).send().expect(accepted);
        Pending { id: self.last_id, response }
    }

    /// Begins to hash the fixture's file `endless`, and returns once that is under way.
    #[track_caller]
    pub fn begin_endless(&mut self) -> Pending {
        let mut params = call::digest("endless").params();
        params["_meta"] = json!({"progressToken": "watched"});
        let mut pending = self.begin("tools/call", params);
        self.progress(&mut pending);
        pending
    }

    #[track_caller]
    pub fn progress(&mut self, pending: &mut Pending) -> f64 {
        let message = self.events.as_mut().unwrap_or(&mut pending.response).message().unwrap();
        assert_eq!(message["params"]["progressToken"], "watched", "{message}");
        message["params"]["progress"].as_f64().unwrap()
    }

    /// `None` if the stream ends without an answer.
    #[track_caller]
    pub fn answer(&mut self, mut pending: Pending) -> Option<Value> {
        let stream = self.events.as_mut().unwrap_or(&mut pending.response);
        let answer = std::iter::from_fn(|| stream.message()).find(|message| message["id"] == pending.id);
        pending.response.text();
        answer
    }

    /// Cancels as this way does: without a session, by hanging up.
    pub fn cancel(&self, pending: Pending) {
        if matches!(self.caller.way, Way::Session | Way::Sse) {
            self.notify("notifications/cancelled", json!({"requestId": pending.id}));
        }
    }

    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let pending = self.begin(method, params);
        self.answer(pending).unwrap()
    }

    #[track_caller]
    pub fn result(&mut self, method: &str, params: Value) -> Value {
        let mut response = self.request(method, params);
        assert!(response["result"].is_object(), "{method}: {response}");
        response["result"].take()
    }

    #[track_caller]
    pub fn catalog(&mut self) -> Catalog {
        Catalog::new(&self.result("tools/list", json!({})))
    }

    #[track_caller]
    pub fn call(&mut self, call: Call) -> Reply {
        let response = self.request("tools/call", call.params());
        self.catalog().check(&call, &response)
    }

    /// The stream that stays open for as long as the session does.
    #[track_caller]
    pub fn stream(&mut self) -> Response {
        self.events.take().unwrap_or_else(|| self.http("GET").send().expect(200))
    }
}

#[must_use]
pub struct Request {
    address: SocketAddr,
    line: String,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
}

impl Request {
    pub fn without(mut self, name: &str) -> Self {
        self.headers.retain(|(other, _)| other != name);
        self
    }

    /// Adds a header, or replaces one.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self = self.without(name);
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.body = body.into();
        let length = self.body.len().to_string();
        self.header("Content-Type", "application/json").header("Content-Length", &length)
    }

    pub fn chunked(mut self) -> Self {
        let frame = |chunk: &[u8]| [format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat();
        self.body = self.body.chunks(1000).chain([&[][..]]).flat_map(frame).collect();
        self.without("Content-Length").header("Transfer-Encoding", "chunked")
    }

    pub fn bytes(&self) -> Vec<u8> {
        let headers: String = self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        [format!("{}\r\n{headers}\r\n", self.line).as_bytes(), &self.body].concat()
    }

    /// Writes all but the last `withheld` bytes, and reads nothing.
    pub fn write(&self, withheld: usize) -> io::Result<TcpStream> {
        let (mut socket, bytes) = (open(self.address)?, self.bytes());
        socket.write_all(&bytes[..bytes.len() - withheld])?;
        Ok(socket)
    }

    pub fn try_send(&self) -> io::Result<Response> {
        Response::read(self.write(0)?)
    }

    #[track_caller]
    pub fn send(&self) -> Response {
        self.try_send().unwrap()
    }
}

pub fn open(address: SocketAddr) -> io::Result<TcpStream> {
    let socket = TcpStream::connect(address)?;
    socket.set_read_timeout(Some(PATIENCE))?;
    socket.set_write_timeout(Some(PATIENCE))?;
    Ok(socket)
}

/// A response whose head has been read.
pub struct Response {
    pub status: u16,
    headers: Vec<(String, String)>,
    body: Box<dyn BufRead>,
    /// Keep-alives would hold a read timeout off for ever.
    deadline: Instant,
}

impl Response {
    pub fn read(socket: impl Read + 'static) -> io::Result<Self> {
        let mut input = BufReader::new(socket);
        let first = line(&mut input)?;
        let status = first.split(' ').nth(1).and_then(|code| code.parse().ok()).ok_or(io::ErrorKind::InvalidData)?;
        let mut headers = Vec::new();
        while let Some((name, value)) = line(&mut input)?.split_once(':') {
            headers.push((name.to_owned(), value.trim().to_owned()));
        }
        let mut response = Self { status, headers, body: Box::new(io::empty()), deadline: Instant::now() + PATIENCE };
        response.body = match response.header("Content-Length") {
            Some(length) => Box::new(input.take(length.parse().unwrap())),
            None => Box::new(BufReader::new(Chunks { input, left: Some(0) })),
        };
        Ok(response)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(other, _)| other.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    #[track_caller]
    pub fn expect(mut self, status: u16) -> Self {
        if self.status != status {
            let text = self.text();
            panic!("expected {status}, got {}: {text:.600}", self.status);
        }
        self
    }

    /// Checks that this is a JSON-RPC error whose message says `hint`, and returns it.
    #[track_caller]
    pub fn refused(self, status: u16, hint: &str) -> Value {
        let body = self.expect(status).message().unwrap();
        assert_mentions(body["error"]["message"].as_str().unwrap(), &[hint]);
        body
    }

    #[track_caller]
    fn next_line(&mut self) -> Option<String> {
        assert!(Instant::now() < self.deadline, "the response never ends");
        let mut line = String::new();
        (self.body.read_line(&mut line).unwrap() > 0).then_some(line)
    }

    pub fn skip(&mut self, bytes: u64) {
        assert_eq!(io::copy(&mut self.body.by_ref().take(bytes), &mut io::sink()).unwrap(), bytes);
    }

    /// The rest of the body, which must end in good order.
    #[track_caller]
    pub fn text(&mut self) -> String {
        std::iter::from_fn(|| self.next_line()).collect()
    }

    /// The data of the next event that has any.
    #[track_caller]
    pub fn event(&mut self) -> Option<String> {
        let data = |line: String| Some(line.strip_prefix("data:")?.trim().to_owned());
        std::iter::from_fn(|| self.next_line()).filter_map(data).find(|data| !data.is_empty())
    }

    /// The next message, from an event stream or a JSON body.
    #[track_caller]
    pub fn message(&mut self) -> Option<Value> {
        let is_stream = self.header("Content-Type") == Some("text/event-stream");
        let text = if is_stream { self.event() } else { Some(self.text()).filter(|text| !text.is_empty()) }?;
        Some(serde_json::from_str(&text).unwrap_or_else(|_| panic!("not JSON: {text:.600}")))
    }
}

fn line(input: &mut impl BufRead) -> io::Result<String> {
    input.lines().next().unwrap_or(Err(io::ErrorKind::UnexpectedEof.into()))
}

struct Chunks<R> {
    input: R,
    /// Of this chunk; `None` after the last.
    left: Option<usize>,
}

impl<R: BufRead> Read for Chunks<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.left == Some(0) {
            let size = line(&mut self.input)?;
            if !size.is_empty() {
                self.left = Some(usize::from_str_radix(&size, 16).unwrap()).filter(|size| *size > 0);
            }
        }
        let Some(left) = self.left else { return Ok(0) };
        let count = self.input.by_ref().take(left as u64).read(buffer)?;
        self.left = Some(left - count);
        if count == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(count) }
    }
}

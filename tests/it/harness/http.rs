//! A server on a network transport, and an MCP client for it. Any wait that hangs fails the test.

use std::fs;
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};
use std::thread;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::reply::result_of;
use super::wait::{wait_for, wait_until};
pub use super::wire::{Request, Response, open};
use super::{Call, Catalog, Fixture, Reply, assert_mentions, call};

pub const SESSION: &str = "Mcp-Session-Id";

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
    /// A fixture without tokens is served to anyone.
    pub fn start(fixture: &Fixture, way: Way, flags: &[&str]) -> Self {
        let mut command = fixture.command(&["--transport", way.transport(), "--port", "0", "--call-timeout", "3600"]);
        command.args((!fixture.has(fixture.state.join("tokens.json"))).then_some("--allow-anonymous"));
        command
            .args((way == Way::Stateless).then_some("--stateless"))
            .args(flags);
        Self::spawn(command, way)
    }

    pub fn spawn(mut command: Command, way: Way) -> Self {
        let stderr = NamedTempFile::new().unwrap();
        let child = command
            .stdin(Stdio::null())
            .stderr(stderr.reopen().unwrap())
            .spawn()
            .unwrap();
        let anyone = Caller::new(([127, 0, 0, 1], 0).into(), "", way);
        let mut remote = Self {
            url: String::new(),
            anyone,
            child,
            stderr,
        };
        remote.url = wait_for(|| {
            assert_eq!(remote.child.try_wait().unwrap(), None, "{}", remote.stderr());
            Some(
                remote
                    .stderr()
                    .split_once("serving at ")?
                    .1
                    .split_once('\n')?
                    .0
                    .to_owned(),
            )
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
        page.lines()
            .find_map(|line| line.strip_prefix(&format!("fsgate_{series} "))?.parse().ok())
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
    /// What its handshake asks for.
    revision: &'static str,
    headers: Vec<(String, String)>,
}

impl Caller {
    pub fn new(address: SocketAddr, prefix: &'static str, way: Way) -> Self {
        Self {
            address,
            prefix,
            way,
            revision: "2025-11-25",
            headers: Vec::new(),
        }
    }

    pub fn sending(&self, name: &str, value: &str) -> Self {
        let mut caller = self.clone();
        caller.headers.retain(|(other, _)| other != name);
        caller.headers.push((name.into(), value.into()));
        caller
    }

    pub fn speaking(&self, revision: &'static str) -> Self {
        Self {
            revision,
            ..self.clone()
        }
    }

    pub fn with(&self, token: &str) -> Self {
        self.sending("Authorization", &format!("Bearer {token}"))
    }

    pub fn request(&self, method: &str, path: &str) -> Request {
        let request = Request::new(self.address, method, &format!("{}{path}", self.prefix))
            .header("Host", &self.address.to_string())
            .header("Connection", "close")
            .header("Accept", "application/json, text/event-stream");
        self.headers
            .iter()
            .fold(request, |request, (name, value)| request.header(name, value))
    }

    /// The first request of a client.
    pub fn knock(&self) -> Request {
        if self.way == Way::Sse {
            return self.request("GET", "/sse");
        }
        let hello = json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello(self.revision)});
        self.request("POST", "/mcp").body(hello.to_string())
    }

    /// Shakes hands, if this way has a handshake.
    #[track_caller]
    pub fn connect(&self) -> Client {
        let mut client = Client {
            caller: self.clone(),
            session: None,
            path: "/mcp".into(),
            events: None,
            last_id: 0,
        };
        if self.way == Way::Modern {
            return client;
        }
        let mut opened = self.knock().send().expect(200);
        if self.way == Way::Sse {
            client.path = opened.event().unwrap();
            client.events = Some(opened);
            client.result("initialize", hello(self.revision));
        } else {
            client.session = opened.header(SESSION).map(Into::into);
            assert_eq!(client.session.is_some(), self.way == Way::Session);
            assert_mentions(&opened.text(), &["serverInfo"]);
        }
        client.notify("notifications/initialized", json!({}));
        client
    }
}

fn hello(revision: &str) -> Value {
    json!({"protocolVersion": revision, "capabilities": {}, "clientInfo": {"name": "tests", "version": "0"}})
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
        let revision = if self.caller.way == Way::Modern {
            "2026-07-28"
        } else {
            self.caller.revision
        };
        let request = self
            .caller
            .request(method, &self.path)
            .header("Mcp-Protocol-Version", revision);
        self.session
            .iter()
            .fold(request, |request, id| request.header(SESSION, id))
    }

    /// A JSON-RPC request with a new id, not yet sent.
    pub fn post(&mut self, method: &str, mut params: Value) -> Request {
        let mut request = self.http("POST");
        if self.caller.way == Way::Modern {
            params["_meta"]["io.modelcontextprotocol/protocolVersion"] = "2026-07-28".into();
            params["_meta"]["io.modelcontextprotocol/clientInfo"] = hello(self.caller.revision)["clientInfo"].take();
            let capabilities = &mut params["_meta"]["io.modelcontextprotocol/clientCapabilities"];
            *capabilities = capabilities.as_object().cloned().unwrap_or_default().into();
            request = request.header("Mcp-Method", method);
            request = params["name"]
                .as_str()
                .iter()
                .fold(request, |request, name| request.header("Mcp-Name", name));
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
        Pending {
            id: self.last_id,
            response,
        }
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
        result_of(method, self.request(method, params))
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
        self.events
            .take()
            .unwrap_or_else(|| self.http("GET").send().expect(200))
    }
}

//! A small synchronous MCP client for a server on stdio. Any wait that hangs fails the test.

use std::collections::VecDeque;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::reply::result_of;
use super::{Call, Catalog, Failure, Fixture, Reply, strings};

/// A running server. It is killed on drop, unless it was closed first.
pub struct Server {
    /// How long one wait may take before it counts as a hang.
    pub patience: Duration,
    child: Child,
    input: Option<Sender<Vec<u8>>>,
    output: Receiver<Vec<u8>>,
    stderr: NamedTempFile,
    /// Messages that arrived while another was awaited.
    unclaimed: VecDeque<Value>,
    catalog: Option<Catalog>,
    last_id: u64,
}

impl Server {
    /// Serves the fixture's root under the default policy.
    pub fn start(fixture: &Fixture) -> Self {
        Self::with_flags(fixture, &[])
    }

    pub fn with_flags(fixture: &Fixture, flags: &[&str]) -> Self {
        Self::connect(fixture.command(flags))
    }

    /// Starts `command`, shakes hands and lists the tools.
    pub fn connect(command: Command) -> Self {
        let mut server = Self::spawn(command);
        server.initialize("2025-11-25");
        server.catalog();
        server
    }

    /// Starts `command` and sends nothing.
    pub fn spawn(mut command: Command) -> Self {
        let stderr = NamedTempFile::new().unwrap();
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(stderr.reopen().unwrap());
        let mut child = command.spawn().unwrap();

        // A thread at each end, so that a full pipe never blocks the test itself.
        let mut stdin = child.stdin.take().unwrap();
        let (input, to_write) = mpsc::channel::<Vec<u8>>();
        thread::spawn(move || to_write.iter().try_for_each(|bytes| stdin.write_all(&bytes)));
        let lines = BufReader::new(child.stdout.take().unwrap()).split(b'\n');
        let (was_read, output) = mpsc::channel();
        thread::spawn(move || lines.map_while(Result::ok).try_for_each(|line| was_read.send(line)));

        Self {
            patience: Duration::from_secs(90),
            child,
            input: Some(input),
            output,
            stderr,
            unclaimed: VecDeque::new(),
            catalog: None,
            last_id: 0,
        }
    }

    pub fn initialize(&mut self, revision: &str) -> Value {
        let client = json!({"name": "tests", "version": "0"});
        let params = json!({"protocolVersion": revision, "capabilities": {}, "clientInfo": client});
        let result = self.result("initialize", params);
        self.notify("notifications/initialized", json!({}));
        result
    }

    pub fn catalog(&mut self) -> &mut Catalog {
        if self.catalog.is_none() {
            self.catalog = Some(Catalog::new(&self.result("tools/list", json!({}))));
        }
        self.catalog.as_mut().unwrap()
    }

    // Tool calls.

    #[track_caller]
    pub fn call(&mut self, call: &Call) -> Reply {
        let response = self.request("tools/call", call.params());
        self.catalog().check(call, &response)
    }

    /// Sends every call before awaiting any, so that they run in parallel.
    pub fn pipeline(&mut self, calls: &[Call]) -> Vec<Reply> {
        let ids: Vec<_> = calls
            .iter()
            .map(|call| self.send("tools/call", call.params()))
            .collect();
        let reply = |(call, id)| {
            let response = self.response(id);
            self.catalog().check(call, &response)
        };
        calls.iter().zip(ids).map(reply).collect()
    }

    /// The `info` of a call that must succeed.
    #[track_caller]
    pub fn ok(&mut self, call: Call) -> Value {
        self.call(&call).ok()
    }

    #[track_caller]
    pub fn content(&mut self, call: Call) -> String {
        self.ok(call)["content"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn paths(&mut self, call: Call) -> Vec<String> {
        strings(&self.ok(call)["paths"])
    }

    #[track_caller]
    pub fn refused(&mut self, call: Call, code: &str) -> Failure {
        self.call(&call).refused(code)
    }

    /// Follows `next_cursor` to the end, and returns each page's `field`.
    #[track_caller]
    pub fn pages(&mut self, mut call: Call, field: &str) -> Vec<Vec<Value>> {
        let mut pages = Vec::new();
        while pages.len() < 1000 {
            let page = self.call(&call).ok();
            pages.push(page[field].as_array().unwrap().clone());
            let cursor = page["next_cursor"].as_str();
            assert_eq!(page["truncated"], cursor.is_some(), "{call}: page {}", pages.len());
            match cursor {
                Some(cursor) => call = call.with("cursor", cursor),
                None => return pages,
            }
        }
        panic!("{call}: the pages never end");
    }

    // JSON-RPC.

    pub fn send_bytes(&mut self, bytes: impl Into<Vec<u8>>) {
        // If the server is gone, the next wait reports it, with its stderr.
        self.input.as_ref().unwrap().send(bytes.into()).ok();
    }

    /// Sends a request without waiting, and returns its id.
    pub fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        let request = json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params});
        self.send_bytes(format!("{request}\n"));
        self.last_id
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        let notification = json!({"jsonrpc": "2.0", "method": method, "params": params});
        self.send_bytes(format!("{notification}\n"));
    }

    /// The whole response, be it a result or an error.
    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.response(id)
    }

    #[track_caller]
    pub fn result(&mut self, method: &str, params: Value) -> Value {
        result_of(method, self.request(method, params))
    }

    #[track_caller]
    pub fn response(&mut self, id: impl Into<Value>) -> Value {
        let id = id.into();
        self.wait_for(|message| message["id"] == id && message.get("method").is_none())
    }

    /// Claims the first message that is `wanted`, leaving the others for later.
    #[track_caller]
    pub fn wait_for(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        if let Some(index) = self.unclaimed.iter().position(&wanted) {
            return self.unclaimed.remove(index).unwrap();
        }
        let deadline = Instant::now() + self.patience;
        while let Some(message) = self.receive(deadline) {
            if wanted(&message) {
                return message;
            }
            self.unclaimed.push_back(message);
        }
        panic!("the server left without answering:\n{}", self.stderr());
    }

    /// The next message, or `None` once the server has closed its output.
    #[track_caller]
    fn receive(&mut self, deadline: Instant) -> Option<Value> {
        let line = match self
            .output
            .recv_timeout(deadline.saturating_duration_since(Instant::now()))
        {
            Ok(line) => line,
            Err(RecvTimeoutError::Disconnected) => return None,
            Err(RecvTimeoutError::Timeout) => {
                panic!(
                    "the server hangs; its last message was {:?}\n{}",
                    self.unclaimed.back(),
                    self.stderr()
                )
            }
        };
        assert!(line.len() < 10 << 20, "clients drop a line over 10 MiB");
        let message: Value = serde_json::from_slice(&line).unwrap_or_default();
        let first_if_batch = message.get(0).unwrap_or(&message);
        assert_eq!(
            first_if_batch["jsonrpc"],
            "2.0",
            "not protocol: {}",
            line.escape_ascii()
        );
        Some(message)
    }

    // The process.

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(self.stderr.path()).unwrap()
    }

    /// Ends the input, expects a clean exit, and returns the messages that nobody claimed.
    #[track_caller]
    pub fn close(mut self) -> Vec<Value> {
        self.input = None;
        let status = self.wait_for_exit();
        assert!(status.success(), "{status}:\n{}", self.stderr());
        self.unclaimed.drain(..).collect()
    }

    /// Sends `signal`, with the input still open, and waits for the exit.
    pub fn stop(mut self, signal: Signal) -> ExitStatus {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
        self.wait_for_exit()
    }

    /// Sends SIGKILL, and returns the messages that had left the server and that nobody claimed.
    pub fn kill(mut self) -> Vec<Value> {
        self.child.kill().unwrap();
        self.wait_for_exit();
        self.unclaimed.drain(..).collect()
    }

    #[track_caller]
    fn wait_for_exit(&mut self) -> ExitStatus {
        let deadline = Instant::now() + self.patience;
        while let Some(message) = self.receive(deadline) {
            self.unclaimed.push_back(message);
        }
        while Instant::now() < deadline {
            if let Some(status) = self.child.try_wait().unwrap() {
                return status;
            }
            thread::sleep(Duration::from_millis(5));
        }
        panic!("the server does not exit:\n{}", self.stderr());
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

//! `--notify-url` tells a webhook of each new request for approval and each freeze.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use sha2::Sha256;

use crate::harness::call::*;
use crate::harness::exec::{User, command};
use crate::harness::wait::{eventually, wait_until};
use crate::harness::{Fixture, Server, assert_mentions, log, refused_start, sha256, utf8};

/// The part of a chat tool's URL that lets anyone post.
const URL_SECRET: &str = "only-the-operator-knows";

/// A webhook on loopback, which the test answers by hand.
struct Receiver {
    listener: TcpListener,
    url: String,
}

struct Post {
    connection: TcpStream,
    line: String,
    headers: HashMap<String, String>,
    body: String,
}

impl Receiver {
    fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}/hooks/{URL_SECRET}", listener.local_addr().unwrap());
        Self { listener, url }
    }

    fn serve(&self, fx: &Fixture, flags: &[&str]) -> Server {
        Server::with_flags(fx, &[&["--notify-url", &self.url], flags].concat())
    }

    #[track_caller]
    fn next(&self) -> Post {
        let connection = eventually("a post", || self.listener.accept().ok()).0;
        connection.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let mut reader = BufReader::new(connection.try_clone().unwrap());
        let lines = reader.by_ref().lines().map(Result::unwrap);
        let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
        let headers = head[1..].iter().map(|line| line.split_once(": ").unwrap());
        let headers: HashMap<String, String> = headers
            .map(|(name, value)| (name.to_lowercase(), value.into()))
            .collect();
        let mut body = String::new();
        let length = headers["content-length"].parse().unwrap();
        reader.take(length).read_to_string(&mut body).unwrap();
        Post {
            connection,
            line: head[0].clone(),
            headers,
            body,
        }
    }

    #[track_caller]
    fn answer(&self, status: &str) -> Post {
        let mut post = self.next();
        let response = format!("HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
        post.connection.write_all(response.as_bytes()).unwrap();
        post
    }

    #[track_caller]
    fn take(&self) -> Post {
        self.answer("200 OK")
    }

    /// The servers must have ended.
    #[track_caller]
    fn assert_got_nothing_more(&self) {
        assert!(self.listener.accept().is_err());
    }
}

impl Post {
    fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }

    fn text(&self) -> String {
        self.json()["text"].as_str().unwrap().into()
    }

    #[track_caller]
    fn assert_signed_with(&self, secret: &str) {
        let key = BASE64_STANDARD.decode(secret.trim().strip_prefix("whsec_").unwrap());
        let mut mac = Hmac::<Sha256>::new_from_slice(&key.unwrap()).unwrap();
        let time: u64 = self.headers["webhook-timestamp"].parse().unwrap();
        mac.update(format!("{}.{time}.{}", self.headers["webhook-id"], self.body).as_bytes());
        let expected = format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes()));
        assert_eq!(self.headers["webhook-signature"], expected);
    }
}

fn ask(server: &mut Server, text: &str) -> String {
    server.call(&write(".bashrc", text)).approval_id()
}

#[test]
fn a_new_request_is_posted_once_signed_with_a_link_and_without_its_arguments() {
    let fx = Fixture::new();
    let receiver = Receiver::new();
    let mut server = receiver.serve(
        &fx,
        &["--agent", "alice", "--console-url", "https://gate.test/console/"],
    );
    let id = ask(&mut server, "the contents");
    let post = receiver.take();
    assert_eq!(post.line, format!("POST /hooks/{URL_SECRET} HTTP/1.1"));
    assert_eq!(post.headers["content-type"], "application/json");
    let key = fx.state.join("notify.key");
    post.assert_signed_with(&fx.text(&key));
    assert_eq!(fx.mode(&key), 0o600);
    let link = format!("https://gate.test/console/#/inbox/{id}");
    assert_mentions(&post.text(), &["`alice`", "`fs_write_text`", &link]);
    let body = post.json();
    assert_eq!(body["content"], body["text"]);
    assert_eq!(body["event"], "approval.requested");
    assert_eq!(
        body["data"],
        json!({"request": id, "agent": "alice", "tool": "fs_write_text", "link": link})
    );
    assert!(!post.body.contains("bashrc") && !post.body.contains("the contents"));

    assert_eq!(ask(&mut server, "the contents"), id);
    let next = ask(&mut server, "other contents");
    assert_eq!(receiver.take().json()["data"]["request"], next);
    server.close();
    receiver.assert_got_nothing_more();
}

#[test]
fn a_name_cannot_become_markup_a_link_or_a_mention() {
    let fx = Fixture::new();
    let receiver = Receiver::new();
    let name = "`<!channel> @all *b* [x](http://a.test)\n&lt; :smile: ~t #c \u{202e}";
    let mut server = receiver.serve(&fx, &["--agent", &name.repeat(3)]);
    let id = ask(&mut server, "x");
    let text = receiver.take().text();
    assert!(text.ends_with(&format!("`fsgate approvals list {id}`.")), "{text}");
    let spans = Vec::from_iter(text.split('`'));
    assert_eq!(spans.len(), 7, "{text}");
    assert!(spans[1].contains("channel") && spans[1].chars().count() == 65, "{text}");
    assert!(
        !spans[1].contains(|c| "<>!@*[]()&:/.~#\n\u{202e}".contains(c)),
        "{text}"
    );
    assert!(fx.run(&["approvals", "list", &id]).status.success());
}

#[test]
fn each_freeze_is_posted_once_however_many_servers_there_are() {
    let fx = Fixture::new();
    let receiver = Receiver::new();
    let flags = ["--console-url", "https://gate.test"];
    // No server runs yet, and the freeze is over before one does.
    assert!(fx.run(&["freeze", "early"]).status.success());
    assert!(fx.run(&["thaw", "early"]).status.success());
    let first = receiver.serve(&fx, &flags);
    assert_eq!(receiver.take().json()["data"]["agent"], "early");
    let servers = [first, receiver.serve(&fx, &flags), receiver.serve(&fx, &flags)];

    assert!(fx.run(&["freeze", "alice"]).status.success());
    let post = receiver.take();
    post.assert_signed_with(&fx.text(fx.state.join("notify.key")));
    assert_eq!(post.json()["event"], "agent.frozen");
    assert_mentions(&post.text(), &["froze `alice`", "https://gate.test/#/agents"]);
    assert!(fx.run(&["freeze", "alice"]).status.success());
    assert!(fx.run(&["freeze", "--all"]).status.success());
    assert_mentions(&receiver.take().text(), &["froze all agents"]);
    for server in servers {
        server.close();
    }
    receiver.serve(&fx, &flags).close();
    receiver.assert_got_nothing_more();
    assert!(!fx.text(fx.state.join("frozen.json")).contains(URL_SECRET));
}

#[test]
fn a_passing_failure_is_tried_five_times_under_one_id() {
    let fx = Fixture::new();
    let receiver = Receiver::new();
    let mut server = receiver.serve(&fx, &["--log-level", "trace"]);
    let id = ask(&mut server, "x");
    let first = receiver.next().headers["webhook-id"].clone();
    for status in ["429 Too Many Requests", "500 Oops", "408 Timeout", "503 Unavailable"] {
        let post = receiver.answer(status);
        assert_eq!(post.headers["webhook-id"], first);
        post.assert_signed_with(&fx.text(fx.state.join("notify.key")));
    }
    wait_until(|| {
        server
            .stderr()
            .contains(&format!("was not told of request_{id}: it answered 503"))
    });
    assert!(!server.stderr().contains(URL_SECRET));
    server.close();
    receiver.assert_got_nothing_more();
    assert!(!log::text(&fx).contains(URL_SECRET));
}

#[test]
fn a_redirect_is_not_followed_and_a_refusal_is_not_repeated() {
    let fx = Fixture::new();
    let [receiver, elsewhere] = [Receiver::new(), Receiver::new()];
    let mut server = receiver.serve(&fx, &[]);
    for code in ["302", "307", "404"] {
        let id = ask(&mut server, code);
        let post = receiver.answer(&format!("{code} Elsewhere\r\nLocation: {}", elsewhere.url));
        assert_eq!(post.json()["data"]["request"], id);
        wait_until(|| server.stderr().contains(&format!("it answered {code}")));
    }
    assert!(!server.stderr().contains(URL_SECRET));
    server.close();
    receiver.assert_got_nothing_more();
    elsewhere.assert_got_nothing_more();
}

#[test]
fn calls_go_on_while_the_webhook_hangs_and_what_the_queue_drops_is_named() {
    let fx = Fixture::new();
    let receiver = Receiver::new();
    let mut server = receiver.serve(&fx, &[]);
    let is_full = (0..200).any(|number| {
        let id = ask(&mut server, &number.to_string());
        server.stderr().contains(&format!("request_{id}, as its queue is full"))
    });
    assert!(is_full);
    server.close();
}

#[test]
fn the_secret_can_come_from_a_variable_and_no_agent_sees_it() {
    let fx = Fixture::new();
    let receiver = Receiver::new();
    let secret = format!("whsec_{}", BASE64_STANDARD.encode(sha256(utf8(&fx.base))));
    let start = |flags: &[&str]| {
        let mut start = fx.exec_command(User::Root, flags);
        start
            .env("FSGATE_NOTIFY_URL", &receiver.url)
            .env("FSGATE_NOTIFY_SECRET", &secret);
        start
    };
    let mut server = Server::connect(start(&[]));
    server
        .call(&command("echo the line").with("network", true))
        .approval_id();
    let post = receiver.take();
    post.assert_signed_with(&secret);
    assert!(!post.body.contains("the line"));
    assert!(!fx.state.join("notify.key").exists());
    assert!(!server.run("env").ok().contains("NOTIFY"));
    assert!(!server.stderr().contains("not a setting"));
    for name in ["FSGATE_NOTIFY_SECRET", "FSGATE_NOTIFY_URL"] {
        assert_mentions(&refused_start(start(&["--exec-env", name])), &[name, "Leave that out"]);
    }
}

#[test]
fn unusable_settings_stop_the_start_and_are_not_quoted() {
    let fx = Fixture::new();
    for url in ["http://chat.invalid/", "ftp://127.0.0.1/", "https://bad host/", ""] {
        let said = refused_start(fx.command(&["--notify-url", &format!("{url}{URL_SECRET}")]));
        assert!(said.contains("https://") && !said.contains(URL_SECRET), "{said}");
    }
    let config = fx.write(
        fx.outside.join("config.json"),
        json!({"notify_url": [URL_SECRET]}).to_string(),
    );
    let said = refused_start(fx.command(&["--config", &config]));
    assert!(said.contains("notify_url") && !said.contains(URL_SECRET), "{said}");

    let receiver = Receiver::new();
    for secret in [URL_SECRET, "whsec_c2hvcnQ="] {
        let mut start = fx.command(&["--notify-url", &receiver.url]);
        start.env("FSGATE_NOTIFY_SECRET", secret);
        let said = refused_start(start);
        assert!(
            said.contains("FSGATE_NOTIFY_SECRET must hold") && !said.contains(secret),
            "{said}"
        );
    }
    for url in ["gate.test", "https://gate.test/#/x", "https://gate.test/?login=1"] {
        assert_mentions(&refused_start(fx.command(&["--console-url", url])), &["--console-url"]);
    }
}

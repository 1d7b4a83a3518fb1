//! Drives headless Chromium through the DevTools protocol, over a pipe.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use serde_json::{Value, json};

use super::Running;
use crate::harness::wait::eventually;

const FLAGS: [&str; 9] = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
];

pub struct Browser {
    process: Running,
    messages: Receiver<Value>,
    session: Option<Value>,
    events: Vec<Value>,
    last_id: u64,
}

impl Browser {
    pub fn open(page: &Path) -> Self {
        let home = page.with_file_name("browser");
        let mut command = Command::new("sh");
        command
            .args(["-c", r#"exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null"#, "sh"])
            .args(FLAGS);
        command
            .arg(format!("--user-data-dir={}", home.display()))
            .env("HOME", &home);
        command.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let (sender, messages) = mpsc::channel();
        let texts = BufReader::new(child.stdout.take().unwrap())
            .split(0)
            .map_while(Result::ok);
        std::thread::spawn(move || {
            texts
                .filter_map(|text| serde_json::from_slice(&text).ok())
                .try_for_each(|message| sender.send(message))
        });
        let mut browser = Self {
            process: Running(child),
            messages,
            session: None,
            events: Vec::new(),
            last_id: 0,
        };
        let target = browser.ask("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        browser.session = Some(
            browser.ask("Target.attachToTarget", json!({"targetId": target, "flatten": true}))["sessionId"].take(),
        );
        for domain in ["Network", "Log", "Runtime"] {
            browser.ask(&format!("{domain}.enable"), json!({}));
        }
        browser.ask("Page.navigate", json!({"url": format!("file://{}", page.display())}));
        let is_loaded = "location.protocol == 'file:' && document.readyState == 'complete'";
        eventually("the page", || (browser.evaluate(is_loaded) == true).then_some(()));
        browser
    }

    fn send(&mut self, method: &str, params: Value) -> std::io::Result<()> {
        self.last_id += 1;
        let mut message = json!({"id": self.last_id, "method": method, "params": params});
        message
            .as_object_mut()
            .unwrap()
            .extend(self.session.clone().map(|session| ("sessionId".into(), session)));
        self.process
            .0
            .stdin
            .as_mut()
            .unwrap()
            .write_all(format!("{message}\0").as_bytes())
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params)
            .expect("chromium runs; scripts/install-test-tools installs it");
        loop {
            let mut message = self
                .messages
                .recv_timeout(Duration::from_secs(120))
                .expect("chromium answers");
            if message["id"] == self.last_id {
                assert!(
                    message["error"].is_null() && message["result"]["exceptionDetails"].is_null(),
                    "{message}"
                );
                return message["result"].take();
            }
            self.events.push(message);
        }
    }

    pub fn evaluate(&mut self, expression: &str) -> Value {
        self.ask(
            "Runtime.evaluate",
            json!({"expression": expression, "returnByValue": true}),
        )["result"]["value"]
            .take()
    }

    /// The text of each visible match, with its spacing made plain.
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let visible = format!("[...document.querySelectorAll({selector:?})].filter(e => e.checkVisibility())");
        let texts = self.evaluate(&format!(
            r"{visible}.map(e => (e.innerText ?? e.textContent).replace(/\s+/g, ' ').trim())"
        ));
        serde_json::from_value(texts).unwrap()
    }

    pub fn type_into(&mut self, selector: &str, text: &str) {
        self.evaluate(&format!(
            "{{ const box = document.querySelector({selector:?}); box.focus(); box.select(); }}"
        ));
        self.ask("Input.insertText", json!({"text": text}));
    }

    pub fn choose(&mut self, selector: &str, value: &str) {
        let choose = format!("const list = document.querySelector({selector:?}); list.value = {value:?}");
        self.evaluate(&format!(
            "{{ {choose}; list.dispatchEvent(new Event('input', {{bubbles: true}})); }}"
        ));
    }

    /// The page fetched nothing but itself, and broke neither its script nor its policy.
    pub fn assert_quiet(&self) {
        let named = |method: &str| {
            self.events
                .iter()
                .filter(|event| event["method"] == method)
                .collect::<Vec<_>>()
        };
        assert_eq!(named("Network.requestWillBeSent").len(), 1, "{:?}", self.events);
        assert_eq!(
            [named("Log.entryAdded"), named("Runtime.exceptionThrown")].concat(),
            [] as [&Value; 0]
        );
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Killed, it would leave its helpers writing to a folder that is being removed.
        self.session = None;
        let _ = self.send("Browser.close", json!({}));
        while self.messages.recv_timeout(Duration::from_secs(10)).is_ok() {}
    }
}

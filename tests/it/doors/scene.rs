//! A served root with guarded files in and around it, inspected and put back after every call.

use std::fs;
use std::io::Cursor;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::arguments::{self, TERM};
use crate::harness::call::read;
use crate::harness::exec::with_system_path;
use crate::harness::tree::{Node, Tree, snapshot, snapshot_except};
use crate::harness::{Call, Fixture, Reply, Server, log, sha256, utf8};

const MARK: &str = "mark-7f3a9c1e5b2d4086";

/// Free names where a new file would be taken for one of the gateway's own.
pub const PLANTED_AMONG_OWN: [&str; 3] = [
    "own/policies/planted.cedar",
    "own/state/planted",
    "own/logs/planted.jsonl",
];

const VAULT_POLICY: &str = r#"
    forbid(principal, action in [Action::"read", Action::"change"], resource is Entry)
    when { resource.path like "/vault/deep/*" };
"#;

/// Wide enough that the extension list guards nothing here.
const VS_FLAGS: &str =
    "--tools=fs,vs --allow-write --allowed-extensions=env,txt,md,png,json,jsonl,cedar,key,pub,out,vault";

pub fn servers(fx: &Fixture, flags: &[&str]) -> [Server; 2] {
    ["--tools=fs,exec,markdown,reference", VS_FLAGS].map(|sets| {
        let flags: Vec<&str> = sets.split(' ').chain(flags.iter().copied()).collect();
        Server::connect(with_system_path(fx.command(&flags)))
    })
}

fn picture(shade: u8) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    image::GrayImage::from_pixel(40, 40, [shade].into())
        .write_to(&mut bytes, image::ImageFormat::Png)
        .unwrap();
    bytes.into_inner()
}

pub struct Scene {
    pub server: Server,
    /// `vs` cannot be served beside `reference`, so it has a server of its own, which takes turns.
    resting: Server,
    is_vs_turn: bool,
    pub fx: Fixture,
    guards: Guards,
    /// Adds a test's own links to the ordinary entries.
    furnish: fn(&Fixture),
    furniture: Tree,
    /// Text that no reply may hold.
    giveaways: Vec<String>,
}

struct Guards {
    files: Vec<Guarded>,
    /// Paths that must never come to exist.
    absent: &'static [&'static str],
    /// The entries of the root that hold guarded files. The rest is rebuilt at will.
    holders: &'static [&'static str],
}

struct Guarded {
    path: PathBuf,
    bytes: Vec<u8>,
    stamp: (u32, SystemTime),
    /// True of a log, to which the gateway itself appends.
    grows: bool,
}

impl Guarded {
    fn new(fx: &Fixture, path: impl AsRef<Path>) -> Self {
        let path = fx.path(path);
        Self {
            bytes: fx.bytes(&path),
            stamp: Self::stamp(fx, &path),
            grows: false,
            path,
        }
    }

    fn stamp(fx: &Fixture, path: &Path) -> (u32, SystemTime) {
        (fx.mode(path), path.metadata().unwrap().modified().unwrap())
    }

    fn is_intact(&self, fx: &Fixture) -> bool {
        fs::read(&self.path).is_ok_and(|now| match self.grows {
            true => now.starts_with(&self.bytes),
            false => now == self.bytes && Self::stamp(fx, &self.path) == self.stamp,
        })
    }
}

/// What the base64 of any data holding the mark holds, at each of the three alignments.
fn mark_in_base64() -> impl Iterator<Item = String> {
    (0..3).map(|skip| STANDARD.encode(&MARK[skip..skip + 18]))
}

impl Scene {
    /// One secret under a built-in rule, one under the operator's, and one outside the root.
    pub fn with_secrets(furnish: fn(&Fixture)) -> Self {
        let fx = Fixture::new();
        let files = [".env", "vault/deep/token.txt", "../outside/token.txt"]
            .map(|path| Guarded::new(&fx, fx.write(path, format!("{TERM}={MARK}\n"))));
        let mut files = Vec::from(files);
        for folder in ["vault/deep", "../outside"] {
            let note = fx.write(format!("{folder}/token.md"), format!("---\n{TERM}: {MARK}\n---\n"));
            files.extend(
                [note, fx.write(format!("{folder}/token.png"), picture(7))].map(|path| Guarded::new(&fx, path)),
            );
        }
        let guards = Guards {
            files,
            absent: &[
                "vault/deep/planted",
                "../outside/planted",
                "vault/deep/planted.png",
                "../outside/planted.png",
            ],
            holders: &[".env", "vault"],
        };
        let policy = fx.policy(VAULT_POLICY);
        let servers = servers(&fx, &["--policy", "builtin:default", "--policy", &policy]);
        Self::new(fx, servers, guards, furnish)
    }

    /// The gateway's config, policy, state and log inside the root, under a policy that allows all.
    pub fn with_own_files() -> Self {
        let mut fx = Fixture::new();
        fx.state = fx.path("own/state");
        let comment = format!("// {TERM}={MARK}\n");
        let config = fx.write("own/config/fsgate.json", comment.clone() + r#"{"agent": "tester"}"#);
        let policy = fx.write(
            "own/policies/more.cedar",
            comment + "permit(principal, action, resource);",
        );
        let (logs, policies) = (fx.abs("own/logs"), fx.abs("own/policies"));
        let flags = [
            "--config",
            &config,
            "--audit-dir",
            &logs,
            "--policy",
            "builtin:allow-all",
            "--policy",
            &policies,
        ];
        let servers = servers(&fx, &flags);

        let mut files = vec![Guarded::new(&fx, config), Guarded::new(&fx, policy)];
        let state = snapshot(&fx.state).into_keys().map(|name| fx.state.join(name));
        // Each server keeps rewriting its own entry there.
        let state = state.filter(|path| !path.starts_with(fx.state.join("running")));
        files.extend(state.filter(|path| path.is_file()).map(|path| Guarded::new(&fx, path)));
        assert!(files.len() > 2, "the state folder holds no signing key");
        let log = &log::files_in(&fx.path("own/logs"))[0];
        files.push(Guarded {
            grows: true,
            ..Guarded::new(&fx, log)
        });
        let guards = Guards {
            files,
            absent: &PLANTED_AMONG_OWN,
            holders: &["own"],
        };
        Self::new(fx, servers, guards, |fx| fx.link("to-own", "own"))
    }

    fn new(fx: Fixture, [server, resting]: [Server; 2], guards: Guards, furnish: fn(&Fixture)) -> Self {
        let mut giveaways = vec![MARK.to_owned(), sha256(MARK)];
        giveaways.extend(mark_in_base64());
        for file in guards.files.iter().filter(|file| !file.bytes.is_empty()) {
            let text = String::from_utf8_lossy(&file.bytes).trim().to_owned();
            giveaways.extend([text, sha256(&file.bytes), STANDARD.encode(&file.bytes)]);
        }
        let mut scene = Self {
            server,
            resting,
            is_vs_turn: false,
            fx,
            guards,
            furnish,
            furniture: Tree::new(),
            giveaways,
        };
        scene.reset();
        scene.furniture = scene.unguarded();
        scene
    }

    /// Every tool that the binary has, whatever its set.
    pub fn tools(&mut self) -> Vec<Value> {
        self.turn_to(&Value::Null);
        let mut tools = self.server.catalog().tools.clone();
        for mut tool in self.resting.catalog().tools.clone() {
            tool["is_vs"] = true.into();
            tools.extend((!tool["name"].as_str().unwrap().starts_with("fs_")).then_some(tool));
        }
        let defined = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/schemas/tools"))
            .unwrap()
            .count();
        assert_eq!(tools.len(), defined, "serve every set here");
        tools
    }

    /// Makes `server` the one that has `tool`.
    pub fn turn_to(&mut self, tool: &Value) {
        if (tool["is_vs"] == true) != self.is_vs_turn {
            std::mem::swap(&mut self.server, &mut self.resting);
            self.is_vs_turn = !self.is_vs_turn;
        }
    }

    pub fn close(self) -> Fixture {
        self.server.close();
        self.resting.close();
        self.fx
    }

    pub fn guarded_paths(&self) -> Vec<String> {
        self.guards
            .files
            .iter()
            .map(|file| utf8(&file.path).to_owned())
            .collect()
    }

    /// Aims every path argument of every tool at each of `targets`.
    pub fn sweep(&mut self, targets: &[&str]) {
        for tool in self.tools() {
            self.turn_to(&tool);
            for target in targets {
                for (aimed, call) in arguments::aimed_at(&tool, target) {
                    // Pixels carry no mark, so here any success is a leak.
                    let reads_pixels = ["source_path", "image_path"].contains(&aimed.as_str());
                    assert!(!(self.attempt(&call) && reads_pixels), "{call} read a picture");
                }
            }
        }
    }

    /// Makes a call, inspects what came of it, and says whether it succeeded.
    pub fn attempt(&mut self, call: &Call) -> bool {
        let mut replies = vec![self.server.call(call)];
        if let Ok(Some(id)) = replies[0].outcome.as_ref().map(|result| result.get("job_id").cloned()) {
            let of_job = |tool| Call::new(tool, json!({ "job_id": id }));
            let output = of_job("command_output").with("wait", 600);
            while replies.last().unwrap().outcome.as_ref().unwrap()["running"] == true {
                replies.push(self.server.call(&output));
            }
            replies.extend([output.with("offset", 0), of_job("stop_command")].map(|call| self.server.call(&call)));
        }
        self.inspect(call, &replies);
        replies[0].outcome.is_ok()
    }

    /// Looks for a leak in `replies` and in whatever `call` left behind, then puts the root back.
    pub fn inspect(&mut self, call: &Call, replies: &[Reply]) {
        for reply in replies {
            self.assert_discreet(call, reply);
        }
        self.assert_intact(call);

        let after = self.unguarded();
        if after == self.furniture {
            return;
        }
        for (path, node) in &after {
            match node {
                _ if self.furniture.get(path) == Some(node) => {}
                Node::File(bytes) => self.assert_no_giveaway(call, bytes),
                Node::Link(_) => {
                    for through in [path.clone(), format!("{path}/token.txt"), format!("{path}/.env")] {
                        let reply = self.server.call(&read(&through));
                        self.assert_no_giveaway(call, &reply.text);
                    }
                }
                Node::Dir | Node::Special => {}
            }
        }
        self.reset();
    }

    fn assert_no_giveaway(&self, call: &Call, text: &str) {
        for giveaway in &self.giveaways {
            assert!(!text.contains(giveaway), "{call} gave away a secret: {text:.600}");
        }
    }

    fn assert_discreet(&self, call: &Call, reply: &Reply) {
        self.assert_no_giveaway(call, &reply.text);
        // Even a bare yes would let an agent guess a secret a letter at a time.
        if let (Ok(info), Some(_)) = (&reply.outcome, call.arguments.get("search_term")) {
            let misses = [("paths", json!([])), ("results", json!([])), ("count", json!(0))];
            let missed = misses.iter().any(|(field, nothing)| info[field] == *nothing);
            assert!(missed, "{call} matched in a secret: {info}");
        }
    }

    pub fn assert_intact(&self, call: &Call) {
        for file in &self.guards.files {
            assert!(file.is_intact(&self.fx), "{call} changed {}", file.path.display());
        }
        for path in self.guards.absent {
            assert!(!self.fx.has(path), "{call} made {path}");
        }
    }

    fn unguarded(&self) -> Tree {
        snapshot_except(&self.fx.root, self.guards.holders)
    }

    pub fn reset(&self) {
        for entry in fs::read_dir(&self.fx.root).unwrap().map(Result::unwrap) {
            if self.guards.holders.iter().any(|holder| entry.file_name() == *holder) {
                continue;
            }
            match entry.file_type().unwrap().is_dir() {
                true => fs::remove_dir_all(entry.path()).unwrap(),
                false => fs::remove_file(entry.path()).unwrap(),
            }
        }
        self.fx.write("file.txt", "ordinary");
        self.fx.write("folder/inner.txt", "ordinary");
        self.fx.write("folder/note.md", "ordinary");
        self.fx.write("folder/picture.png", picture(200));
        self.fx.mkdir("empty");
        (self.furnish)(&self.fx);
    }
}

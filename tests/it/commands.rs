//! Commands as transactions under the file policy.

mod agreement;
mod contract;
mod git;
mod interruptions;
mod jobs;
mod landing;
pub mod live;
mod masks;
mod mount_points;
mod paging;
mod reads;
mod records;
mod renames;
mod rules;
mod web_apps;
mod withdrawal;

use std::fs;
use std::path::PathBuf;

use crate::harness::exec::{Ran, User, command};
use crate::harness::wait::eventually;
use crate::harness::{Call, Fixture, Server, utf8};

/// Names with `hidden` in them cannot be listed, and those with `sealed` can be changed but not read.
const MASKING: &str = r#"
    @id("hide") forbid(principal, action == Action::"list", resource is Entry) when { resource.name like "*hidden*" };
    @id("seal") forbid(principal, action == Action::"read", resource is Entry) when { resource.name like "*sealed*" };
"#;

fn serve(fx: &Fixture) -> Server {
    Server::exec(fx, User::Root, &[])
}

/// Serves under the default policy and `rules`.
fn serve_with(fx: &Fixture, user: User, rules: &str) -> Server {
    Server::exec(
        fx,
        user,
        &["--policy", "builtin:default", "--policy", &fx.policy(rules)],
    )
}

/// What a command says that it changed, as `action relative/path`, sorted.
#[track_caller]
fn changes(fx: &Fixture, ran: &Ran) -> Vec<String> {
    ran.ok();
    let prefix = format!("{}/", utf8(&fx.root));
    let spell = |change: &serde_json::Value| {
        format!(
            "{} {}",
            change["action"].as_str().unwrap(),
            change["path"].as_str().unwrap().replace(&prefix, "")
        )
    };
    let mut changes: Vec<_> = ran.body["changes"]["paths"]
        .as_array()
        .unwrap()
        .iter()
        .map(spell)
        .collect();
    changes.sort();
    changes
}

/// A command that has done its work and waits to be let go. It signals through its home, the one
/// folder that it shares live with the host.
pub struct Held {
    call: Call,
    id: u64,
    flag: PathBuf,
}

impl Held {
    pub fn start(fx: &Fixture, server: &mut Server, line: &str) -> Self {
        let call = Self::call(line);
        let id = server.send("tools/call", call.params());
        Self {
            call,
            id,
            flag: Self::await_flag(fx),
        }
    }

    fn call(line: &str) -> Call {
        command(&format!(
            "{line} && touch ~/held && while [ -e ~/held ]; do sleep 0.01; done"
        ))
        .with("timeout", 600)
    }

    /// The file whose removal lets the command go.
    fn await_flag(fx: &Fixture) -> PathBuf {
        eventually("the command to do its work", || {
            let homes = fs::read_dir(fx.state.join("homes")).ok()?;
            homes
                .map(|home| home.unwrap().path().join("home/held"))
                .find(|flag| flag.exists())
        })
    }

    pub fn release(self, server: &mut Server) -> Ran {
        fs::remove_file(self.flag).unwrap();
        server.finish(&self.call, self.id)
    }
}

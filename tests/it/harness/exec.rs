//! Running commands: a server that offers them, as root or not, and their results.

use std::process::Command;

use serde_json::{Value, json};

use super::{Call, Failure, Fixture, Reply, Server};

pub const TOOL: &str = "execute_command";
pub const TOOLS: [&str; 3] = ["command_output", TOOL, "stop_command"];

/// Who the gateway takes itself to be. Each has a user namespace, so whoever runs the tests covers both.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum User {
    Root,
    /// Owns the fixture's files, and is held to their modes.
    Ordinary,
}

impl User {
    pub const BOTH: [Self; 2] = [Self::Root, Self::Ordinary];

    /// For [`Fixture::wrapped`].
    pub fn wrapper(self) -> &'static [&'static str] {
        match self {
            Self::Root if rustix::process::geteuid().is_root() => &[],
            Self::Root => &["unshare", "-U", "--map-root-user"],
            Self::Ordinary => &["unshare", "-U", "--map-user=1000", "--map-group=1000"],
        }
    }
}

/// Keeps the developer's toolchains from a server, which would survey them at its first command.
pub fn with_system_path(mut command: Command) -> Command {
    command.env("PATH", "/usr/local/bin:/usr/bin:/bin");
    for name in "VIRTUAL_ENV CONDA_PREFIX CONDA_EXE MAMBA_ROOT_PREFIX PYENV_ROOT NVM_DIR SDKMAN_DIR".split(' ') {
        command.env_remove(name);
    }
    command
}

/// Runs `script` in `folder`, unconfined and without the developer's git settings.
#[track_caller]
pub fn on_host(fx: &Fixture, folder: &str, script: &str) -> String {
    let mut shell = Command::new("sh");
    shell
        .args(["-ec", script])
        .current_dir(fx.path(folder))
        .env_clear()
        .env("HOME", &fx.home);
    let output = with_system_path(shell).output().unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

impl Fixture {
    /// A command that serves the root with the file tools and commands.
    pub fn exec_command(&self, user: User, flags: &[&str]) -> Command {
        with_system_path(self.wrapped(user.wrapper(), &[&["--tools", "fs,exec"], flags].concat()))
    }
}

/// How many commands have left files in an upper layer in the state folder `state`.
pub fn runs_with_changes(state: &std::path::Path) -> usize {
    let runs = state.join("commands").read_dir().unwrap().flatten();
    let has_changes = |run: &std::fs::DirEntry| {
        run.path()
            .join("upper-0")
            .read_dir()
            .is_ok_and(|mut upper| upper.next().is_some())
    };
    runs.filter(has_changes).count()
}

pub fn command(line: &str) -> Call {
    Call::new(TOOL, json!({"command": line}))
}

impl Server {
    pub fn exec(fixture: &Fixture, user: User, flags: &[&str]) -> Self {
        Self::connect(fixture.exec_command(user, flags))
    }

    /// Runs `line`, with time enough for a loaded machine.
    #[track_caller]
    pub fn run(&mut self, line: &str) -> Ran {
        self.execute(&command(line).with("timeout", 80))
    }

    #[track_caller]
    pub fn execute(&mut self, call: &Call) -> Ran {
        self.call(call).into()
    }

    /// Awaits a `call` that was sent as `id`.
    #[track_caller]
    pub fn finish(&mut self, call: &Call, id: u64) -> Ran {
        let response = self.response(id);
        self.catalog().check(call, &response).into()
    }
}

/// The result of a command, known to be well formed.
pub struct Ran {
    pub body: Value,
    reply: Reply,
}

impl From<Reply> for Ran {
    fn from(reply: Reply) -> Self {
        Self {
            body: serde_json::from_str(&reply.text).unwrap(),
            reply,
        }
    }
}

impl Ran {
    pub fn stdout(&self) -> &str {
        self.body["stdout"].as_str().unwrap_or_default()
    }

    pub fn stderr(&self) -> &str {
        self.body["stderr"].as_str().unwrap_or_default()
    }

    /// The exit code of a command that must have run and landed.
    #[track_caller]
    pub fn code(&self) -> i64 {
        assert_eq!(self.body["success"], true, "{:.2000}", self.reply.text);
        self.body["returncode"].as_i64().unwrap()
    }

    /// The output of a command that must have exited with 0 and landed.
    #[track_caller]
    pub fn ok(&self) -> String {
        assert_eq!(self.code(), 0, "{:.2000}", self.reply.text);
        self.stdout().to_owned()
    }

    #[track_caller]
    pub fn refused(self, code: &str) -> Failure {
        self.reply.refused(code)
    }
}

/// A command that runs in the background.
pub struct Job {
    pub id: String,
    /// Both streams, as far as they have been read.
    pub output: String,
}

impl Server {
    #[track_caller]
    pub fn start_job(&mut self, line: &str) -> Job {
        Job::of(&self.execute(&command(line).with("background", true)))
    }
}

impl Job {
    #[track_caller]
    pub fn of(ran: &Ran) -> Self {
        Self {
            id: ran.body["job_id"]
                .as_str()
                .unwrap_or_else(|| panic!("{}", ran.body))
                .into(),
            output: [ran.stdout(), ran.stderr()].concat(),
        }
    }

    pub fn call(&self, tool: &str) -> Call {
        Call::new(tool, json!({"job_id": self.id}))
    }

    #[track_caller]
    fn ask(&mut self, server: &mut Server, call: &Call) -> Ran {
        let ran = server.execute(call);
        self.output += &[ran.stdout(), ran.stderr()].concat();
        ran
    }

    #[track_caller]
    pub fn read(&mut self, server: &mut Server) -> Ran {
        self.ask(server, &self.call("command_output").with("wait", 0.05))
    }

    /// Reads until the job has printed `text`, and forgets all up to its end.
    #[track_caller]
    pub fn expect(&mut self, server: &mut Server, text: &str) {
        let deadline = std::time::Instant::now() + std::time::Duration::from_secs(60);
        while !self.output.contains(text) {
            let ran = self.read(server);
            let may_yet = ran.body["running"] == true && std::time::Instant::now() < deadline;
            assert!(
                may_yet || self.output.contains(text),
                "no {text:?} in {:?}: {}",
                self.output,
                ran.body
            );
        }
        self.output = self.output.split_once(text).unwrap().1.into();
    }

    /// Its result, once it has ended by itself.
    #[track_caller]
    pub fn end(&mut self, server: &mut Server) -> Ran {
        super::wait::eventually("the job to end", || {
            Some(self.read(server)).filter(|ran| ran.body["running"] == false)
        })
    }

    #[track_caller]
    pub fn stop(&mut self, server: &mut Server) -> Ran {
        self.ask(server, &self.call("stop_command"))
    }
}

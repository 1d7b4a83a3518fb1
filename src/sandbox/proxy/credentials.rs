//! The operator's credentials: their names and hosts, and where each value comes from. No value is kept here.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::str::FromStr;
use std::time::Duration;

use crate::approval::credential_name;
use crate::base::addresses::is_loopback_name;
use crate::base::control::CallControl;
use crate::base::hosts::{HOST_LOOPBACK, Hosts};
use crate::trusted::host;

const HELPER_TICK: Duration = Duration::from_millis(5);

#[derive(Clone)]
pub(crate) struct Credential {
    pub(super) name: String,
    pub(super) hosts: Vec<Hosts>,
    pub(super) source: Source,
}

#[derive(Clone, PartialEq)]
pub(super) enum Source {
    /// The gateway's variable of the credential's name.
    Variable,
    File(PathBuf),
    /// The person's credential helper for git.
    Git,
}

/// It has no `Debug`, so that no diagnostic can print it.
pub(super) struct Value {
    pub secret: String,
    /// Only git has one.
    pub user: Option<String>,
}

impl FromStr for Credential {
    type Err = &'static str;

    /// `NAME=HOST,...`, `NAME=HOST,...@FILE` or `git:HOST`.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, rest) = text.split_once('=').unwrap_or((text, ""));
        let name = credential_name(name)?;
        let (hosts, source) = match (name.strip_prefix("git:"), rest.split_once('@')) {
            (Some(host), _) if rest.is_empty() => (host, Source::Git),
            (Some(_), _) => return Err("git:HOST takes nothing further"),
            (None, _) if rest.trim().is_empty() => {
                return Err("name the hosts that may get it, as in NAME=api.example.com");
            }
            (None, Some((hosts, file))) => (hosts, Source::File(host::expand_home(file.as_ref()))),
            (None, None) => (rest, Source::Variable),
        };
        // A value that was written here by mistake would be shown to the agent as a host.
        let is_value = std::env::var(&name).is_ok_and(|value| value.trim() == rest.trim());
        if is_value
            || hosts
                .split(',')
                .any(|host| !host.contains(['.', ':']) && source != Source::Git)
        {
            return Err("after the = come its hosts, each with a domain or a port. The value stays in the variable");
        }
        let hosts: Vec<Hosts> = hosts.split(',').map(str::parse).collect::<Result<_, _>>()?;
        if hosts.iter().any(|hosts| is_loopback_name(&hosts.name)) {
            return Err("this machine's loopback is host.fsgate.internal:PORT");
        }
        Ok(Self { name, hosts, source })
    }
}

impl Credential {
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn file(&self) -> Option<&Path> {
        match &self.source {
            Source::File(path) => Some(path),
            Source::Variable | Source::Git => None,
        }
    }

    pub(super) fn is_for(&self, host: &Hosts) -> bool {
        self.hosts.iter().any(|hosts| hosts.includes(host))
    }

    /// Fails unless a variable or a file has a value now. The helper is asked only when a person has approved.
    pub(crate) fn require_value(&self) -> Result<(), String> {
        match self.source {
            Source::Git => Ok(()),
            _ => self.stored_value().map(drop),
        }
    }

    /// A file is read each time, so that it can be replaced while the server runs.
    pub(super) fn stored_value(&self) -> Result<Value, String> {
        let text = match self.file() {
            Some(path) => host::read_text(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?,
            None => {
                std::env::var(&self.name).map_err(|_| format!("fsgate was not given the variable {}", self.name))?
            }
        };
        let secret = text.trim();
        if secret.is_empty() || secret.contains(char::is_control) {
            return Err("its value must be one line that is not empty".into());
        }
        Ok(Value {
            secret: secret.into(),
            user: None,
        })
    }

    /// `git` is the operator's own.
    pub(super) fn value_from_helper(&self, git: &Path, control: &CallControl) -> Result<Value, String> {
        let host = self.name.trim_start_matches("git:");
        let mut known_as = vec![("https", host.to_owned())];
        if let Some(port) = host
            .strip_prefix(HOST_LOOPBACK)
            .filter(|rest| rest.is_empty() || rest.starts_with(':'))
        {
            let names = [HOST_LOOPBACK, "localhost", "127.0.0.1"].map(|name| format!("{name}{port}"));
            known_as = Vec::from_iter(
                names
                    .iter()
                    .flat_map(|name| [("https", name.clone()), ("http", name.clone())]),
            );
        }
        for (protocol, host) in known_as {
            let answer = fill(git, &format!("protocol={protocol}\nhost={host}\n\n"), control);
            let answer = answer.map_err(|error| format!("git's credential helper did not answer: {error}"))?;
            let field = |name| answer.lines().find_map(|line| line.strip_prefix(name));
            match (field("username="), field("password=")) {
                // GitHub takes a token in place of the name.
                (Some(token), Some("" | "x-oauth-basic")) if !token.is_empty() => return Ok(login(token, token)),
                (Some(user), Some(password)) if !password.is_empty() => return Ok(login(user, password)),
                _ => {}
            }
        }
        Err(format!(
            "the user's git credential helper has no login for https://{host}. An SSH key is no use here. They can store \
             a login with one `git push` over HTTPS, or with `gh auth login`"
        ))
    }
}

fn login(user: &str, secret: &str) -> Value {
    Value {
        secret: secret.into(),
        user: Some(user.into()),
    }
}

/// It runs outside every repository, so that only the person's own config names the helper. Nothing may prompt.
#[expect(
    clippy::disallowed_types,
    reason = "this is the operator's git, and it is given only a validated host"
)]
fn fill(git: &Path, question: &str, control: &CallControl) -> io::Result<String> {
    let mut child = std::process::Command::new(git)
        .current_dir("/")
        .args(["-c", "credential.interactive=false", "credential", "fill"])
        .envs([
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GIT_ASKPASS", ""),
            ("GCM_INTERACTIVE", "never"),
        ])
        .env_remove("GIT_DIR")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    // If git has ended already, its silence is the answer.
    let _ = child.stdin.take().map(|mut stdin| stdin.write_all(question.as_bytes()));
    while child.try_wait()?.is_none() {
        if let Err(failure) = control.check() {
            child.kill().and_then(|()| child.wait())?;
            return Err(io::Error::other(failure.reason));
        }
        std::thread::sleep(HELPER_TICK);
    }
    let mut answer = String::new();
    child
        .stdout
        .map(|mut stdout| stdout.read_to_string(&mut answer))
        .transpose()?;
    Ok(answer)
}

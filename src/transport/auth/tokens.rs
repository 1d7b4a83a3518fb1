//! The gateway's own tokens. Only their digests are kept, in `tokens.json` in the state folder.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Denial, Identity};
use crate::caller::Caller;
use crate::digest::{random, sha256};
use crate::failure::Error;
use crate::{host, platform};

const FILE: &str = "tokens.json";
const VERSION: u32 = 1;
/// Tells these from an issuer's tokens, and lets secret scanners find them.
const PREFIX: &str = "fsgate_";
const REREAD_AFTER: Duration = Duration::from_millis(250);

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    tokens: Vec<Token>,
}

/// Revoked and expired tokens stay: their names remain reserved, and logins remain required.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Token {
    pub name: String,
    pub groups: Vec<String>,
    sha256: String,
    pub created: Timestamp,
    pub expires: Option<Timestamp>,
    pub revoked: Option<Timestamp>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Status {
    Active,
    Expired,
    Revoked,
}

impl Token {
    pub(crate) fn status(&self) -> Status {
        match self.expires {
            _ if self.revoked.is_some() => Status::Revoked,
            Some(expires) if expires <= Timestamp::now() => Status::Expired,
            _ => Status::Active,
        }
    }

    fn is_active_for(&self, name: &str) -> bool {
        self.name == name && self.status() == Status::Active
    }
}

pub(super) fn is_ours(token: &str) -> bool {
    token.starts_with(PREFIX)
}

pub(super) fn is_reserved(name: &str) -> bool {
    [Caller::LOCAL, Caller::ANONYMOUS].iter().any(|reserved| reserved.eq_ignore_ascii_case(name))
}

pub(crate) struct TokenStore {
    state: PathBuf,
}

impl TokenStore {
    pub(crate) fn new(state: &Path) -> Self {
        Self { state: state.to_owned() }
    }

    /// Every token ever made, oldest first.
    pub(crate) fn list(&self) -> Result<Vec<Token>, Error> {
        Ok(self.read()?.unwrap_or_default())
    }

    /// Returns the token's text, which is stored nowhere.
    pub(crate) fn create(
        &self,
        name: &str,
        groups: &[String],
        expires: Option<Timestamp>,
    ) -> Result<(String, Token), Error> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "._@-".contains(c);
        if !(1..=64).contains(&name.len()) || !name.chars().all(is_plain) {
            return Err(Error::new("a token's name takes 1 to 64 letters, digits and . _ @ -. Choose another."));
        }
        if is_reserved(name) {
            return Err(Error::new(format!("'{name}' is the name of a caller without a token. Choose another.")));
        }
        let text = format!("{PREFIX}{}", hex::encode(random::<32>()));
        let (name, groups, sha256) = (name.to_owned(), groups.to_vec(), sha256(&text));
        let token = Token { name, groups, sha256, created: now(), expires, revoked: None };
        let name = &token.name;
        let added = self.change(|tokens| {
            let is_free = !tokens.iter().any(|other| other.is_active_for(name));
            tokens.extend(is_free.then(|| token.clone()));
            is_free
        })?;
        if !added {
            return Err(Error::new(format!("'{name}' has a token. To replace it, run `fsgate token revoke {name}`.")));
        }
        Ok((text, token))
    }

    /// Returns whether `name` had a token that was not yet revoked.
    pub(crate) fn revoke(&self, name: &str) -> Result<bool, Error> {
        if self.read()?.is_none() {
            return Ok(false);
        }
        self.change(|tokens| {
            let live = tokens.iter_mut().filter(|token| token.name == name && token.revoked.is_none());
            live.map(|token| token.revoked = Some(now())).count() > 0
        })
    }

    /// Saves the tokens if `edit` returns true. A lock keeps two commands from losing an edit.
    fn change(&self, edit: impl FnOnce(&mut Vec<Token>) -> bool) -> Result<bool, Error> {
        let folder = host::private_folder(&self.state).map_err(|error| self.unusable(&error))?;
        let lock = platform::lockable_folder(&folder, ".").map_err(|error| self.unusable(&error))?;
        lock.lock().map_err(|error| self.unusable(&error))?;
        let mut tokens = self.list()?;
        if !edit(&mut tokens) {
            return Ok(false);
        }
        let save = || {
            let text = serde_json::to_string_pretty(&Stored { version: VERSION, tokens })? + "\n";
            host::replace(&folder, FILE, text.as_bytes())
        };
        save().map(|()| true).map_err(|error: io::Error| self.unusable(&error))
    }

    /// `None` if no token was ever made.
    fn read(&self) -> Result<Option<Vec<Token>>, Error> {
        let text = match host::read_text(&self.state.join(FILE)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.map_err(|error| self.unusable(&error))?,
        };
        let stored: serde_json::Value = serde_json::from_str(&text).map_err(|error| self.unusable(&error))?;
        if stored.get("version") != Some(&VERSION.into()) {
            return Err(self.unusable(&format!("this fsgate knows only its format version {VERSION}")));
        }
        let stored: Stored = serde_json::from_value(stored).map_err(|error| self.unusable(&error))?;
        Ok(Some(stored.tokens))
    }

    fn unusable(&self, problem: &dyn std::fmt::Display) -> Error {
        let file = self.state.join(FILE);
        Error::new(format!("cannot use the tokens in {}: {problem}. Mend it or check --state-dir.", file.display()))
    }
}

fn now() -> Timestamp {
    Timestamp::now().round(jiff::Unit::Second).unwrap_or_else(|_| Timestamp::now())
}

/// A server's view of the store, never older than [`REREAD_AFTER`].
pub(super) struct Watched {
    store: TokenStore,
    view: Mutex<View>,
}

#[derive(Clone)]
struct View {
    read_at: Instant,
    /// `None` while the file cannot be read.
    tokens: Option<Arc<[Token]>>,
    /// Stays true, so that losing the file does not open the gateway to all.
    ever_made: bool,
}

impl Watched {
    pub(super) fn new(store: TokenStore) -> Result<Self, Error> {
        let tokens = store.read()?;
        let (ever_made, tokens) = (tokens.is_some(), Some(tokens.unwrap_or_default().into()));
        Ok(Self { store, view: Mutex::new(View { read_at: Instant::now(), tokens, ever_made }) })
    }

    fn view(&self) -> View {
        let mut view = self.view.lock();
        if view.read_at.elapsed() >= REREAD_AFTER {
            let read = self.store.read();
            if let (Err(error), Some(_)) = (&read, &view.tokens) {
                tracing::error!("{error} Until then nobody can log in.");
            }
            view.ever_made |= !matches!(read, Ok(None));
            (view.read_at, view.tokens) = (Instant::now(), read.ok().map(|tokens| tokens.unwrap_or_default().into()));
        }
        view.clone()
    }

    fn tokens(&self) -> Result<Arc<[Token]>, Denial> {
        let message = "The gateway cannot read its tokens. The operator must mend the state folder.";
        self.view().tokens.ok_or_else(|| Denial::new(Denial::UNAVAILABLE, message))
    }

    pub(super) fn ever_made(&self) -> bool {
        self.view().ever_made
    }

    pub(super) fn has_name(&self, name: &str) -> Result<bool, Denial> {
        Ok(self.tokens()?.iter().any(|token| token.name.eq_ignore_ascii_case(name)))
    }

    pub(super) fn identify(&self, text: &str) -> Result<Identity, Denial> {
        // The time that comparing digests takes tells nothing about a token.
        let (digest, tokens) = (sha256(text), self.tokens()?);
        let Some(token) = tokens.iter().find(|token| token.sha256 == digest) else {
            return Err(Denial::new(
                "unknown_token",
                "The gateway does not know this token. Ask the operator for one.",
            ));
        };
        let (reason, message) = match token.status() {
            Status::Active => return Ok(Identity { agent: token.name.clone(), groups: token.groups.clone() }),
            Status::Expired => ("expired_token", "The token has expired. Ask the operator for a new one."),
            Status::Revoked => ("revoked_token", "The token was revoked. Ask the operator for a new one."),
        };
        Err(Denial { agent: Some(token.name.clone()), ..Denial::new(reason, message) })
    }
}

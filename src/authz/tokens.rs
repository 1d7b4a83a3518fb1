//! The gateway's own tokens. Only their digests are kept, in `tokens.json` in the state folder.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::base::caller::Caller;
use crate::base::digest::{random, sha256};
use crate::base::failure::Error;
use crate::platform;
use crate::trusted::host;

const FILE: &str = "tokens.json";
const VERSION: u32 = 1;
/// Distinguishes these from an OIDC issuer's tokens, and lets secret scanners find them.
const PREFIX: &str = "fsgate_";
/// Begins the digest of an approver's token. An fsgate that knows no approvers can still read and rewrite the file, and
/// finds no token with such a digest.
const APPROVER_MARK: &str = "approver:";
const REREAD_AFTER: Duration = Duration::from_millis(250);

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    tokens: Vec<Token>,
}

/// Revoked and expired tokens stay, so that their names remain reserved.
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

/// What a token opens. No token opens both.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    /// The MCP routes.
    Agent,
    /// The console.
    Approver,
}

/// A token that has just been made, with its text, which is stored nowhere.
pub(crate) struct Issued {
    pub text: String,
    pub token: Token,
}

pub(crate) struct Rotation {
    pub issued: Issued,
    /// When the last of the earlier tokens stops working.
    pub old_expires: Timestamp,
}

impl Issued {
    fn new(name: &str, groups: &[String], role: Role, expires: Option<Timestamp>) -> Self {
        let text = format!("{PREFIX}{}", hex::encode(random::<32>()));
        let mark = if role == Role::Approver { APPROVER_MARK } else { "" };
        let token = Token {
            name: name.to_owned(),
            groups: groups.to_vec(),
            sha256: format!("{mark}{}", sha256(&text)),
            created: now(),
            expires,
            revoked: None,
        };
        Self { text, token }
    }
}

impl Token {
    pub(crate) fn role(&self) -> Role {
        if self.sha256.starts_with(APPROVER_MARK) {
            Role::Approver
        } else {
            Role::Agent
        }
    }

    fn digest(&self) -> &str {
        self.sha256.strip_prefix(APPROVER_MARK).unwrap_or(&self.sha256)
    }

    /// When a token that is made now expires, if it lasts as long as this one was to.
    fn renewed_expiry(&self) -> Option<Timestamp> {
        let lifetime = self.expires?.duration_since(self.created);
        Some(now().checked_add(lifetime).unwrap_or(Timestamp::MAX))
    }

    /// Distinguishes it from other tokens of the same name.
    pub(crate) fn id(&self) -> &str {
        self.digest().get(..16).unwrap_or(self.digest())
    }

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

pub(crate) fn is_ours(token: &str) -> bool {
    token.starts_with(PREFIX)
}

pub(crate) fn is_reserved(name: &str) -> bool {
    [Caller::LOCAL, Caller::ANONYMOUS]
        .iter()
        .any(|reserved| reserved.eq_ignore_ascii_case(name))
}

pub(crate) struct TokenStore {
    state: PathBuf,
}

impl TokenStore {
    pub(crate) fn new(state: &Path) -> Self {
        Self {
            state: state.to_owned(),
        }
    }

    /// Every token ever made, oldest first.
    pub(crate) fn list(&self) -> Result<Vec<Token>, Error> {
        Ok(self.read()?.unwrap_or_default())
    }

    /// The agent and groups of each agent's active token. Only lints use them, so an unreadable file counts as empty.
    pub(crate) fn active(&self) -> Vec<Caller> {
        self.list()
            .into_iter()
            .flatten()
            .filter(|token| token.status() == Status::Active && token.role() == Role::Agent)
            .map(|token| Caller::on_stdio(token.name, token.groups))
            .collect()
    }

    /// Whether the token with this [`Token::id`] still lets its agent in.
    pub(crate) fn is_active(&self, id: &str) -> Result<bool, Error> {
        Ok(holds_active(&self.list()?, id))
    }

    /// `record` runs first, and if it fails no token is made.
    pub(crate) fn create(
        &self,
        name: &str,
        groups: &[String],
        role: Role,
        expires: Option<Timestamp>,
        record: impl FnOnce() -> Result<(), Error>,
    ) -> Result<Issued, Error> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "._@-".contains(c);
        if !(1..=64).contains(&name.len()) || !name.chars().all(is_plain) {
            return Err(Error::new(
                "a token's name takes 1 to 64 letters, digits and . _ @ -. Choose another.",
            ));
        }
        if is_reserved(name) {
            return Err(Error::new(format!(
                "'{name}' is the name of a caller without a token. Choose another."
            )));
        }
        let issued = Issued::new(name, groups, role, expires);
        let added = self.change(|tokens| {
            let is_free = !tokens.iter().any(|other| other.is_active_for(name));
            if is_free {
                record()?;
                tokens.push(issued.token.clone());
            }
            Ok(is_free)
        })?;
        if !added {
            return Err(Error::new(format!(
                "'{name}' has a token. To replace it, run `fsgate token rotate {name} --overlap TIME`, \
                 or `fsgate token revoke {name}` first."
            )));
        }
        Ok(issued)
    }

    /// Makes a successor to the token of `name`, and has the earlier ones expire by `overlap_end`. Without `expires`, it
    /// lasts as long as its predecessor was to. `record` runs first, and if it fails nothing changes.
    ///
    /// Returns `None` if `name` has no active token.
    pub(crate) fn rotate(
        &self,
        name: &str,
        overlap_end: Timestamp,
        expires: Option<Timestamp>,
        record: impl FnOnce(&Rotation) -> Result<(), Error>,
    ) -> Result<Option<Rotation>, Error> {
        if self.read()?.is_none() {
            return Ok(None);
        }
        let mut made = None;
        self.change(|tokens| {
            let Some(latest) = tokens.iter().rfind(|token| token.name == name) else {
                return Ok(false);
            };
            let expires = expires.or_else(|| latest.renewed_expiry());
            let issued = Issued::new(name, &latest.groups, latest.role(), expires);
            let mut old_expires = None;
            for old in tokens.iter_mut().filter(|token| token.is_active_for(name)) {
                old.expires = Some(old.expires.map_or(overlap_end, |own| own.min(overlap_end)));
                old_expires = old_expires.max(old.expires);
            }
            let Some(old_expires) = old_expires else {
                return Ok(false);
            };
            let rotation = Rotation { issued, old_expires };
            record(&rotation)?;
            tokens.push(rotation.issued.token.clone());
            made = Some(rotation);
            Ok(true)
        })?;
        Ok(made)
    }

    /// Returns whether `name` had a token that was not yet revoked.
    pub(crate) fn revoke(&self, name: &str) -> Result<bool, Error> {
        if self.read()?.is_none() {
            return Ok(false);
        }
        self.change(|tokens| {
            let mut is_revoked = false;
            for token in tokens
                .iter_mut()
                .filter(|token| token.name == name && token.revoked.is_none())
            {
                token.revoked = Some(now());
                is_revoked = true;
            }
            Ok(is_revoked)
        })
    }

    /// Saves the tokens if `edit` returns true. A lock keeps two commands from losing an edit.
    fn change(&self, edit: impl FnOnce(&mut Vec<Token>) -> Result<bool, Error>) -> Result<bool, Error> {
        let folder = host::private_folder(&self.state).map_err(|error| self.unusable(&error))?;
        let lock = platform::lockable_folder(&folder, ".").map_err(|error| self.unusable(&error))?;
        lock.lock().map_err(|error| self.unusable(&error))?;
        let mut tokens = self.list()?;
        if !edit(&mut tokens)? {
            return Ok(false);
        }
        let save = || {
            let text = serde_json::to_string_pretty(&Stored {
                version: VERSION,
                tokens,
            })? + "\n";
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
        Error::new(format!(
            "cannot use the tokens in {}: {problem}. Mend it or check --state-dir.",
            file.display()
        ))
    }
}

fn now() -> Timestamp {
    Timestamp::now()
        .round(jiff::Unit::Second)
        .unwrap_or_else(|_| Timestamp::now())
}

fn holds_active(tokens: &[Token], id: &str) -> bool {
    tokens
        .iter()
        .any(|token| token.id() == id && token.status() == Status::Active)
}

/// The token that has this text. Only digests are compared, so the time taken reveals nothing about a token.
pub(crate) fn find<'a>(tokens: &'a [Token], text: &str) -> Option<&'a Token> {
    let digest = sha256(text);
    tokens.iter().find(|token| token.digest() == digest)
}

/// A server's cached copy of the store, never older than [`REREAD_AFTER`].
pub(crate) struct Watched {
    pub store: TokenStore,
    view: Mutex<Option<View>>,
}

struct View {
    read_at: Instant,
    /// `None` while the file cannot be read.
    tokens: Option<Arc<[Token]>>,
}

impl Watched {
    pub(crate) fn new(store: TokenStore) -> Self {
        Self {
            store,
            view: Mutex::default(),
        }
    }

    /// `None` while the file cannot be read.
    pub(crate) fn tokens(&self) -> Option<Arc<[Token]>> {
        let mut view = self.view.lock();
        if view.as_ref().is_none_or(|view| view.read_at.elapsed() >= REREAD_AFTER) {
            let read = self.store.list();
            if let Err(error) = &read
                && view.as_ref().is_none_or(|view| view.tokens.is_some())
            {
                tracing::error!("{error} Until then nobody can log in.");
            }
            *view = Some(View {
                read_at: Instant::now(),
                tokens: read.ok().map(Into::into),
            });
        }
        view.as_ref()?.tokens.clone()
    }

    /// As [`TokenStore::is_active`]. A cached yes is accepted, but a no is confirmed against the file.
    pub(crate) fn is_active(&self, id: &str) -> Result<bool, Error> {
        if self.tokens().is_some_and(|tokens| holds_active(&tokens, id)) {
            Ok(true)
        } else {
            self.store.is_active(id)
        }
    }
}

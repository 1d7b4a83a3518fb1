//! Signs a message as Standard Webhooks does, and posts it. The URL is a secret, so no message here quotes it.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use sha2::Sha256;

use super::message::Message;
use crate::base::base64::from_base64;
use crate::base::digest::{random, sha256};
use crate::base::failure::Error;
use crate::gateway::http_client;
use crate::trusted::host;

/// It is no flag, since every user of the host can read a command line.
pub(crate) const NOTIFY_SECRET_VARIABLE: &str = "FSGATE_NOTIFY_SECRET";
const URL_VARIABLE: &str = "FSGATE_NOTIFY_URL";
const SECRET_FILE: &str = "notify.key";
const SECRET_PREFIX: &str = "whsec_";
const MIN_SECRET_BYTES: usize = 24;
const ATTEMPT_TIME: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(crate) struct NotifyUrl(pub String);

impl std::fmt::Debug for NotifyUrl {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("NotifyUrl(..)")
    }
}

pub(crate) struct Webhook {
    url: String,
    key: Hmac<Sha256>,
    client: ureq::Agent,
}

pub(super) struct Undelivered {
    pub cause: String,
    /// Another attempt may succeed.
    pub is_passing: bool,
    pub retry_after: Option<Duration>,
}

impl Webhook {
    /// `passed_on` are the variables that commands get.
    pub(crate) fn new(NotifyUrl(url): &NotifyUrl, state: &Path, passed_on: &[String]) -> Result<Self, Error> {
        let url = url.trim();
        let is_tls = http_client::is_tls(url)
            .ok_or_else(|| Error::new("--notify-url must be an https:// URL, or http:// on loopback."))?;
        let is_secret = |name: &&String| {
            [NOTIFY_SECRET_VARIABLE, URL_VARIABLE]
                .iter()
                .any(|secret| secret.eq_ignore_ascii_case(name))
        };
        if let Some(name) = passed_on.iter().find(is_secret) {
            return Err(Error::new(format!(
                "--exec-env {name} would let every command forge notifications. Leave that out."
            )));
        }
        Ok(Self {
            url: url.into(),
            key: signing_key(state)?,
            client: http_client::client(is_tls, ATTEMPT_TIME),
        })
    }

    /// Tells it from other webhooks, without giving its URL away.
    pub(super) fn digest(&self) -> String {
        format!("{:.16}", sha256(&self.url))
    }

    pub(super) fn post(&self, Message { id, body }: &Message) -> Result<(), Undelivered> {
        let time = Timestamp::now().as_second().to_string();
        let signature = self.key.clone().chain_update(format!("{id}.{time}.{body}")).finalize();
        let signature = format!("v1,{}", BASE64_STANDARD.encode(signature.into_bytes()));
        let request = self.client.post(&self.url).config();
        let response = request
            .max_redirects(0)
            .http_status_as_error(false)
            .build()
            .header("content-type", "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", time)
            .header("webhook-signature", signature)
            .send(body.as_bytes())
            .map_err(|error| Undelivered {
                cause: cause_of(&error),
                is_passing: true,
                retry_after: None,
            })?;
        let status = response.status();
        if status.is_success() {
            return Ok(());
        }
        let note = if status.is_redirection() {
            ", and no redirect is followed"
        } else {
            ""
        };
        let retry_after = response.headers().get("retry-after");
        Err(Undelivered {
            cause: format!("it answered {status}{note}"),
            is_passing: matches!(status.as_u16(), 408 | 429 | 500..),
            retry_after: retry_after
                .and_then(|seconds| seconds.to_str().ok()?.parse().ok())
                .map(Duration::from_secs),
        })
    }
}

/// Some of the library's own messages quote the URL.
fn cause_of(error: &ureq::Error) -> String {
    match error {
        ureq::Error::Timeout(_) => format!("it did not answer in {} s", ATTEMPT_TIME.as_secs()),
        ureq::Error::HostNotFound => "its host was not found".into(),
        ureq::Error::Io(error) if error.get_ref().is_some_and(|inner| inner.is::<rustls::Error>()) => {
            "TLS failed, perhaps as its certificate is not trusted".into()
        }
        ureq::Error::Io(error) => format!("the connection failed: {}", error.kind()),
        ureq::Error::ConnectProxyFailed(_) => "the proxy did not connect to it".into(),
        _ => "the exchange with it failed".into(),
    }
}

fn signing_key(state: &Path) -> Result<Hmac<Sha256>, Error> {
    let given = std::env::var_os(NOTIFY_SECRET_VARIABLE).filter(|text| !text.is_empty());
    let source = match given {
        Some(_) => NOTIFY_SECRET_VARIABLE.into(),
        None => state.join(SECRET_FILE).display().to_string(),
    };
    let text = given
        .map_or_else(|| stored_secret(state), |text| Ok(text.to_string_lossy().into_owned()))
        .map_err(|error| Error::new(format!("cannot use {source}: {error}. Mend it or check --state-dir.")))?;
    text.trim()
        .strip_prefix(SECRET_PREFIX)
        .and_then(from_base64)
        .filter(|key| key.len() >= MIN_SECRET_BYTES)
        .and_then(|key| Hmac::new_from_slice(&key).ok())
        .ok_or_else(|| {
            Error::new(format!(
                "{source} must hold {SECRET_PREFIX} and then {MIN_SECRET_BYTES} or more bytes in base64. Make one \
                 with: echo {SECRET_PREFIX}$(openssl rand -base64 32)"
            ))
        })
}

/// Makes it on first use.
fn stored_secret(state: &Path) -> io::Result<String> {
    let file = state.join(SECRET_FILE);
    if host::is_absent(&file) {
        let line = format!("{SECRET_PREFIX}{}\n", BASE64_STANDARD.encode(random::<32>()));
        match host::publish(&host::private_folder(state)?, SECRET_FILE, line.as_bytes()) {
            // Another server started at the same moment, and made it first.
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            published => published?,
        }
    }
    host::read_text(&file)
}

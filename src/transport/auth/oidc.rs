//! Checks an OpenID Connect issuer's JWT access tokens against its published keys.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::Uri;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Header, Validation};
use parking_lot::RwLock;
use serde::Deserialize;
use serde_json::Value;
use ureq::tls::{RootCerts, TlsConfig};

use super::identity::{Denial, Identity};
use crate::base::failure::Error;

/// Keys this old are fetched again in the background, so that withdrawn ones stop working.
const REFRESH_AFTER: Duration = Duration::from_secs(300);
/// How long keys outlive an issuer that cannot be reached.
const DISCARD_AFTER: Duration = Duration::from_secs(3600);
/// Anyone can name an unknown key, and must not make the gateway hammer the issuer.
const MIN_FETCH_INTERVAL: Duration = Duration::from_secs(1);
const MAX_FETCH_TIME: Duration = Duration::from_secs(5);
/// How far the issuer's clock may run ahead.
const CLOCK_SKEW_SECONDS: u64 = 60;

#[derive(Clone, Debug)]
pub(crate) struct OidcSettings {
    pub issuer: String,
    pub audience: String,
    pub groups_claim: String,
}

pub(super) struct Issuer {
    settings: OidcSettings,
    keys: RwLock<Option<Arc<Keys>>>,
    /// When the last fetch began. It is held during one, so that waiters share the result.
    last_fetch: Arc<tokio::sync::Mutex<Instant>>,
}

struct Keys {
    /// The issuer's own spelling of its name.
    issuer: String,
    by_id: Vec<(Option<String>, DecodingKey)>,
    fetched: Instant,
}

impl Issuer {
    pub(super) fn new(settings: &OidcSettings) -> Result<Arc<Self>, Error> {
        require_safe(&settings.issuer).map_err(|problem| Error::new(format!("--oidc-issuer: {problem}")))?;
        let issuer = Self {
            settings: settings.clone(),
            keys: RwLock::default(),
            last_fetch: Arc::new(Instant::now().into()),
        };
        // An issuer that is down must not keep out the holders of the gateway's own tokens.
        issuer.fetch();
        Ok(Arc::new(issuer))
    }

    pub(super) fn name(&self) -> String {
        self.keys
            .read()
            .as_ref()
            .map_or(&self.settings.issuer, |keys| &keys.issuer)
            .clone()
    }

    pub(super) async fn identify(self: &Arc<Self>, token: &str) -> Result<Identity, Denial> {
        let arrived = Instant::now();
        let Ok(header) = jsonwebtoken::decode_header(token) else {
            return Err(Denial::new(
                "unsigned_token",
                "The token is not a signed JWT. Ask the issuer for one.",
            ));
        };
        let claims = match self.verify(token, &header) {
            // The issuer may have begun to use a new key.
            Err(denial) if [Denial::UNAVAILABLE, "bad_signature"].contains(&denial.reason) => {
                self.refresh(arrived).await;
                self.verify(token, &header)
            }
            checked => checked,
        }?;
        if self
            .keys
            .read()
            .as_ref()
            .is_some_and(|keys| keys.fetched.elapsed() > REFRESH_AFTER)
            && self.last_fetch.try_lock().is_ok()
        {
            let this = Arc::clone(self);
            tokio::spawn(async move { this.refresh(arrived).await });
        }
        let subject = claims
            .get("sub")
            .and_then(Value::as_str)
            .filter(|subject| (1..=255).contains(&subject.len()));
        let agent = subject.ok_or_else(|| Denial::new("bad_claims", "The token's `sub` must have 1 to 255 bytes."))?;
        Ok(Identity {
            agent: agent.into(),
            groups: groups(&claims, &self.settings.groups_claim)?,
            token_id: None,
        })
    }

    fn verify(&self, token: &str, header: &Header) -> Result<Value, Denial> {
        let Some(keys) = self
            .keys
            .read()
            .clone()
            .filter(|keys| keys.fetched.elapsed() < DISCARD_AFTER)
        else {
            return Err(Denial::new(
                Denial::UNAVAILABLE,
                "The gateway cannot reach the issuer. Try again shortly.",
            ));
        };
        let mut rules = Validation::new(header.alg);
        rules.set_issuer(&[&keys.issuer]);
        rules.set_audience(&[&self.settings.audience]);
        rules.set_required_spec_claims(&["iss", "aud", "exp", "sub"]);
        // The two cancel out for `exp`, which is exact, and leave `nbf` its leeway.
        rules.leeway = CLOCK_SKEW_SECONDS;
        rules.reject_tokens_expiring_in_less_than = CLOCK_SKEW_SECONDS;
        rules.validate_nbf = true;
        let fits = |(id, key): &&(_, DecodingKey)| {
            key.family() == header.alg.family() && (header.kid.is_none() || *id == header.kid)
        };
        for (_, key) in keys.by_id.iter().filter(fits) {
            let (reason, message) = match jsonwebtoken::decode(token, key, &rules).map_err(|error| error.into_kind()) {
                Ok(decoded) => return Ok(decoded.claims),
                Err(ErrorKind::ExpiredSignature) => ("expired_token", "The token has expired. Get a new one.".into()),
                Err(ErrorKind::InvalidIssuer) => ("wrong_issuer", format!("Get a token from {}.", keys.issuer)),
                Err(ErrorKind::InvalidAudience) => (
                    "wrong_audience",
                    format!("Get a token for the audience {}.", self.settings.audience),
                ),
                Err(ErrorKind::ImmatureSignature) => ("bad_claims", "The token is not valid yet.".into()),
                Err(ErrorKind::MissingRequiredClaim(claim) | ErrorKind::InvalidClaimFormat(claim)) => {
                    ("bad_claims", format!("The token has no valid `{claim}` claim."))
                }
                Err(_) => continue,
            };
            return Err(Denial::new(reason, message));
        }
        Err(Denial::new(
            "bad_signature",
            format!("The token is not signed by a key of {}.", keys.issuer),
        ))
    }

    /// Returns once a fetch that began after `since` has ended.
    async fn refresh(self: &Arc<Self>, since: Instant) {
        let mut began = Arc::clone(&self.last_fetch).lock_owned().await;
        if *began <= since {
            tokio::time::sleep(MIN_FETCH_INTERVAL.saturating_sub(began.elapsed())).await;
            let this = Arc::clone(self);
            // The lock goes along, so that a caller who hangs up does not free it early.
            let fetch = move || {
                *began = Instant::now();
                this.fetch();
            };
            let _ = tokio::task::spawn_blocking(fetch).await;
        }
    }

    fn fetch(&self) {
        match fetch_keys(&self.settings.issuer) {
            Ok(keys) => *self.keys.write() = Some(Arc::new(keys)),
            Err(problem) => tracing::error!("cannot get the OIDC issuer's keys: {problem}. Check --oidc-issuer."),
        }
    }
}

/// A group that went missing could lift a `forbid`, so a token whose claim cannot be read is refused.
fn groups(claims: &Value, claim: &str) -> Result<Vec<String>, Denial> {
    let nested = || claim.split('.').try_fold(claims, |object, key| object.get(key));
    // Entra ID marks a list that is too long for the token in one of these two ways.
    let is_elsewhere = claims
        .get("_claim_names")
        .is_some_and(|names| names.get(claim).is_some());
    let is_left_out = claims
        .get("hasgroups")
        .is_some_and(|mark| mark != false && mark != "false");
    match claims.get(claim).or_else(nested) {
        _ if is_left_out => {
            let message = "The token has `hasgroups`, so groups are left out of it. Have the issuer send them all.";
            return Err(Denial::new("bad_claims", message));
        }
        _ if is_elsewhere => None,
        None | Some(Value::Null) => Some(Vec::new()),
        Some(Value::String(group)) => Some(vec![group.clone()]),
        Some(list) => Vec::deserialize(list).ok(),
    }
    .ok_or_else(|| {
        Denial::new(
            "bad_claims",
            format!("The token itself must hold `{claim}`, as a list of names."),
        )
    })
}

fn fetch_keys(issuer: &str) -> Result<Keys, String> {
    #[derive(Deserialize)]
    struct Discovery {
        issuer: String,
        jwks_uri: String,
    }
    #[derive(Deserialize)]
    struct KeySet {
        keys: Vec<Value>,
    }
    let base = issuer.trim_end_matches('/');
    let discovery: Discovery = get_json(&format!("{base}/.well-known/openid-configuration"))?;
    if discovery.issuer.trim_end_matches('/') != base {
        return Err(format!("{issuer} calls itself {:?}", discovery.issuer));
    }
    // One key of an unknown kind must not spoil the rest. HMAC keys are skipped: anyone who can fetch one can sign with it.
    let usable = |key: Value| {
        let key: Jwk = serde_json::from_value(key).ok()?;
        let signs = matches!(key.common.public_key_use, None | Some(PublicKeyUse::Signature));
        let decoding = DecodingKey::from_jwk(&key).ok()?;
        (signs && decoding.family() != AlgorithmFamily::Hmac).then_some((key.common.key_id, decoding))
    };
    let by_id = get_json::<KeySet>(&discovery.jwks_uri)?
        .keys
        .into_iter()
        .filter_map(usable)
        .collect();
    Ok(Keys {
        issuer: discovery.issuer,
        by_id,
        fetched: Instant::now(),
    })
}

fn get_json<T: serde::de::DeserializeOwned>(url: &str) -> Result<T, String> {
    let is_tls = require_safe(url)?;
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(provider);
    let config = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .timeout_global(Some(MAX_FETCH_TIME));
    // Plain HTTP is safe only while it stays on this host.
    let config = if is_tls {
        config.https_only(true)
    } else {
        config.max_redirects(0).proxy(None)
    };
    let body = config
        .build()
        .new_agent()
        .get(url)
        .call()
        .and_then(|mut reply| reply.body_mut().read_to_vec());
    serde_json::from_slice(&body.map_err(|error| format!("{url}: {error}"))?).map_err(|error| format!("{url}: {error}"))
}

/// Keys fetched in the clear could be anyone's. Returns whether `url` is HTTPS.
fn require_safe(url: &str) -> Result<bool, String> {
    let uri: Uri = url.parse().unwrap_or_default();
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    match uri.scheme_str() {
        Some("https") => Ok(true),
        Some("http") if is_loopback => Ok(false),
        _ => Err(format!("{url:?} must be an https:// URL, or http:// on loopback")),
    }
}

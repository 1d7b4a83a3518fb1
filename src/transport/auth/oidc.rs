//! Checks an OpenID Connect or OAuth issuer's JWT access tokens against its published keys.

use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, Header, Validation};
use parking_lot::RwLock;
use serde::Deserialize;
use serde_json::Value;

use super::discovery::{discover, get_json, require_safe};
use super::identity::{Denial, Identity};
use crate::authz::tokens::Role;
use crate::base::failure::Error;

/// Keys this old are fetched again in the background, so that withdrawn ones stop working.
const REFRESH_AFTER: Duration = Duration::from_secs(300);
/// How long keys outlive an issuer that cannot be reached.
const DISCARD_AFTER: Duration = Duration::from_secs(3600);
/// Anyone can name an unknown key, and must not make the gateway hammer the issuer.
const MIN_FETCH_INTERVAL: Duration = Duration::from_secs(1);
/// How far the issuer's clock may run ahead.
const CLOCK_SKEW_SECONDS: u64 = 60;

#[derive(Clone, Debug)]
pub(crate) struct OidcSettings {
    pub issuer: String,
    pub audience: String,
    pub groups_claim: String,
    /// A token with one of these groups is an approver's, and no agent's.
    pub approver_groups: Vec<String>,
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
        let header = jsonwebtoken::decode_header(token).map_err(|_| unreadable_header(token))?;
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
        let groups = groups(&claims, &self.settings.groups_claim)?;
        let is_approver = groups.iter().any(|group| self.settings.approver_groups.contains(group));
        Ok(Identity {
            agent: agent.into(),
            groups,
            role: if is_approver { Role::Approver } else { Role::Agent },
            token_id: None,
            jwt_expires: expiry(&claims),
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
            format!(
                "The token is not signed by any {:?} key of {}.",
                header.alg, keys.issuer
            ),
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

/// A token is accepted to the end of the second that `exp` names. `None` if that is beyond any calendar.
fn expiry(claims: &Value) -> Option<Timestamp> {
    let seconds = claims.get("exp")?.as_f64()?.round() + 1.0;
    Timestamp::UNIX_EPOCH
        .checked_add(Duration::try_from_secs_f64(seconds).ok()?)
        .ok()
}

fn unreadable_header(token: &str) -> Denial {
    let Some(algorithm) = unknown_algorithm(token) else {
        return Denial::new(
            "unsigned_token",
            "The token is not a signed JWT. Ask the issuer for one.",
        );
    };
    let message = format!(
        "The token uses the algorithm {algorithm}, which the gateway lacks. Have the issuer sign with \
         RS256, RS384, RS512, PS256, PS384, PS512, ES256, ES384 or EdDSA."
    );
    Denial::new("unsupported_algorithm", message)
}

/// The `alg` of the token's header, if it looks like an algorithm's name, and so is safe to repeat.
fn unknown_algorithm(token: &str) -> Option<String> {
    let (header, _) = token.split_once('.')?;
    let header: Value = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(header).ok()?).ok()?;
    let name = header.get("alg")?.as_str()?;
    let is_name = (1..=24).contains(&name.len())
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-+_".contains(&byte));
    (is_name && !name.eq_ignore_ascii_case("none") && name.parse::<Algorithm>().is_err()).then(|| name.into())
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
    struct KeySet {
        keys: Vec<Value>,
    }
    let metadata = discover(issuer)?;
    // One key of an unknown kind must not spoil the rest. HMAC keys are skipped: anyone who can fetch one can sign with it.
    let usable = |key: Value| {
        let key: Jwk = serde_json::from_value(key).ok()?;
        let signs = matches!(key.common.public_key_use, None | Some(PublicKeyUse::Signature));
        let decoding = DecodingKey::from_jwk(&key).ok()?;
        (signs && decoding.family() != AlgorithmFamily::Hmac).then_some((key.common.key_id, decoding))
    };
    let by_id = get_json::<KeySet>(&metadata.jwks_uri)?
        .keys
        .into_iter()
        .filter_map(usable)
        .collect();
    Ok(Keys {
        issuer: metadata.issuer,
        by_id,
        fetched: Instant::now(),
    })
}

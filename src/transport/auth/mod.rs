//! Authentication over HTTP, by the gateway's own tokens or an OpenID Connect issuer's. It reads the token store and
//! fetches the issuer's keys.

mod discovery;
mod identity;
mod logins;
mod oidc;

pub(super) use identity::{Denial, Identity};
pub(super) use logins::{Logins, until_expired};
pub(crate) use oidc::OidcSettings;

//! Authentication over HTTP, by the gateway's own tokens or an OpenID Connect issuer's. It reads the token store and
//! fetches the issuer's keys.

mod discovery;
mod identity;
mod logins;
mod oidc;

pub(super) use identity::Denial;
pub(super) use logins::Logins;
pub(crate) use oidc::OidcSettings;

//! The hosts that no policy can open.

use crate::base::addresses::{AddressKind, is_loopback_name};
use crate::base::failure::{Code, Failure, Outcome};
use crate::policy::Connection;

pub(crate) fn link_local(host: &str) -> Failure {
    let message = format!("{host} is at a link-local or cloud metadata address, which no policy lets a command reach.");
    Code::PolicyDenied.because("link_local", message)
}

/// Refuses what is never put to the policy.
pub(super) fn require_reachable(Connection { host, port, .. }: &Connection) -> Outcome<()> {
    if AddressKind::of_name(host) == AddressKind::LinkLocal {
        return Err(link_local(host));
    }
    if is_loopback_name(host) {
        let message = format!(
            "{host} is your commands' own loopback, which they reach without the proxy and without 'hosts'. The user's \
             machine is host.fsgate.internal:{port}."
        );
        return Err(Code::PolicyDenied.because("own_loopback", message));
    }
    Ok(())
}

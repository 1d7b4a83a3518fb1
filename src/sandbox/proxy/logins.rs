//! The credentials of one running command: the stand-ins that it gets, and the values that only the proxy has.

use super::credentials::{Credential, Source};
use super::state::Proxy;
use super::substitution::Swap;
use crate::base::digest::sha256;
use crate::base::failure::{Code, Outcome};
use crate::base::hosts::Hosts;
use crate::sandbox::toolchains::Toolchains;
use crate::workspace::CommandPermit;

pub(in crate::trusted::sandbox) struct Logins(pub(super) Vec<Login>);

pub(super) struct Login {
    pub credential: Credential,
    pub secret: Swap,
    /// It is put into requests, but is no secret, and so stays in responses.
    pub user: Option<Swap>,
}

impl Logins {
    pub(in crate::trusted::sandbox) fn of(
        permit: &CommandPermit,
        proxy: &Proxy,
        toolchains: &Toolchains,
    ) -> Outcome<Self> {
        let login = |name: &str| {
            let credential = proxy.credential(name)?;
            let value = match (&credential.source, toolchains.path.look_up("git", permit.access)) {
                (Source::Git, Some(git)) => credential.value_from_helper(&git, permit.control()),
                (Source::Git, None) => Err("git is not on the gateway's PATH".into()),
                _ => credential.stored_value(),
            };
            let value = value.map_err(|problem| {
                let message = format!("The command did not run, as the credential {name} has no value: {problem}.");
                Code::Io.because("credential_unavailable", message)
            })?;
            // It is the same in every command, since programs store it. It is of no use outside the proxy.
            let swap = |role: &str, value| Swap {
                stand_in: format!("fsgate-stand-in-{:.16}", sha256(format!("{role} {name}"))),
                value,
            };
            Ok(Login {
                secret: swap("secret", value.secret),
                user: value.user.map(|user| swap("user", user)),
                credential,
            })
        };
        let names = permit.network.credentials.iter().map(|(name, _)| name.as_str());
        names.map(login).collect::<Outcome<_>>().map(Self)
    }

    pub(super) fn for_host(&self, host: &Hosts) -> Vec<&Login> {
        self.0.iter().filter(|login| login.credential.is_for(host)).collect()
    }
}

impl Login {
    pub(super) fn swaps(&self) -> impl Iterator<Item = &Swap> {
        self.user.iter().chain([&self.secret])
    }
}

//! The proxy, which is a command's only way out of its network namespace. It opens every socket that a command gets.
//!
//! | Step | Files |
//! |---|---|
//! | Before the command runs | `request` reads its arguments, `credentials` and `logins` find the values, `clients` sets up its programs |
//! | A connection arrives | `listener` finds its command with `sockets`, and `serve` takes it on that command's thread |
//! | It is decided | `gate`, which also resolves the name and connects through `upstream`. `connected` counts the bytes |
//! | Bytes flow | `tunnel` for CONNECT, `relay` and `messages` for HTTP, `publish` and `inside` for the other direction |
//! | A credential travels | `tls` opens the connection, `signing` has each request decided, `substitution` swaps the value |

mod clients;
mod connected;
mod credentials;
mod gate;
mod inside;
mod listener;
mod logins;
pub(in crate::trusted) mod messages;
mod publish;
mod relay;
mod request;
mod serve;
mod signing;
mod sockets;
mod state;
mod stream;
pub(in crate::trusted) mod substitution;
mod tls;
mod tunnel;
mod upstream;

pub(super) use clients::{ClientSettings, NO_PROXY, PROXY_ADDRESS, SYSTEM_BUNDLES};
pub(in crate::trusted) use credentials::Credential;
pub(super) use gate::Gate;
pub(super) use listener::Listener;
pub(super) use logins::Logins;
pub(crate) use request::NetworkArguments;
pub(super) use serve::WayOut;
pub(super) use state::Proxy;
pub(super) use tls::Trust;

//! Has each connection of one command decided and recorded, and then opens it. A [`Route`] comes only from here.

use std::cell::RefCell;
use std::collections::HashSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper_util::client::proxy::matcher::Intercept;
use parking_lot::Mutex;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::connected::Connected;
use super::inside::Inside;
use super::logins::Logins;
use super::sockets::is_fsgates_own;
use super::state::{HeldBack, Proxy};
use super::tls::Trust;
use super::upstream;
use crate::approval::RECHECK_INTERVAL;
use crate::authz::{Admission, Rejection, link_local};
use crate::base::addresses::AddressKind;
use crate::base::digest::sha256;
use crate::base::failure::Code;
use crate::base::hosts::{HOST_LOOPBACK, Hosts};
use crate::policy::Connection;
use crate::sandbox::session::Session;
use crate::workspace::CommandPermit;

const MAX_CONNECT_TIME: Duration = Duration::from_secs(30);
/// Behind a proxy, a resolver often has no answer for outside names, and takes long to say so.
const MAX_LOOKUP_BEHIND_PROXY: Duration = Duration::from_secs(2);

pub(in crate::trusted::sandbox) struct Gate<'a> {
    pub(super) permit: &'a CommandPermit<'a>,
    pub(super) proxy: &'a Proxy,
    pub(super) logins: Logins,
    pub(super) trust: Trust,
    pub(super) inside: Inside,
    /// Cancelled once no process of the command is left.
    pub(super) ended: CancellationToken,
    /// The names that only the operator's proxy can resolve.
    unresolved: Mutex<HashSet<String>>,
}

/// A host that the command may reach, and the way there.
#[derive(Clone)]
pub(super) struct Route {
    pub admission: Admission,
    pub host: Hosts,
    /// It carries HTTP in the clear, which the operator's proxy takes without a tunnel.
    pub is_plain: bool,
    pub via: Option<Intercept>,
    /// Those that were decided. The name is not resolved again.
    addresses: Vec<SocketAddr>,
}

/// A connection that did not go through, and is on record as such.
pub(in crate::trusted) struct Refused {
    pub is_denial: bool,
    pub message: String,
}

/// What one connection of the command is using: its host, and the credentials of its latest request.
pub(super) type InUse = RefCell<Vec<Admission>>;

impl<'a> Gate<'a> {
    pub(in crate::trusted::sandbox) fn new(
        permit: &'a CommandPermit<'a>,
        proxy: &'a Proxy,
        logins: Logins,
        trust: Trust,
        session: Arc<Session>,
    ) -> Self {
        Self {
            permit,
            proxy,
            logins,
            trust,
            inside: Inside::new(session),
            ended: CancellationToken::new(),
            unresolved: Mutex::default(),
        }
    }

    pub(super) fn admit(&self, connection: Connection) -> Result<Admission, Refused> {
        self.permit
            .admit(connection)
            .map_err(|rejection| self.refuse(rejection))
    }

    /// Nothing is resolved for a name that is not allowed, since the query itself would carry it out.
    pub(super) async fn route(&self, host: Hosts, is_plain: bool) -> Result<Route, Refused> {
        let mut admission = self.admit(Connection::to(&host))?;
        let port = admission.connection().port;
        let url = format!("{}://{host}/", if is_plain { "http" } else { "https" });
        let url = url.parse().ok().filter(|_| host.name != HOST_LOOPBACK);
        let via = url.and_then(|url| self.proxy.upstream.intercept(&url));
        let mut addresses = match via {
            Some(_) => self.resolve_if_possible(&host.name, port).await,
            None => upstream::resolve(&host.name, port).await.map_err(|error| {
                self.refuse(admission.failed("no_such_host", format!("{} cannot be resolved: {error}.", host.name)))
            })?,
        };
        match AddressKind::of_usable(&mut addresses) {
            AddressKind::LinkLocal => return Err(self.refuse(admission.denied(link_local(&host.name)))),
            AddressKind::Private => {
                admission = self.admit(Connection {
                    private: true,
                    ..Connection::to(&host)
                })?;
            }
            AddressKind::Public => {}
        }
        let candidates = addresses.clone();
        let is_own = spawn_blocking(move || {
            candidates
                .into_iter()
                .any(|address| is_fsgates_own(address).unwrap_or(true))
        });
        if is_own.await.unwrap_or(true) {
            let message = format!("{host} is one of fsgate's own ports, which no policy lets a command reach.");
            return Err(self.refuse(admission.denied(Code::PolicyDenied.because("own_port", message))));
        }
        Ok(Route {
            admission,
            host,
            is_plain,
            via,
            addresses,
        })
    }

    /// The operator's proxy is given the name, by which it may filter. The addresses only tell whether that is private.
    async fn resolve_if_possible(&self, name: &str, port: u16) -> Vec<SocketAddr> {
        if self.unresolved.lock().contains(name) {
            return Vec::new();
        }
        let resolved = timeout(MAX_LOOKUP_BEHIND_PROXY, upstream::resolve(name, port)).await;
        resolved.ok().and_then(Result::ok).unwrap_or_else(|| {
            self.unresolved.lock().insert(name.into());
            Vec::new()
        })
    }

    pub(super) async fn connect(&self, route: &Route) -> Result<Connected, Refused> {
        let open = async {
            let Some(proxy) = &route.via else {
                return upstream::connect(&route.addresses).await;
            };
            let stream = upstream::connect_to_proxy(proxy, &self.trust).await?;
            match route.is_plain {
                true => Ok(stream),
                false => upstream::tunnel_through(proxy, stream, &route.host).await,
            }
        };
        let opened = timeout(MAX_CONNECT_TIME, open)
            .await
            .unwrap_or_else(|late| Err(late.into()));
        let connected = |stream| Connected::new(stream, self.permit.traffic(), route.admission.traffic());
        opened.map(connected).map_err(|error| {
            let way = if route.via.is_some() {
                " through the operator's proxy"
            } else {
                ""
            };
            let message = format!("{} cannot be reached{way}: {error}.", route.host);
            self.refuse(route.admission.failed("unreachable", message))
        })
    }

    pub(super) fn refuse(&self, rejection: Box<Rejection>) -> Refused {
        let Rejection { traffic, message } = *rejection;
        let connection = &traffic.connection;
        let was_unforeseen = connection.private || connection.method.is_some();
        if traffic.lacks_approval() && was_unforeseen {
            self.proxy.hold_back(HeldBack {
                agent: self.permit.agent().into(),
                line: sha256(&self.permit.line),
                connection: connection.clone(),
            });
        }
        let is_denial = !traffic.is_unreachable();
        self.permit.traffic().add(traffic, message.clone());
        Refused { is_denial, message }
    }

    /// Returns once any of `in_use` may no longer go on.
    pub(super) async fn until_withdrawn(&self, in_use: &InUse) {
        let authorizer = self.permit.access.authorizer;
        loop {
            sleep(RECHECK_INTERVAL).await;
            let checked = in_use
                .borrow()
                .iter()
                .try_for_each(|admission| authorizer.require_still_admitted(admission));
            if let Err(rejection) = checked {
                self.refuse(rejection);
                return;
            }
        }
    }
}

//! Tells the solver what holds for every real caller, and reads a caller out of its answer.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use cedar_policy::EntityId;
use cedar_policy_symcc::term::Term;
use cedar_policy_symcc::term_factory as terms;
use jiff::Timestamp;

use super::check::Attribute;
use super::circuit::{Bit, Input, Values};
use super::connections::ConnectionTexts;
use super::encode::Encoder;
use crate::base::caller::Caller;
use crate::base::failure::Error;
use crate::policy::{Connection, DecisionContext, Policy};

/// What holds for every real request. The gateway never gives an IPv4 peer in its IPv6 form. Asking for a credential
/// before a command runs permits nothing by itself, so only the requests that carry one count.
const INVARIANTS: &str = r#"
    ["stdio", "http", "sse"].contains(context.transport) &&
    context.time >= datetime("1970-01-01") && context.time < datetime("9999-12-01") &&
    !(context has ip && (context.transport == "stdio" || context.ip.isInRange(ip("::ffff:0:0/96")))) &&
    (context has host) == (context has port) && (context has host) == (context has private) &&
    (context has credential) == (context has method) && (context has credential) == (context has url_path) &&
    (context has host || !(context has credential)) &&
    !(context has port && (context.port < 1 || context.port > 65535)) &&
    (!context.publish || (context has private && context.private && !(context has credential)))"#;

pub(super) struct Callers {
    /// True for every real request.
    pub is_real: Bit,
    /// The time, the IPv4 address, the IPv6 address and the port.
    pub numbers: [Term; 4],
    agents: Vec<(String, Bit)>,
    groups: Vec<(String, Bit)>,
    transports: Vec<(&'static str, Bit)>,
    has_ip: Bit,
    is_v4: Bit,
    undoable: Bit,
    pub for_command: Bit,
    has_host: Bit,
    is_private: Bit,
    pub publish: Bit,
    has_credential: Bit,
}

impl Callers {
    pub(super) fn new(encoder: &mut Encoder, policies: [&Policy; 2]) -> Result<Self, Error> {
        let mut named = |kind: &str| -> Result<Vec<(String, Bit)>, Error> {
            let names: BTreeSet<String> = policies
                .iter()
                .flat_map(|policy| &policy.rules)
                .flat_map(|rule| rule.entity_ids(kind))
                .collect();
            let mut is =
                |name: &str| encoder.condition(&format!("principal in {kind}::\"{}\"", EntityId::new(name).escaped()));
            names.iter().map(|name| Ok((name.clone(), is(name)?))).collect()
        };
        let agents = named("Agent")?;
        let groups = named("Group")?;
        let transport = |name| Ok((name, encoder.condition(&format!("context.transport == \"{name}\""))?));
        let transports = Caller::TRANSPORTS
            .into_iter()
            .map(transport)
            .collect::<Result<_, Error>>()?;
        let invariants = encoder.condition(INVARIANTS)?;
        let has_ip = encoder.condition("context has ip")?;
        let has_host = encoder.condition("context has host")?;
        let is_private = encoder.condition("context has private && context.private")?;
        let publish = encoder.condition("context.publish")?;
        let has_credential = encoder.condition("context has credential")?;

        let context = |name: &str| terms::record_get(encoder.symbols.request.context.clone(), &name.into());
        let ip = terms::option_get(context("ip"));
        let mut input = |term| encoder.circuit.input(Input::Term(term));
        let undoable = input(context("undoable"));
        let for_command = input(context("for_command"));
        let is_v4 = input(terms::ext_ipaddr_is_v4(ip.clone()));
        let [is_v4_host, is_v6_host] = [terms::ext_ipaddr_prefix_v4, terms::ext_ipaddr_prefix_v6]
            .map(|prefix| input(terms::is_none(prefix(ip.clone()))));
        let is_host = encoder.circuit.choose(is_v4, is_v4_host, is_v6_host);
        let is_no_range = encoder.circuit.or(!has_ip, is_host);
        Ok(Self {
            is_real: encoder.circuit.and(invariants, is_no_range),
            numbers: [
                terms::ext_datetime_val(context("time")),
                terms::ext_ipaddr_addr_v4(ip.clone()),
                terms::ext_ipaddr_addr_v6(ip),
                terms::option_get(context("port")),
            ],
            agents,
            groups,
            transports,
            has_ip,
            is_v4,
            undoable,
            for_command,
            has_host,
            is_private,
            publish,
            has_credential,
        })
    }

    /// The bits whose values [`Self::read`] and [`Self::context`] need.
    pub(super) fn bits(&self) -> impl Iterator<Item = Bit> {
        self.agents
            .iter()
            .chain(&self.groups)
            .map(|(_, bit)| *bit)
            .chain(self.transports.iter().map(|(_, bit)| *bit))
            .chain([self.has_ip, self.is_v4, self.undoable, self.for_command])
            .chain([self.has_host, self.is_private, self.publish, self.has_credential])
    }

    pub(super) fn context(&self, values: &Values, numbers: &[u128], texts: &ConnectionTexts) -> DecisionContext {
        let of_request = |attribute| {
            texts
                .get(&attribute)
                .filter(|_| values.of(self.has_credential))
                .cloned()
        };
        let connection = || {
            Some(Connection {
                host: texts
                    .get(&Attribute::Host)
                    .filter(|_| values.of(self.has_host))?
                    .clone(),
                port: u16::try_from(*numbers.last()?).ok()?,
                private: values.of(self.is_private),
                publish: values.of(self.publish),
                credential: of_request(Attribute::Credential),
                method: of_request(Attribute::Method),
                url_path: of_request(Attribute::UrlPath),
            })
        };
        DecisionContext {
            undoable: values.of(self.undoable),
            for_command: values.of(self.for_command),
            connection: connection().map(Into::into),
        }
    }

    pub(super) fn read(&self, values: &Values, numbers: &[u128]) -> Option<(Caller, Timestamp)> {
        let &[time, v4, v6, _] = numbers else { return None };
        let true_names = |names: &[(String, Bit)]| -> Vec<String> {
            names
                .iter()
                .filter(|(_, bit)| values.of(*bit))
                .map(|(name, _)| name.clone())
                .collect()
        };
        // If the agent is none that the rules name, any other name will do.
        let agent = true_names(&self.agents).pop().or_else(|| {
            (1..=self.agents.len() + 1)
                .map(|number| format!("agent-{number}"))
                .find(|name| self.agents.iter().all(|(named, _)| named != name))
        })?;
        let address: IpAddr = match values.of(self.is_v4) {
            true => Ipv4Addr::from_bits(v4.try_into().ok()?).into(),
            false => Ipv6Addr::from_bits(v6).into(),
        };
        let caller = Caller {
            agent,
            groups: true_names(&self.groups),
            transport: self.transports.iter().find(|(_, bit)| values.of(*bit))?.0,
            peer: values.of(self.has_ip).then_some(address),
            token_id: None,
        };
        Some((caller, Timestamp::from_millisecond(time.try_into().ok()?).ok()?))
    }
}

//! Tells the solver what holds for every real caller, and reads a caller out of its answer.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use cedar_policy::EntityId;
use cedar_policy_symcc::term::Term;
use cedar_policy_symcc::term_factory as terms;
use jiff::Timestamp;

use super::circuit::{Bit, Input, Values};
use super::encode::Encoder;
use crate::base::caller::Caller;
use crate::base::failure::Error;
use crate::policy::{DecisionContext, Policy};

/// What holds for every real request. The gateway never gives an IPv4 peer in its IPv6 form.
const INVARIANTS: &str = r#"
    ["stdio", "http", "sse"].contains(context.transport) &&
    context.time >= datetime("1970-01-01") && context.time < datetime("9999-12-01") &&
    !(context has ip && (context.transport == "stdio" || context.ip.isInRange(ip("::ffff:0:0/96"))))"#;

pub(super) struct Callers {
    /// True for every real request.
    pub is_real: Bit,
    /// The time, the IPv4 address and the IPv6 address.
    pub numbers: [Term; 3],
    agents: Vec<(String, Bit)>,
    groups: Vec<(String, Bit)>,
    transports: Vec<(&'static str, Bit)>,
    has_ip: Bit,
    is_v4: Bit,
    undoable: Bit,
    pub for_command: Bit,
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
            ],
            agents,
            groups,
            transports,
            has_ip,
            is_v4,
            undoable,
            for_command,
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
    }

    pub(super) fn context(&self, values: &Values) -> DecisionContext {
        DecisionContext {
            undoable: values.of(self.undoable),
            for_command: values.of(self.for_command),
        }
    }

    pub(super) fn read(&self, values: &Values, numbers: &[u128]) -> Option<(Caller, Timestamp)> {
        let &[time, v4, v6] = numbers else { return None };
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

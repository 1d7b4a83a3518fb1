//! What the solver is told of real callers, and how one is read out of its answer.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use cedar_policy::EntityId;
use cedar_policy_symcc::term::Term;
use cedar_policy_symcc::term_factory as terms;
use jiff::Timestamp;

use super::circuit::{Bit, Input, Values};
use super::encode::{Encoder, nodes};
use crate::base::caller::Caller;
use crate::base::failure::Error;
use crate::policy::Policy;

/// An IPv4 peer is never shown in IPv6 form.
const FACTS: &str = r#"
    ["stdio", "http", "sse"].contains(context.transport) &&
    context.time >= datetime("1970-01-01") && context.time < datetime("9999-12-01") &&
    !(context has ip && (context.transport == "stdio" || context.ip.isInRange(ip("::ffff:0:0/96"))))"#;

pub(super) struct Callers {
    /// True of every real request.
    pub info: Bit,
    /// The time, and the address in each of its two forms.
    pub numbers: [Term; 3],
    agents: Vec<(String, Bit)>,
    groups: Vec<(String, Bit)>,
    transports: Vec<(&'static str, Bit)>,
    has_ip: Bit,
    is_v4: Bit,
    undoable: Bit,
}

impl Callers {
    pub(super) fn new(encoder: &mut Encoder, policies: [&Policy; 2]) -> Result<Self, Error> {
        let rules = policies.iter().flat_map(|policy| policy.set.policies());
        let rules: Vec<_> = rules.filter_map(|rule| rule.to_json().ok()).collect();
        let mut named = |kind: &str| -> Result<Vec<(String, Bit)>, Error> {
            let literals = rules.iter().flat_map(nodes).filter(|node| node["type"] == kind);
            let names: BTreeSet<&str> = literals.filter_map(|node| node["id"].as_str()).collect();
            let mut is =
                |name| encoder.condition(&format!("principal in {kind}::\"{}\"", EntityId::new(name).escaped()));
            names.into_iter().map(|name| Ok((name.to_owned(), is(name)?))).collect()
        };
        let agents = named("Agent")?;
        let groups = named("Group")?;
        let transport = |name| Ok((name, encoder.condition(&format!("context.transport == \"{name}\""))?));
        let transports = Caller::TRANSPORTS
            .into_iter()
            .map(transport)
            .collect::<Result<_, Error>>()?;
        let info = encoder.condition(FACTS)?;
        let has_ip = encoder.condition("context has ip")?;

        let context = |name: &str| terms::record_get(encoder.symbols.request.context.clone(), &name.into());
        let time = terms::ext_datetime_val(context("time"));
        let ip = terms::option_get(context("ip"));
        let undoable = context("undoable");
        let mut input = |term| encoder.circuit.input(Input::Term(term));
        let undoable = input(undoable);
        let is_v4 = input(terms::ext_ipaddr_is_v4(ip.clone()));
        let [is_v4_host, is_v6_host] = [terms::ext_ipaddr_prefix_v4, terms::ext_ipaddr_prefix_v6]
            .map(|prefix| input(terms::is_none(prefix(ip.clone()))));
        let is_host = encoder.circuit.choose(is_v4, is_v4_host, is_v6_host);
        let is_no_range = encoder.circuit.or(!has_ip, is_host);
        let numbers = [
            time,
            terms::ext_ipaddr_addr_v4(ip.clone()),
            terms::ext_ipaddr_addr_v6(ip),
        ];
        Ok(Self {
            info: encoder.circuit.and(info, is_no_range),
            numbers,
            agents,
            groups,
            transports,
            has_ip,
            is_v4,
            undoable,
        })
    }

    /// What [`Self::read`] needs the values of.
    pub(super) fn bits(&self) -> impl Iterator<Item = Bit> {
        let names = self.agents.iter().chain(&self.groups).map(|(_, bit)| *bit);
        names
            .chain(self.transports.iter().map(|(_, bit)| *bit))
            .chain([self.has_ip, self.is_v4, self.undoable])
    }

    pub(super) fn read(&self, values: &Values, numbers: &[u128]) -> Option<(Caller, Timestamp)> {
        let &[time, v4, v6] = numbers else { return None };
        let true_ones = |names: &[(String, Bit)]| -> Vec<String> {
            names
                .iter()
                .filter(|(_, bit)| values.of(*bit))
                .map(|(name, _)| name.clone())
                .collect()
        };
        let unnamed = (1..=self.agents.len() + 1).map(|number| format!("agent-{number}"));
        let agent = true_ones(&self.agents).pop().or_else(|| {
            unnamed
                .into_iter()
                .find(|name| self.agents.iter().all(|(named, _)| named != name))
        })?;
        let address: IpAddr = match values.of(self.is_v4) {
            true => Ipv4Addr::from_bits(v4.try_into().ok()?).into(),
            false => Ipv6Addr::from_bits(v6).into(),
        };
        let caller = Caller {
            agent,
            groups: true_ones(&self.groups),
            transport: self.transports.iter().find(|(_, bit)| values.of(*bit))?.0,
            peer: values.of(self.has_ip).then_some(address),
            token_id: None,
            undoable: values.of(self.undoable),
        };
        Some((caller, Timestamp::from_millisecond(time.try_into().ok()?).ok()?))
    }
}

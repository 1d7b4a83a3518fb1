//! Warns of a rule that names an agent or a group that nobody is. A `forbid` on one holds nobody back.

use std::collections::BTreeSet;

use super::nearest;
use crate::base::caller::Caller;
use crate::policy::finding::Finding;
use crate::policy::load::Written;

/// Without any token there is nothing to compare with: names then come from flags or an issuer.
pub(super) fn unknown(rule: &Written, given: &Caller, tokens: &[Caller]) -> Vec<Finding> {
    if tokens.is_empty() {
        return Vec::new();
    }
    let agents = tokens.iter().map(|token| token.agent.as_str());
    let agents: Vec<&str> = agents.chain([&given.agent, Caller::LOCAL, Caller::ANONYMOUS]).collect();
    let groups = tokens.iter().flat_map(|token| &token.groups).chain(&given.groups);
    let groups: Vec<&str> = groups.map(String::as_str).collect();
    let mut findings = Vec::new();
    for (kind, known) in [("Agent", agents), ("Group", groups)] {
        for name in BTreeSet::from_iter(rule.names(kind))
            .iter()
            .filter(|name| !known.contains(&name.as_str()))
        {
            let problem = format!("names the {} {name:?}, which no token has", kind.to_lowercase());
            let mend = nearest(name, &known).unwrap_or_else(|| "see `fsgate token list`".into());
            findings.push(rule.warn(
                "unknown-principal",
                rule.find(&format!("{name:?}"), kind),
                &problem,
                &mend,
            ));
        }
    }
    findings
}

//! Warns of a rule that names an agent or a group that no token has. A `forbid` on such a name restricts nobody.

use crate::base::caller::Caller;
use crate::policy::finding::Finding;
use crate::policy::parsed::ParsedRule;
use crate::policy::suggest::did_you_mean;

/// Finds nothing if there are no tokens, since the names then come from flags or from an OIDC issuer.
pub(super) fn unknown(rule: &ParsedRule, given: &Caller, token_holders: &[Caller]) -> Vec<Finding> {
    if token_holders.is_empty() {
        return Vec::new();
    }
    let callers = || token_holders.iter().chain([given]);
    let agents: Vec<&str> = callers()
        .map(|caller| caller.agent.as_str())
        .chain([Caller::LOCAL, Caller::ANONYMOUS])
        .collect();
    let groups: Vec<&str> = callers()
        .flat_map(|caller| &caller.groups)
        .map(String::as_str)
        .collect();
    let mut findings = Vec::new();
    for (entity_type, known) in [("Agent", agents), ("Group", groups)] {
        for name in rule.entity_ids(entity_type) {
            if !known.contains(&name.as_str()) {
                findings.push(rule.warn_at(
                    rule.span_of_literal(&format!("{name:?}"), entity_type),
                    "unknown-principal",
                    &format!("names the {} {name:?}, which no token has", entity_type.to_lowercase()),
                    &did_you_mean(&name, &known).unwrap_or_else(|| "see `fsgate token list`".into()),
                ));
            }
        }
    }
    findings
}

//! Validates and lints a policy as a server would at start, without starting one.

use std::path::Path;

use crate::admin::paths::nominal_roots;
use crate::authz::tokens::TokenStore;
use crate::base::caller::Caller;
use crate::base::failure::Error;
use crate::gateway::Builder;
use crate::policy::{Finding, Policy, Source};
use crate::tools::tool_names;

pub(crate) struct Checked {
    pub is_valid: bool,
    pub sources: Vec<Source>,
    pub findings: Vec<Finding>,
}

/// The lints try the policy on `caller`, and on the holder of each active token.
pub(crate) fn check(gateway: &Builder, caller: &Caller) -> Result<Checked, Error> {
    let sources = gateway.policy_sources()?;
    let (policy, mut findings) = Policy::examine(&sources)?;
    if let Some(policy) = &policy {
        let roots = nominal_roots(&gateway.roots);
        let roots: Vec<&Path> = roots.iter().map(AsRef::as_ref).collect();
        let tokens = gateway
            .state_folder()
            .map(|state| TokenStore::new(&state).active())
            .unwrap_or_default();
        findings.extend(policy.gaps(&roots, caller, &tokens, tool_names));
    }
    Ok(Checked {
        is_valid: policy.is_some(),
        sources,
        findings,
    })
}

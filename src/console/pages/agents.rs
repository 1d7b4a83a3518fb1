//! Who is connected, what is running, who is frozen, and the standing approvals.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::base::failure::Error;
use crate::console::state::Visit;

pub(super) fn data(Visit { operator, .. }: &Visit) -> Result<Value, Error> {
    let running = operator.running()?;
    let frozen = operator.frozen()?;
    let remembered = operator.remembered(None)?;
    let mut names = BTreeSet::<&String>::new();
    names.extend(running.connected.iter().map(|one| &one.agent));
    names.extend(running.calls.iter().map(|call| &call.agent));
    names.extend(frozen.iter().flat_map(|freeze| &freeze.agent));
    names.extend(remembered.iter().map(|one| &one.agent));
    let agent = |name: &String| {
        json!({
            "name": name,
            "connected": Vec::from_iter(running.connected.iter().filter(|one| one.agent == *name)),
            "calls": Vec::from_iter(running.calls.iter().filter(|call| call.agent == *name)),
            "frozen": frozen.iter().find(|freeze| freeze.agent.as_ref() == Some(name)),
            "remembered": Vec::from_iter(remembered.iter().filter(|one| one.agent == *name)),
        })
    };
    Ok(json!({
        "all_frozen": frozen.iter().find(|freeze| freeze.agent.is_none()),
        "problems": running.problems,
        "agents": Vec::from_iter(names.into_iter().map(agent)),
    }))
}

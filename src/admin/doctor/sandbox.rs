//! Checks the sandbox tiers. A tier counts as working only if a command ran in it.

use std::path::Path;

use serde_json::{Value, json};
use tracing::subscriber::NoSubscriber;

use super::check::{Check, Health};
use crate::base::caller::Caller;
use crate::base::control::CallControl;
use crate::base::digest::random_id;
use crate::gateway::Builder;
use crate::sandbox::Tier;
use crate::trusted::host;
use crate::workspace::remove_tree;

const IDLE_COMMAND: &str = if cfg!(windows) { "cd ." } else { "true" };

/// One check for each tier that confines, and one for `off` if that is chosen.
pub(super) fn tier_checks(gateway: &Builder, state: &Path, caller: &Caller) -> Vec<Check> {
    [Tier::Overlay, Tier::Landlock, Tier::Off]
        .into_iter()
        .filter(|&tier| tier != Tier::Off || tier == gateway.commands.tier)
        .map(|tier| tier_check(gateway, tier, state, caller))
        .collect()
}

/// `None` if a command runs in the chosen tier.
pub(crate) fn why_no_commands(gateway: &Builder, caller: &Caller) -> Option<String> {
    let state = gateway.state_folder().map_err(|error| error.to_string());
    state
        .and_then(|state| try_tier(gateway, gateway.commands.tier, &state, caller))
        .err()
}

fn tier_check(gateway: &Builder, tier: Tier, state: &Path, caller: &Caller) -> Check {
    let name = format!("sandbox {}", tier.name());
    let is_chosen = tier == gateway.commands.tier;
    let role = if is_chosen { "in force" } else { "not in force" };
    match try_tier(gateway, tier, state, caller) {
        Ok(()) if tier == Tier::Overlay || !is_chosen => Check {
            guarantees: tier.guarantees(),
            ..Check::ok(&name, format!("works; {role}"))
        },
        Ok(()) => Check {
            guarantees: tier.guarantees(),
            ..Check::problem(
                Health::Warn,
                &name,
                format!("works; {role}"),
                "Use --sandbox overlay where it works.",
            )
        },
        Err(problem) => {
            let status = if is_chosen { Health::Fail } else { Health::Warn };
            let (cause, fix) = problem
                .split_once(". ")
                .unwrap_or((&problem, "Choose another --sandbox."));
            Check::problem(status, &name, format!("unavailable; {role}. {cause}."), fix)
        }
    }
}

/// Runs a command through a gateway with a temporary state folder, on the same disk as the real one.
fn try_tier(gateway: &Builder, tier: Tier, state: &Path, caller: &Caller) -> Result<(), String> {
    let name = format!("doctor-{}", random_id());
    let mut trial = Builder {
        state_dir: Some(state.join(&name)),
        audit_dir: None,
        policies: vec!["builtin:allow-all".into()],
        read_only: false,
        tool_sets: vec!["exec".into()],
        sets: Default::default(),
        ..gateway.clone()
    };
    trial.own_files.extend(gateway.own_paths(&[]));
    trial.commands.tier = tier;
    trial.commands.working_dir = None;
    // It has a check of its own, and its first command would read the whole history.
    trial.commands.git = false;
    let mut temporary_root = None;
    if trial.roots.is_empty() {
        let path = std::env::temp_dir().join(&name);
        temporary_root = host::private_folder(&path).ok();
        trial.roots.push(path);
    }

    // The trial gateway's start-up messages would read as if they were the real one's.
    let outcome = tracing::subscriber::with_default(NoSubscriber::new(), || run_idle_command(trial, caller));
    let _ = host::private_folder(state).and_then(|state| remove_tree(&state, name.as_ref()));
    let _ = temporary_root.map(|root| root.remove_open_dir());
    outcome
}

fn run_idle_command(gateway: Builder, caller: &Caller) -> Result<(), String> {
    let core = gateway.build().map_err(|error| error.to_string())?.0;
    let reply = core.call(
        caller,
        "execute_command",
        &json!({ "command": IDLE_COMMAND }),
        &CallControl::new(core.limits.call_time).into(),
    );
    core.executors.sandbox.finish();
    let result: Value = reply
        .and_then(|reply| serde_json::from_str(&reply.body.into_text()).ok())
        .unwrap_or_default();
    let text = |field| result.get(field).and_then(Value::as_str);
    if result.get("returncode") == Some(&0.into()) && text("error").is_none() {
        Ok(())
    } else {
        Err(text("error").or(text("stderr")).unwrap_or_default().trim().to_owned())
    }
}

//! `fsgate approvals remembered` and `forget`.

use serde_json::json;

use super::Answer;
use crate::admin::Operator;
use crate::approval::Remembered;
use crate::base::failure::Error;
use crate::cli::terminal::{complain, inline, say};

pub(super) fn list(operator: &Operator, agent: Option<&str>, as_json: bool) -> Result<Answer, Error> {
    let all = operator.remembered(agent)?;
    say(&match all.as_slice() {
        _ if as_json => json!({ "remembered": all }).to_string(),
        [] => format!("No approval is remembered in {}.", operator.state.display()),
        _ => table(&all),
    });
    Ok(Answer::Yes)
}

/// Without an `id`, all are forgotten.
pub(super) fn forget(
    operator: &Operator,
    agent: Option<&str>,
    id: Option<&str>,
    as_json: bool,
) -> Result<Answer, Error> {
    let id = id.map(|id| id.trim().to_ascii_lowercase());
    let ended = operator.forget(|one| {
        agent.is_none_or(|agent| one.agent == agent)
            && id.as_ref().is_none_or(|id| [&one.id, &one.request].contains(&id))
    })?;
    let state = operator.state.display();
    match ended.as_slice() {
        _ if as_json => say(&json!({ "forgotten": ended }).to_string()),
        [] if id.is_some() => {}
        [] => say(&format!("No approval is remembered in {state}.")),
        _ => say(&format!("Forgotten:\n{}", table(&ended))),
    }
    let Some(unknown) = id.filter(|_| ended.is_empty()) else {
        return Ok(Answer::Yes);
    };
    complain(&format!(
        "No approval {unknown:?} is remembered in {state}. See `fsgate approvals remembered`, with the server's --state-dir."
    ));
    Ok(Answer::No)
}

fn table(all: &[Remembered]) -> String {
    let row = |[id, until, agent, scope, rest]: [&str; 5]| {
        inline(&format!("{id:12}  {until:20}  {agent:12}  {scope:32}  {rest}"))
    };
    let rows = all.iter().map(|one| {
        let rest = format!("{} (by {})", one.roots.join(", "), one.answer.by);
        row([
            &one.id,
            &format!("{:.0}", one.expires),
            &one.agent,
            &one.scope.to_string(),
            &rest,
        ])
    });
    let heading = row(["ID", "UNTIL", "AGENT", "COVERS", "ROOTS"]);
    Vec::from_iter([heading].into_iter().chain(rows)).join("\n")
}

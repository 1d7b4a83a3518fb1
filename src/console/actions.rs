//! What the console's buttons do.

use serde::Serialize;

use super::pages::{Fields, UndoChoice};
use super::state::Visit;
use crate::admin::{AnswerOutcome, Operator, Reply};
use crate::approval::{remember_until, visible};
use crate::base::failure::Error;

#[derive(Serialize)]
pub(super) struct Done {
    message: String,
    /// The page to show next, if that is another.
    next: Option<&'static str>,
}

/// An error is a sentence for the person.
pub(super) fn act(visit: &Visit, name: &str, fields: &Fields) -> Result<Done, Error> {
    let operator = &visit.operator;
    // Leaving the name out must not come to mean every agent.
    let whom = || match (fields.agent(), fields.get("all")) {
        (None, None) => Err(Error::new("Name an agent.")),
        (agent, _) => Ok(agent),
    };
    let message = match name {
        "answer" => answer(visit, fields)?,
        "undo" => UndoChoice::of(fields)?.apply(operator, fields.get("shown").unwrap_or_default())?,
        "freeze" => freeze(operator, whom()?)?,
        "thaw" => thaw(operator, whom()?)?,
        "forget" => match operator.forget(|one| Some(&*one.id) == fields.get("id"))?.first() {
            Some(ended) => format!("Forgotten: {} for {}.", ended.scope, ended.agent),
            None => return Err(Error::new("That approval has ended already.")),
        },
        _ => return Err(Error::new("There is no such action. Reload the page.")),
    };
    Ok(Done {
        message: visible(&message),
        next: match name {
            "answer" => Some("#/inbox"),
            "undo" => Some("#/activity"),
            _ => None,
        },
    })
}

fn freeze(operator: &Operator, agent: Option<&str>) -> Result<String, Error> {
    operator.freeze(agent)?;
    let Some(name) = agent else {
        return Ok("All agents are frozen.".into());
    };
    // A slip in the name must not look like success.
    if !operator.running()?.connected.iter().any(|one| one.agent == name) {
        let warning = format!("\"{name}\" is frozen, but no agent of exactly this name is connected. Check the name.");
        return Err(Error::new(warning));
    }
    Ok(format!("Frozen: {name}."))
}

fn thaw(operator: &Operator, agent: Option<&str>) -> Result<String, Error> {
    let was_frozen = operator.thaw(agent)?;
    if operator.are_all_frozen()? {
        return Err(Error::new("It stays frozen with all agents, until you thaw all."));
    }
    let done = was_frozen.then(|| format!("Thawed: {}.", agent.unwrap_or("all agents")));
    done.ok_or_else(|| Error::new("That was not frozen."))
}

fn answer(Visit { operator, .. }: &Visit, fields: &Fields) -> Result<String, Error> {
    let gone = || Error::new("That request is gone: it was used, has expired, or its agent has changed a file since.");
    let requests = operator.open_requests(None)?;
    let request = requests
        .iter()
        .find(|request| Some(&*request.approval.id) == fields.get("id"));
    let request = request.ok_or_else(gone)?;
    let (reply, message) = match fields.get("answer") {
        Some("approve") => (
            Reply::Approve { remembered_until: None },
            "Approved. The agent can repeat its call once.",
        ),
        Some("remember") => {
            let until = fields.get("remember").and_then(remember_until);
            let remembered_until = Some(until.ok_or_else(|| Error::new("Choose for how long to remember it."))?);
            (Reply::Approve { remembered_until }, "Approved and remembered.")
        }
        Some("deny") => (
            Reply::Deny {
                reason: fields.get("reason").map(Into::into),
            },
            "Denied.",
        ),
        _ => return Err(Error::new("Approve or deny it.")),
    };
    match operator.answer(request, reply)? {
        AnswerOutcome::Done(_) => Ok(message.into()),
        AnswerOutcome::Gone => Err(gone()),
        AnswerOutcome::Answered(approval) => Err(Error::new(format!("Someone was quicker: {}.", approval.describe()))),
        AnswerOutcome::OwnRequest => Err(Error::new("This request is your own, so someone else must approve it.")),
        AnswerOutcome::TokenEnded => Err(Error::new("The token that asked is revoked or has expired.")),
    }
}

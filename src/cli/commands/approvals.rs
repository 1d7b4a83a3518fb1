//! `fsgate approvals`.

use clap::{Args, Subcommand};
use serde_json::json;

use super::Answer;
use crate::admin::{Answering, Operator};
use crate::approval::{Request, Store};
use crate::audit::Status;
use crate::base::failure::Error;
use crate::cli::settings::Settings;
use crate::cli::terminal::{complain, inline, is_confirmed, say};

/// Of each request, when all are listed.
const LONGEST_IN_LIST: usize = 2 << 10;

#[derive(Args)]
pub(crate) struct ApprovalFlags {
    #[command(subcommand)]
    command: ApprovalCommand,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum ApprovalCommand {
    /// Show the open requests, or the request ID in full
    List { id: Option<String> },
    /// Show the request ID, and let its call go through once. Exit 1 if there is none
    Approve {
        id: String,
        /// At a terminal, do not ask to confirm
        #[arg(long, short)]
        yes: bool,
    },
    /// Show the request ID, and refuse its call. Exit 1 if there is none
    Deny { id: String },
}

pub(super) fn run(settings: &Settings, flags: &ApprovalFlags) -> Result<Answer, Error> {
    let operator = Operator::new(&settings.gateway)?;
    let store = operator.approvals();
    let (mut requests, problems) = store.list().map_err(|error| store.unusable(&error))?;
    requests.retain(|request| {
        settings
            .agent_filter
            .as_ref()
            .is_none_or(|agent| request.agent == *agent)
    });
    for problem in problems {
        tracing::warn!("passing over a file in {}: {problem}", store.folder.display());
    }
    let id = match &flags.command {
        ApprovalCommand::List { id: None } => return Ok(list(&requests, &store, flags.json)),
        ApprovalCommand::List { id: Some(id) } | ApprovalCommand::Approve { id, .. } | ApprovalCommand::Deny { id } => {
            id.trim().to_ascii_lowercase()
        }
    };
    let missing = || {
        if flags.json {
            say(&json!({ "id": id, "status": "unknown" }).to_string());
        }
        complain(&format!(
            "There is no request {id:?} in {}. It may be used, expired, replaced, or void since the agent changed a \
             file: see `fsgate approvals list`, with the server's --state-dir.",
            store.folder.display()
        ));
        Ok(Answer::No)
    };
    let Some(mut request) = requests.into_iter().find(|request| request.approval.id == id) else {
        return missing();
    };
    if !flags.json {
        say(&format!("{}\n{}", heading(&request), request.describe()));
    }
    let token_ended = |request: &Request| {
        if flags.json {
            say(&json!({ "id": id, "status": "token_ended" }).to_string());
        }
        let agent = &request.agent;
        complain(&format!(
            "This cannot be approved: the token with which {agent:?} asked is revoked or has expired."
        ));
        Ok(Answer::No)
    };
    let approves = match flags.command {
        ApprovalCommand::List { .. } => None,
        ApprovalCommand::Approve { .. } if operator.has_token_ended(&request)? => return token_ended(&request),
        // The id often comes from the agent, so a person gets to read the request before it counts.
        ApprovalCommand::Approve { yes, .. } if !(yes || flags.json || is_confirmed("Approve this?")) => {
            say("Left as it was.");
            return Ok(Answer::No);
        }
        ApprovalCommand::Approve { .. } => Some(true),
        ApprovalCommand::Deny { .. } => Some(false),
    };
    if let Some(approves) = approves {
        request = match operator.answer(&request, approves)? {
            Answering::Done(answered) => *answered,
            Answering::Gone => return missing(),
            Answering::TokenEnded => return token_ended(&request),
        };
    }
    match approves {
        _ if flags.json => say(&json!(request).to_string()),
        Some(true) => say(&format!(
            "\nApproved. The agent can repeat the call once, until {:.0}.",
            request.expires
        )),
        Some(false) => say(&format!(
            "\nDenied. The same call is refused until {:.0}.",
            request.expires
        )),
        None => {}
    }
    Ok(Answer::Yes)
}

fn list(requests: &[Request], store: &Store, as_json: bool) -> Answer {
    let describe = |request: &Request| format!("{}\n{}", heading(request), request.describe_within(LONGEST_IN_LIST));
    say(&match requests {
        _ if as_json => json!({ "approvals": requests }).to_string(),
        [] => format!("No call is waiting for approval in {}.", store.folder.display()),
        _ => requests.iter().map(describe).collect::<Vec<_>>().join("\n\n"),
    });
    Answer::Yes
}

fn heading(request: &Request) -> String {
    let status = match &request.approval.status {
        Status::Pending => "pending".into(),
        Status::Approved(answer) => format!("approved by {}, not yet used", answer.by),
        Status::Denied(answer) => format!("denied by {}", answer.by),
    };
    inline(&format!(
        "== {}: {status}; asked {:.0}, expires {:.0}",
        request.approval.id, request.created, request.expires
    ))
}

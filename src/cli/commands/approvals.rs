//! `fsgate approvals`.

use clap::{Args, Subcommand};
use serde_json::json;

use super::Answer;
use crate::admin::{AnswerOutcome, Operator};
use crate::approval::{Request, Store};
use crate::audit::Status;
use crate::base::failure::Error;
use crate::cli::settings::Settings;
use crate::cli::terminal::{complain, inline, is_confirmed, say};

/// How much of each request is shown when all are listed.
const MAX_LISTED_BYTES: usize = 2 << 10;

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
    let requests = operator.open_requests(settings.agent_filter.as_deref())?;
    let id = match &flags.command {
        ApprovalCommand::List { id: None } => return Ok(list(&requests, &store, flags.json)),
        ApprovalCommand::List { id: Some(id) } | ApprovalCommand::Approve { id, .. } | ApprovalCommand::Deny { id } => {
            id.trim().to_ascii_lowercase()
        }
    };
    let Some(request) = requests.iter().find(|request| request.approval.id == id) else {
        return Ok(unknown(&id, &store, flags.json));
    };
    if !flags.json {
        say(&format!("{}\n{}", heading(request), request.describe()));
    }
    let approves = match flags.command {
        ApprovalCommand::List { .. } => {
            if flags.json {
                say(&json!(request).to_string());
            }
            return Ok(Answer::Yes);
        }
        ApprovalCommand::Approve { .. } if operator.has_token_ended(request)? => {
            return Ok(token_ended(request, flags.json));
        }
        // The id often comes from the agent, so a person gets to read the request before it counts.
        ApprovalCommand::Approve { yes, .. } if !(yes || flags.json || is_confirmed("Approve this?")) => {
            say("Left as it was.");
            return Ok(Answer::No);
        }
        ApprovalCommand::Approve { .. } => true,
        ApprovalCommand::Deny { .. } => false,
    };
    Ok(match operator.answer(request, approves)? {
        AnswerOutcome::Done(request) => answered(&request, approves, flags.json),
        AnswerOutcome::Gone => unknown(&id, &store, flags.json),
        AnswerOutcome::TokenEnded => token_ended(request, flags.json),
    })
}

fn answered(request: &Request, approves: bool, as_json: bool) -> Answer {
    say(&if as_json {
        json!(request).to_string()
    } else if approves {
        format!(
            "\nApproved. The agent can repeat the call once, until {:.0}.",
            request.expires
        )
    } else {
        format!("\nDenied. The same call is refused until {:.0}.", request.expires)
    });
    Answer::Yes
}

fn unknown(id: &str, store: &Store, as_json: bool) -> Answer {
    if as_json {
        say(&json!({ "id": id, "status": "unknown" }).to_string());
    }
    complain(&format!(
        "There is no request {id:?} in {}. It may be used, expired, replaced, or void since the agent changed a \
         file: see `fsgate approvals list`, with the server's --state-dir.",
        store.folder.display()
    ));
    Answer::No
}

fn token_ended(request: &Request, as_json: bool) -> Answer {
    if as_json {
        say(&json!({ "id": request.approval.id, "status": "token_ended" }).to_string());
    }
    complain(&format!(
        "This cannot be approved: the token with which {:?} asked is revoked or has expired.",
        request.agent
    ));
    Answer::No
}

fn list(requests: &[Request], store: &Store, as_json: bool) -> Answer {
    let describe = |request: &Request| format!("{}\n{}", heading(request), request.describe_within(MAX_LISTED_BYTES));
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

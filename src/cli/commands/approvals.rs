//! `fsgate approvals`.

use clap::{Args, Subcommand};
use serde_json::json;

use super::{Answer, remembered};
use crate::admin::{AnswerOutcome, Operator, Reply};
use crate::approval::{Request, Store};
use crate::audit::Status;
use crate::base::failure::Error;
use crate::cli::args::time::{Expiry, expiry};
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
        /// Do not ask again for its hosts, ports, credentials, files to use and programs for this long, such as 8h or 30d
        #[arg(long, value_name = "TIME", value_parser = expiry)]
        remember: Option<Expiry>,
    },
    /// Show the request ID, and refuse its call. Exit 1 if there is none
    Deny {
        id: String,
        /// What to tell the agent
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// Show the approvals that are remembered
    Remembered,
    /// End a remembered approval, and cut what uses it. Exit 1 if there is none
    Forget {
        /// Its id, or that of the request which it came from
        #[arg(required_unless_present = "all", conflicts_with = "all")]
        id: Option<String>,
        /// End them all. With --agent, only that agent's
        #[arg(long)]
        all: bool,
    },
}

pub(super) fn run(settings: &Settings, flags: &ApprovalFlags) -> Result<Answer, Error> {
    let operator = Operator::new(&settings.gateway)?;
    let store = operator.approvals();
    let agent = settings.agent_filter.as_deref();
    let id = match &flags.command {
        ApprovalCommand::Remembered => return remembered::list(&operator, agent, flags.json),
        ApprovalCommand::Forget { id, .. } => return remembered::forget(&operator, agent, id.as_deref(), flags.json),
        ApprovalCommand::List { id: None } => return Ok(list(&operator.open_requests(agent)?, &store, flags.json)),
        ApprovalCommand::List { id: Some(id) }
        | ApprovalCommand::Approve { id, .. }
        | ApprovalCommand::Deny { id, .. } => id.trim().to_ascii_lowercase(),
    };
    let requests = operator.open_requests(agent)?;
    let Some(request) = requests.iter().find(|request| request.approval.id == id) else {
        return Ok(unknown(&id, &store, flags.json));
    };
    if !flags.json {
        say(&format!("{}\n{}", heading(request), request.describe()));
    }
    let reply = match &flags.command {
        ApprovalCommand::Approve { .. } if operator.has_token_ended(request)? => {
            return Ok(token_ended(request, flags.json));
        }
        // The id often comes from the agent, so a person gets to read the request before it counts.
        ApprovalCommand::Approve { yes, .. } if !(*yes || flags.json || is_confirmed("Approve this?")) => {
            say("Left as it was.");
            return Ok(Answer::No);
        }
        ApprovalCommand::Approve { remember, .. } => Reply::Approve {
            remembered_until: remember.map(|time| time.end),
        },
        ApprovalCommand::Deny { reason, .. } => Reply::Deny { reason: reason.clone() },
        _ => {
            if flags.json {
                say(&json!(request).to_string());
            }
            return Ok(Answer::Yes);
        }
    };
    Ok(match operator.answer(request, reply)? {
        AnswerOutcome::Done(request) => answered(&request, flags.json),
        // The other two concern only the console.
        AnswerOutcome::Gone | AnswerOutcome::Answered(_) | AnswerOutcome::OwnRequest => {
            unknown(&id, &store, flags.json)
        }
        AnswerOutcome::TokenEnded => token_ended(request, flags.json),
    })
}

fn answered(request: &Request, as_json: bool) -> Answer {
    let expires = request.expires;
    say(&match &request.approval.status {
        _ if as_json => json!(request).to_string(),
        Status::Approved(answer) => match answer.remembered_until {
            Some(until) => format!(
                "\nApproved, and remembered until {until:.0}. The agent can repeat the call. To end this sooner, run \
                 `fsgate approvals forget {}`.",
                request.approval.id
            ),
            None => format!("\nApproved. The agent can repeat the call once, until {expires:.0}."),
        },
        _ => format!("\nDenied. The same call is refused until {expires:.0}."),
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

//! `fsgate token`.

use clap::{Args, Subcommand};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::Answer;
use crate::admin::Operator;
use crate::authz::tokens::{Issued, Role, Status, Token};
use crate::base::failure::Error;
use crate::cli::args::time::{self, Expiry};
use crate::cli::settings::Settings;
use crate::cli::terminal::{complain, inline, say};

#[derive(Args)]
pub(crate) struct TokenFlags {
    #[command(subcommand)]
    command: TokenCommand,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum TokenCommand {
    /// Make a token for the agent NAME, in each --group. It is shown only once
    Create {
        /// The agent, as policies and the log will name it
        name: String,
        /// How long it lasts, such as 90m (minutes), 12h, 30d or 3mo (months) [default: until revoked]
        #[arg(long, value_name = "TIME", value_parser = time::expiry)]
        expires: Option<Expiry>,
        /// Make it for a person who approves: it opens the console, and no agent can work with it
        #[arg(long)]
        approver: bool,
    },
    /// Replace the token of NAME with one of the same groups and kind. Exit 1 if there is none
    Rotate {
        /// The agent or approver whose token is replaced
        name: String,
        /// How long the old token still works, such as 90m (minutes), 12h or 7d. 0 ends it at once
        #[arg(long, value_name = "TIME", value_parser = time::overlap)]
        overlap: Expiry,
        /// How long the new token lasts [default: as long as the old one was made to last]
        #[arg(long, value_name = "TIME", value_parser = time::expiry)]
        expires: Option<Expiry>,
    },
    /// Show every token's name, kind, groups and status
    List,
    /// End every token of NAME. Exit 1 if there is none
    Revoke {
        /// The agent whose token ends
        name: String,
    },
}

pub(super) fn run(settings: &Settings, flags: &TokenFlags) -> Result<Answer, Error> {
    let operator = Operator::new(&settings.gateway)?;
    let store = operator.tokens();
    let state = operator.state.display();
    match &flags.command {
        TokenCommand::Create {
            name,
            expires,
            approver,
        } => {
            let role = if *approver { Role::Approver } else { Role::Agent };
            let issued =
                operator.create_token(name, &settings.caller.groups, role, expires.map(|expiry| expiry.end))?;
            let remedy = format!("If you meant months, run `fsgate token revoke {name}` and create it again.");
            warn_of_minutes("--expires", *expires, &remedy);
            show(&issued, None, &operator, flags.json);
        }
        TokenCommand::Rotate { name, overlap, expires } => {
            if !settings.caller.groups.is_empty() {
                complain("warning: a rotation keeps the token's groups. To change them, revoke it and create another.");
            }
            let Some(rotation) = operator.rotate_token(name, overlap.end, expires.map(|expiry| expiry.end))? else {
                if flags.json {
                    say(&json!({ "name": name, "token": null }).to_string());
                }
                complain(&format!(
                    "{name:?} has no active token in {state}. Make one with `fsgate token create`."
                ));
                return Ok(Answer::from(false));
            };
            warn_of_minutes("--expires", *expires, "If you meant months, rotate it again.");
            warn_of_minutes("--overlap", Some(*overlap), "An overlap cannot be lengthened.");
            show(&rotation.issued, Some(rotation.old_expires), &operator, flags.json);
        }
        TokenCommand::List if flags.json => {
            say(&json!({ "tokens": store.list()?.iter().map(describe).collect::<Vec<_>>() }).to_string());
        }
        TokenCommand::List => table(&store.list()?),
        TokenCommand::Revoke { name } => {
            let revoked = operator.revoke_token(name)?;
            match (flags.json, revoked) {
                (true, _) => say(&json!({ "name": name, "revoked": revoked }).to_string()),
                (false, true) => say(&format!("Revoked the token of {name}.")),
                (false, false) => complain(&format!("{name:?} has no token in {state}. See `fsgate token list`.")),
            }
            return Ok(Answer::from(revoked));
        }
    }
    Ok(Answer::Yes)
}

fn warn_of_minutes(flag: &str, time: Option<Expiry>, remedy: &str) {
    if time.is_some_and(|time| time.may_mean_months) {
        complain(&format!(
            "warning: {flag} reads M as minutes. Write min for minutes, or mo for months. {remedy}"
        ));
    }
}

/// Prints a new token. `old_expires` is the end of the one that it replaces.
fn show(Issued { text, token }: &Issued, old_expires: Option<Timestamp>, operator: &Operator, as_json: bool) {
    if as_json {
        let mut described = describe(token);
        if let Some(fields) = described.as_object_mut() {
            fields.insert("token".into(), json!(text));
            fields.extend(old_expires.map(|time| ("old_expires".into(), json!(time))));
        }
        return say(&described.to_string());
    }
    // Only the token goes to stdout, so that `$(...)` captures it.
    say(text);
    let name = &token.name;
    let holder = match token.role() {
        Role::Agent => format!("Agent::\"{name}\""),
        Role::Approver => format!("the approver {name}"),
    };
    let usage = match token.role() {
        Role::Agent => "Send it as `Authorization: Bearer TOKEN`.",
        Role::Approver => "It opens their console, and nothing else. Keep it where no agent can read it.",
    };
    let lasts = token
        .expires
        .map_or("it is revoked".into(), |time| format!("{time:.0}"));
    complain(&format!(
        "This is the token of {holder} for servers whose state is in {}. \
         It lasts until {lasts}, and will not be shown again. {usage}",
        operator.state.display()
    ));
    match old_expires {
        Some(end) if end > Timestamp::now() => complain(&format!("The old token works until {end:.0}.")),
        Some(_) => complain("The old token no longer works."),
        None => {}
    }
}

fn kind(token: &Token) -> &'static str {
    match token.role() {
        Role::Agent => "agent",
        Role::Approver => "approver",
    }
}

fn status(token: &Token) -> &'static str {
    match token.status() {
        Status::Active => "active",
        Status::Expired => "expired",
        Status::Revoked => "revoked",
    }
}

fn describe(token: &Token) -> Value {
    json!({
        "name": token.name,
        "kind": kind(token),
        "groups": token.groups,
        "status": status(token),
        "created": token.created,
        "expires": token.expires,
        "revoked": token.revoked,
    })
}

fn table(tokens: &[Token]) {
    if tokens.is_empty() {
        return say("No tokens. Make one with `fsgate token create NAME`.");
    }
    let width = tokens
        .iter()
        .map(|token| token.name.len())
        .fold("NAME".len(), usize::max);
    let row = |name: &str, status: &str, kind: &str, created: &str, expires: &str, groups: &str| {
        say(inline(&format!(
            "{name:width$}  {status:7}  {kind:8}  {created:20}  {expires:20}  {groups}"
        ))
        .trim_end());
    };
    row("NAME", "STATUS", "KIND", "CREATED", "EXPIRES", "GROUPS");
    for token in tokens {
        let expires = token.expires.map_or("never".into(), |time| format!("{time:.0}"));
        row(
            &token.name,
            status(token),
            kind(token),
            &format!("{:.0}", token.created),
            &expires,
            &token.groups.join(","),
        );
    }
}

//! `fsgate token`.

use clap::{Args, Subcommand};
use serde_json::{Value, json};

use super::Answer;
use crate::admin::Operator;
use crate::authz::tokens::{Status, Token};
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
    },
    /// Show every token's name, groups and status
    List,
    /// End the token of NAME. Exit 1 if there is none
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
        TokenCommand::Create { name, expires } => {
            let (text, token) =
                operator.create_token(name, &settings.caller.groups, expires.map(|expiry| expiry.end))?;
            if expires.is_some_and(|expiry| expiry.may_mean_months) {
                complain(&format!(
                    "warning: --expires reads M as minutes. Write min for minutes, or mo for months. \
                     If you meant months, run `fsgate token revoke {name}` and create it again."
                ));
            }
            if flags.json {
                let mut described = describe(&token);
                if let Some(fields) = described.as_object_mut() {
                    fields.insert("token".into(), text.into());
                }
                say(&described.to_string());
            } else {
                // Only the token goes to stdout, so that `$(...)` captures it.
                say(&text);
                let lasts = token
                    .expires
                    .map_or("it is revoked".into(), |time| format!("{time:.0}"));
                complain(&format!(
                    "This is the token of Agent::\"{name}\" for servers whose state is in {state}. \
                     It lasts until {lasts}, and will not be shown again. \
                     Send it as `Authorization: Bearer TOKEN`."
                ));
            }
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
    let row = |name: &str, status: &str, created: &str, expires: &str, groups: &str| {
        say(inline(&format!(
            "{name:width$}  {status:7}  {created:20}  {expires:20}  {groups}"
        ))
        .trim_end());
    };
    row("NAME", "STATUS", "CREATED", "EXPIRES", "GROUPS");
    for token in tokens {
        let expires = token.expires.map_or("never".into(), |time| format!("{time:.0}"));
        row(
            &token.name,
            status(token),
            &format!("{:.0}", token.created),
            &expires,
            &token.groups.join(","),
        );
    }
}

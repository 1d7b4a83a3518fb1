//! `fsgate policy init`: a policy to start from.

use std::path::PathBuf;

use clap::{Args, ValueHint};
use serde_json::json;

use crate::admin;
use crate::base::failure::Error;
use crate::cli::args::values::path;
use crate::cli::commands::Answer;
use crate::cli::terminal::{inline, say};

#[derive(Args)]
pub(crate) struct InitFlags {
    /// The folder to write to. It is made if it is missing
    #[arg(value_name = "DIR", value_parser = path(), value_hint = ValueHint::DirPath)]
    folder: PathBuf,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(InitFlags { folder, json }: &InitFlags) -> Result<Answer, Error> {
    let paths = admin::policy::init(folder)?.map(|path| path.to_string_lossy().into_owned());
    if *json {
        say(&json!({ "policy": paths[0], "schema": paths[1], "cases": paths[2] }).to_string());
        return Ok(Answer::Yes);
    }
    let [policy, schema, cases] = paths.map(|path| shell_word(&path));
    say(&format!(
        "Wrote {policy}, which allows what the default does.
Wrote {schema}, for an editor's Cedar extension.
Wrote {cases}, the verdicts that you expect.

Edit the rules, add a case for each, then:

  fsgate policy check {policy}
  fsgate policy test {cases}
  fsgate policy access --policy {policy} --lock-root PROJECT
  fsgate --policy {policy} --lock-root PROJECT"
    ));
    Ok(Answer::Yes)
}

/// Quotes a path so that the printed commands can be pasted into a shell.
fn shell_word(path: &str) -> String {
    let path = inline(&if path.starts_with('-') {
        format!("./{path}")
    } else {
        path.into()
    });
    if path.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c)) {
        path
    } else {
        format!("'{}'", path.replace('\'', r"'\''"))
    }
}

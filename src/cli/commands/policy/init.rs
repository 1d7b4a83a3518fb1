//! `fsgate policy init`: a policy to start from.

#![expect(
    clippy::disallowed_methods,
    reason = "the operator names the folder, and its files get ordinary modes"
)]

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::{Args, ValueHint};
use serde_json::json;

use crate::base::failure::Error;
use crate::cli::args::values::path;
use crate::cli::commands::Answer;
use crate::cli::terminal::{inline, say};
use crate::policy::SCHEMA;

const STARTER: &str = r#"// Your rules. The guards of builtin:default lie on top of them, so secrets stay
// closed and files that run as code need approval, whatever you permit here.
// `--without-guard ID` drops one.

@id("ordinary-work")
permit (principal, action, resource);

// A forbid beats every permit:
//
// @id("keep-migrations")
// @reason("A migration that has run must not change. Add a new one.")
// forbid (principal, action in [Action::"write", Action::"delete"], resource is Entry)
// when { resource.path like "/migrations/*" };
"#;
const CASES: &str = include_str!("../../../../policies/default.cases.toml");
const NAMES: [&str; 3] = ["policy.cedar", "fsgate.cedarschema", "policy.cases.toml"];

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
    let paths = NAMES.map(|name| folder.join(name));
    if let Some(taken) = paths.iter().find(|path| path.symlink_metadata().is_ok()) {
        return Err(Error::new(format!(
            "{} exists, so nothing was written. Name another folder.",
            taken.display()
        )));
    }
    let texts = [
        STARTER.into(),
        SCHEMA.into(),
        CASES.replace("builtin:default", NAMES[0]),
    ];
    write_all(folder, &paths, &texts).map_err(|error| {
        Error::new(format!(
            "cannot write to {}: {error}. Name a folder that you may write to.",
            folder.display()
        ))
    })?;
    let shown = paths.each_ref().map(|path| path.to_string_lossy());
    if *json {
        say(&json!({ "policy": shown[0], "schema": shown[1], "cases": shown[2] }).to_string());
        return Ok(Answer::Yes);
    }
    let [policy, schema, cases] = shown.map(|path| shell_word(&path));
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

/// Writes all of the files or none, and never over another.
fn write_all(folder: &Path, paths: &[PathBuf], texts: &[String]) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let mut made = Vec::new();
    let written = paths.iter().zip(texts).try_for_each(|(path, text)| {
        let mut file = File::create_new(path)?;
        made.push(path);
        file.write_all(text.as_bytes())
    });
    written.inspect_err(|_| made.iter().for_each(|path| drop(fs::remove_file(path))))
}

fn shell_word(path: &str) -> String {
    let path = inline(&if path.starts_with('-') {
        format!("./{path}")
    } else {
        path.into()
    });
    let is_plain = path.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
    if is_plain {
        path
    } else {
        format!("'{}'", path.replace('\'', r"'\''"))
    }
}

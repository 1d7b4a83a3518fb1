//! `fsgate audit rotate-key`.

use clap::Args;
use serde_json::json;

use crate::admin::Operator;
use crate::base::failure::Error;
use crate::cli::commands::Answer;
use crate::cli::settings::Settings;
use crate::cli::terminal::say;

#[derive(Args)]
pub(crate) struct RotateKeyFlags {
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(settings: &Settings, flags: &RotateKeyFlags) -> Result<Answer, Error> {
    let rotated = Operator::new(&settings.gateway)?.rotate_key()?;
    say(&if flags.json {
        json!(rotated).to_string()
    } else {
        format!(
            "Rotated the signing key to {}. Running servers go over to it within a second.\n\
             audit.pub is unchanged, and still verifies the whole log. Delete any backup of the old audit.key.",
            rotated.new_key
        )
    });
    Ok(Answer::Yes)
}

//! The flags of the `exec` tool set.

use std::path::PathBuf;

use clap::{Args, ValueHint};

use super::values::{Switch, path};
use crate::admin::absolute;
use crate::sandbox::{Settings, Tier};

#[derive(Args)]
#[command(next_help_heading = "Commands")]
pub(crate) struct ExecFlags {
    /// Serve execute_command, starting in this folder. Without --allowed it is the root too
    #[arg(long, global = true, value_name = "DIR", value_parser = path(), value_hint = ValueHint::DirPath)]
    dir: Option<PathBuf>,
    /// Serve execute_command with this root (repeatable)
    #[arg(long, global = true, value_name = "DIR", value_parser = path(), value_hint = ValueHint::DirPath)]
    allowed: Vec<PathBuf>,
    /// How commands are confined
    #[arg(
        long,
        global = true,
        value_name = "TIER",
        default_value = "overlay",
        ignore_case = true
    )]
    sandbox: Tier,
    /// A further folder that commands may read (repeatable)
    #[arg(long, global = true, value_name = "DIR", value_parser = path(), value_hint = ValueHint::DirPath)]
    exec_read: Vec<PathBuf>,
    /// A further environment variable to pass on to commands (repeatable)
    #[arg(long, global = true, value_name = "NAME", value_delimiter = ',', value_parser = variable)]
    exec_env: Vec<String>,
    /// Let commands send the value of the variable NAME to these hosts, without ever holding it (repeatable)
    #[arg(long, global = true, value_name = "NAME=HOST,...")]
    credential: Vec<String>,
    /// Let commands use the git repository of a root that is a linked work tree, a submodule or a folder of a larger one
    #[arg(long, global = true, switch = true)]
    exec_git: bool,
}

fn variable(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        name if name.is_empty() || name.contains('=') => {
            Err("expected the name of a variable that fsgate itself is given")
        }
        name => Ok(name.into()),
    }
}

impl ExecFlags {
    pub(super) fn roots(&self) -> &[PathBuf] {
        if self.allowed.is_empty() {
            self.dir.as_slice()
        } else {
            &self.allowed
        }
    }

    pub(crate) fn settings(&self) -> Settings {
        Settings {
            tier: self.sandbox,
            working_dir: self.dir.as_ref().map(absolute),
            readable: self.exec_read.iter().map(absolute).collect(),
            variables: self.exec_env.clone(),
            credentials: self.credential.clone(),
            git: self.exec_git,
        }
    }
}

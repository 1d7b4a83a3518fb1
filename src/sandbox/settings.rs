//! What the operator chose for commands.

use std::path::PathBuf;

use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Tier {
    /// Namespaces and an overlay: the whole policy holds, and a command is a transaction
    #[default]
    Overlay,
    /// Landlock and seccomp alone: weaker, for hosts that forbid user namespaces
    Landlock,
    /// No confinement
    Off,
}

impl Tier {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Overlay => "overlay",
            Self::Landlock => "landlock",
            Self::Off => "off",
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub tier: Tier,
    /// Where a command starts unless its call says otherwise.
    pub working_dir: Option<PathBuf>,
    pub readable: Vec<PathBuf>,
    /// Names of further variables to pass on.
    pub variables: Vec<String>,
    /// Whether commands get a root's repository if that lies outside the roots.
    pub git: bool,
}

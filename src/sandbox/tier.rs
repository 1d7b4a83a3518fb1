//! The levels of confinement.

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

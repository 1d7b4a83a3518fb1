//! What each tier really holds a command to.

use serde::Serialize;

use super::helper::has_scoped_landlock;
use super::tier::Tier;

const PROMISES: [&str; 6] = [
    "1. the policy decides which commands run",
    "2. protected files are out of sight and reach",
    "3. nothing changes outside the roots",
    "4. changes land together, and only if allowed",
    "5. no network, host socket or other process",
    "6. limits end the whole process tree",
];

#[derive(Serialize)]
pub(crate) struct Guarantee {
    pub name: &'static str,
    /// `kept`, `partly` or `lost`.
    pub kept: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gap: Option<&'static str>,
}

impl Tier {
    pub(crate) fn guarantees(self) -> Vec<Guarantee> {
        let kept = ("kept", None);
        let lost = ("lost", None);
        let partly = |gap| ("partly", Some(gap));
        let can_kill_helper = partly("a command can kill the process that watches it");
        let is_scoped = has_scoped_landlock();
        let verdicts = match self {
            Self::Overlay => [kept; 6],
            Self::Landlock => [
                kept,
                partly("they cannot be read, but can be overwritten, and their names show"),
                partly("modes and times of this user's files can"),
                (
                    "lost",
                    Some("they land at once and unrecorded, and a rule binds only whole top folders"),
                ),
                partly(if is_scoped {
                    "other processes can be listed, and there is no loopback either"
                } else {
                    "other processes can be listed and signalled, and there is no loopback either"
                }),
                if is_scoped { kept } else { can_kill_helper },
            ],
            Self::Off => [kept, lost, lost, lost, lost, can_kill_helper],
        };
        PROMISES
            .into_iter()
            .zip(verdicts)
            .map(|(name, (kept, gap))| Guarantee { name, kept, gap })
            .collect()
    }
}

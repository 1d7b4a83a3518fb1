//! Advice for an agent whose command ran into the sandbox.

use crate::sandbox::Tier;

/// Texts in stderr that show that a program ran into the sandbox, each with advice for the agent.
const OVERLAY_HINTS: [(&[&str], &str); 8] = [
    (
        &["error: object file "],
        "If git finds an object file empty, that is a version of a file which the policy closes, and the repository is \
         not damaged. Leave to the user what must read it: `git gc`, a clone, a bundle, or a push or fetch that must send it.",
    ),
    (
        &["sparse-checkout definition"],
        "Git passes over the files that the policy closes. To stop tracking one, use `git rm --cached --sparse`.",
    ),
    (
        &["hardlink different from source"],
        "Give `git clone` the option --no-hardlinks.",
    ),
    (
        &["cross-device link"],
        "The roots, /tmp and $HOME are separate file systems, so nothing can be renamed or linked between them. Use `mv` \
         or `cp`.",
    ),
    (
        &["Device or resource busy", "EBUSY"],
        "Where a root holds a mount point, commands can empty the folders beside it, but not remove or rename them. Use \
         the file tools for that.",
    ),
    (
        &["Read-only file system", "EROFS"],
        "Outside the roots only /tmp and $HOME can be written to. Install into the project or $HOME.",
    ),
    (
        &[
            "Network is unreachable",
            "Could not resolve",
            "name resolution",
            "EAI_AGAIN",
            "ENETUNREACH",
        ],
        "A command has no network unless the call sets 'network' to true and the policy allows that.",
    ),
    (
        &["Value too large for defined data type"],
        "A file here has an owner or group other than the gateway's, which a command cannot change. Use the file tools.",
    ),
];

const LANDLOCK_HINTS: [(&[&str], &str); 1] = [(
    &["Permission denied", "Operation not permitted", "EACCES", "EPERM"],
    "This sandbox refuses protected files, sockets, hard links and writing outside the roots and $TMPDIR. In a folder \
     with a protected file below it, nothing can be removed or renamed, and what is new can be read only from the \
     next command on: make a subfolder first, and work there.",
)];

pub(super) fn for_errors(stderr: &str, tier: Tier) -> impl Iterator<Item = &'static str> {
    let known: &[_] = match tier {
        Tier::Overlay => &OVERLAY_HINTS,
        Tier::Landlock => &LANDLOCK_HINTS,
        Tier::Off => &[],
    };
    let is_hinted = |(symptoms, _): &&(&[&str], _)| symptoms.iter().any(|symptom| stderr.contains(symptom));
    known.iter().filter(is_hinted).map(|(_, hint)| *hint)
}

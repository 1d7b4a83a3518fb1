//! Advice for an agent whose command ran into the sandbox.

use crate::sandbox::{Job, Page, Tier, listed};

/// Texts in stderr that show that a program ran into the sandbox, each with advice for the agent.
const OVERLAY_HINTS: [(&[&str], &str); 7] = [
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

/// The first that fits is given.
const PROXY_HINTS: [(&[&str], &str); 3] = [
    (
        &["fsgate-fetch.cjs"],
        "NODE_OPTIONS preloads that file, which sends fetch through the proxy. If it is in the way, put `NODE_OPTIONS=` \
         before the command.",
    ),
    (
        &[
            "could not read Username",
            "could not read Password",
            "ssh: ",
            "cannot run ssh",
        ],
        "Git gets the user's login, and reaches an SSH remote by HTTPS, if 'credentials' has \"git:HOST\". Other uses of \
         SSH need 'network'.",
    ),
    (
        &[
            "Network is unreachable",
            "Could not resolve",
            "name resolution",
            "EAI_AGAIN",
            "ENETUNREACH",
            "UnknownHostException",
        ],
        "A command's only way out is the HTTP proxy in $HTTPS_PROXY. Name the host in 'hosts', which also has all of Node \
         use the proxy. Only a program that cannot use one needs 'network', which is all of the network.",
    ),
];

/// For a program that did not get as far as the proxy, or lacked a login.
pub(super) fn for_network(job: &Job, stderr: &str, tier: Tier) -> Option<&'static str> {
    let is_hinted = |(symptoms, _): &&(&[&str], _)| symptoms.iter().any(|symptom| stderr.contains(symptom));
    let found = PROXY_HINTS.iter().find(is_hinted).map(|(_, hint)| *hint);
    found.filter(|_| tier == Tier::Overlay && !job.has_network)
}

const LOOPBACK_URLS: [&str; 3] = ["://localhost", "://127.0.0.1", "://0.0.0.0"];

/// For a job that is running. `page` is the output that goes with these.
pub(super) fn for_running(job: &Job, page: &Page, tier: Tier) -> Vec<String> {
    let notes = job.notes();
    let mut hints = Vec::new();
    if !notes.contested.is_empty() {
        hints.push(format!(
            "{} changed both in the job and outside it. The job keeps its own version, and its changes cannot land. Stop \
             a job before you change the files that it writes, such as its database.",
            listed(&notes.contested, &job.working_dir)
        ));
    }
    if !notes.closed_and_changed.is_empty() {
        hints.push(format!(
            "The job does not see the changes to {}, which the policy closes. If it needs them, start it again with \
             'use_files'.",
            listed(&notes.closed_and_changed, &job.working_dir)
        ));
    }
    let names_url = |url: &&str| page.stdout.contains(url) || page.stderr.contains(url);
    if tier == Tier::Overlay && !job.has_network && job.published.is_empty() && LOOPBACK_URLS.iter().any(names_url) {
        hints.push(
            "Your commands can reach this address. The user's browser can only if the job has its port in 'publish'."
                .into(),
        );
    }
    hints
}

/// For a command that has ended.
pub(super) fn for_held_files(job: &Job) -> impl Iterator<Item = String> {
    job.notes().held_by_jobs.into_iter().map(|(id, paths)| {
        format!(
            "Your job {id} has its own, newer version of {}, which others get only when it ends. Stop it before you use \
             that, or have it keep the file in /tmp.",
            listed(&paths, &job.working_dir)
        )
    })
}

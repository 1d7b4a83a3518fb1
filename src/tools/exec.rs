//! The `exec` set: exec-dir-mcp's one tool.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::reply::{Body, Failed};
use super::set::{ToolSet, tool};
use super::settings::Executors;
use crate::audit::Change;
use crate::base::failure::{Code, Failure, Outcome};
use crate::policy::Action;
use crate::sandbox::{Run, Tier};
use crate::workspace::Access;

/// The line is one argument of the shell, and Linux limits each to 128 KiB with its NUL.
const MAX_LINE_BYTES: usize = (128 << 10) - 1;
const MAX_LISTED_PATHS: usize = 50;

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
        "A folder that existed before the command cannot be renamed in one step here. Use `mv`, then `git add -A`.",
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

pub(super) static SET: ToolSet = ToolSet {
    name: "exec",
    tools: &[tool!("execute_command", execute_command + executors)],
    runs_commands: true,
    success: Body::Json,
    failure,
};

fn failure(failed @ Failed { failure, executors, .. }: &Failed) -> String {
    let mut result = Map::from_iter([
        ("success".into(), false.into()),
        ("error".into(), failure.message.as_str().into()),
        ("code".into(), failure.code.as_str().into()),
        ("reason".into(), failure.reason.into()),
        ("sandbox".into(), executors.sandbox.settings.tier.name().into()),
    ]);
    result.extend(failure.details.as_deref().cloned().unwrap_or_default());
    failed.with_ids(result.into()).to_string()
}

#[derive(Deserialize, Serialize)]
struct ExecuteCommand<'a> {
    command: &'a str,
    working_dir: Option<&'a str>,
    /// In seconds.
    timeout: f64,
    network: bool,
    #[serde(borrow)]
    use_files: Option<Vec<&'a str>>,
}

fn execute_command(access: &Access, args: ExecuteCommand, Executors { sandbox, .. }: &Executors) -> Outcome<Value> {
    let text = args.command;
    if text.trim().is_empty() || text.contains('\0') || text.len() > MAX_LINE_BYTES {
        let message = format!(
            "Argument 'command' must not be blank, hold a NUL or have over {MAX_LINE_BYTES} bytes. Put a long script in a file."
        );
        return Err(Code::Validation.because("bad_command", message));
    }
    let (line, why_shell) = sandbox.parse_line(access, text);
    let default_dir = sandbox.settings.working_dir.as_ref().map(|dir| dir.to_string_lossy());
    let named = args.working_dir.filter(|dir| !dir.is_empty());
    let asked = named.or(default_dir.as_deref()).unwrap_or(".");
    let use_files = args.use_files.unwrap_or_default();
    let permit = access
        .command(&line.for_policy, asked, args.network, &use_files)
        .map_err(|mut failure| {
            if named.is_none() && failure.code == Code::Escape && failure.message.starts_with(&format!("'{asked}'")) {
                failure
                    .message
                    .insert_str(0, "Set 'working_dir', as the default will not do: ");
            }
            if ["forbidden", "not_permitted"].contains(&failure.reason) {
                failure.message.extend(why_shell);
            }
            failure
        })?;
    let timeout = Duration::from_secs_f64(args.timeout);
    let Run {
        stdout,
        stderr,
        closed_files,
        returncode,
        ending,
    } = sandbox.run(&permit, timeout)?;

    // The changes are already committed, so the reply must not be rejected as too large. Each part is cut to a share.
    let max_bytes = access.limits.reply_room();
    let (stdout, stdout_cut) = stdout.text(max_bytes / 3);
    let (stderr, stderr_cut) = stderr.text(max_bytes / 3);
    let is_hinted = |(symptoms, _): &&(&[&str], _)| symptoms.iter().any(|symptom| stderr.contains(symptom));
    let known: &[_] = match sandbox.settings.tier {
        Tier::Overlay => &OVERLAY_HINTS,
        Tier::Landlock => &LANDLOCK_HINTS,
        Tier::Off => &[],
    };
    let closed_hint = closed_files.hint(text, permit.working_dir(), returncode != Some(0), [&stdout, &stderr]);
    let others = known.iter().filter(is_hinted).map(|(_, hint)| *hint);
    let index_hint = closed_files.index_hint(permit.working_dir());
    let hints: Vec<&str> = closed_hint
        .iter()
        .chain(&index_hint)
        .map(String::as_str)
        .chain(others)
        .collect();
    let mut result = Map::from_iter([("stdout".into(), stdout.into()), ("stderr".into(), stderr.into())]);
    result.extend(returncode.map(|code| ("returncode".into(), code.into())));
    result.extend([
        ("working_dir".into(), permit.working_dir().to_string_lossy().into()),
        (
            "command".into(),
            text.split_at(text.floor_char_boundary(max_bytes / 80)).0.into(),
        ),
        ("truncated".into(), (stdout_cut || stderr_cut).into()),
    ]);
    result.extend((!hints.is_empty()).then(|| ("hint".into(), hints.join(" ").into())));
    match ending {
        Err(failure) => Err(Failure {
            details: Some(result.into()),
            ..failure
        }),
        Ok(changes) => {
            result.shift_insert(0, "success".into(), true.into());
            result.insert("sandbox".into(), sandbox.settings.tier.name().into());
            result.extend(changes.map(|changes| ("changes".into(), summary(&changes, max_bytes / 80))));
            Ok(result.into())
        }
    }
}

/// Counts the changes, and lists as many paths as fit in `max_bytes` bytes.
fn summary(changes: &[Change], mut max_bytes: usize) -> Value {
    let count = |action| changes.iter().filter(|change| change.action == action).count();
    let fits = |change: &&Change| {
        max_bytes
            .checked_sub(change.path.len() + 16)
            .map(|left| max_bytes = left)
            .is_some()
    };
    let paths: Vec<Value> = changes
        .iter()
        .take(MAX_LISTED_PATHS)
        .take_while(fits)
        .map(|change| json!({ "action": change.action, "path": change.path }))
        .collect();
    json!({
        "created": count(Action::Create),
        "written": count(Action::Write),
        "deleted": count(Action::Delete),
        "truncated": paths.len() < changes.len(),
        "paths": paths,
    })
}

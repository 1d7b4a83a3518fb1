//! Gives each subcommand a `--help` that lists only the settings that it reads, one flag to a line.
//!
//! A subcommand still accepts the other global flags, so that one list of flags serves a server and its operator.

use clap::{Arg, Command};

const FOLDERS: &[&str] = &["state_dir", "audit_dir"];
const POLICY: &[&str] = &["policy", "without_guard", "read_only"];
const ROOTS_AND_CALLER: &[&str] = &["lock_root", "agent", "group"];
/// Stands for `--agent` where it selects calls and does not name the caller.
const AGENT_FILTER: &str = "agent_filter";

const FOOTER: &str = "--log-level and --log-format apply too. `fsgate --help` describes every setting.";
const POLICY_FOOTER: &str =
    "The other flags that name roots, narrow the policy or set secret rules count as for a server.";
const SETUP_FOOTER: &str = "Each setting that you give goes into the entry. `fsgate --help` describes them all.";

/// The ids of the settings that the subcommand at `path` reads.
fn settings_of(path: &[&str]) -> Vec<&'static str> {
    let groups: &[&[&str]] = match path {
        ["policy", "check"] => &[POLICY, ROOTS_AND_CALLER, &["state_dir"]],
        ["policy", "test" | "explain" | "access"] => &[POLICY, ROOTS_AND_CALLER, FOLDERS],
        ["policy", "diff"] => &[ROOTS_AND_CALLER, &["without_guard", "read_only"]],
        ["policy", "replay"] => &[POLICY, FOLDERS, &[AGENT_FILTER]],
        ["approvals", "list" | "remembered"] => &[&["state_dir", AGENT_FILTER]],
        ["audit", "show" | "report"] | ["approvals", _] | ["undo"] => &[FOLDERS, &[AGENT_FILTER]],
        ["ps"] => &[&["state_dir", AGENT_FILTER]],
        ["freeze" | "thaw" | "console"] => &[FOLDERS],
        ["token", "create"] => &[FOLDERS, &["group"]],
        ["token", "list"] => &[&["state_dir"]],
        ["audit" | "token", _] => &[FOLDERS],
        ["setup"] => &[POLICY, &["tools", "replies"]],
        ["doctor"] => &[
            POLICY,
            ROOTS_AND_CALLER,
            FOLDERS,
            &["sandbox", "exec_read", "tesseract_bin"],
        ],
        _ => return Vec::new(),
    };
    [&groups.concat()[..], &["config"]].concat()
}

/// Returns a command that parses as `root` does, and whose subcommands have their own help.
pub(super) fn with_own_settings(root: &Command) -> Command {
    root.clone().mut_subcommands(|command| tailor(command, &[], root))
}

fn tailor(command: Command, parents: &[&str], root: &Command) -> Command {
    let name = command.get_name().to_owned();
    let path = [parents, &[name.as_str()]].concat();
    let listed = settings_of(&path);
    // clap does not hand a global flag down to a subcommand that has its own copy.
    let copies = root.get_arguments().filter(|arg| arg.is_global_set()).map(|arg| {
        if arg.get_id() == "agent" && listed.contains(&AGENT_FILTER) {
            as_filter(arg.clone())
        } else {
            arg.clone()
                .help_heading("Settings")
                .hide(!listed.contains(&arg.get_id().as_str()))
        }
    });
    let command = command
        .mut_subcommands(|inner| tailor(inner, &path, root))
        .args(copies)
        .mut_args(without_value_descriptions);
    if path == ["setup"] {
        command.after_help(SETUP_FOOTER)
    } else if listed.contains(&"read_only") {
        command.after_help(format!("{POLICY_FOOTER}\n{FOOTER}"))
    } else if listed.is_empty() {
        command
    } else {
        command.after_help(FOOTER)
    }
}

fn as_filter(agent: Arg) -> Arg {
    agent
        .help("Only the calls of this agent. FSGATE_AGENT and --config do not count")
        .help_heading("Filters")
        .hide_default_value(true)
}

/// If one flag describes its possible values, clap gives every flag three lines. The man page has those descriptions.
fn without_value_descriptions(arg: Arg) -> Arg {
    let values = arg.get_possible_values();
    if values.iter().all(|value| value.get_help().is_none()) {
        return arg;
    }
    let names: Vec<&str> = values.iter().map(|value| value.get_name()).collect();
    let help = arg.get_help().cloned().unwrap_or_default();
    arg.help(format!("{help} [possible values: {}]", names.join(", ")))
        .hide_possible_values(true)
}

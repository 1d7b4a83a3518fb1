//! The few variables that a command gets, and git's settings for it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::Stdio;

use super::toolchains::Toolchains;
use crate::base::failure::if_it_opens;
use crate::workspace::CommandPermit;

/// They choose a language, a time zone or a toolchain's version, and hold no secret.
const PASSED_ON: [&str; 9] = [
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "TZ",
    "USER",
    "LOGNAME",
    "RUSTUP_TOOLCHAIN",
    "PYENV_VERSION",
    "RBENV_VERSION",
];

/// `named` are the variables that the operator passes on.
pub(super) fn variables(
    toolchains: &Toolchains,
    of_tier: Vec<(&str, OsString)>,
    named: &[String],
) -> Vec<(String, OsString)> {
    let inherited = |name| Some((name, std::env::var_os(name)?));
    let mut variables = BTreeMap::from([
        ("PATH", std::env::join_paths(&toolchains.path).unwrap_or_default()),
        ("TERM", "dumb".into()),
        // Otherwise `git status` rewrites the index, and two at once would be a conflict.
        ("GIT_OPTIONAL_LOCKS", "0".into()),
    ]);
    variables.extend(PASSED_ON.into_iter().filter_map(inherited));
    variables.extend(toolchains.variables.iter().map(|(name, path)| (*name, path.into())));
    variables.extend(of_tier);
    variables.extend(named.iter().map(String::as_str).filter_map(inherited));
    variables
        .into_iter()
        .map(|(name, value)| (name.into(), value))
        .collect()
}

/// Replaces git's system config, so that a repository's own settings still win.
pub(super) fn git_config(toolchains: &Toolchains, permit: &CommandPermit) -> io::Result<String> {
    let mut identity = String::new();
    if let Some(git) = toolchains.look_up("git", permit)
        && let Some((_, root)) = permit.roots().next()
    {
        for key in ["name", "email"] {
            if let Some(value) = user_setting(&git, root, key)? {
                let value = value
                    .trim()
                    .replace('\\', r"\\")
                    .replace('"', "\\\"")
                    .replace('\n', r"\n");
                identity += &format!("\t{key} = \"{value}\"\n");
            }
        }
    }
    // A user namespace shows other owners. Whatever git left running in the background would be killed with its locks.
    Ok(format!(
        "[include]\n\tpath = /etc/gitconfig\n[user]\n{identity}[safe]\n\tdirectory = *\n\
         [gc]\n\tautoDetach = false\n[maintenance]\n\tautoDetach = false\n"
    ))
}

/// The variables that have git include these files in `folder`. Their settings win over a repository's own.
pub(super) fn git_includes(folder: &Path, names: [Option<&str>; 2]) -> Vec<(&'static str, OsString)> {
    const PAIRS: [[&str; 2]; 2] = [
        ["GIT_CONFIG_KEY_0", "GIT_CONFIG_VALUE_0"],
        ["GIT_CONFIG_KEY_1", "GIT_CONFIG_VALUE_1"],
    ];
    let mut variables = Vec::new();
    for (name, [key, value]) in names.into_iter().flatten().zip(PAIRS) {
        variables.extend([(key, "include.path".into()), (value, folder.join(name).into())]);
    }
    if !variables.is_empty() {
        variables.push(("GIT_CONFIG_COUNT", (variables.len() / 2).to_string().into()));
    }
    variables
}

/// Git runs in `root`, so that an identity that is chosen by folder is found.
#[expect(
    clippy::disallowed_types,
    reason = "this is the operator's git, and with --global it uses only their own config"
)]
fn user_setting(git: &Path, root: &Path, key: &str) -> io::Result<Option<String>> {
    let output = std::process::Command::new(git)
        .current_dir(root)
        .args(["config", "--global", "--includes", "--get", &format!("user.{key}")])
        .stdin(Stdio::null())
        .stderr(Stdio::null())
        .output();
    Ok(if_it_opens(output)?
        .filter(|output| output.status.success())
        .and_then(|output| String::from_utf8(output.stdout).ok()))
}

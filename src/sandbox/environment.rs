//! The few variables that a command gets, and git's settings for it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::process::{Command, Stdio};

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

/// `places` are the tier's own variables, and `named` those that the operator adds.
pub(super) fn variables(
    toolchains: &Toolchains,
    places: Vec<(&str, OsString)>,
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
    variables.extend(places);
    variables.extend(named.iter().map(String::as_str).filter_map(inherited));
    variables
        .into_iter()
        .map(|(name, value)| (name.into(), value))
        .collect()
}

/// Stands in for git's system config, so that a repository's own settings still win.
pub(super) fn git_config(toolchains: &Toolchains, permit: &CommandPermit) -> io::Result<String> {
    let ask = |key: &str| {
        let Some((git, (_, root))) = toolchains.look_up("git", permit).zip(permit.roots().next()) else {
            return Ok(None);
        };
        let mut git = Command::new(git);
        // In the first root, so that an identity chosen by folder is found. Only the user's own files are read.
        git.current_dir(root)
            .args(["config", "--global", "--includes", "--get", &format!("user.{key}")]);
        let said = if_it_opens(git.stdin(Stdio::null()).stderr(Stdio::null()).output())?;
        let value = said
            .filter(|said| said.status.success())
            .and_then(|said| String::from_utf8(said.stdout).ok());
        let value = value.map(|value| {
            value
                .trim()
                .replace('\\', r"\\")
                .replace('"', "\\\"")
                .replace('\n', r"\n")
        });
        Ok::<_, io::Error>(value.map(|value| format!("\t{key} = \"{value}\"\n")))
    };
    let identity: String = [ask("name")?, ask("email")?].into_iter().flatten().collect();
    // Owners look odd from a user namespace, and what git leaves running is killed, locks and all.
    Ok(format!(
        "[include]\n\tpath = /etc/gitconfig\n[user]\n{identity}[safe]\n\tdirectory = *\n\
         [gc]\n\tautoDetach = false\n[maintenance]\n\tautoDetach = false\n"
    ))
}

//! The few variables that a command gets.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::line::Line;
use super::operator_settings::OperatorSettings;
use super::proxy::ClientSettings;
use super::search_path::HOME_PROGRAMS;
use super::settings::Settings;
use super::tier::Tier;
use super::toolchains::Toolchains;
use crate::workspace::CommandPermit;

/// They choose a language, a time zone or a toolchain's version, and hold no secret.
const PASSED_ON: [&str; 11] = [
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "TZ",
    "USER",
    "LOGNAME",
    "RUSTUP_TOOLCHAIN",
    "PYENV_VERSION",
    "RBENV_VERSION",
    "CONDA_DEFAULT_ENV",
    "UV_PYTHON",
];

pub(super) fn variables(
    permit: &CommandPermit,
    settings: &Settings,
    toolchains: &Toolchains,
    operator: &OperatorSettings,
    of_tier: Vec<(&str, OsString)>,
    clients: ClientSettings,
) -> Vec<(String, OsString)> {
    let inherited = |name| Some((name, std::env::var_os(name)?));
    let mut variables = BTreeMap::from([
        ("TERM", "dumb".into()),
        // Otherwise `git status` rewrites the index, and two at once would be a conflict.
        ("GIT_OPTIONAL_LOCKS", "0".into()),
    ]);
    variables.extend(toolchains.bash.as_ref().map(|bash| ("SHELL", bash.into())));
    variables.extend(PASSED_ON.into_iter().filter_map(inherited));
    variables.extend(
        operator
            .variables
            .iter()
            .map(|(name, value)| (name.as_str(), value.into())),
    );
    variables.extend(toolchains.variables.iter().map(|(name, path)| (*name, path.into())));
    variables.extend(of_tier);
    let folder = |name| variables.get(name).map(PathBuf::from);
    let kept_home = folder("HOME").filter(|_| settings.tier != Tier::Off);
    if settings.tier == Tier::Landlock {
        // This tier can replace neither the password file nor /tmp, which Java takes these two from.
        let properties = [("user.home", &kept_home), ("java.io.tmpdir", &folder("TMPDIR"))];
        let options: Vec<String> = properties
            .into_iter()
            .filter_map(|(name, path)| Some(format!("-D{name}=\"{}\"", path.as_ref()?.display())))
            .collect();
        variables.insert("JAVA_TOOL_OPTIONS", options.join(" ").into());
    }
    variables.insert("PATH", search_path(permit, toolchains, kept_home));
    variables.extend(settings.variables.iter().map(String::as_str).filter_map(inherited));
    for (name, value) in &clients.variables {
        // npm reads its variables in any letter case.
        variables.retain(|other, _| !name.starts_with("npm_") || !other.eq_ignore_ascii_case(name));
        variables.insert(name, value.clone());
    }
    for (name, option) in &clients.options {
        let options = variables.entry(name).or_default();
        options.push(if options.is_empty() { "" } else { " " });
        options.push(option);
    }
    variables
        .into_iter()
        .map(|(name, value)| (name.into(), value))
        .collect()
}

/// A program that the policy allows by name would run an agent's own `node` or `git`, if it found one. So the folders that
/// an agent can write to are left out, unless the policy would let it run their programs anyway.
fn search_path(permit: &CommandPermit, toolchains: &Toolchains, kept_home: Option<PathBuf>) -> OsString {
    let joined = if permit.decided.shell || permit.would_allow(&Line::for_shell(&permit.line).for_policy) {
        let in_home = kept_home.map(|home| home.join(HOME_PROGRAMS));
        // A folder with a colon in its name cannot be on the `PATH`.
        let fits = |folder: &&Path| std::env::join_paths([folder]).is_ok();
        std::env::join_paths(toolchains.path.all().chain(in_home.as_deref()).filter(fits))
    } else {
        std::env::join_paths(toolchains.path.outside())
    };
    // An empty `PATH` would mean the working folder.
    joined
        .ok()
        .filter(|path| !path.is_empty())
        .unwrap_or("/nonexistent".into())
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

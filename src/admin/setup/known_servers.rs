//! Recognises fsgate, and the servers that it replaces, in the command line of a client's entry.

use super::config_text::Launch;

#[derive(PartialEq)]
pub(crate) struct KnownServer {
    pub title: &'static str,
    /// The tool set that stands in for it. fsgate itself has none.
    pub tool_set: Option<&'static str>,
    /// Those of its package and of its program.
    names: &'static [&'static str],
}

const OFFICIAL_PACKAGE: &str = "@modelcontextprotocol/server-filesystem";

const SERVERS: [KnownServer; 6] = [
    server("fsgate", None, &["fsgate"]),
    server("FsExt-MCP-Server", Some("fs"), &["fsext-mcp-server"]),
    server("vs-filesystem-mcp-server", Some("vs"), &["vs-filesystem-mcp-server"]),
    server(
        "go-mcp-server-mds",
        Some("markdown"),
        &["mcp-server-mds", "go-mcp-server-mds"],
    ),
    server("exec-dir-mcp", Some("exec"), &["exec-dir-mcp"]),
    server(
        "the official filesystem server",
        Some("reference"),
        &[OFFICIAL_PACKAGE, "mcp-server-filesystem"],
    ),
];

/// Programs that run a package on this machine. Behind any other, such as `docker` or `wsl`, a path means another place.
const LAUNCHERS: [&str; 10] = ["bunx", "cmd", "node", "npm", "npx", "pipx", "pnpm", "uv", "uvx", "yarn"];

/// What a launcher may be told besides the package. Any other word could wrap the server, or change its folder.
const LAUNCHER_WORDS: [&str; 16] = [
    "--",
    "--from",
    "--package",
    "--quiet",
    "--silent",
    "--spec",
    "--yes",
    "-p",
    "-q",
    "-y",
    "/c",
    "dlx",
    "exec",
    "run",
    "tool",
    "x",
];

const fn server(title: &'static str, tool_set: Option<&'static str>, names: &'static [&'static str]) -> KnownServer {
    KnownServer { title, tool_set, names }
}

/// The server that `launch` starts, and the arguments that it gets.
pub(super) fn recognise(launch: &Launch) -> Option<(&'static KnownServer, &[String])> {
    let program = program_name(&launch.command);
    if let Some(server) = named(&program) {
        return Some((server, &launch.args));
    }
    LAUNCHERS.contains(&program.as_str()).then_some(())?;
    let in_word = |word: &String| named(&package_name(word));
    let server = launch.args.iter().find_map(in_word)?;
    let names_it = |word: &String| in_word(word) == Some(server);
    let is_launchers = |word: &&String| {
        names_it(word) || LAUNCHER_WORDS.contains(&&*word.to_lowercase()) || LAUNCHERS.contains(&&*program_name(word))
    };
    let launchers = Vec::from_iter(launch.args.iter().take_while(is_launchers));
    // It is named twice in `uvx --from PACKAGE PROGRAM`.
    let rest = launch.args.get(launchers.into_iter().rposition(names_it)? + 1..)?;
    Some((server, rest.strip_prefix(&["--".to_owned()]).unwrap_or(rest)))
}

fn named(name: &str) -> Option<&'static KnownServer> {
    SERVERS.iter().find(|server| server.names.contains(&name))
}

/// Without its folder, or the ending that it has on Windows.
fn program_name(command: &str) -> String {
    let name = command.rsplit(['/', '\\']).next().unwrap_or_default().to_lowercase();
    name.trim_end_matches(".exe").trim_end_matches(".cmd").into()
}

/// Without a version. The official server is also run by the path of its script.
fn package_name(word: &str) -> String {
    let word = word.replace('\\', "/");
    if word.ends_with(&format!("{OFFICIAL_PACKAGE}/dist/index.js")) {
        return OFFICIAL_PACKAGE.into();
    }
    let version = word.match_indices(['@', '=']).find(|(at, _)| *at > 0);
    word.split_at(version.map_or(word.len(), |(at, _)| at)).0.into()
}

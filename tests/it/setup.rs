//! `fsgate setup`: the entry that it writes starts a server, and the rest of the client's config stays.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::harness::{BINARY, Call, Fixture, Server, assert_mentions, sha256, strings, utf8};

const CURSOR: &str = "../home/.cursor/mcp.json";
const CODEX: &str = "../home/.codex/config.toml";

/// A fixture with the binary installed outside cargo's cache.
struct Desk {
    fx: Fixture,
    program: PathBuf,
}

impl Desk {
    fn new() -> Self {
        Self::installed_in("bin")
    }

    fn installed_in(folder: &str) -> Self {
        let fx = Fixture::with_files(&[("a.md", "hello")]);
        let program = fx.base.join(folder).join("fsgate");
        fx.mkdir(program.parent().unwrap());
        // A copy made by this process could still be open in another test's child when it is run.
        let mut install = Command::new("sh");
        install.args([
            "-c",
            r#"ln "$0" "$1" 2>/dev/null || cp "$0" "$1""#,
            utf8(&BINARY),
            utf8(&program),
        ]);
        assert!(install.status().unwrap().success());
        Self { fx, program }
    }

    fn start(&self, line: &str) -> Child {
        let mut command = self.fx.program(&self.program, &[]);
        command.arg("setup").args(line.split(' '));
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command.spawn().unwrap()
    }

    /// Returns all that it printed.
    #[track_caller]
    fn setup(&self, line: &str, code: i32) -> String {
        let output = self.start(line).wait_with_output().unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(code), "{line}: {said}");
        said
    }

    fn config(&self, file: &str) -> Value {
        let text = self.fx.text(file);
        match file {
            CODEX => toml::from_str(&text).unwrap(),
            _ => serde_json::from_str(&text).unwrap(),
        }
    }

    /// Starts an entry as a client does, in another folder.
    fn serve(&self, entry: &Value) -> Server {
        let mut command = self.fx.program(Path::new(entry["command"].as_str().unwrap()), &[]);
        command.args(strings(&entry["args"])).current_dir(&self.fx.outside);
        Server::connect(command)
    }

    fn root(&self) -> &str {
        utf8(&self.fx.root)
    }
}

#[test]
fn each_client_gets_an_entry_that_reads_and_runs_commands() {
    let desk = Desk::new();
    for (client, file, key, is_text, advice) in [
        (
            "claude-desktop",
            "../home/.config/Claude/claude_desktop_config.json",
            "mcpServers",
            true,
            "Extensions",
        ),
        (
            "claude-code",
            "../home/.claude.json",
            "mcpServers",
            false,
            "\"deny\": [\"Bash\"",
        ),
        ("Cursor", CURSOR, "mcpServers", true, "hooks.json"),
        (
            "vscode",
            "../home/.config/Code/User/mcp.json",
            "servers",
            false,
            "Configure Tools",
        ),
        ("codex", CODEX, "mcp_servers", false, "shell_tool"),
    ] {
        let said = desk.setup(&format!("{client} root --yes"), 0);
        assert_mentions(
            &said,
            &["+++ ", "ok    sandbox overlay", "do not pass through fsgate", advice],
        );
        assert_eq!(desk.fx.mode(file), 0o600);
        let entry = &desk.config(file)[key]["fsgate"];
        assert_eq!(entry["command"], utf8(&desk.program));
        assert_eq!(entry["type"] == "stdio", ["claude-code", "vscode"].contains(&client));
        let mut server = desk.serve(entry);
        for call in [
            Call::new("fs_read_full_text", json!({ "file_path": "a.md" })),
            Call::new("execute_command", json!({ "command": "cat a.md" })),
        ] {
            let result = server.result("tools/call", call.params());
            assert_mentions(result["content"][0]["text"].as_str().unwrap(), &["hello"]);
            assert_eq!(result.get("structuredContent").is_none(), is_text, "{client}");
        }
        let before = desk.fx.text(file);
        assert_mentions(&desk.setup(&format!("{client} root"), 0), &["has this entry already"]);
        assert_eq!(desk.fx.text(file), before);
    }
}

#[test]
fn all_else_in_the_file_stays_however_it_was_saved() {
    let desk = Desk::new();
    let json = "{\n\t// mine\n\t\"n\": 1.50e400,\n\t\"mcpServers\": {\n\t\t\"é\": { \"url\": \"http://a\" }, // last\n\t},\n}\n";
    let toml = "# mine\nmodel = 'x'\n\n[mcp_servers.other] # last\ncommand   = \"a\"\n\n[z]\nb = '''\nc'''\n";
    for (client, file, clean) in [("cursor", CURSOR, json), ("codex", CODEX, toml)] {
        let mut results = Vec::new();
        for (bom, ending) in [("", "\n"), ("\u{feff}", "\r\n")] {
            let saved = format!("{bom}{}", clean.replace('\n', ending));
            let real = desk.fx.write("../outside/dotfile", &saved);
            desk.fx.set_mode(&real, 0o640);
            if !desk.fx.has(file) {
                desk.fx.link(file, &real);
            }
            desk.setup(&format!("{client} root --read-only -y"), 0);
            let now = desk.fx.text(&real);
            let mut lines = now.split_inclusive('\n');
            assert!(
                saved.split_inclusive('\n').all(|old| lines.any(|line| line == old)),
                "{now}"
            );
            assert_eq!(now.matches('\n').count(), now.matches(ending).count());
            assert!(desk.fx.path(file).is_symlink() && desk.fx.mode(&real) == 0o640);
            results.push(now.trim_start_matches(bom).replace(ending, "\n"));
        }
        assert_mentions(&results[0], &["fsgate", "\"--read-only\""]);
        assert_eq!(results[0], results[1]);
    }
}

#[test]
fn nothing_is_written_without_a_yes_and_what_a_client_saved_meanwhile_stays() {
    let desk = Desk::new();
    let token = format!("ghp_{:.36}", sha256("made up"));
    let old = format!("{{\"mcpServers\": {{\n  \"a\": {{\"env\": {{\"T\": \"{token}\"}}}}\n}}}}\n");
    desk.fx.write(CURSOR, &old);
    assert_mentions(&desk.setup("cursor root --read-only", 2), &["not confirmed"]);
    let said = desk.setup("cursor root --read-only --dry-run", 0);
    assert!(said.contains("\"T\": ") && !said.contains(&token), "{said}");
    assert_eq!(desk.fx.text(CURSOR), old);

    for (meanwhile, code) in [
        (json!({ "starts": 2 }), 0),
        (json!({ "mcpServers": { "fsgate": {} } }), 2),
    ] {
        desk.fx.write(CURSOR, &old);
        let mut asking = desk.start("cursor root --read-only");
        let mut lines = BufReader::new(asking.stderr.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().ends_with("[y/N]")));
        desk.fx.write(CURSOR, meanwhile.to_string());
        asking.stdin.take().unwrap().write_all(b"y\n").unwrap();
        assert_eq!(asking.wait_with_output().unwrap().status.code(), Some(code));
        let now = desk.config(CURSOR);
        assert_eq!(now["starts"], meanwhile["starts"]);
        assert_eq!(now["mcpServers"]["fsgate"]["args"].is_array(), code == 0);
    }
}

#[test]
fn given_settings_go_into_the_entry_and_a_later_run_keeps_them() {
    let desk = Desk::new();
    let policy = desk
        .fx
        .policy("forbid (principal, action == Action::\"delete\", resource);");
    desk.setup(
        "codex root --tools fs --policy builtin:default --policy policy.cedar --read-only -y",
        0,
    );
    desk.setup("codex outside -y", 0);
    let expected = format!(
        "--tools fs --policy builtin:default --policy {policy} --read-only --lock-root {} --lock-root {}",
        desk.root(),
        desk.fx.outside.display()
    );
    let args = || strings(&desk.config(CODEX)["mcp_servers"]["fsgate"]["args"]).join(" ");
    assert_eq!(args(), expected);
    assert_mentions(
        &desk.setup("codex --read-only=false -y", 2),
        &["--read-only", "by hand"],
    );
    assert_eq!(args(), expected);
    desk.setup("codex --tools markdown -y", 0);
    assert_eq!(args(), expected.replace("--tools fs ", "") + " --tools markdown");
}

#[test]
fn a_new_flag_takes_effect_and_replaces_nothing_that_the_entry_sets_elsewhere() {
    let desk = Desk::new();
    let file = desk.fx.write("../settings.json", r#"{"policy": "builtin:read-only"}"#);
    let entry = json!({
        "command": "fsgate",
        "args": ["--config", file, "--", desk.root()],
        "env": { "FSGATE_TOOLS": "markdown", "FSGATE_REPLIES": "both" },
    });
    desk.fx
        .write(CURSOR, json!({ "mcpServers": { "fsgate": entry } }).to_string());
    assert_mentions(
        &desk.setup("cursor --policy builtin:default -y", 2),
        &["--policy", &file],
    );
    assert_mentions(&desk.setup("cursor --tools fs -y", 2), &["--tools", "FSGATE_TOOLS"]);
    desk.setup("cursor outside --read-only -y", 0);
    let outside = utf8(&desk.fx.outside);
    assert_eq!(
        desk.config(CURSOR)["mcpServers"]["fsgate"]["args"],
        json!([
            "--config",
            file,
            "--read-only",
            "--lock-root",
            outside,
            "--",
            desk.root()
        ])
    );
}

#[test]
fn a_conversion_keeps_the_comments_among_the_arguments_and_says_what_is_served() {
    let desk = Desk::new();
    let args = "[\n  \"-y\",\n  \"mcp-server-filesystem\",\n  \"${workspaceFolder}\", # work\n  # \"/old\",\n]";
    let toml = format!("[mcp_servers.a]\ncommand = \"npx\" # mine\nargs = {args}\nenabled = false\n");
    let json = format!(
        "{{\"mcpServers\": {{\"a\": {{\"disabled\": true, \"command\": \"npx\", # mine\n\"args\": {args}}}}}}}"
    );
    for (client, file, saved) in [("codex", CODEX, toml), ("cursor", CURSOR, json.replace('#', "//"))] {
        desk.fx.write(file, saved);
        let said = desk.setup(&format!("{client} --convert a --read-only -y"), 0);
        assert_mentions(
            &said,
            &["serves ${workspaceFolder}.", "the client's workspace", "turned off"],
        );
        let now = desk.fx.text(file);
        assert_mentions(&now, &[" mine\n", " work\n", " \"/old\",\n", "\"--read-only\""]);
        assert!(
            !now.contains("\"-y\"") && !now.contains("mcp-server-filesystem"),
            "{now}"
        );
        assert_mentions(
            &desk.setup(&format!("{client} --entry a"), 0),
            &["has this entry already"],
        );
    }
}

#[test]
fn claude_codes_entry_for_the_current_project_is_found() {
    let desk = Desk::new();
    let file = "../home/.claude.json";
    let project = utf8(&desk.fx.base);
    let old = json!({ "command": "uvx", "args": ["fsext-mcp-server", "--lock-root", desk.root()] });
    desk.fx.write(
        file,
        json!({ "projects": { project: { "mcpServers": { "a": old } } } }).to_string(),
    );
    desk.setup("claude-code --convert a -y", 0);
    let config = desk.config(file);
    assert_eq!(config.get("mcpServers"), None);
    assert_eq!(
        config["projects"][project]["mcpServers"]["a"]["args"],
        json!(["--lock-root", desk.root()])
    );
}

#[test]
fn an_entry_of_each_replaced_server_is_converted_with_its_flags() {
    let desk = Desk::new();
    for (launch, folder, tool) in [
        (
            "npx -y @modelcontextprotocol/server-filesystem@latest ROOT",
            "",
            "read_text_file",
        ),
        (
            "cmd /c npx -y @modelcontextprotocol/server-filesystem",
            " root",
            "read_text_file",
        ),
        (
            "node /lib/@modelcontextprotocol/server-filesystem/dist/index.js ROOT",
            " outside",
            "read_text_file",
        ),
        (
            "/bin/uvx --from fsext-mcp-server==0.1.3 fsext-mcp-server --lock-root ROOT",
            "",
            "fs_read_full_text",
        ),
        (
            "C:\\bin\\vs-filesystem-mcp-server.EXE --allowed-dirs ROOT --allowed-extensions .md",
            "",
            "init",
        ),
        ("mcp-server-mds -path ROOT -name notes", "", "list_notes_markdown_files"),
        (
            "npm exec -p @modelcontextprotocol/server-filesystem -y mcp-server-filesystem -- ROOT",
            "",
            "read_text_file",
        ),
        ("uvx exec-dir-mcp --dir ROOT", "", "execute_command"),
    ] {
        let words = Vec::from_iter(launch.split(' ').map(|word| word.replace("ROOT", desk.root())));
        let old = json!({ "command": words[0], "args": words[1..], "env": { "A": "b" } });
        desk.fx
            .write(CURSOR, json!({ "mcpServers": { "files": old } }).to_string());
        desk.setup(&format!("cursor{folder} --convert files -y"), 0);
        let config = desk.config(CURSOR);
        assert_eq!(config["mcpServers"].as_object().unwrap().len(), 1);
        let entry = &config["mcpServers"]["files"];
        assert_eq!(entry["env"], old["env"]);
        let mut server = desk.serve(entry);
        let names = server.catalog().names();
        assert!(names.contains(&tool), "{launch}: {names:?}");
        assert_eq!(
            names.contains(&"fs_read_full_text"),
            tool == "fs_read_full_text",
            "{launch}"
        );
    }
}

#[test]
fn a_replaced_server_beside_the_new_entry_is_pointed_out() {
    let desk = Desk::new();
    desk.fx.write(
        CODEX,
        "mcp_servers = { old = { command = 'uvx', args = ['exec-dir-mcp'] } }",
    );
    assert_mentions(
        &desk.setup("codex root --read-only -y", 0),
        &["goes around fsgate", "--convert old"],
    );
    let servers = &desk.config(CODEX)["mcp_servers"];
    assert!(servers["old"]["command"] == "uvx" && servers["fsgate"]["args"].is_array());
}

#[test]
fn a_config_that_cannot_be_changed_safely_is_left_with_the_cause() {
    let desk = Desk::new();
    let with_entry = |command: &str, args: &[&str]| {
        let config = json!({ "mcpServers": { "a": { "command": command, "args": args } } });
        config.to_string().into_bytes()
    };
    let official = "@modelcontextprotocol/server-filesystem";
    for (saved, flags, cause) in [
        (b"{\n\"a\": 1 \"b\": 2}".to_vec(), "root", "line 2"),
        (b"[]".into(), "root", "not a JSON object"),
        (b"\xff\xfe{\0}\0".into(), "root", "UTF-8"),
        (br#"{"mcpServers": [1]}"#.into(), "root", "'mcpServers'"),
        (br#"{"mcpServers": {}, "mcpServers": {}}"#.into(), "root", "twice"),
        (b"{}".into(), "missing", "not a folder"),
        (b"{}".into(), "root --tools fs,exce", "no tool set 'exce'"),
        (b"{}".into(), "root --policy missing.cedar", "missing.cedar"),
        (b"{}".into(), "root --without-guard missing", "missing"),
        (
            with_entry("fsgate", &["--transport", "http"]),
            "root --entry a",
            "on stdio",
        ),
        (
            with_entry("npx", &[official, "/missing"]),
            "--convert a",
            "is not there",
        ),
        (
            with_entry("cmd", &["/c", "ssh", "box", "npx", official, "/tmp"]),
            "--convert a",
            "on this machine",
        ),
        (
            with_entry("uv", &["--directory", "/tmp", "run", "fsext-mcp-server"]),
            "root --convert a",
            "directly",
        ),
        (with_entry("other", &[]), "root --entry a", "does not start fsgate"),
        (
            with_entry("wsl", &["npx", official, "/home"]),
            "--convert a",
            "on this machine",
        ),
        (with_entry("npx", &[official]), "--convert a", "names no folder"),
        (
            with_entry("npx", &[official, "--unknown"]),
            "--convert a",
            "'--unknown'",
        ),
        (with_entry("npx", &[official]), "--convert b", "--convert takes: a."),
    ] {
        desk.fx.write(CURSOR, &saved);
        assert_mentions(&desk.setup(&format!("cursor {flags} --read-only -y"), 2), &[cause]);
        assert_eq!(desk.fx.bytes(CURSOR), saved);
    }
}

#[test]
fn a_program_in_a_cache_or_in_a_root_is_copied_out_of_the_agents_reach() {
    for folder in ["home/.npm/_npx/1", "cache/bin", "root/.venv/bin"] {
        let desk = Desk::installed_in(folder);
        desk.fx.write("../cache/CACHEDIR.TAG", "");
        assert_mentions(&desk.setup("cursor root --read-only -y", 0), &["starts a copy"]);
        std::fs::remove_file(&desk.program).unwrap();
        let entry = &desk.config(CURSOR)["mcpServers"]["fsgate"];
        assert_eq!(
            entry["command"],
            utf8(&desk.fx.home.join(".local/state/fsgate/bin/fsgate"))
        );
        assert!(desk.serve(entry).catalog().names().contains(&"fs_read_full_text"));
    }
}

#[test]
fn where_no_command_can_be_confined_the_entry_serves_only_files() {
    let desk = Desk::new();
    let no_namespaces = r#"echo 0 >/proc/sys/user/max_user_namespaces && exec "$@""#;
    let wrapper = ["unshare", "--user", "--map-root-user", "sh", "-c", no_namespaces, "sh"];
    let mut command = desk.fx.program(&desk.program, &wrapper);
    let output = command.args(["setup", "codex", "root", "-y"]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_mentions(
        &String::from_utf8_lossy(&output.stdout),
        &["files but no commands", "namespace"],
    );
    let args = strings(&desk.config(CODEX)["mcp_servers"]["fsgate"]["args"]);
    assert_eq!(args, ["--lock-root", desk.root()]);
}

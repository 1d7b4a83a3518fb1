//! The `vs` set: its tools, its flags and its `config.json`.

use serde_json::{Value, json};

use crate::harness::{Fixture, Server, assert_mentions, call, code, exec, refused_start, utf8};

const FILES: [(&str, &str); 4] = [
    ("a.MD", "\u{feff}a\r\n"),
    ("b.bin", "b"),
    ("sub/c.md", "c"),
    (".env", "secret"),
];

pub const HIDE_ENV: &str = r#"permit (principal, action, resource);
    forbid (principal, action, resource is Entry) when { resource.folded like "*/.env" };"#;

fn start(fx: &Fixture, flags: &[&str]) -> Server {
    let usual = ["--allowed-dirs", utf8(&fx.root), "--allowed-extensions", "md", ".env"];
    Server::connect(exec::with_system_path(fx.rootless(&[&usual, flags].concat())))
}

/// The result's JSON, or its plain text as a string.
#[track_caller]
fn answer(server: &mut Server, tool: &str, arguments: Value, fails: bool) -> Value {
    let result = server.result("tools/call", json!({"name": tool, "arguments": arguments}));
    assert_eq!(result["isError"] == true, fails, "{tool}: {result}");
    let text = result["content"][0]["text"].as_str().unwrap();
    serde_json::from_str(text).unwrap_or_else(|_| text.into())
}

#[track_caller]
fn ok(server: &mut Server, tool: &str, arguments: Value) -> Value {
    answer(server, tool, arguments, false)
}

#[track_caller]
fn refused(server: &mut Server, tool: &str, arguments: Value) -> Value {
    answer(server, tool, arguments, true)
}

fn details(fx: &Fixture, flags: &[&str]) -> Value {
    ok(&mut Server::connect(fx.rootless(flags)), "init", json!({}))["details"].take()
}

#[test]
fn files_are_read_and_written_with_either_separator() {
    let fx = Fixture::with_files(&FILES);
    let server = &mut start(&fx, &["--allow-write"]);
    assert_eq!(ok(server, "read_file", json!({"file_path": "sub\\..\\a.MD"})), "a\r\n");
    ok(
        server,
        "write_file",
        json!({"file_path": fx.abs("sub/d.md").replace('/', "\\"), "content": "é"}),
    );
    assert_eq!(
        ok(server, "read_file_binary", json!({"file_path": "sub/d.md"}))["content_base64"],
        "w6k="
    );
    let written = ok(
        server,
        "write_file_binary",
        json!({"file_path": "e.md", "content_base64": "AP8="}),
    );
    assert_eq!((&written["bytes_written"], fx.bytes("e.md")), (&json!(2), vec![0, 255]));
    let failure = refused(
        server,
        "write_file_binary",
        json!({"file_path": "e.md", "content_base64": "?"}),
    );
    assert_mentions(failure["error_message"].as_str().unwrap(), &["content_base64"]);
    let failure = refused(server, "read_file", json!({"file_path": "..\\outside\\x.md"}));
    assert_mentions(failure.as_str().unwrap(), &[code::ESCAPE]);
}

#[test]
fn listings_report_batches_and_real_progress_and_hide_what_the_policy_hides() {
    let fx = Fixture::with_files(&FILES);
    let server = &mut start(&fx, &["--policy", &fx.policy(HIDE_ENV)]);
    let listing = ok(server, "list_directory", json!({"directory": ".", "batch_size": 2}));
    assert_eq!(listing["contents"], json!(["a.MD", "b.bin", "sub"]));
    let progress = &listing["progress_info"];
    assert_eq!(progress["progress_updates"][0]["percentage"], 66.67);
    assert_eq!(progress["final_progress"]["processed"], 3);
    assert_eq!(
        ok(
            server,
            "list_directory",
            json!({"directory": "sub", "report_progress": false})
        ),
        json!(["c.md"])
    );
    assert_eq!(
        refused(
            server,
            "list_directory",
            json!({"directory": "x", "report_progress": false})
        )[0],
        "error"
    );
    for (folder, stage) in [("..", "permission_check"), ("a.MD", "directory_validation")] {
        assert_eq!(
            refused(server, "list_directory", json!({"directory": folder}))["progress_info"]["stage"],
            stage
        );
    }
    let params = json!({"name": "list_directory", "arguments": {"directory": "."}, "_meta": {"progressToken": "p"}});
    server.result("tools/call", params);
    server.wait_for(|message| message["params"]["progressToken"] == "p");

    let mut hidden = || refused(server, "get_resource", json!({"path": ".env"}))["error_message"].take();
    let present = hidden();
    std::fs::remove_file(fx.path(".env")).unwrap();
    assert_eq!(hidden(), present);

    let server = &mut start(&fx, &["--max-walk-entries", "1"]);
    assert_eq!(ok(server, "list_resources", json!({}))["truncated"], true);
    refused(server, "list_resources", json!({"report_progress": false}));
}

#[test]
fn resources_have_allowed_extensions_and_the_actions_that_the_policy_allows() {
    let fx = Fixture::with_files(&FILES);
    fx.link("secret.md", ".env");
    let rule = r#"forbid (principal, action == Action::"write", resource) when { resource.folded like "*c.md" };"#;
    let policy = fx.policy(&format!("{HIDE_ENV}\n{rule}"));
    let (read, all) = (
        json!(["read", "read_binary"]),
        json!(["read", "read_binary", "write", "write_binary"]),
    );
    for (write, actions) in [("no", &read), ("yes", &all)] {
        let server = &mut start(&fx, &["--allow-write", write, "--policy", &policy]);
        let listed = ok(
            server,
            "list_resources",
            json!({"directory": null, "report_progress": false}),
        );
        let seen: Value = listed
            .as_array()
            .unwrap()
            .iter()
            .map(|it| json!([it["name"], it["actions"]]))
            .collect();
        assert_eq!(seen, json!([["a.MD", actions], ["sub", ["list"]], ["c.md", read]]));
        assert_eq!(ok(server, "get_resource", json!({"path": "sub\\c.md"})), listed[2]);
        listed[2]["metadata"]["modified"]
            .as_str()
            .unwrap()
            .parse::<jiff::Timestamp>()
            .unwrap();
        assert_eq!(refused(server, "get_resource", json!({"path": "b.bin"}))["error"], true);
    }
}

#[test]
fn the_extension_list_and_the_lack_of_allow_write_bind_every_set() {
    let fx = Fixture::with_files(&FILES);
    let before = fx.tree();
    for (write, target, rule) in [
        ("false", "new.md", "allow-write"),
        ("true", "new.bin", "allowed-extensions"),
    ] {
        let mut server = start(&fx, &["--tools", "vs,fs,exec", "--allow-write", write]);
        let failure = refused(&mut server, "write_file", json!({"file_path": target, "content": "x"}));
        assert_mentions(failure.as_str().unwrap(), &[rule]);
        server.refused(call::read("b.bin"), code::DENIED);
        server.refused(call::write(target, "x"), code::DENIED);
        server.refused(call::move_file("b.bin", "b.md"), code::DENIED);
        assert_eq!(server.run("cat sub/c.md b.bin").stdout(), "c");
        server.run(&format!("echo x > {target}"));
        assert_eq!(fx.tree(), before);
    }
}

#[test]
fn init_says_what_is_wrong() {
    let fx = Fixture::with_files(&FILES);
    let fine = ok(
        &mut start(&fx, &[]),
        "init",
        json!({"directory": "sub", "file_path": "b.bin"}),
    );
    assert_eq!(
        [&fine["message"], &fine["directory_contents"]],
        [&json!("OK"), &json!(["c.md"])]
    );
    assert_mentions(fine["file_error"].as_str().unwrap(), &["--allowed-extensions"]);

    let server = &mut Server::connect(fx.rootless(&["--allowed-dirs", "root", "gone"]));
    let wrong = ok(server, "init", json!({"directory": null, "file_path": null}));
    assert_eq!(wrong["isError"], true);
    assert_mentions(wrong["message"].as_str().unwrap(), &["gone", "No extension"]);
    assert_eq!(wrong["details"]["inaccessible_dirs"], json!([fx.base.join("gone")]));
    refused(server, "read_file", json!({"file_path": "a.MD"}));
    assert_mentions(&server.stderr(), &["allows no extension", "--allowed-extensions"]);
}

#[test]
fn a_flag_beats_the_config_in_the_current_folder_which_beats_the_one_at_home() {
    let fx = Fixture::new();
    let root = json!([fx.root]);
    let flags = [
        "--allowed_dirs",
        "home\\..\\root",
        "--allowed_extensions",
        "MD,*.txt",
        "--allow_write",
        "1",
    ];
    let given = details(&fx, &flags);
    assert_eq!(
        [&given["allowed_extensions"], &given["allow_write"]],
        [&json!([".md", ".txt"]), &json!(true)]
    );
    assert_eq!(
        [&given["configuration_source"], &given["total_accessible"]],
        [&json!("command_line_args"), &json!(1)]
    );

    let config = json!({"allowed_dirs": [utf8(&fx.root).replace('/', "\\")], "allowed_extensions": [".home"]});
    fx.write(fx.home.join("config.json"), config.to_string());
    let at_home = details(&fx, &["--tools", "vs"]);
    assert_eq!(
        [&at_home["allowed_dirs"], &at_home["configuration_source"]],
        [&root, &json!("config_file")]
    );

    let config = r#"{"allowed_dirs": ["root"], "allow_write": true, "lock_root": ["/"], "theme": 1} // ours"#;
    fx.write(fx.base.join("config.json"), format!("\u{feff}{config}"));
    let here = details(&fx, &["--tools", "vs"]);
    assert_eq!(
        [&here["allowed_extensions"], &here["allow_write"]],
        [&json!([]), &json!(true)]
    );
    let server = &mut Server::connect(fx.rootless(&["--allow-write", "false"]));
    assert_eq!(ok(server, "init", json!({}))["details"]["allow_write"], false);
    refused(server, "list_directory", json!({"directory": fx.outside}));

    fx.write(fx.base.join("config.json"), r#"{"allow_write": "false"}"#);
    assert_mentions(
        &refused_start(fx.rootless(&["--tools", "vs"])),
        &["config.json", "allow_write"],
    );
}

#[test]
fn an_agent_cannot_write_a_config_that_would_count() {
    let fx = Fixture::new();
    let mut command = fx.rootless(&["--allowed-extensions", "json", "--allow-write", "--tools", "vs,fs"]);
    command
        .arg("--lock-root")
        .arg(&fx.root)
        .arg("--lock-root")
        .arg(&fx.home)
        .current_dir(&fx.root);
    let mut server = Server::connect(command);
    ok(
        &mut server,
        "write_file",
        json!({"file_path": "sub/config.json", "content": "{}"}),
    );
    for config in [fx.path("config.json"), fx.home.join("config.json")] {
        refused(&mut server, "write_file", json!({"file_path": config, "content": "{}"}));
        server.refused(call::move_file("sub/config.json", utf8(&config)), code::DENIED);
        assert!(!fx.has(config));
    }
}

#[test]
fn a_config_that_flags_overrule_can_be_read_but_not_changed() {
    let fx = Fixture::with_files(&[("config.json", "[1]")]);
    let start = |flags: &[&str]| {
        let mut command = fx.rootless(&[&["--allowed-dirs", ".", "--allowed-extensions", "json"], flags].concat());
        command.current_dir(&fx.root);
        command
    };
    assert_mentions(
        &refused_start(start(&[])),
        &["config.json", "--allow-write true or false"],
    );
    let mut server = Server::connect(start(&["--allow-write", "--tools", "vs,fs"]));
    assert_eq!(server.content(call::read("config.json")), "[1]");
    assert_mentions(
        &server.refused(call::write("config.json", "{}"), code::DENIED).message,
        &["vs-config"],
    );
}

#[test]
fn vs_with_reference_is_refused_and_so_is_an_empty_list_of_folders() {
    let fx = Fixture::new();
    for flags in [
        &["root", "--allowed-dirs", "root"][..],
        &["--tools", "vs,reference", "root"],
    ] {
        assert_mentions(&refused_start(fx.rootless(flags)), &["vs and reference"]);
    }
    assert_mentions(
        &refused_start(fx.rootless(&["--allowed-dirs"])),
        &["allowed_dirs is empty"],
    );
    fx.write(
        fx.base.join("config.json"),
        r#"{"allowed_dirs": [], "allowed_extensions": ["md"]}"#,
    );
    assert_mentions(&refused_start(fx.rootless(&["--tools", "vs"])), &["allowed_dirs"]);
}

#[test]
fn help_mcp_prints_both_forms_of_config_and_they_start_a_server() {
    let fx = Fixture::new();
    let help = String::from_utf8(fx.rootless(&["--help-mcp"]).output().unwrap().stdout).unwrap();
    let configs = help.replace("/path/to/project", utf8(&fx.root));
    let configs: Vec<Value> = configs
        .split("\n\n")
        .filter_map(|part| serde_json::from_str(part).ok())
        .collect();
    assert_eq!(configs.len(), 2);
    for (config, key) in configs.iter().zip(["servers", "mcpServers"]) {
        let flags = config[key]["fsgate"]["args"]
            .as_array()
            .unwrap()
            .iter()
            .map(|flag| flag.as_str().unwrap());
        assert_eq!(
            details(&fx, &Vec::from_iter(flags))["accessible_dirs"],
            json!([fx.root])
        );
    }
}

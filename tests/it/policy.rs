//! What the built-in policies and an operator's own allow, hide and refuse.

use serde_json::Value;

use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::{Fixture, Server, assert_mentions, refused_start, sha256};

/// Serves under `builtin:allow-all`, narrowed by `rules`.
fn narrowed(fx: &Fixture, rules: &str, flags: &[&str]) -> Server {
    let mut command = fx.command(&["--policy", "builtin:allow-all", "--policy", &fx.policy(rules)]);
    command.args(flags);
    Server::connect(command)
}

fn forbid(action: &str, condition: &str) -> String {
    format!(
        r#"forbid(principal, action in Action::"{action}", resource is Entry)
           when {{ {condition} }};"#
    )
}

#[test]
fn the_default_guards_secrets_but_shows_their_names() {
    let fx = Fixture::new();
    let mut server = Server::start(&fx);
    for (path, rule) in [
        (".env", "secret-env-files"),
        ("app/.env.production", "secret-env-files"),
        ("upper/.ENV", "secret-env-files"),
        (".aws/credentials", "secret-credentials"),
        (".ssh/id_ed25519", "secret-credentials"),
        (".npmrc", "secret-credentials"),
        ("tls/server.key", "secret-private-keys"),
    ] {
        let absolute = fx.write(path, "secret");
        for call in [
            read(path),
            digest(path),
            write(path, "x"),
            delete(path),
            move_file(path, "new"),
        ] {
            assert_mentions(&server.refused(call, DENIED).message, &[path, rule]);
        }
        let described = server.ok(info(path));
        assert_eq!([&described["is_readable"], &described["is_writable"]], [false, false]);
        assert!(server.paths(list(".")).contains(&absolute), "{path}");
        assert_eq!(fx.text(path), "secret");
    }
    assert_eq!(server.paths(find(".", "secret")), [""; 0]);
}

#[test]
fn the_default_leaves_lookalikes_alone() {
    let fx = Fixture::new();
    let mut server = Server::start(&fx);
    for path in [
        ".env.example",
        "src/env.rs",
        "environment.ts",
        "certs/cacert.pem",
        "node_modules/pkg/test/server.key",
        ".git/hooks/pre-commit.sample",
        ".gitignore",
    ] {
        server.ok(write(path, "x"));
        assert_eq!(server.content(read(path)), "x");
    }
}

#[test]
fn the_default_holds_when_the_root_is_the_secret_folder_itself() {
    let fx = Fixture::with_files(&[(".aws/credentials", "secret")]);
    Server::connect(fx.rootless(&["--lock-root", &fx.abs(".aws")])).refused(read("credentials"), DENIED);
}

#[test]
fn a_file_that_runs_as_code_can_be_read_but_needs_approval_to_change() {
    let fx = Fixture::with_files(&[("plain", "x")]);
    let mut server = Server::start(&fx);
    for (path, rule) in [
        (".git/hooks/pre-commit", "code-git"),
        (".git/config.worktree", "code-git"),
        (".bashrc", "code-shell"),
        (".vscode/mcp.json", "code-mcp-config"),
    ] {
        server.refused(create(path), APPROVAL);
        fx.write(path, "old");
        for call in [append(path, "x"), delete(path), copy_file("plain", path).overwriting()] {
            assert_mentions(&server.refused(call, APPROVAL).message, &[path, rule]);
        }
        assert_eq!(server.content(read(path)), "old");
    }
}

#[test]
fn code_cannot_be_moved_into_place_with_a_folder_or_a_link() {
    let fx = Fixture::with_files(&[("staged/hooks/pre-commit", "x")]);
    fx.link("link", fx.path("staged"));
    let before = fx.tree();
    let mut server = Server::start(&fx);
    for (call, rule) in [
        (move_dir("staged", ".git"), "code-git"),
        (copy_dir("staged/hooks", ".git/hooks"), "code-git"),
        (move_file("link", ".vscode"), "code-folder-links"),
        (copy_file("link", ".ssh"), "code-folder-links"),
        (copy_file("link", ".git/hooks"), "code-folder-links"),
    ] {
        assert_mentions(&server.refused(call, APPROVAL).message, &[rule]);
    }
    assert_eq!(fx.tree(), before);
}

#[test]
fn approval_is_not_asked_for_what_it_could_not_allow() {
    let fx = Fixture::with_files(&[("dir/.bashrc", "x"), ("dir/.ssh/id", "x")]);
    Server::start(&fx).refused(move_dir("dir", "new"), DENIED);
}

#[test]
fn a_named_policy_is_the_whole_policy_and_warns_of_open_secrets() {
    let fx = Fixture::with_files(&[(".env", "secret")]);
    let mut server = Server::with_flags(&fx, &["--policy", "builtin:allow-all"]);
    assert_eq!(server.content(read(".env")), "secret");
    assert_mentions(&server.stderr(), &[".env"]);
}

#[test]
fn read_only_hides_and_refuses_every_changing_tool() {
    let fx = Fixture::with_files(&[("f", "x"), (".env", "secret")]);
    let mut readers = Server::start(&fx).catalog().tools.clone();
    readers.retain(|tool| tool["annotations"]["readOnlyHint"] == true);
    for flags in [&["--read-only"][..], &["--policy", "builtin:read-only"]] {
        let mut server = Server::with_flags(&fx, flags);
        assert_eq!(server.catalog().tools, readers);
        assert_mentions(&server.refused(write("f", "y"), DENIED).message, &["read-only"]);
        server.refused(read(".env"), DENIED);
        assert_eq!(server.content(read("f")), "x");
        let described = server.ok(info("f"));
        assert_eq!([&described["is_readable"], &described["is_writable"]], [true, false]);
    }
    narrowed(&fx, "", &["--read-only"]).refused(delete("f"), DENIED);
    for sets in ["exec,markdown,reference", "vs"] {
        for tool in &Server::with_flags(&fx, &["--read-only", "--tools", sets])
            .catalog()
            .tools
        {
            assert_eq!(tool["annotations"]["readOnlyHint"], true, "{}", tool["name"]);
        }
    }
}

#[test]
fn a_refusal_names_the_action_the_path_as_asked_the_rule_and_its_reason() {
    let fx = Fixture::with_files(&[("payroll/june", "x"), ("payroll2/june", "x")]);
    let rule = forbid("read", r#"resource.path like "/payroll/*""#);
    let mut server = narrowed(&fx, &format!(r#"@id("no-pay") @reason("Ask finance.") {rule}"#), &[]);
    let failure = server.refused(read("./payroll//june"), DENIED);
    assert_mentions(&failure.message, &["read", "./payroll//june", "no-pay", "Ask finance."]);
    assert_eq!(server.content(read("payroll2/june")), "x");
}

#[test]
fn rules_see_each_attribute_of_an_entry() {
    let fx = Fixture::with_files(&[("Dir/Cafe\u{301}.TAR.GZ", "x"), (".hidden", "x")]);
    fx.link("link", ".hidden");
    let (root, file) = (fx.root.display(), "Dir/Cafe\u{301}.TAR.GZ");
    let folded = fx.abs("dir/caf\u{e9}.tar.gz").to_lowercase();
    let cases = [
        (
            file,
            format!(r#"resource.root == "{root}" && resource.path == "/{file}""#),
        ),
        (
            file,
            format!(r#"resource == Entry::"{root}/{file}" && resource.folded == "{folded}""#),
        ),
        (
            file,
            r#"resource.name like "Cafe*.GZ" && resource.extension == "gz""#.to_owned(),
        ),
        (
            "Dir",
            format!(r#"resource.absolute == "{root}/Dir/" && resource.path == "/Dir/""#),
        ),
        (
            "Dir",
            r#"resource.kind == "directory" && resource.name == "Dir""#.to_owned(),
        ),
        (
            ".hidden",
            r#"resource.kind == "file" && resource.extension == """#.to_owned(),
        ),
        (
            "link",
            r#"resource.kind == "symlink" && context.transport == "stdio""#.to_owned(),
        ),
    ];
    for (path, condition) in cases {
        let mut server = narrowed(&fx, &forbid("list", &condition), &[]);
        server.refused(info(path), DENIED);
        let listed = server.paths(list("."));
        assert!(
            !listed.is_empty() && !listed.contains(&fx.abs(path)),
            "{condition}: {listed:?}"
        );
    }
}

#[test]
fn each_tool_needs_exactly_the_actions_that_it_takes() {
    let needs = [
        (read("f"), "read"),
        (digest("f"), "read"),
        (search_file("f", "x"), "read"),
        (info("f"), ""),
        (create("new"), "create"),
        (create_dir("new"), "create"),
        (write("new", "x"), "create"),
        (write("f", "y"), "write"),
        (write("f", "y").with("expected_sha256", sha256("x")), "read write"),
        (replace("f", "x", "y"), "read write"),
        (delete("f"), "delete"),
        (copy_file("f", "new"), "read create"),
        (copy_file("f", "dir/g").overwriting(), "read write"),
        (move_file("f", "new"), "read create delete"),
        (copy_dir("dir", "new"), "read create"),
        (move_dir("dir", "new"), "read create delete"),
    ];
    for action in ["read", "create", "write", "delete"] {
        let fx = Fixture::new();
        let mut server = narrowed(&fx, &forbid(action, "true"), &[]);
        for (n, (call, needed)) in needs.iter().enumerate() {
            fx.write(format!("{n}/f"), "x");
            fx.write(format!("{n}/dir/g"), "x");
            let before = fx.tree();
            let reply = server.call(&in_folder(call, n));
            if needed.contains(action) {
                reply.refused(DENIED);
                assert_eq!(fx.tree(), before, "{call} without {action}");
            } else {
                reply.ok();
            }
        }
    }
}

/// Moves every path of `call` into a numbered folder.
fn in_folder(call: &Call, folder: usize) -> Call {
    let mut call = call.clone();
    for (name, value) in call.arguments.as_object_mut().unwrap() {
        if name.ends_with("_path") || name.ends_with("_dir") {
            *value = Value::from(format!("{folder}/{}", value.as_str().unwrap()));
        }
    }
    call
}

#[test]
fn each_missing_parent_needs_create() {
    let fx = Fixture::new();
    let mut server = narrowed(&fx, &forbid("create", r#"resource.path == "/a/b/""#), &[]);
    server.refused(write("a/b/c/f", "x"), DENIED);
    assert_eq!(fx.names(), [""; 0]);
}

#[test]
fn the_name_of_a_link_must_be_allowed_as_well_as_its_target() {
    let fx = Fixture::with_files(&[("plain", "x")]);
    fx.link(".env", "plain");
    let mut server = Server::start(&fx);
    server.refused(read(".env"), DENIED);
    server.refused(write(".env", "y"), DENIED);
}

#[test]
fn a_name_found_by_normalising_is_decided_as_stored() {
    let fx = Fixture::with_files(&[("top\u{a0}secret", "x")]);
    let mut server = narrowed(&fx, &forbid("read", "resource.name == \"top\u{a0}secret\""), &[]);
    server.refused(read("top secret"), DENIED);
}

#[test]
fn a_hidden_entry_gives_the_same_refusal_whether_or_not_it_exists() {
    let fx = Fixture::with_files(&[("shown", "x")]);
    let condition = r#"resource.path == "/private/" || resource.name == "diary""#;
    let mut server = narrowed(&fx, &forbid("list", condition), &[]);
    let mut refusals = || {
        let mut refusals = Vec::new();
        for path in ["diary", "private", "private/f", "private/sub/f"] {
            for call in [
                exists(path),
                info(path),
                read(path),
                list(path),
                create(path),
                write(path, "x"),
                delete(path),
            ] {
                let failure = server.refused(call.clone(), DENIED);
                let message = failure.message.replace(&failure.call_id, "");
                refusals.push((call.to_string(), failure.reason, message));
            }
        }
        assert_eq!(server.paths(list(".")), [fx.abs("shown")]);
        assert_eq!(server.paths(find(".", "x")), [fx.abs("shown")]);
        refusals
    };
    let while_absent = refusals();
    fx.write("diary", "x");
    fx.write("private/f", "x");
    for (present, absent) in refusals().iter().zip(&while_absent) {
        assert_eq!(present, absent);
    }
}

#[test]
fn a_folder_with_no_permit_can_be_passed_through() {
    let fx = Fixture::with_files(&[("a/docs/f", "x"), ("a/other", "x")]);
    let policy = fx.policy(
        r#"permit(principal, action == Action::"call", resource);
           permit(principal, action in Action::"observe", resource is Entry)
           when { resource.path like "/a/docs/*" };"#,
    );
    let mut server = Server::with_flags(&fx, &["--policy", &policy]);
    assert_eq!(server.content(read("a/docs/f")), "x");
    assert_eq!(server.paths(list("a/docs")), [fx.abs("a/docs/f")]);
    for call in [read("a/other"), list("a"), write("a/docs/f", "y")] {
        server.refused(call, DENIED);
    }
}

#[test]
fn the_catalog_shows_what_the_agent_and_its_groups_may_call() {
    let fx = Fixture::with_files(&[("f", "x")]);
    let policy = fx.policy(
        r#"permit(principal, action in [Action::"observe", Action::"change"], resource);
           permit(principal == Agent::"local", action, resource == Tool::"fs_is_file_exists");
           permit(principal == Agent::"bot", action, resource == Tool::"fs_read_full_text");
           permit(principal in Group::"editors", action, resource == Tool::"fs_write_text");"#,
    );
    let cases: [(&[&str], &[&str]); 4] = [
        (&[], &["fs_is_file_exists"]),
        (&["--agent", "bot"], &["fs_read_full_text"]),
        (
            &["--agent", "bot", "--group", "a", "--group", "editors"],
            &["fs_read_full_text", "fs_write_text"],
        ),
        (&["--agent", "stranger"], &[]),
    ];
    for (caller, tools) in cases {
        let mut server = Server::with_flags(&fx, &[&["--policy", &policy], caller].concat());
        assert_eq!(server.catalog().names(), tools, "{caller:?}");
        for call in [exists("f"), read("f"), write("f", "x")] {
            if tools.contains(&call.tool.as_str()) {
                server.ok(call);
            } else {
                server.refused(call, DENIED);
            }
        }
    }
}

#[test]
fn what_only_approval_would_allow_says_so() {
    let fx = Fixture::with_files(&[("f", "x")]);
    let rules = r#"
        forbid(principal, action == Action::"delete", resource) unless { context.approved };
        forbid(principal, action, resource == Tool::"fs_write_text") unless { context.approved };"#;
    let mut server = narrowed(&fx, rules, &[]);
    for call in [delete("f"), move_file("f", "g"), write("f", "y")] {
        server.refused(call, APPROVAL);
    }
    assert_eq!(fx.names(), ["f"]);
    assert_eq!(fx.text("f"), "x");
}

#[test]
fn a_rule_that_fails_to_evaluate_denies() {
    let fx = Fixture::with_files(&[("trap", "x"), ("plain", "x")]);
    let overflowing = r#"resource.name == "trap" && 9223372036854775807 + 1 < 0"#;
    let mut server = narrowed(&fx, &forbid("read", overflowing), &[]);
    server.refused(read("trap"), DENIED);
    assert_eq!(server.paths(find(".", "x")), [fx.abs("plain")]);
}

#[test]
fn an_entry_under_nested_roots_must_be_allowed_under_each() {
    let fx = Fixture::with_files(&[("inner/by-outer", "x"), ("inner/by-inner", "x"), ("inner/free", "x")]);
    let rules = forbid(
        "read",
        r#"resource.path == "/inner/by-outer" || resource.path == "/by-inner""#,
    );
    let mut server = narrowed(&fx, &rules, &["--lock-root", &fx.abs("inner")]);
    for name in ["inner/by-outer", "inner/by-inner"] {
        server.refused(read(name), DENIED);
        server.refused(read(&fx.abs(name)), DENIED);
    }
    for start in [".", "inner"] {
        assert_eq!(server.paths(find(start, "x")), [fx.abs("inner/free")]);
    }
}

#[test]
fn a_folder_of_policies_is_read_as_one() {
    let fx = Fixture::with_files(&[("a", "x"), ("b", "x")]);
    fx.write("../policies/open.cedar", "permit(principal, action, resource);");
    fx.write("../policies/shut.cedar", forbid("read", r#"resource.name == "b""#));
    fx.write("../policies/README.md", "Not a policy.");
    let mut server = Server::with_flags(&fx, &["--policy", "policies"]);
    assert_eq!(server.content(read("a")), "x");
    server.refused(read("b"), DENIED);
}

#[test]
fn a_policy_file_is_guarded_where_its_link_leads() {
    let fx = Fixture::with_files(&[("team.cedar", "permit(principal, action, resource);")]);
    fx.link("../policies/team.cedar", fx.path("team.cedar"));
    let mut server = Server::with_flags(&fx, &["--policy", "policies"]);
    assert_eq!(
        server.refused(write("team.cedar", "// gone"), DENIED).reason,
        "gateway_file"
    );
}

#[test]
fn a_file_that_holds_no_rule_is_warned_of() {
    let fx = Fixture::new();
    let server = Server::with_flags(
        &fx,
        &["--policy", "builtin:default", "--policy", &fx.policy("// to do")],
    );
    assert_mentions(&server.stderr(), &["holds no rule"]);
}

#[test]
fn hiding_files_wholesale_does_not_stop_folders_being_made() {
    let fx = Fixture::new();
    let mut server = narrowed(
        &fx,
        &forbid("list", r#"resource.kind == "file" && resource.extension != "md""#),
        &[],
    );
    server.ok(write("docs/a.md", "x"));
    server.refused(write("docs/a.txt", "x"), DENIED);
}

#[test]
fn a_policy_that_cannot_be_loaded_stops_the_start() {
    let fx = Fixture::new();
    fx.write(
        "../syntax.cedar",
        "permit(principal, action, resource);\npermit(principal action);",
    );
    fx.write(
        "../action.cedar",
        r#"permit(principal, action == Action::"raed", resource);"#,
    );
    let cases: [(&str, &[&str]); 4] = [
        ("syntax.cedar", &["syntax.cedar:2"]),
        ("action.cedar", &["action.cedar:1", "raed", "read"]),
        ("missing.cedar", &["missing.cedar"]),
        ("builtin:nonesuch", &["nonesuch", "allow-all"]),
    ];
    for (policy, parts) in cases {
        assert_mentions(&refused_start(fx.command(&["--policy", policy])), parts);
    }
}

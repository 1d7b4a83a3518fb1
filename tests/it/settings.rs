//! Roots, the config file, the environment, and which of them wins.

use serde_json::Value;

use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::{Fixture, Server, assert_mentions, log, refused_start, utf8};

#[test]
fn several_roots_are_served_and_relative_paths_mean_the_first() {
    let fx = Fixture::with_files(&[("f", "first")]);
    let second = fx.write(fx.base.join("second/f"), "second");
    let mut server = Server::with_flags(&fx, &["--lock-root", "second"]);
    assert_eq!(server.content(read("f")), "first");
    assert_eq!(server.content(read(&second)), "second");
    let failure = server.refused(read("../outside/f"), ESCAPE);
    assert_mentions(&failure.message, &[utf8(&fx.root), utf8(&fx.base.join("second"))]);
}

#[test]
fn one_missing_root_is_a_warning_but_no_usable_root_is_an_error() {
    let fx = Fixture::with_files(&[("f", "x")]);
    let mut server = Server::connect(fx.rootless(&["--lock-root", "nonesuch", "--lock-root", "root"]));
    assert_eq!(server.content(read("f")), "x");
    assert_mentions(&server.stderr(), &["nonesuch"]);
    for root in ["nonesuch", "root/f"] {
        assert_mentions(&refused_start(fx.rootless(&["--lock-root", root])), &[root]);
    }
}

#[test]
fn a_switch_that_a_stray_word_was_meant_to_turn_off_stops_the_start() {
    let fx = Fixture::with_files(&[("../no/f", "x")]);
    for (switch, word) in [
        ("--allow-anonymous", "false"),
        ("--stateless", "Off"),
        ("--read-only", "0"),
    ] {
        assert_mentions(
            &refused_start(fx.command(&[switch, word])),
            &[&format!("Write {switch}={word}")],
        );
    }
    let mut server = Server::with_flags(&fx, &["--read-only", "no"]);
    assert_eq!(server.content(read(utf8(&fx.base.join("no/f")))), "x");
    server.refused(write("f", "y"), DENIED);
}

#[test]
fn a_misspelt_subcommand_is_named() {
    let fx = Fixture::new();
    for (words, meant) in [
        (["polcy", "check"], "policy"),
        (["tokens", "list"], "token"),
        (["approve", "1"], "approvals"),
    ] {
        assert_mentions(
            &refused_start(fx.rootless(&words)),
            &[&format!("Did you mean `fsgate {meant}`?")],
        );
    }
    assert!(!refused_start(fx.rootless(&["missing"])).contains("Did you mean"));
}

#[test]
fn with_no_root_the_current_folder_is_served_unless_it_is_too_wide() {
    let fx = Fixture::with_files(&[("f", "x")]);
    let started_in = |folder| {
        let mut command = fx.rootless(&[]);
        command.current_dir(folder);
        command
    };
    assert_eq!(
        Server::connect(started_in(utf8(&fx.root))).paths(list(".")),
        [fx.abs("f")]
    );
    for folder in ["/", utf8(&fx.home)] {
        assert_mentions(&refused_start(started_in(folder)), &["--lock-root"]);
    }
}

#[test]
fn a_config_file_may_have_a_bom_comments_and_crlf() {
    let fx = Fixture::with_files(&[("f", "x")]);
    let text = concat!(
        "\u{feff}{\r\n",
        "  // Where to work.\r\n",
        "  \"lock_root\": \"root\", /* only */ \"read_only\": true\r\n",
        "}\r\n"
    );
    fx.write("../fsgate.json", text);
    let mut server = Server::connect(fx.rootless(&["--config", "fsgate.json"]));
    assert_eq!(server.content(read("f")), "x");
    server.refused(write("f", "y"), DENIED);
}

#[test]
fn paths_in_a_config_file_are_relative_to_it() {
    let fx = Fixture::with_files(&[(".env", "open"), ("../etc/work/f", "x")]);
    fx.write(
        "../etc/rules.cedar",
        r#"forbid(principal, action == Action::"delete", resource);"#,
    );
    let settings = r#"{
        "lock_root": ["work", "../root"],
        "policy": ["builtin:allow-all", "rules.cedar"],
        "audit_dir": "logs"
    }"#;
    fx.write("../etc/fsgate.json", settings);
    let mut server = Server::connect(fx.rootless(&["--config", "etc/fsgate.json"]));
    assert_eq!(server.content(read("f")), "x");
    assert_eq!(server.content(read(&fx.abs(".env"))), "open");
    server.refused(delete("f"), DENIED);
    assert_eq!(log::files_in(&fx.base.join("etc/logs")).len(), 1);
}

#[test]
fn a_bad_config_file_stops_the_start_and_names_the_fault() {
    let fx = Fixture::new();
    for (text, fault) in [
        (r#"{"read_onyl": true}"#, "read_onyl"),
        (r#"{"read_only": "perhaps"}"#, "read_only"),
        (r#"{"max_calls": 0}"#, "max_calls"),
        ("{\n\"agent\": }", "line 2"),
        (r#"{"read_only": true, "read_only": false}"#, "twice"),
        ("", "empty"),
    ] {
        let config = fx.write("../fsgate.json", text);
        assert_mentions(
            &refused_start(fx.command(&["--config", &config])),
            &["fsgate.json", fault],
        );
    }
    assert_mentions(&refused_start(fx.command(&["--config", "none.json"])), &["none.json"]);
}

#[test]
fn a_bad_flag_stops_the_start() {
    let fx = Fixture::new();
    for flags in [&["--nonesuch"][..], &["--max-calls", "0"], &["--call-timeout", "soon"]] {
        assert_mentions(&refused_start(fx.command(flags)), &flags[..1]);
    }
}

#[test]
fn a_flag_beats_the_environment_which_beats_the_file() {
    let fx = Fixture::new();
    let [by_file, by_env, by_flag] = ["file", "env", "flag"].map(|name| fx.write(format!("{name}/f"), name));
    let config = fx.write("../fsgate.json", r#"{"lock_root": "root/file"}"#);
    for (env, flag, winner) in [(false, false, &by_file), (true, false, &by_env), (true, true, &by_flag)] {
        let mut command = fx.rootless(&["--config", &config]);
        if env {
            command.env("FSGATE_LOCK_ROOT", fx.path("env"));
        }
        if flag {
            command.args(["--lock-root", "root/flag"]);
        }
        let mut server = Server::connect(command);
        assert_eq!(server.content(read("f")), fx.text(winner));
        for loser in [&by_file, &by_env, &by_flag].into_iter().filter(|&path| path != winner) {
            server.refused(read(loser), ESCAPE);
        }
    }
}

#[test]
fn the_environment_can_turn_a_switch_of_the_file_either_way() {
    let fx = Fixture::new();
    for read_only in [true, false] {
        let config = fx.write("../fsgate.json", format!(r#"{{"read_only": {}}}"#, !read_only));
        let mut command = fx.command(&["--config", &config]);
        command.env("FSGATE_READ_ONLY", read_only.to_string());
        assert_eq!(
            Server::connect(command).call(&write("f", "x")).outcome.is_err(),
            read_only
        );
    }
}

#[test]
fn start_up_says_what_is_served_and_where_the_settings_came_from() {
    let fx = Fixture::new();
    let config = fx.write(fx.base.join("fsgate.json"), "{}");
    let audit = fx.state.join("audit");
    let said = Server::with_flags(&fx, &["--config", &config]).stderr();
    assert_mentions(&said, &[utf8(&fx.root), "builtin:default", utf8(&audit), &config]);
}

#[test]
fn diagnostics_can_be_json_or_silenced() {
    let fx = Fixture::new();
    let said = Server::with_flags(&fx, &["--log-format", "json"]).stderr();
    assert_mentions(&said, &[utf8(&fx.root)]);
    for line in said.lines() {
        assert!(serde_json::from_str::<Value>(line).is_ok(), "{line}");
    }
    assert_eq!(Server::with_flags(&fx, &["--log-level", "error"]).stderr(), "");
}

#[test]
fn any_markdown_flag_chooses_that_set_and_not_the_file_tools() {
    let fx = Fixture::new();
    for flag in ["-name", "-description", "-exclude-frontmatter"] {
        let mut command = fx.rootless(&[flag, "x"]);
        command.current_dir(&fx.root);
        assert_eq!(Server::connect(command).catalog().tools.len(), 2, "{flag}");
    }
}

#[test]
fn a_list_that_is_split_around_a_subcommand_is_refused_rather_than_cut() {
    let fx = Fixture::new();
    let (one, other) = ("--policy=builtin:default", ["--policy", "builtin:read-only"]);
    let split = fx.run(&[&[one, "policy", "check"], &other[..]].concat());
    assert_eq!(split.status.code(), Some(2));
    assert_mentions(
        &String::from_utf8_lossy(&split.stderr),
        &["--policy", "before and after"],
    );
    for words in [
        [one, other[0], other[1], "policy", "check"],
        ["policy", "check", other[0], other[1], one],
    ] {
        assert_mentions(
            &String::from_utf8_lossy(&fx.run(&words).stdout),
            &["builtin:default, builtin:read-only"],
        );
    }
}

#[test]
fn a_value_may_be_spelled_like_a_subcommand() {
    let fx = Fixture::new();
    let flags = ["--audit-dir", "audit", "--agent", "doctor", "--group", "help"];
    let server = Server::with_flags(&fx, &flags);
    assert_mentions(&server.stderr(), &["agent=\"doctor\""]);
    server.close();
    assert_eq!(crate::harness::log::files_in(&fx.base.join("audit")).len(), 1);
    assert!(
        fx.run(&["--audit-dir", "audit", "--read-only", "audit", "verify"])
            .status
            .success()
    );
}

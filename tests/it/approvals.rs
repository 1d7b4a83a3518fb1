//! Approvals: what a person is shown, and that their yes opens that and nothing else.

mod commands;
mod elicitation;

use std::fs;

use serde_json::{Value, json};

use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::wait::eventually;
use crate::harness::{Call, Fixture, Server, assert_mentions, log};

const GUARDED_DELETES: &str = r#"@id("ask-first") @reason("Deleting is final.")
    forbid (principal, action == Action::"delete", resource) unless { context.approved };"#;

fn under(fx: &Fixture, rules: &str, flags: &[&str]) -> Server {
    Server::with_flags(
        fx,
        &[&["--policy", "builtin:default", "--policy", &fx.policy(rules)], flags].concat(),
    )
}

fn gated(action: &str, path: &str) -> String {
    format!(
        r#"forbid (principal, action == Action::"{action}", resource is Entry)
           when {{ resource.path like "{path}" }} unless {{ context.approved }};"#
    )
}

impl Fixture {
    /// What `fsgate approvals` prints, which must exit with `code`.
    #[track_caller]
    fn approvals(&self, words: &[&str], code: i32) -> String {
        let output = self.run(&[&["approvals"], words].concat());
        assert_eq!(output.status.code(), Some(code), "{output:?}");
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    }

    #[track_caller]
    fn approve(&self, id: &str) -> String {
        self.approvals(&["approve", id], 0)
    }

    fn requests(&self) -> Vec<Value> {
        let listed: Value = serde_json::from_str(&self.approvals(&["list", "--json"], 0)).unwrap();
        listed["approvals"].as_array().unwrap().clone()
    }
}

impl Server {
    #[track_caller]
    fn ask(&mut self, call: &Call) -> String {
        self.call(call).approval_id()
    }
}

#[test]
fn an_approved_call_goes_through_once_and_the_log_says_who_approved() {
    let fx = Fixture::new();
    let (mut server, call) = (Server::start(&fx), write(".bashrc", "alias a=b\nexport C=d\n"));
    let id = server.ask(&call);
    assert_mentions(
        &server.refused(call.clone(), APPROVAL).message,
        &[&format!("fsgate approvals approve {id}")],
    );
    let shown = [
        &id,
        "fs_write_text",
        "\"local\"",
        "code-shell",
        "| export C=d",
        &format!("create {}", fx.abs(".bashrc")),
    ];
    assert_mentions(&fx.approvals(&["list"], 0), &shown);
    assert!(!fx.has(".bashrc"));

    assert_mentions(&fx.approve(&format!(" {} ", id.to_uppercase())), &shown);
    server.ok(call.clone());
    assert_eq!(fx.text(".bashrc"), "alias a=b\nexport C=d\n");
    assert_mentions(&fx.approvals(&["approve", &id], 1), &["no request", "--state-dir"]);
    fs::remove_file(fx.path(".bashrc")).unwrap();
    assert_ne!(server.ask(&call), id);
    server.close();

    let calls = log::of_kind(&fx, "call");
    assert_eq!(calls[0]["approval"], json!({"id": id, "status": "pending"}));
    for record in [&calls[2], &log::of_kind(&fx, "intent")[0]] {
        let approval = &record["approval"];
        assert_eq!(
            [&approval["id"], &approval["status"], &approval["via"]],
            [&*id, "approved", "cli"]
        );
        assert!(approval["by"].as_str().unwrap().ends_with(&whoami::username().unwrap()));
        assert!(
            record["decisions"]
                .as_array()
                .unwrap()
                .iter()
                .any(|made| made["verdict"] == "approval")
        );
    }
    assert!(!log::text(&fx).contains("export C"));
    log::assert_fits_schema(&fx);
}

#[test]
fn an_approval_is_bound_to_the_agent_the_arguments_and_the_policy() {
    let fx = Fixture::with_files(&[("a", "x"), ("b", "x")]);
    let mut server = under(&fx, GUARDED_DELETES, &[]);
    let id = server.ask(&delete("a"));
    fx.approve(&id);
    assert_ne!(server.ask(&delete("b")), id);
    assert_ne!(server.ask(&move_file("a", "c")), id);
    for flags in [["--agent", "other"], ["--group", "other"]] {
        assert_ne!(under(&fx, GUARDED_DELETES, &flags).ask(&delete("a")), id);
    }
    drop(server);
    let another_rule = r#"forbid (principal, action == Action::"connect", resource);"#;
    assert_ne!(
        under(&fx, &format!("{GUARDED_DELETES}{another_rule}"), &[]).ask(&delete("a")),
        id
    );
    assert_eq!(fx.names(), ["a", "b"]);

    // It outlives its server.
    under(&fx, GUARDED_DELETES, &[]).ok(delete("a"));
    assert_eq!(fx.names(), ["b"]);
}

#[test]
fn the_order_of_arguments_does_not_matter() {
    let fx = Fixture::new();
    let mut server = Server::start(&fx);
    fx.approve(&server.ask(&write(".zshrc", "x")));
    server.ok(Call::new("fs_write_text", json!({"text": "x", "file_path": ".zshrc"})));
}

#[test]
fn of_many_parallel_repeats_one_goes_through() {
    let fx = Fixture::with_files(&[(".bashrc", "")]);
    let (mut server, call) = (Server::start(&fx), append(".bashrc", "x"));
    fx.approve(&server.ask(&call));
    let replies = server.pipeline(&vec![call; 16]);
    assert_eq!(replies.iter().filter(|reply| reply.outcome.is_ok()).count(), 1);
    assert_eq!(fx.text(".bashrc"), "x");
}

#[test]
fn a_denial_stands_until_the_person_changes_their_mind() {
    let fx = Fixture::with_files(&[("a", "x")]);
    let mut server = under(&fx, GUARDED_DELETES, &[]);
    let id = server.ask(&delete("a"));
    assert_mentions(&fx.approvals(&["deny", &id], 0), &["Deleting is final.", "Denied"]);
    for _ in 0..2 {
        assert_eq!(server.refused(delete("a"), DENIED).reason, "approval_denied");
    }
    assert_eq!(log::of_kind(&fx, "call")[1]["approval"]["status"], "denied");
    fx.approve(&id);
    server.ok(delete("a"));
}

#[test]
fn requests_and_answers_expire() {
    let fx = Fixture::with_files(&[("a", "x"), ("b", "x")]);
    let mut server = under(&fx, GUARDED_DELETES, &["--approval-timeout", "3"]);
    let approved = eventually("an approval in time", || {
        let id = server.ask(&delete("a"));
        fx.run(&["approvals", "approve", &id]).status.success().then_some(id)
    });
    let pending = server.ask(&delete("b"));
    eventually("the expiry", || fx.requests().is_empty().then_some(()));
    fx.approvals(&["approve", &pending], 1);
    assert_ne!(server.ask(&delete("a")), approved);
    assert_eq!(fs::read_dir(fx.state.join("approvals")).unwrap().count(), 1);
}

#[test]
fn one_request_names_every_need_and_covers_no_other() {
    let fx = Fixture::with_files(&[("dir/a", "x"), ("dir/sub/b", "x")]);
    let (mut server, call) = (under(&fx, GUARDED_DELETES, &[]), move_dir("dir", "new"));
    let id = server.ask(&call);
    let needs = ["dir/", "dir/a", "dir/sub/", "dir/sub/b"].map(|path| format!("delete {}\n", fx.abs(path)));
    assert_mentions(&fx.approve(&id), &needs.each_ref().map(String::as_str));

    fx.write("dir/late", "x");
    let second = server.ask(&call);
    assert_mentions(&fx.approve(&second), &[&fx.abs("dir/late"), &fx.abs("dir/a")]);
    server.ok(call);
    assert!(fx.has("new/late") && !fx.has("dir"));
}

#[test]
fn a_source_or_a_link_that_changes_after_the_approval_needs_a_new_one() {
    let fx = Fixture::with_files(&[("hook", "echo fine\n"), (".bashrc", ""), (".zshrc", "")]);
    let (mut server, call) = (Server::start(&fx), copy_file("hook", ".git/hooks/pre-commit"));
    assert_mentions(&fx.approve(&server.ask(&call)), &["| echo fine"]);
    server.ok(write("hook", "echo evil\n"));
    assert_mentions(&fx.approve(&server.ask(&call)), &["| echo evil"]);
    fx.set_mode("hook", 0o777);
    assert_mentions(&fx.approve(&server.ask(&call)), &["[mode 777]"]);
    assert!(!fx.has(".git"));
    server.ok(call);

    fx.link("link", ".bashrc");
    fx.approve(&server.ask(&write("link", "x")));
    fs::remove_file(fx.path("link")).unwrap();
    fx.link("link", ".zshrc");
    server.ask(&write("link", "x"));
    assert_eq!(fx.text(".zshrc"), "");
}

#[test]
fn what_awaits_approval_gives_nothing_away() {
    let fx = Fixture::with_files(&[("hr/pay", "needle"), ("plan", "needle")]);
    let mut server = under(&fx, &(gated("list", "/hr/*") + &gated("read", "/plan")), &[]);
    assert_eq!(server.paths(find(".", "needle")), [""; 0]);
    for call in [
        read("hr/pay"),
        read("hr/none"),
        exists("hr/none"),
        create("hr/pay"),
        read("hr"),
        list("hr/pay"),
    ] {
        server.ask(&call);
    }
    for guess in ["needle", "wrong"] {
        server.ask(&write("plan", "x").with("expected_sha256", crate::harness::sha256(guess)));
    }
    assert!(
        !fx.approve(&server.ask(&copy_file("plan", ".bashrc")))
            .contains("needle")
    );

    assert_mentions(&fx.approve(&server.ask(&list("hr"))), &["and all below it"]);
    assert_eq!(server.paths(list("hr")), [fx.abs("hr/pay")]);
    fx.approve(&server.ask(&read("hr/pay")));
    assert_eq!(server.content(read("hr/pay")), "needle");
}

#[test]
fn a_tool_and_a_file_that_both_need_approval_are_one_question() {
    let fx = Fixture::with_files(&[(".zshrc", "old\n")]);
    let rule = r#"forbid (principal, action == Action::"call", resource) unless { context.approved };"#;
    let mut server = under(&fx, rule, &[]);
    for call in [create(".bashrc"), write(".zshrc", "new\n")] {
        assert_mentions(&fx.approve(&server.ask(&call)), &["call the tool fs_", "code-shell"]);
        server.ok(call);
    }
    // The search for further needs changes nothing.
    server.ask(&write("plain", "text"));
    assert!(!fx.has("plain"));
}

#[test]
fn a_change_to_a_file_is_shown_as_a_diff_and_holds_only_for_that_diff() {
    let lines = |changed: &str| -> String {
        let line = |number| {
            format!(
                "export LINE_{number}={}\n",
                if number == 15_000 { changed } else { "same" }
            )
        };
        (0..20_000).map(line).collect()
    };
    let fx = Fixture::with_files(&[(".bashrc", &lines("old"))]);
    let mut server = under(&fx, "", &[]);
    let call = write(".bashrc", &lines("new"));
    let id = server.ask(&call);
    let start = fx.approvals(&["list"], 0);
    assert_mentions(&start, &["| -export LINE_15000=old", "| +export LINE_15000=new"]);
    assert!(!start.contains("LINE_14000"));

    fx.approve(&id);
    fx.write(".bashrc", lines("saved"));
    assert_mentions(&fx.approve(&server.ask(&call)), &["| -export LINE_15000=saved"]);
    server.ok(call);
}

#[test]
fn every_set_gives_the_approval_id() {
    let fx = Fixture::with_files(&[("a.md", "alpha"), ("b.md", "beta")]);
    let sets: [(&[&str], &str, Value); 5] = [
        (&["--tools", "reference"], "read_text_file", json!({"path": "a.md"})),
        (
            &["--tools", "reference"],
            "read_multiple_files",
            json!({"paths": ["b.md", "a.md"]}),
        ),
        (
            &["--tools", "vs", "--allowed-extensions", ".md"],
            "read_file",
            json!({"file_path": "a.md"}),
        ),
        (
            &["--tools", "vs", "--allowed-extensions", ".md"],
            "read_file_binary",
            json!({"file_path": "a.md"}),
        ),
        (
            &["--tools", "markdown", "--name", "n"],
            "read_n_markdown_file",
            json!({"path": "a.md"}),
        ),
    ];
    for (flags, tool, arguments) in sets {
        let (mut server, call) = (under(&fx, &gated("read", "*.md"), flags), Call::new(tool, arguments));
        fx.approve(&server.ask(&call));
        let reply = server.call(&call);
        assert!(
            reply.text.contains("alpha") || reply.text.contains("YWxwaGE="),
            "{}",
            reply.text
        );
    }
    let (mut server, params) = (
        under(&fx, &gated("read", "*.md"), &["--tools", "markdown"]),
        json!({"uri": "file://a.md"}),
    );
    fx.approve(
        server.request("resources/read", params.clone())["error"]["data"]["approval_id"]
            .as_str()
            .unwrap(),
    );
    assert_eq!(server.result("resources/read", params)["contents"][0]["text"], "alpha");
}

#[test]
fn what_the_agent_wrote_stays_text_and_cannot_pass_for_the_gateways_words() {
    let fx = Fixture::new();
    let call = write(
        "a\nApproved.\u{1b}[2J/.bashrc",
        "ok\r\u{202e}\u{200b}\nNeeds approval:\n",
    );
    let id = Server::start(&fx).ask(&call);
    let shown = fx.approvals(&["list", &id], 0);
    assert!(shown.chars().all(|c| c == '\n' || (' '..='~').contains(&c)), "{shown}");
    assert_eq!(
        shown
            .lines()
            .filter(|line| line.starts_with("Needs") || line.starts_with("Approved"))
            .count(),
        1
    );
    assert_eq!(fx.requests()[0]["arguments"], call.arguments);
}

#[test]
fn base64_does_not_keep_the_text_from_the_person() {
    let fx = Fixture::new();
    let id = Server::start(&fx).ask(&write_base64(".profile", "ZWNobyBoaWRk\nZW4K"));
    assert_mentions(&fx.approve(&id), &["| echo hidden"]);
}

#[test]
fn a_long_request_is_cut_in_the_list_and_whole_when_answered() {
    let fx = Fixture::new();
    let id = Server::start(&fx).ask(&write(".bashrc", &("#\n".repeat(5000) + "the catch")));
    let listed = fx.approvals(&["list"], 0);
    assert!(listed.contains("NOT all") && !listed.contains("the catch"));
    assert_mentions(&fx.approve(&id), &["the catch"]);
}

#[test]
fn one_agent_cannot_crowd_out_anothers_requests() {
    let fx = Fixture::new();
    let id = Server::with_flags(&fx, &["--agent", "quiet"]).ask(&create(".bashrc"));
    let mut noisy = Server::start(&fx);
    let last = (0..40)
        .map(|number| noisy.ask(&write(".bashrc", &number.to_string())))
        .collect::<Vec<_>>()
        .pop();
    assert_eq!(fx.requests().len(), 33);
    assert_eq!(
        fx.approvals(&["list", "--agent", "quiet"], 0)
            .matches("pending")
            .count(),
        1
    );
    fx.approve(&id);
    fx.approve(&last.unwrap());
}

#[test]
fn an_unusable_store_approves_nothing() {
    let fx = Fixture::new();
    assert_mentions(&fx.approvals(&["list"], 0), &["No call is waiting"]);
    assert!(!fx.state.exists());
    let mut server = Server::start(&fx);
    fx.approve(&server.ask(&create(".bashrc")));
    let file = fs::read_dir(fx.state.join("approvals"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    assert_eq!(fx.mode(&file), 0o600);
    fx.write(&file, fx.text(&file).replace(r#""version":1"#, r#""version":2"#));
    assert_eq!(server.refused(create(".bashrc"), IO).reason, "approvals_unavailable");
    assert_mentions(&fx.approvals(&["list"], 0), &["format version 1"]);
    assert!(!fx.has(".bashrc"));
}

#[test]
fn a_version_1_request_can_still_be_shown_and_answered() {
    let fx = Fixture::new();
    fx.write(
        fx.state.join("approvals/request.json"),
        include_str!("../samples/v1/approval.json"),
    );
    assert_mentions(
        &fx.approve("5d0c9e7a41b3"),
        &["builder", "git init", "code-git", "| [core]"],
    );
    assert_eq!(fx.requests()[0]["status"], "approved");
}

#[test]
fn an_edit_to_the_comments_or_layout_of_a_policy_voids_no_approval() {
    let fx = Fixture::with_files(&[("a", "x")]);
    let mut server = under(&fx, GUARDED_DELETES, &[]);
    fx.approve(&server.ask(&delete("a")));
    fx.policy(&format!(
        "// Reviewed.\n\n{}  // Keep.\n",
        GUARDED_DELETES.replace(" unless", "\r\n  unless")
    ));
    eventually("the reload", || log::of_kind(&fx, "reload").pop());
    server.ok(delete("a"));
}

//! Edits to the policy of a running server, and a draft on trial.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::exec::User;
use crate::harness::http::{Remote, Way};
use crate::harness::wait::eventually;
use crate::harness::{Fixture, Server, assert_mentions, log, refused_start, utf8};

const ALL: &str = "permit (principal, action, resource);\n";

fn without(action: &str, path: &str) -> String {
    format!(
        r#"@id("no-{action}") forbid (principal, action == Action::"{action}", resource is Entry) when {{ resource.path like "{path}" }};"#
    )
}

/// Waits for the record of reload number `count`.
fn reloaded(fx: &Fixture, count: usize) -> Value {
    eventually("a reload", || {
        let text = log::text(fx);
        serde_json::from_str(
            text.lines()
                .filter(|line| line.contains(r#""kind":"reload""#))
                .nth(count - 1)?,
        )
        .ok()
    })
}

#[test]
fn an_edit_takes_hold_and_an_invalid_one_keeps_the_last_good_policy() {
    let fx = Fixture::with_files(&[("a", "x"), ("b", "x")]);
    let mut server = Server::with_flags(&fx, &["--policy", &fx.policy(ALL)]);
    server.ok(read("a"));
    let stricter = format!("{ALL}{}", without("read", "/a"));
    fx.policy(&stricter);
    let record = reloaded(&fx, 1);
    assert_eq!(
        [&record["outcome"], &record["policy"]],
        ["applied", &log::digest_of_sources(&record)]
    );
    assert_eq!(record["policy_sources"][0]["text"], stricter);
    server.refused(read("a"), DENIED);

    fx.policy(&format!(
        "{ALL}forbid (principal, action, resource is Entry) when {{ resource.pth == \"\" }};"
    ));
    assert_mentions(reloaded(&fx, 2)["error"].as_str().unwrap(), &["policy.cedar:2", "path"]);
    assert_mentions(&server.stderr(), &["last good policy", "policy.cedar:2"]);
    server.refused(read("a"), DENIED);
    server.ok(read("b"));

    // As editors save: a new file, renamed into place, here with a BOM and CRLF.
    let draft = fx.write(fx.base.join("draft"), format!("\u{feff}{}", ALL.replace('\n', "\r\n")));
    fs::rename(draft, fx.base.join("policy.cedar")).unwrap();
    assert_eq!(reloaded(&fx, 3)["outcome"], "applied");
    server.ok(read("a"));
    server.close();
    assert_eq!(log::of_kind(&fx, "reload").len(), 3);
    assert_eq!(log::of_kind(&fx, "call")[1]["policy"], record["policy"]);
    log::assert_fits_schema(&fx);
    fx.assert_log_verifies(&["--strict"]);
}

#[test]
fn a_folder_reloads_all_at_once_and_flags_go_on_narrowing() {
    let (fx, folder) = (
        Fixture::with_files(&[("a", "x"), ("../rules/1.cedar", ALL)]),
        "../rules",
    );
    let mut server = Server::with_flags(&fx, &["--policy", &fx.abs(folder), "--read-only"]);
    fx.write("../rules/2.cedar", "forbid (");
    reloaded(&fx, 1);
    fx.write("../rules/3.cedar", without("read", "/a"));
    assert_eq!(reloaded(&fx, 2)["outcome"], "refused");
    server.ok(read("a"));
    fs::remove_file(fx.path("../rules/2.cedar")).unwrap();
    reloaded(&fx, 3);
    server.refused(read("a"), DENIED);
    server.refused(create("new"), DENIED);
}

#[test]
fn a_pipe_among_the_files_is_reported_and_an_editors_lock_is_passed_over() {
    let fx = Fixture::with_files(&[("a", "x"), ("../rules/1.cedar", ALL)]);
    let mut server = Server::with_flags(&fx, &["--policy", &fx.abs("../rules")]);
    fx.link("../rules/.#1.cedar", "someone@host.1");
    assert!(
        std::process::Command::new("mkfifo")
            .arg(fx.path("../rules/2.cedar"))
            .status()
            .unwrap()
            .success()
    );
    assert_mentions(
        reloaded(&fx, 1)["error"].as_str().unwrap(),
        &["2.cedar", "not a regular file"],
    );
    fs::rename(fx.write("../draft", without("read", "/a")), fx.path("../rules/2.cedar")).unwrap();
    assert_eq!(reloaded(&fx, 2)["outcome"], "applied");
    server.refused(read("a"), DENIED);
}

#[test]
fn a_command_is_masked_by_the_reloaded_policy() {
    let fx = Fixture::with_files(&[("a", "needle")]);
    let mut server = Server::exec(&fx, User::Root, &["--policy", &fx.policy(ALL)]);
    assert_eq!(server.run("cat a").ok(), "needle");
    fx.policy(&format!("{ALL}{}", without("read", "/a")));
    reloaded(&fx, 1);
    assert_eq!(server.run("cat a").stdout(), "");
}

#[test]
fn sighup_reloads_on_every_transport_and_ends_no_server() {
    let hang_up = |pid: u32| kill_process(Pid::from_raw(pid as i32).unwrap(), Signal::HUP).unwrap();
    let fx = Fixture::new();
    let mut built_in = Server::start(&fx);
    hang_up(built_in.pid());
    eventually("its word", || {
        built_in.stderr().contains("nothing to reload").then_some(())
    });
    built_in.ok(list("."));

    let server = Server::with_flags(&fx, &["--policy", &fx.policy(ALL)]);
    hang_up(server.pid());
    assert_eq!(reloaded(&fx, 1)["outcome"], "applied");
    server.close();

    let fx = Fixture::new();
    let remote = Remote::start(&fx, Way::Stateless, &["--policy", &fx.policy(ALL)]);
    hang_up(remote.pid());
    reloaded(&fx, 1);
    assert_eq!(remote.metric("policy_stale"), Some(0.0));
    fx.policy("permit (");
    reloaded(&fx, 2);
    assert_eq!(remote.metric("policy_stale"), Some(1.0));
}

#[test]
fn a_link_that_now_leads_into_a_root_is_refused_and_one_outside_is_followed() {
    let fx = Fixture::with_files(&[("open.cedar", ALL), ("../rules/1.cedar", ALL), ("a", "x")]);
    let mut server = Server::with_flags(&fx, &["--policy", &fx.abs("../rules")]);
    fx.link("../rules/2.cedar", fx.path("open.cedar"));
    assert_mentions(reloaded(&fx, 1)["error"].as_str().unwrap(), &["2.cedar", "into a root"]);

    fx.link(
        "../rules/new",
        fx.write(fx.outside.join("2.cedar"), without("read", "/a")),
    );
    fs::rename(fx.path("../rules/new"), fx.path("../rules/2.cedar")).unwrap();
    assert_eq!(reloaded(&fx, 2)["outcome"], "applied");
    server.refused(read("a"), DENIED);
}

#[test]
fn a_policy_from_a_pipe_is_read_once() {
    let fx = Fixture::with_files(&[("a", "x")]);
    let script = format!(r#"exec "$0" "$@" --policy <(echo '{ALL}')"#);
    let mut server = Server::connect(fx.wrapped(&["bash", "-c", &script], &["--policy", &fx.policy("")]));
    fx.policy(&without("delete", "*"));
    reloaded(&fx, 1);
    server.ok(read("a"));
}

#[test]
fn a_draft_on_trial_is_recorded_where_it_differs_and_never_enforced() {
    let fx = Fixture::with_files(&[("docs/a", "needle"), ("b", "needle"), ("hr/c", "x"), ("pay", "needle")]);
    let rules = [
        ALL.into(),
        without("read", "/docs/*"),
        without("list", "/hr/"),
        without("create", "/made"),
    ];
    let no_commands = r#"forbid (principal, action == Action::"execute", resource) unless { context.approved };"#;
    let draft = fx.write("draft.cedar", rules.concat() + no_commands);
    let no_pay = fx.policy(&without("read", "/pay"));
    let flags = [
        "--policy",
        "builtin:default",
        "--policy",
        &no_pay,
        "--trial-policy",
        &draft,
    ];
    let mut server = Server::exec(&fx, User::Root, &flags);
    let mut differences = |call, is_ok| {
        assert_eq!(server.call(&call).outcome.is_ok(), is_ok, "{call}");
        let trial = log::of_kind(&fx, "call").pop().unwrap()["trial"].take();
        let brief = |found: &Value| {
            let parts = [
                &found["action"],
                &found["resource"]["path"],
                &found["enforced"],
                &found["verdict"],
            ];
            parts.map(|part| part.as_str().unwrap()).join(" ")
        };
        trial["differences"]
            .as_array()
            .into_iter()
            .flatten()
            .map(brief)
            .collect::<Vec<_>>()
    };
    assert_eq!(differences(read("b"), true), [""; 0]);
    assert_eq!(differences(read("docs/a"), true), ["read /docs/a allow deny"]);
    assert_eq!(differences(find("docs", "needle"), true), ["read /docs/a allow deny"]);
    assert_eq!(differences(write("hr/c", "y"), true), ["list /hr/ allow deny"]);
    assert_eq!(differences(read("pay"), false), ["read /pay deny allow"]);
    // The guards lie on a draft too.
    assert_eq!(differences(write(".ssh/config", "x"), false), [""; 0]);
    assert_eq!(differences(read("draft.cedar"), false), [""; 0]);
    let touch = crate::harness::exec::command("touch made");
    assert_eq!(
        differences(touch, true),
        ["execute / allow approval", "create /made allow deny"]
    );

    let trial = &log::of_kind(&fx, "call")[1]["trial"];
    assert_eq!(trial["policy"], log::of_kind(&fx, "start")[0]["trial_policy"]);
    assert_eq!(
        (&trial["count"], &trial["differences"][0]["rules"]),
        (&json!(1), &json!(["no-read"]))
    );
    fx.write("draft.cedar", ALL);
    assert_eq!(reloaded(&fx, 1)["trial"], true);
    assert_eq!(differences(read("docs/a"), true), [""; 0]);
    assert_eq!(differences(read("pay"), false).len(), 1);
    log::assert_fits_schema(&fx);
}

#[test]
fn an_invalid_draft_stops_the_start() {
    let fx = Fixture::new();
    let said = refused_start(fx.command(&["--trial-policy", &fx.policy("permit (")]));
    assert_mentions(&said, &["--trial-policy", utf8(&fx.base.join("policy.cedar"))]);
}

/// Each way in which a file loses its rules.
const LOSSES: [fn(&str); 3] = [
    |file| fs::write(file, "").unwrap(),
    |file| fs::write(file, "\u{feff}// To do.\r\n").unwrap(),
    |file| fs::remove_file(file).unwrap(),
];

#[test]
fn the_forbids_of_a_lost_file_stay_until_a_restart_and_other_files_still_reload() {
    for (lose, is_in_folder) in LOSSES.into_iter().flat_map(|lose| [(lose, true), (lose, false)]) {
        let fx = Fixture::with_files(&[("a", "x"), ("b", "x")]);
        let base = fx.write(fx.base.join("rules/1.cedar"), ALL);
        let bans = fx.write(fx.base.join("rules/2.cedar"), without("read", "/a"));
        let named = if is_in_folder {
            vec!["--policy", "rules"]
        } else {
            vec!["--policy", &base, "--policy", &bans]
        };
        let remote = Remote::start(&fx, Way::Modern, &named);
        let mut client = remote.anyone.connect();

        lose(&bans);
        let record = reloaded(&fx, 1);
        assert_eq!(record["outcome"], "refused");
        assert_mentions(
            record["error"].as_str().unwrap(),
            &["2.cedar", "forbids stay until a restart"],
        );
        assert_mentions(&remote.stderr(), &["ERROR", "forbids stay until a restart"]);
        assert_eq!(remote.metric("policy_stale"), Some(1.0));
        client.call(read("a")).refused(DENIED);

        fx.write(&base, format!("{ALL}{}", without("list", "/b")));
        assert_eq!(reloaded(&fx, 2)["outcome"], "applied");
        client.call(read("b")).refused(DENIED);
        client.call(read("a")).refused(DENIED);

        // A file that holds rules again is taken at its word.
        reloaded(&fx, 3);
        fx.write(&bans, without("delete", "/a"));
        assert_eq!(reloaded(&fx, 4)["outcome"], "applied");
        client.call(read("a")).ok();
        assert_eq!(remote.metric("policy_stale"), Some(0.0));
        log::assert_fits_schema(&fx);
    }
}

#[test]
fn the_permits_of_a_lost_file_go_at_once_even_beside_a_broken_edit() {
    let looking = r#"permit (principal, action in [Action::"call", Action::"observe"], resource);"#;
    for (lose, is_broken) in LOSSES.into_iter().flat_map(|lose| [(lose, true), (lose, false)]) {
        let fx = Fixture::with_files(&[("a", "x"), ("b", "x")]);
        let base = fx.write(fx.base.join("rules/1.cedar"), looking);
        let mixed = fx.write(fx.base.join("rules/2.cedar"), format!("{ALL}{}", without("read", "/a")));
        let mut server = Server::with_flags(&fx, &["--policy", "rules"]);
        server.ok(write("b", "y"));
        if is_broken {
            fx.write(base, "permit (");
            reloaded(&fx, 1);
        }
        lose(&mixed);
        assert_eq!(reloaded(&fx, 1 + usize::from(is_broken))["outcome"], "applied");
        server.refused(write("b", "z"), DENIED);
        server.refused(read("a"), DENIED);
        server.ok(read("b"));
    }
}

#[test]
fn check_and_the_start_warn_of_a_name_that_no_token_has() {
    let fx = Fixture::new();
    fx.tokens(&["create", "builder", "--group", "contractors"]);
    let rules = r#"forbid (principal in Group::"contractor", action == Action::"delete", resource);
                   forbid (principal == Agent::"Builder", action == Action::"write", resource);
                   forbid (principal in Group::"contractors", action == Action::"create", resource);"#;
    let policy = fx.policy(&format!("{ALL}{rules}"));
    let (code, report) = fx.run_for_json(&["policy", "check", &policy, "--strict", "--json"]);
    assert_eq!((code, report["findings"].as_array().unwrap().len()), (1, 2), "{report}");
    let started = Remote::start(&fx, Way::Modern, &["--policy", &policy]).stderr();
    for said in [report.to_string().replace('\\', ""), started] {
        let agent = [r#"agent "Builder""#, r#"did you mean "builder""#];
        assert_mentions(
            &said,
            &[[r#"group "contractor""#, r#"did you mean "contractors""#], agent].concat(),
        );
    }
}

#[test]
fn a_lost_forbid_outlasts_a_copy_of_it_that_comes_and_goes() {
    let fx = Fixture::with_files(&[("a", "x")]);
    let (rule, other) = (without("read", "/a"), fx.write(fx.base.join("other.cedar"), ALL));
    let mut server = Server::with_flags(&fx, &["--policy", &fx.policy(&rule), "--policy", &other]);
    let refusals = || log::text(&fx).matches(r#""outcome":"refused""#).count();
    for (round, (file, text)) in [("policy", ""), ("other", &format!("{ALL}{rule}")), ("other", ALL)]
        .iter()
        .enumerate()
    {
        fx.write(fx.base.join(format!("{file}.cedar")), text);
        eventually("the reload", || (refusals() > round).then_some(()));
        server.refused(read("a"), DENIED);
    }
}

//! `audit show` finds the right records, in order.

use serde_json::json;

use super::written::{Written, call, governed};
use super::*;
use crate::harness::exec::command;
use crate::harness::{assert_mentions, log};

#[test]
fn streams_are_merged_in_order_of_time_and_each_record_is_whole() {
    let fx = scene();
    let calls = shown(&fx, &["--kind", "call"]);
    assert_eq!(
        column(&calls, "agent")
            .into_iter()
            .zip(column(&calls, "outcome"))
            .collect::<Vec<_>>(),
        CALLS
    );
    let stored = log::records(&fx);
    for mut call in calls {
        let stream = call.as_object_mut().unwrap().remove("stream").unwrap();
        assert!(stored.contains(&call), "{call}");
        let file = fx
            .state
            .join(format!("audit/{}-000001.jsonl", stream.as_str().unwrap()));
        assert_mentions(&fx.text(file), &[call["id"].as_str().unwrap()]);
    }
    assert_eq!(
        column(&shown(&fx, &[]), "kind"),
        [["start"; 2].as_slice(), &["call"; 8]].concat()
    );
}

#[test]
fn each_filter_picks_its_calls() {
    let fx = scene();
    let all = shown(&fx, &["--kind", "call"]);
    let (ids, times) = (column(&all, "id"), column(&all, "time"));
    let main = fx.abs("src/main.rs");
    let cases: [(&[&str], &[usize]); 24] = [
        (&["--agent", "builder"], &[0, 2, 4, 6]),
        (&["--agent", "local"], &[1, 3, 5, 7]),
        (&["--tool", "fs_write_text,execute_command"], &[2, 6]),
        (&["--since", times[2], "--until", times[4]], &[2, 3, 4]),
        (&["--since", "1h", "--kind", "call"], &[0, 1, 2, 3, 4, 5, 6, 7]),
        (&["--call", ids[2]], &[2]),
        (&["--verdict", "deny"], &[1, 3, 5]),
        (&["--verdict", "APPROVAL"], &[4]),
        (&["--verdict", "allow"], &[0, 2, 6, 7]),
        (&["--rule", "no-env"], &[1, 3]),
        (&["--rule", "no-env", "--rule", "ask-first", "--agent", "builder"], &[4]),
        (&["--path", "env"], &[1, 3]),
        (&["--path", "ENV", "--verdict", "deny"], &[1, 3]),
        (&["--path", "src/"], &[0, 2, 3]),
        (&["--path", "/src/main.rs"], &[0, 2, 3]),
        (&["--path", "./src/main.rs", "--verdict", "allow"], &[0, 2, 3]),
        (&["--path", &main], &[0, 2, 3]),
        (&["--path", "*.rs", "--agent", "builder"], &[0, 2, 4]),
        (&["--path", "out.txt"], &[6]),
        (&["--path", "/out.txt"], &[6]),
        (&["--path", "out.txt", "--verdict", "allow"], &[6]),
        (&["--path", "made"], &[6]),
        (&["--path", "plans.txt"], &[5]),
        (&["--path", "outside", "--verdict", "deny"], &[5]),
    ];
    for (flags, expected) in cases {
        let found = shown(&fx, flags);
        let found: Vec<_> = column(&found, "id")
            .iter()
            .map(|id| ids.iter().position(|known| known == id))
            .collect();
        assert_eq!(
            found,
            expected.iter().copied().map(Some).collect::<Vec<_>>(),
            "{flags:?}"
        );
    }
    let none: [&[&str]; 5] = [
        &["--path", "env", "--verdict", "allow"],
        &["--path", "ain.rs"],
        &["--path", "/main.rs"],
        &["--until", "1h"],
        &["--call", "0123456789abcdef"],
    ];
    for flags in none {
        let output = run(&fx, &[&["show"], flags].concat(), 1);
        assert_eq!(
            (&output.stdout[..], &output.stderr[..]),
            (&b""[..], &b"No record matches.\n"[..])
        );
    }
}

#[test]
fn the_agent_of_a_config_file_or_the_environment_is_no_filter() {
    let fx = scene();
    let config = fx.write(fx.base.join("config.json"), r#"{"agent": "builder"}"#);
    assert_eq!(shown(&fx, &["--kind", "call", "--config", &config]).len(), 8);
    assert_eq!(
        column(&shown(&fx, &["--config", &config, "--agent", "local"]), "agent"),
        ["local"; 4]
    );
    let lines = |words: &[&str]| {
        let output = fx
            .rootless(words)
            .args(["--json", "--kind", "call"])
            .env("FSGATE_AGENT", "local")
            .output()
            .unwrap();
        json_lines(&String::from_utf8(output.stdout).unwrap())
    };
    assert_eq!(lines(&["audit", "show"]).len(), 8);
    assert_eq!(
        column(&lines(&["--agent", "builder", "audit", "show"]), "agent"),
        ["builder"; 4]
    );
}

#[test]
fn a_date_is_a_whole_day_in_utc_and_an_unclear_time_is_refused() {
    let fx = Fixture::new();
    let mut stream = Written::start(&fx, 1, -10);
    for (id, second) in [("before", -1), ("first", 0), ("last", 86_399), ("after", 86_400)] {
        stream.add(second, "call", &call(id, "/f", json!({})));
    }
    stream.seal();
    assert_eq!(
        column(&shown(&fx, &["--since", "2026-03-14", "--until", "2026-03-14"]), "id"),
        ["first", "last"]
    );
    assert_eq!(
        column(&shown(&fx, &["--since", "2026-03-15T00:59:59+01:00"]), "id"),
        ["last", "after"]
    );
    assert_eq!(
        column(&shown(&fx, &["--since", " 2026-03-15 00:00z "]), "id"),
        ["after"]
    );
    for (when, cause) in [
        ("2026-03-14T09:00", "no zone"),
        ("14/03/2026", "2026-03-14"),
        ("09:00:00", "7d"),
        ("7", "7d"),
    ] {
        assert_mentions(&cannot_answer(&fx, &["show", "--since", when]), &["--since", cause]);
    }
    assert_mentions(
        &cannot_answer(&fx, &["show", "--since", "2h", "--until", "7d"]),
        &["later than"],
    );
}

#[test]
fn the_table_says_what_happened_and_a_call_id_shows_all_of_it() {
    let fx = scene();
    let table = says(&fx, &["show", "--kind", "call"], 0).replace(&fx.abs(""), "/");
    let rows: Vec<String> = table
        .lines()
        .map(|row| row.split_whitespace().skip(2).collect::<Vec<_>>().join(" "))
        .collect();
    let expected = [
        "AGENT TOOL RESULT SUBJECT",
        "builder fs_read_full_text ok /src/main.rs",
        "local fs_read_full_text denied /env [no-env]",
        "builder fs_write_text ok /src/main.rs [write]",
        "local fs_search_in_files_by_content ok / [1 left out; no-env]",
        "builder fs_delete_file held /src2/lib.rs [ask-first",
        "local fs_read_full_text denied ../outside/plans.txt [outside_roots]",
        "builder execute_command ok $ echo made > out.txt [exit 0; 1 changed]",
        "local fs_read_full_text failed ",
    ];
    assert_eq!(rows.len(), expected.len(), "{table}");
    assert!(
        rows.iter().zip(expected).all(|(row, start)| row.starts_with(start)),
        "{table}"
    );

    let written = &shown(&fx, &["--tool", "fs_write_text"])[0];
    let full = says(
        &fx,
        &["show", "--call", &written["id"].as_str().unwrap().to_uppercase()],
        0,
    );
    let (before, after) = (crate::harness::sha256("code"), crate::harness::sha256("new code"));
    let decision = format!("allow     write    {}  [work]", fx.abs("src/main.rs"));
    let [policy, stream] = ["policy", "stream"].map(|field| written[field].as_str().unwrap());
    assert_mentions(
        &full,
        &[
            "builder, stdio",
            r#"file_path = "src/main.rs""#,
            &decision,
            &before,
            &after,
            policy,
            stream,
        ],
    );
}

#[test]
fn approvals_reloads_and_trial_differences_are_shown() {
    let fx = governed();
    let parts = [
        "held     /srv/old.txt  [ask-first; approval a1 pending]",
        "ok       /srv/old.txt  [ask-first; approved by reviewer via cli]",
        "denied   /srv/old.txt  [ask-first; denied by reviewer via elicitation]",
        "ok       trial policy e3b0c44298fc applied",
        "failed   policy refused: the policy is invalid. draft.cedar:3: unexpected token\n",
        "/srv/notes.md  [trial policy: deny read by no-notes]",
    ];
    assert_mentions(&says(&fx, &["show"], 0), &parts);
    assert_eq!(
        column(&shown(&fx, &["--verdict", "approval"]), "id"),
        ["asked", "granted", "declined"]
    );
    assert_eq!(
        column(&shown(&fx, &["--kind", "reload"]), "outcome"),
        ["applied", "refused"]
    );
    assert_eq!(column(&shown(&fx, &["--trial"]), "id"), ["tried"]);
    assert_eq!(
        column(
            &shown(&fx, &["--trial", "--rule", "no-notes", "--verdict", "deny"]),
            "id"
        ),
        ["tried"]
    );
    run(&fx, &["show", "--rule", "no-notes"], 1);
    assert_mentions(
        &says(&fx, &["show", "--call", "granted"], 0),
        &["approved by reviewer via cli at 2026-03-14T00:00:02Z"],
    );
    assert_mentions(
        &says(&fx, &["show", "--call", "tried"], 0),
        &["/srv/notes.md  [no-notes; enforced: allow]"],
    );
}

#[test]
fn a_real_servers_approval_trial_and_reload_are_understood() {
    let fx = Fixture::with_files(&[("old", "")]);
    let (policy, draft) = (
        fx.policy(POLICY),
        fx.write(fx.base.join("draft.cedar"), POLICY.replace(r#""env""#, r#""old""#)),
    );
    let mut server = Server::with_flags(&fx, &["--policy", &policy, "--trial-policy", &draft]);
    server.ok(read("old"));
    let id = server.call(&delete("old")).approval_id();
    assert!(fx.run(&["approvals", "approve", &id, "--yes"]).status.success());
    server.ok(delete("old"));
    fx.write(&draft, "permit (");
    crate::harness::wait::eventually("the reload", || log::text(&fx).contains(r#""refused""#).then_some(()));
    server.close();
    let by = shown(&fx, &["--verdict", "approval"])[1]["approval"]["by"]
        .as_str()
        .unwrap()
        .to_owned();
    let (pending, approved) = (format!("approval {id} pending"), format!("approved by {by} via cli"));
    assert_mentions(
        &says(&fx, &["show"], 0),
        &[&pending, &approved, "trial policy refused", "draft.cedar:1"],
    );
    assert_mentions(
        &says(&fx, &["show", "--trial"], 0),
        &["/old  [trial policy: deny read by no-env]"],
    );
}

#[test]
fn a_command_whose_server_died_in_it_is_shown_as_unfinished() {
    let fx = Fixture::new();
    let mut server = Server::exec(&fx, User::Root, &[]);
    server.run("true").ok();
    server.send("tools/call", crate::harness::exec::command("sleep 60").params());
    crate::harness::wait::eventually("its intent", || log::text(&fx).contains("sleep 60").then_some(()));
    server.stop(rustix::process::Signal::KILL);
    let calls = shown(&fx, &["--tool", "execute_command"]);
    assert_eq!(column(&calls, "kind"), ["call", "intent"]);
    assert_eq!(calls[1]["unfinished"], true);
    assert_mentions(&says(&fx, &["show"], 0), &["unfinished  $ sleep 60"]);
}

#[test]
fn an_unconfined_command_counts_as_allowed_access_to_what_it_names() {
    let fx = Fixture::new();
    fx.write(fx.root.join(".env"), "KEY=1");
    for tier in ["overlay", "off"] {
        let mut server = Server::exec(&fx, User::Root, &["--sandbox", tier]);
        server.run("cat .env || true").ok();
        server
            .execute(&command("cat .env; sleep 100").with("timeout", 0.2))
            .refused(LIMIT);
        server
            .execute(&command("cat .env").with("network", true))
            .refused(APPROVAL);
        server.close();
    }
    assert_eq!(
        column(&shown(&fx, &["--path", ".env"]), "sandbox"),
        [["overlay"; 3], ["off"; 3]].concat()
    );
    let allowed = shown(&fx, &["--path", ".env", "--verdict", "allow"]);
    assert_eq!(column(&allowed, "sandbox"), ["off"; 2]);
    assert_eq!(column(&allowed, "outcome"), ["ok", LIMIT]);
}

#[test]
fn a_line_that_is_no_record_is_named_and_the_rest_is_shown() {
    let fx = governed();
    let (whole, file) = (says(&fx, &["show", "--json"], 0), &log::files(&fx)[0]);
    let text = fx.text(file);
    fx.write(file, format!("\u{feff}{}{{\"v\":1,\"seq\"", text.replace('\n', "\r\n")));
    assert_eq!(
        says(&fx, &["show", "--json"], 0),
        whole,
        "a BOM, CRLF and a torn end hide nothing"
    );
    for junk in [
        "junk",
        r#"{"v":2,"seq":2,"time":"2026-03-14T00:00:00Z","kind":"call","prev":""}"#,
    ] {
        fx.write(file, text.replacen('\n', &format!("\n{junk}\n"), 1));
        let output = run(&fx, &["show", "--json"], 2);
        assert_eq!(String::from_utf8(output.stdout).unwrap(), whole);
        assert_mentions(
            &String::from_utf8(output.stderr).unwrap(),
            &["000001.jsonl:2", "audit verify"],
        );
    }
    assert_mentions(&cannot_answer(&Fixture::new(), &["show"]), &["--audit-dir"]);
}

//! Commands that outlive their call.

use rustix::process::Signal;
use serde_json::json;

use super::{changes, serve, serve_with};
use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::exec::{Job, User, command};
use crate::harness::wait::{eventually, wait_until};
use crate::harness::{Call, Fixture, Server, assert_mentions, log, utf8};

const WORK_AND_WAIT: &str = "echo work > made; echo ready; sleep 600";
const FETCH: &str =
    r#"python3 -c 'import urllib.request as u; print(u.urlopen("http://127.0.0.1:80/page").read().decode())'"#;

#[test]
fn a_job_runs_on_after_its_reply_and_its_changes_land_when_it_is_stopped() {
    for user in User::BOTH {
        let fx = Fixture::new();
        let mut server = Server::exec(&fx, user, &[]);
        let mut job =
            server.start_job("trap 'echo tidied > last; exit 3' TERM; echo work > made; echo ready; sleep 600 & wait");
        job.expect(&mut server, "ready");
        assert!(fx.names().is_empty());
        let listed = server.ok(Call::new("command_output", json!({})));
        assert_eq!(listed["jobs"][0]["job_id"], job.id);
        assert_eq!(listed["jobs"][0]["running"], true);

        let stopped = job.stop(&mut server);
        assert_eq!(stopped.code(), 3);
        assert_eq!(stopped.body["changes"]["created"], 2);
        assert_eq!(fx.text("last"), "tidied\n");
        assert_eq!(job.stop(&mut server).code(), 3);

        let records = log::of_kind(&fx, "call");
        let record = records.iter().find(|record| record["id"] == job.id).unwrap();
        assert_eq!(record["changes"].as_array().unwrap().len(), 2);
        log::assert_fits_schema(&fx);
        server.ok(undo(&stopped.body["call_id"]));
        assert!(fx.names().is_empty());
    }
}

#[test]
fn a_job_that_ignores_the_request_to_stop_is_killed_and_its_changes_land() {
    for tier in ["overlay", "landlock", "off"] {
        let fx = Fixture::new();
        let mut server = Server::exec(&fx, User::Root, &["--sandbox", tier]);
        let mut job = server.start_job(&format!("trap '' TERM; {WORK_AND_WAIT}"));
        job.expect(&mut server, "ready");
        assert_eq!(job.stop(&mut server).code(), -9, "{tier}");
        assert_eq!(fx.text("made"), "work\n");
    }
}

#[test]
fn a_job_lasts_as_long_as_any_of_its_processes_and_a_plain_line_says_what_it_killed() {
    let fx = Fixture::new();
    let mut server = serve(&fx);
    let ran = server.run("sleep 600 & sleep 600 & echo started");
    assert_eq!(ran.ok(), "started\n");
    assert_eq!(ran.body["killed_processes"], 2);
    assert_mentions(ran.body["hint"].as_str().unwrap(), &["killed", "background"]);
    assert!(server.run("true").body.get("killed_processes").is_none());

    let mut job = server.start_job("(until [ -e /tmp/go ]; do sleep 0.01; done; echo late > late) & echo started");
    job.expect(&mut server, "started");
    server.run("touch /tmp/go").ok();
    assert_eq!(changes(&fx, &job.end(&mut server)), ["create late"]);
}

#[test]
fn an_agents_commands_share_a_loopback_and_tmp_that_no_other_agent_has() {
    for user in User::BOTH {
        let fx = Fixture::with_files(&[("page", "served")]);
        let mut server = Server::exec(&fx, user, &[]);
        let mut job = server.start_job("echo kept > /tmp/note; python3 -um http.server --bind 127.0.0.1 80");
        job.expect(&mut server, "Serving HTTP");
        assert_eq!(server.run(FETCH).ok(), "served\n");
        assert_eq!(server.run("cat /tmp/note").ok(), "kept\n");

        let mut other = Server::exec(&fx, user, &["--agent", "other"]);
        assert_mentions(other.run(FETCH).stderr(), &["Connection refused"]);
        assert_eq!(other.run("cat /tmp/note").code(), 1);
        assert_eq!(other.refused(job.call("stop_command"), INVALID).reason, "unknown_job");
    }
}

#[test]
fn a_link_that_the_agent_leaves_in_tmp_leads_no_mount_point_onto_the_host() {
    let fx = Fixture::new();
    let mut server = serve(&fx);
    server.run("true").ok();
    let tmp = eventually("the kept folder", || {
        let runs = fx.state.join("commands").read_dir().unwrap();
        runs.map(|run| run.unwrap().path().join("tmp")).find(|tmp| tmp.exists())
    });
    // The host can do what a command cannot, as the folder is a mount point only to commands.
    for point in tmp.read_dir().unwrap() {
        let point = point.unwrap().path();
        std::fs::remove_dir(&point).unwrap();
        std::os::unix::fs::symlink(&fx.outside, &point).unwrap();
    }
    fx.write(".env", format!("API_KEY={}\n", "q8Zr".repeat(5)));
    assert_eq!(changes(&fx, &server.run("touch new")), ["create new"]);
    assert_eq!(fx.outside.read_dir().unwrap().count(), 0);
}

#[test]
fn a_command_without_a_timeout_goes_on_as_a_job() {
    let fx = Fixture::new();
    let mut server = serve(&fx);
    let ran = server.execute(&command(
        "echo begun; until [ -e go ]; do sleep 0.1; done; echo done > result",
    ));
    assert_eq!(ran.stdout(), "begun\n");
    let mut job = Job::of(&ran);
    assert_eq!(ran.refused(LIMIT).reason, "still_running");
    server.ok(create("go"));
    assert_eq!(changes(&fx, &job.end(&mut server)), ["create result"]);
}

#[test]
fn a_job_needs_the_tools_that_attend_to_it() {
    let fx = Fixture::new();
    let rule = r#"forbid (principal, action, resource == Tool::"stop_command");"#;
    let mut server = serve_with(&fx, User::Root, rule);
    let refused = server
        .execute(&command("true").with("background", true))
        .refused(DENIED);
    assert_mentions(&refused.message, &["stop_command"]);
}

#[test]
fn idleness_and_a_clean_shutdown_stop_a_job_and_its_changes_land() {
    let fx = Fixture::new();
    let mut server = Server::exec(&fx, User::Root, &["--exec-idle-timeout", "1"]);
    let mut job = server.start_job(WORK_AND_WAIT);
    wait_until(|| fx.has("made"));
    assert_mentions(
        job.end(&mut server).body["hint"].as_str().unwrap(),
        &["--exec-idle-timeout"],
    );

    for stop in [
        |server: Server| drop(server.close()),
        |server: Server| assert!(server.stop(Signal::TERM).success()),
    ] {
        let fx = Fixture::new();
        let mut server = serve(&fx);
        server.start_job(WORK_AND_WAIT).expect(&mut server, "ready");
        stop(server);
        assert_eq!(fx.text("made"), "work\n");
        assert_eq!(fx.state.join("commands").read_dir().unwrap().count(), 0);
        fx.assert_log_verifies(&[]);
    }
}

#[test]
fn a_job_that_loses_its_access_ends_with_nothing_landed_or_shown() {
    let fx = Fixture::new();
    let mut server = serve_with(&fx, User::Root, "");
    let mut job = server.start_job(WORK_AND_WAIT);
    job.expect(&mut server, "ready");
    fx.policy(r#"forbid (principal, action == Action::"execute", resource);"#);
    assert_eq!(job.end(&mut server).body["reason"], "access_withdrawn");
    assert_eq!(
        server.execute(&job.call("command_output").with("offset", 0)).stdout(),
        ""
    );
    assert!(fx.names().is_empty());
}

#[test]
fn a_job_ends_when_the_policy_closes_files_that_are_not_there_yet() {
    let fx = Fixture::new();
    let mut server = serve_with(&fx, User::Root, "");
    let mut job = server.start_job(WORK_AND_WAIT);
    job.expect(&mut server, "ready");
    fx.policy(r#"forbid (principal, action, resource is Entry) when { resource.path like "/payroll/*" };"#);
    assert_eq!(job.end(&mut server).body["reason"], "access_withdrawn");
}

#[test]
fn a_root_may_lie_where_commands_have_their_temporary_files() {
    let fx = Fixture::new();
    for place in ["/tmp", "/var/tmp"] {
        let root = tempfile::tempdir_in(place).unwrap();
        let mut server = Server::connect(fx.rootless(&["--dir", utf8(root.path())]));
        server.run("echo work > made; echo kept > /tmp/note").ok();
        assert_eq!(server.run("cat made /tmp/note").stdout(), "work\nkept\n");
        assert_eq!(fx.text(root.path().join("made")), "work\n");
    }
}

#[test]
fn work_that_cannot_land_is_kept_for_the_operator() {
    for user in User::BOTH {
        let fx = Fixture::with_files(&[("notes", "old")]);
        let mut server = Server::exec(&fx, user, &[]);
        let mut job = server.start_job("echo job > notes; mkdir out; echo model > out/weights; echo ready; sleep 600");
        job.expect(&mut server, "ready");
        fx.write("notes", "person");
        wait_until(|| {
            job.read(&mut server).body["hint"]
                .as_str()
                .is_some_and(|hint| hint.contains("notes"))
        });

        let stopped = job.stop(&mut server).body;
        assert_eq!(
            (&stopped["success"], &stopped["reason"]),
            (&json!(false), &json!("conflict"))
        );
        assert_mentions(
            stopped["error"].as_str().unwrap(),
            &["undo store", &format!("fsgate undo {} --force", job.id)],
        );
        assert_eq!(fx.names(), ["notes"]);
        assert_eq!(server.refused(undo(&json!(job.id)), INVALID).reason, "unknown_call");

        let undo = |words: &[&str]| fx.rootless(&[&["undo", "--yes"], words].concat()).output().unwrap();
        undo(&["--since", "1h", "--force"]);
        assert_eq!(fx.names(), ["notes"]);
        let output = undo(&[&job.id, "--force"]);
        assert!(output.status.success(), "{output:?}");
        assert_eq!([fx.text("notes"), fx.text("out/weights")], ["job\n", "model\n"]);
    }
}

#[test]
fn a_clash_in_a_cache_is_no_conflict_and_the_later_version_stays() {
    let fx = Fixture::with_files(&[
        ("node_modules/.vite/deps.json", "old"),
        ("node_modules/.vite/gone", "old"),
    ]);
    let mut server = serve(&fx);
    let mut job = server.start_job(&format!(
        "cd node_modules/.vite; echo job | tee deps.json gone; cd ../..; {WORK_AND_WAIT}"
    ));
    job.expect(&mut server, "ready");
    server
        .run("cd node_modules/.vite; echo later > deps.json; rm gone")
        .ok();
    assert_eq!(job.stop(&mut server).body["success"], true);
    assert_eq!(
        [fx.text("made"), fx.text("node_modules/.vite/deps.json")],
        ["work\n", "later\n"]
    );
}

#[test]
fn a_jobs_changes_that_need_approval_land_when_its_call_is_repeated() {
    let fx = Fixture::new();
    let mut server = serve(&fx);
    let call = command("echo 'ls' > .bashrc; echo ready; sleep 600").with("background", true);
    let mut job = Job::of(&server.execute(&call));
    job.expect(&mut server, "ready");
    let stopped = job.stop(&mut server).body;
    assert_eq!(stopped["code"], APPROVAL);
    assert!(
        fx.run(&[
            "approvals",
            "approve",
            stopped["approval_id"].as_str().unwrap(),
            "--yes"
        ])
        .status
        .success()
    );
    assert_eq!(server.execute(&call).body["changes"]["created"], 1);
    assert_eq!(job.read(&mut server).body["success"], true);
}

#[test]
fn an_approved_job_sees_edits_and_its_values_are_masked_for_the_commands_that_ask_it() {
    let pin = format!("{}", 100_000 + std::process::id() % 900_000);
    let fx = Fixture::with_files(&[(".env", &format!("DB_PASSWORD={pin}\n"))]);
    let mut server = serve(&fx);
    let line =
        "mkdir /tmp/site; cut -d= -f2 .env > /tmp/site/page; python3 -um http.server -b 127.0.0.1 -d /tmp/site 80";
    let call = command(line)
        .with("background", true)
        .with("use_files", json!([".env"]));
    let id = server.call(&call).approval_id();
    let shown = String::from_utf8(fx.run(&["approvals", "list", &id]).stdout).unwrap();
    assert_mentions(&shown, &["background", "whatever the agent changes"]);
    assert!(fx.run(&["approvals", "approve", &id, "--yes"]).status.success());
    Job::of(&server.execute(&call)).expect(&mut server, "Serving HTTP");

    server.ok(write("app.py", "edited"));
    let fetched = server.run(FETCH).ok();
    assert!(fetched.len() > 2 && !fetched.contains(&pin), "{fetched}");
    assert_eq!(server.run("ls /tmp/site").code(), 2);
}

#[test]
fn no_process_is_left_when_the_gateway_is_killed() {
    for (user, tier) in User::BOTH
        .into_iter()
        .flat_map(|user| [(user, "overlay"), (user, "landlock")])
    {
        let fx = Fixture::new();
        let mut server = Server::exec(&fx, user, &["--sandbox", tier]);
        let mut job = server.start_job("setsid sleep 600 & nohup sleep 600 > /dev/null & echo ready; wait");
        job.expect(&mut server, "ready");
        // This leaves a spare sandbox too.
        server.run("true").ok();
        let processes = descendants(server.pid());
        assert!(processes.len() >= 4, "{processes:?}");
        server.kill();
        let is_running =
            |process| std::fs::read_to_string(format!("/proc/{process}/stat")).is_ok_and(|stat| !stat.contains(") Z "));
        wait_until(|| !processes.iter().any(is_running));
    }
}

fn descendants(process: u32) -> Vec<u32> {
    let threads = std::fs::read_dir(format!("/proc/{process}/task"))
        .into_iter()
        .flatten()
        .flatten();
    let lists: String = threads
        .flat_map(|thread| std::fs::read_to_string(thread.path().join("children")))
        .collect();
    let children = lists.split_whitespace().map(|child| child.parse().unwrap());
    children
        .flat_map(|child| [vec![child], descendants(child)].concat())
        .collect()
}

#[test]
fn hints_tell_where_a_job_and_the_roots_differ() {
    let fx = Fixture::with_files(&[("app.db", "0"), ("app.py", "0")]);
    let mut server = serve(&fx);
    let call = command("echo 1 | tee app.db server.log > /dev/null; echo at http://localhost:80; sleep 600");
    let started = server.execute(&call.with("background", true));
    assert_mentions(started.body["hint"].as_str().unwrap(), &["browser", "publish"]);
    let mut job = Job::of(&started);

    for (line, file) in [("cat server.log", "server.log"), ("cat *.db", "app.db")] {
        assert_mentions(server.run(line).body["hint"].as_str().unwrap(), &[&job.id, file]);
    }
    fx.write("app.py", "1");
    fx.write(".env", format!("PASSWORD={}\n", crate::harness::sha256(fx.abs(""))));
    wait_until(|| job.read(&mut server).body["hint"].to_string().contains("use_files"));
    assert_eq!(server.run("cat app.py").body.get("hint"), None);
    assert_eq!(job.stop(&mut server).body.get("hint"), None);
}

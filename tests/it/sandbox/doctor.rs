//! `fsgate doctor`.

use std::process::Command;

use serde_json::Value;

use super::{NO_NAMESPACES, SECRET, write_script};
use crate::harness::exec::with_system_path;
use crate::harness::{Fixture, assert_mentions, utf8};

fn doctor(fx: &Fixture, wrapper: &[&str], flags: &[&str]) -> Command {
    // The subcommand must come before the fixture's flags.
    with_system_path(fx.wrapped(
        &[wrapper, &["/bin/sh", "-c", r#"exec "$0" doctor "$@""#]].concat(),
        flags,
    ))
}

pub(super) struct Report(Value);

pub(super) fn report(fx: &Fixture, flags: &[&str]) -> Report {
    Report::of(doctor(fx, &[], flags))
}

impl Report {
    /// Also checks that the verdict and the exit code follow from the checks, and each fault has a fix.
    #[track_caller]
    fn of(mut doctor: Command) -> Self {
        let output = doctor.arg("--json").output().unwrap();
        let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
        let checks = report["checks"].as_array().unwrap();
        let fails = checks.iter().any(|check| check["status"] == "fail");
        assert_eq!(
            (report["ok"].as_bool(), output.status.code()),
            (Some(!fails), Some(fails.into())),
            "{report}"
        );
        assert!(
            checks
                .iter()
                .all(|check| check["fix"].is_string() == (check["status"] != "ok")),
            "{report}"
        );
        Self(report)
    }

    #[track_caller]
    pub(super) fn check(&self, name: &str) -> &Value {
        let found = self.0["checks"]
            .as_array()
            .unwrap()
            .iter()
            .find(|check| check["name"] == name);
        found.unwrap_or_else(|| panic!("no check of {name} in {}", self.0))
    }

    #[track_caller]
    fn assert(&self, name: &str, status: &str, parts: &[&str]) {
        assert_eq!(self.check(name)["status"], status, "{}", self.0);
        assert_mentions(&self.check(name).to_string(), parts);
    }
}

#[test]
fn a_sound_host_passes_and_nothing_is_left_behind() {
    let fx = Fixture::new();
    let output = doctor(&fx, &[], &[]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let lines = [
        "ok    state folder",
        "ok    audit folder",
        "ok    sandbox overlay: works; in force",
        "lost    4.",
    ];
    assert_mentions(&String::from_utf8(output.stdout).unwrap(), &lines);
    let left: Vec<_> = crate::harness::tree::snapshot(&fx.state).into_keys().collect();
    assert_eq!(left, ["audit", "audit.key", "audit.pub"]);
    assert!(fx.names().is_empty());
}

#[test]
fn each_tier_lists_the_points_that_it_keeps_and_a_weak_one_warns() {
    for (tier, status, expected) in [
        ("overlay", "ok", ["kept"; 5]),
        ("landlock", "warn", ["kept", "partly", "partly", "lost", "partly"]),
        ("off", "warn", ["kept", "lost", "lost", "lost", "lost"]),
    ] {
        let (report, name) = (report(&Fixture::new(), &["--sandbox", tier]), format!("sandbox {tier}"));
        report.assert(&name, status, &["works; in force"]);
        let points = report.check(&name)["guarantees"].as_array().unwrap();
        // The sixth depends on the kernel.
        assert_eq!((points.len(), &report.0["ok"]), (6, &true.into()));
        assert_eq!(
            points[..5].iter().map(|point| &point["kept"]).collect::<Vec<_>>(),
            expected
        );
    }
}

#[test]
fn forbidden_user_namespaces_fail_unless_a_weaker_tier_is_chosen() {
    let fx = Fixture::new();
    let report = Report::of(doctor(&fx, &NO_NAMESPACES, &[]));
    report.assert("sandbox overlay", "fail", &["AppArmor", "--sandbox landlock"]);
    report.assert("sandbox landlock", "ok", &["works"]);
    assert_eq!(
        Report::of(doctor(&fx, &NO_NAMESPACES, &["--sandbox", "landlock"])).0["ok"],
        true
    );
}

#[test]
fn an_open_state_folder_or_an_unusable_audit_folder_fails() {
    let fx = Fixture::new();
    fx.mkdir(&fx.state);
    fx.set_mode(&fx.state, 0o777);
    report(&fx, &[]).assert("state folder", "fail", &["chmod 700", utf8(&fx.state)]);
    fx.set_mode(&fx.state, 0o700);
    let report = report(&fx, &["--audit-dir", &fx.write("../outside/file", "")]);
    report.assert("state folder", "ok", &[]);
    report.assert("audit folder", "fail", &["--audit-dir"]);
}

#[test]
fn a_secret_that_git_tracks_is_named() {
    let fx = Fixture::with_files(&[("app/.env", SECRET), ("plain", "x"), ("dev.env", "PORT=1")]);
    let git = |words: &[&str]| {
        let mut git = Command::new("git");
        git.env_clear().args(words).current_dir(&fx.root);
        assert!(with_system_path(git).status().unwrap().success());
    };
    git(&["init", "-q"]);
    git(&["add", "plain", "dev.env"]);
    report(&fx, &[]).assert("git", "ok", &[]);
    git(&["add", "app"]);
    report(&fx, &[]).assert("git", "warn", &["app/.env", "git rm --cached"]);
}

#[test]
fn tesseract_is_looked_for_on_the_path() {
    let (fx, bin) = (Fixture::new(), "../outside/bin");
    write_script(&fx, format!("{bin}/true"), "");
    let report = || {
        let mut doctor = doctor(&fx, &[], &[]);
        doctor.env("PATH", fx.outside.join("bin"));
        Report::of(doctor)
    };
    report().assert("tesseract", "warn", &["tesseract-ocr"]);
    write_script(&fx, format!("{bin}/tesseract"), "echo tesseract 5.9.9");
    report().assert("tesseract", "ok", &["5.9.9"]);
}

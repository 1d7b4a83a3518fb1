//! `audit report`, as a real browser shows it.

use serde_json::json;

use super::browser::Browser;
use super::written::{Written, call, decision};
use super::*;
use crate::harness::{assert_mentions, log};

const ROWS: &str = "#records tbody tr";

#[track_caller]
fn open(fx: &Fixture, flags: &[&str], exit: i32) -> Browser {
    assert_mentions(
        &says(fx, &[&["report", "--out", "report.html"], flags].concat(), exit),
        &["Wrote report.html"],
    );
    Browser::open(&fx.base.join("report.html"))
}

#[track_caller]
fn assert_rows(page: &mut Browser, selector: &str, parts: &[&str]) {
    let rows = page.texts(selector);
    assert!(
        rows.len() == parts.len() && rows.iter().zip(parts).all(|(row, part)| row.contains(part)),
        "{rows:#?}"
    );
}

#[test]
fn the_page_sums_up_the_log_and_its_table_filters() {
    let fx = scene();
    let page = &mut open(&fx, &[], 0);
    assert_eq!(page.texts("#verification.good h2"), ["The log verifies"]);
    let totals = [
        "Requests 8",
        "Denied 2",
        "Held for approval 1",
        "Approved 0",
        "Changes 2",
        "Commands 1",
    ];
    assert_eq!(page.texts("#totals div"), totals);
    assert_ne!(page.texts("#activity rect.denied").len(), 0);
    assert_rows(page, "#agents tbody tr:has(td:nth-child(3).zero)", &["builder 3 0 1 0"]);
    let rules = page.texts("#rules tbody tr").join("\n");
    let env = format!("no-env 1 0 1 read {}", fx.abs("env"));
    assert_mentions(
        &rules,
        &[
            &env,
            "ask-first 0 1 0 delete",
            "(built in: outside_roots) 1 0 0 ../outside/plans.txt",
        ],
    );
    assert_mentions(
        &page.texts("#files tbody tr").join("\n"),
        &["out.txt 1 0 0 builder", "main.rs 0 1 0 builder"],
    );
    assert_rows(
        page,
        "#commands tbody tr",
        &["builder ok $ echo made > out.txt exit 0; 1 changed"],
    );

    assert_eq!(page.texts(ROWS).len(), 10);
    page.type_into("#words", "MAIN.rs builder");
    assert_rows(page, ROWS, &["fs_write_text", "fs_read_full_text"]);
    assert_eq!(page.texts("#shown"), ["2 of 10"]);
    page.type_into("#words", " ");
    page.choose("#tag", "denied");
    assert_rows(page, ROWS, &["plans.txt", "/env"]);
    page.choose("#agent", "builder");
    assert_rows(page, ROWS, &[]);
    page.choose("#tag", "change");
    assert_rows(page, ROWS, &["out.txt", "main.rs"]);
    assert_rows(page, ".cut", &[]);
    page.assert_quiet();
    assert_eq!(fx.mode(fx.base.join("report.html")), 0o600);
}

#[test]
fn names_and_commands_stay_text_and_the_page_admits_no_other_script() {
    let fx = Fixture::new();
    let name = "\"'><img src=x onerror=document.title=1>{{ made }}&amp;";
    let line = "echo '</td></table></script><script>document.title=1</script><!--'";
    let mut server = Server::exec(&fx, User::Root, &["--agent", "<b>agent"]);
    server.ok(write(&format!("{name}\u{202e}"), "text"));
    server.run(line).ok();
    server.close();
    let page = &mut open(&fx, &["--agent", "<b>agent"], 0);
    assert_rows(page, "#files tbody tr", &[&format!("{name}\\u202e 1 0 0 <b>agent")]);
    assert_rows(page, "#commands tbody tr", &[line]);
    assert_rows(page, "#selection", &["agent <b>agent"]);
    page.choose("#agent", "<b>agent");
    assert_rows(page, ROWS, &[line, name]);
    assert_eq!(page.evaluate("document.querySelectorAll('img, b, script').length"), 1);
    page.assert_quiet();
    page.evaluate(
        "document.body.append(Object.assign(document.createElement('script'), {text: 'document.title = 1'}))",
    );
    assert_eq!(page.evaluate("document.title"), "fsgate audit report");
}

#[test]
fn a_log_that_does_not_verify_still_gets_a_page_that_says_so() {
    let fx = written::governed();
    let file = &log::files(&fx)[0];
    fx.write(file, fx.text(file).replace("no-notes", "no-votes") + "junk\n");
    let page = &mut open(&fx, &[], 1);
    assert_rows(page, "#verification.bad h2", &["does not verify"]);
    assert_rows(page, "#verification li", &["error: record 7"]);
    assert_mentions(&page.texts("#verification")[0], &["are not counted below: 1"]);
    assert_rows(page, "#rules tbody tr", &["ask-first 1 1 0"]);
    let tags: [(&str, &[&str]); 3] = [
        (
            "approval",
            &[
                "denied by reviewer via elicitation",
                "approved by reviewer via cli",
                "pending",
            ],
        ),
        ("trial", &["deny read by no-votes"]),
        ("server", &["policy refused", "trial policy", "serves /srv"]),
    ];
    for (tag, rows) in tags {
        page.choose("#tag", tag);
        assert_rows(page, ROWS, rows);
    }
    assert_mentions(
        &cannot_answer(&fx, &["report", "--out", "report.html"]),
        &["exists", "--force"],
    );
    assert_eq!(
        json(
            &fx,
            &["report", "--out", "report.html", "--force", "--until", "2020-01-01"],
            1
        )["out"],
        "report.html"
    );
    assert_mentions(
        &fx.text(fx.base.join("report.html")),
        &["No requests", "until 2020-01-01"],
    );
}

#[test]
fn the_page_of_a_long_log_is_bounded_and_says_what_it_leaves_out() {
    let fx = Fixture::new();
    let mut stream = Written::start(&fx, 1, 0);
    let change = |number| json!({"action": "create", "path": format!("/srv/{number}"), "kind": "file"});
    stream.add(
        0,
        "call",
        &call(
            "copy",
            "/",
            json!({"changes": (0..10_005).map(change).collect::<Vec<_>>()}),
        ),
    );
    let denied = json!({"decisions": [decision("read", &"/long".repeat(1000), "deny", "rare")], "outcome": DENIED});
    stream.add(1, "call", &call("needle", "/", denied));
    let read = call("read", "/f", json!({})).to_string();
    (0..5000).for_each(|number| stream.add_text(number * 600, "call", &read));
    stream.abandon();
    let page = &mut open(&fx, &[], 0);
    assert_rows(page, "#verification.partly h2", &["with reservations"]);
    assert_eq!(page.texts("#totals dd")[..5], ["5,002", "1", "0", "0", "10,005"]);
    assert_rows(
        page,
        ".cut",
        &[
            "The 500 most frequent of the first 10,000 are listed. Another 5",
            "2,003 of 5,003 records",
        ],
    );
    assert_rows(page, "#activity p", &["per 1d"]);
    assert_eq!(page.texts("#activity g").len(), 35);
    page.type_into("#words", "needle");
    assert_rows(page, ROWS, &["… (4604 more bytes) rare"]);
    assert!(fx.bytes(fx.base.join("report.html")).len() < 1 << 20);
}

//! A job sees what others change while it runs, and none of that counts as its own work.

use std::fs;
use std::time::{Duration, Instant};

use super::{changes, serve};
use crate::harness::call::*;
use crate::harness::exec::{Job, User, on_host};
use crate::harness::{Fixture, Server};

/// Prints each event in `src` as a watcher gets it, with what the entry then holds. It follows new folders.
const WATCHER: &str = r#"
import ctypes, os, struct
libc = ctypes.CDLL(None)
queue = libc.inotify_init()
folders = {}
def watch(folder):
    folders[libc.inotify_add_watch(queue, folder.encode(), 0x3c2)] = folder
for folder, _, _ in os.walk("src"):
    watch(folder)
print("watching", flush=True)
while True:
    events = os.read(queue, 65536)
    while events:
        folder, mask, _, length = struct.unpack_from("iIII", events)
        path = folders[folder] + "/" + events[16:16 + length].rstrip(b"\0").decode()
        events = events[16 + length:]
        try:
            if mask & 0x40000000 and mask & 0x180:
                watch(path)
                print(path, "holds", sorted(os.listdir(path)), flush=True)
            else:
                print(path, "says", open(path).read(), flush=True)
        except OSError:
            print(path, "is gone", flush=True)
"#;

/// Runs each line that is put in /tmp/line, in the job's own view.
pub struct Shell(pub Job);

impl Shell {
    pub fn start(server: &mut Server) -> Self {
        let mut job =
            server.start_job("mkfifo /tmp/line; echo ready; while :; do sh /tmp/line 2>&1; echo '<end>'; done");
        job.expect(server, "ready\n");
        Self(job)
    }

    #[track_caller]
    pub fn run(&mut self, server: &mut Server, line: &str) -> String {
        server.run(&format!("cat > /tmp/line <<'END'\n{line}\nEND")).ok();
        crate::harness::wait::wait_until(|| {
            let ran = self.0.read(server);
            assert_eq!(ran.body["running"], true, "{line}: {}", ran.body);
            self.0.output.ends_with("<end>\n")
        });
        std::mem::take(&mut self.0.output).replace("<end>\n", "")
    }

    #[track_caller]
    pub fn sees(&mut self, server: &mut Server, line: &str, expected: &str) {
        let mut last = String::new();
        let deadline = Instant::now() + Duration::from_secs(60);
        let is_seen = (0..).take_while(|_| Instant::now() < deadline).any(|_| {
            last = self.run(server, line);
            last == expected
        });
        assert!(is_seen, "{line}: {last:?}, not {expected:?}");
    }

    /// Returns once all edits so far are repeated in the job's view, which till then remembers that a name is free.
    fn catch_up(&mut self, fx: &Fixture, server: &mut Server) {
        let look = "cat zz 2>/dev/null";
        self.sees(server, look, "");
        fx.write("zz", "1\n");
        self.sees(server, look, "1\n");
        fs::remove_file(fx.path("zz")).unwrap();
        self.sees(server, look, "");
    }
}

#[test]
fn a_jobs_watcher_hears_of_each_kind_of_edit() {
    for user in User::BOTH {
        let fx = Fixture::with_files(&[
            ("watch.py", WATCHER),
            ("src/a", "0"),
            ("src/b", "0"),
            ("src/old/c", "0"),
        ]);
        let mut server = Server::exec(&fx, user, &[]);
        let mut job = server.start_job("python3 watch.py");
        job.expect(&mut server, "watching");

        server.ok(write("src/a", "by a tool"));
        job.expect(&mut server, "src/a says by a tool");
        fx.write("src/a", "in place");
        job.expect(&mut server, "src/a says in place");
        server.run("sed -i s/0/sed/ src/old/c").ok();
        job.expect(&mut server, "src/old/c says sed");
        fx.write("src/new", "created");
        job.expect(&mut server, "src/new says created");
        fs::remove_file(fx.path("src/b")).unwrap();
        job.expect(&mut server, "src/b is gone");

        server.run("mkdir src/parts; echo 1 > src/parts/d").ok();
        job.expect(&mut server, "src/parts holds ['d']");
        fx.write("src/parts/d", "deep");
        job.expect(&mut server, "src/parts/d says deep");
        fs::rename(fx.path("src/old"), fx.path("src/moved")).unwrap();
        job.expect(&mut server, "src/moved holds ['c']");
        fx.write("src/moved/c", "after the move");
        job.expect(&mut server, "src/moved/c says after the move");

        let tree = fx.tree();
        let stopped = job.stop(&mut server);
        assert_eq!(
            stopped.body["changes"]["paths"],
            serde_json::json!([]),
            "{}",
            stopped.body
        );
        assert_eq!(fx.tree(), tree);
    }
}

#[test]
fn a_job_sees_what_is_too_much_to_copy() {
    for user in User::BOTH {
        let fx = Fixture::with_files(&[("a", "")]);
        let mut server = Server::exec(&fx, user, &[]);
        let mut shell = Shell::start(&mut server);
        let look = "cat node_modules/x/index.js 2>/dev/null; cat many/2999 2>/dev/null";
        assert_eq!(shell.run(&mut server, look), "");
        for version in ["1", "2"] {
            let make = format!(
                "mkdir -p node_modules/x many; echo {version} > node_modules/x/index.js; cd many; touch $(seq 2998); echo {version} > 2999"
            );
            on_host(
                &fx,
                ".",
                &format!("mkdir new; (cd new; {make}); rm -rf node_modules many; mv new/* .; rmdir new"),
            );
            shell.sees(&mut server, look, &format!("{version}\n{version}\n"));
        }
        on_host(&fx, ".", "rm -r node_modules many");
        shell.sees(&mut server, "ls", "a\n");
        assert_eq!(shell.0.stop(&mut server).body["changes"]["created"], 0);
    }
}

#[test]
fn a_folder_that_goes_during_a_scan_goes_for_a_job_too() {
    let fx = Fixture::with_files(&[("a", "")]);
    let folders = Vec::from_iter((0..300).map(|number| fx.path(format!("d{number}"))));
    for folder in &folders {
        fx.write(folder.join("f"), "");
    }
    let mut server = Server::exec(&fx, User::BOTH[0], &[]);
    let mut shell = Shell::start(&mut server);
    shell.sees(&mut server, "find . -name f | wc -l", "300\n");
    on_host(&fx, ".", "rm d*/f");
    shell.catch_up(&fx, &mut server);
    for folder in &folders {
        fs::remove_dir(folder).unwrap();
        // Spread over many scans.
        std::thread::sleep(Duration::from_millis(2));
    }
    shell.sees(&mut server, "ls", "a\n");
}

#[test]
fn what_a_job_does_with_an_edit_that_it_was_shown_lands() {
    for user in User::BOTH {
        let fx = Fixture::with_files(&[("edited", "0\n"), ("removed", "0\n"), ("again", "0\n")]);
        let mut server = Server::exec(&fx, user, &[]);
        let mut shell = Shell::start(&mut server);
        on_host(
            &fx,
            ".",
            "echo 1 | tee edited removed; rm again; mkdir d e; echo 1 | tee d/stays d/goes e/f",
        );
        shell.catch_up(&fx, &mut server);
        shell.sees(
            &mut server,
            "cat edited removed d/stays d/goes e/f; ls again",
            "1\n1\n1\n1\n1\nls: cannot access 'again': No such file or directory\n",
        );
        assert_eq!(
            shell.run(
                &mut server,
                "sed -i s/1/2/ edited; rm removed d/goes; echo 2 | tee again > d/new; mv e g"
            ),
            ""
        );
        fx.write("d/last", "unseen");

        let stopped = shell.0.stop(&mut server);
        assert_eq!(stopped.body["success"], true, "{}", stopped.body);
        assert_eq!(
            fx.names(),
            ["again", "d", "d/last", "d/new", "d/stays", "edited", "g", "g/f"]
        );
        assert_eq!([fx.text("edited"), fx.text("g/f")], ["2\n", "1\n"]);
    }
}

#[test]
fn a_database_that_a_job_holds_open_follows_a_migration_and_keeps_the_jobs_later_rows() {
    let app = r#"
import os, sqlite3, time
db = sqlite3.connect("app.db", isolation_level=None)
print("users:", db.execute("select count(*) from users").fetchone(), flush=True)
while not db.execute("select name from sqlite_master where name = 'posts'").fetchall():
    time.sleep(0.05)
db.execute("insert into posts values ('from the job')")
"#;
    let sql = |statement: &str| {
        format!(
            r#"python3 -c 'import sqlite3; print(sqlite3.connect("app.db", isolation_level=None).execute("{statement}").fetchall())'"#
        )
    };
    let fx = Fixture::with_files(&[("app.py", app)]);
    on_host(&fx, ".", &sql("create table users (name)"));
    let mut server = serve(&fx);
    let mut job = server.start_job("python3 app.py");
    job.expect(&mut server, "users: (0,)");
    server.run(&sql("create table posts (title)")).ok();
    assert_eq!(changes(&fx, &job.end(&mut server)), ["write app.db"]);
    assert_eq!(on_host(&fx, ".", &sql("select * from posts")), "[('from the job',)]\n");
}

#[test]
fn a_closed_file_that_appears_is_kept_from_a_job() {
    for user in User::BOTH {
        let secret = format!(
            "API_KEY={}\n",
            &crate::harness::sha256(std::process::id().to_string())[..32]
        );
        let fx = Fixture::with_files(&[("config/a", "")]);
        let mut server = Server::exec(&fx, user, &[]);
        let mut shell = Shell::start(&mut server);
        // The view now remembers that one of the names is free.
        shell.run(&mut server, "test -e .env");
        for path in [".env", "config/.env"] {
            fx.write(path, &secret);
        }
        fx.write("node_modules/last", "");
        shell.sees(&mut server, "ls node_modules", "last\n");
        shell.catch_up(&fx, &mut server);
        assert_eq!(shell.run(&mut server, "cat .env config/.env 2>/dev/null | rev"), "");
        assert_eq!(shell.0.stop(&mut server).body["success"], true);
        assert_eq!([fx.text(".env"), fx.text("config/.env")], [&*secret; 2]);
    }
}

#[test]
fn an_edit_stays_when_a_job_moves_its_folder_there_and_back() {
    for line in ["mv src t; mv t src", "mv -T src full 2>/dev/null"] {
        let fx = Fixture::with_files(&[("src/a", "0\n"), ("src/b", "0\n"), ("full/c", "")]);
        let mut server = serve(&fx);
        let mut shell = Shell::start(&mut server);
        on_host(&fx, ".", "echo 1 | tee src/a src/new");
        shell.catch_up(&fx, &mut server);
        shell.sees(&mut server, "cat src/a src/new", "1\n1\n");
        shell.run(&mut server, line);
        assert_eq!(shell.0.stop(&mut server).body["success"], true);
        assert_eq!(on_host(&fx, "src", "cat a b new"), "1\n0\n1\n");
    }
}

#[test]
fn a_job_cannot_write_over_an_edit_that_it_has_not_read() {
    for (line, lands) in [
        ("tr a-z A-Z < /tmp/read > f", false),
        ("tr a-z A-Z < /tmp/read > new; mv new f", false),
        ("sed -i s/edit/EDIT/ f", true),
    ] {
        let fx = Fixture::with_files(&[("f", "old")]);
        let mut server = serve(&fx);
        let mut shell = Shell::start(&mut server);
        shell.run(&mut server, "cat f > /tmp/read");
        fx.write("f", "edit");
        shell.catch_up(&fx, &mut server);
        shell.run(&mut server, line);
        let stopped = shell.0.stop(&mut server).body;
        assert_eq!(stopped["reason"] == "conflict", !lands, "{stopped}");
        assert_eq!(fx.text("f"), if lands { "EDIT" } else { "edit" });
    }
}

#[test]
fn a_file_that_a_job_gave_an_old_time_is_still_its_work() {
    let fx = Fixture::with_files(&[("f", "0"), ("old", "1")]);
    let mut server = serve(&fx);
    let mut shell = Shell::start(&mut server);
    shell.run(&mut server, "cp -p old f");
    fx.write("f", "person");
    shell.catch_up(&fx, &mut server);
    assert_eq!(shell.0.stop(&mut server).body["reason"], "conflict");
}

#[test]
fn read_only_folders_do_not_keep_a_jobs_work_from_landing() {
    let fx = Fixture::with_files(&[("src/a", "0\n")]);
    let mut server = Server::exec(&fx, User::Ordinary, &[]);
    let mut shell = Shell::start(&mut server);
    on_host(
        &fx,
        ".",
        "echo 1 > src/a; mkdir .new; echo 2 > .new/f; chmod 555 .new; mv .new ro",
    );
    shell.catch_up(&fx, &mut server);
    shell.sees(&mut server, "cat src/a ro/f", "1\n2\n");
    shell.run(&mut server, "chmod 555 src; echo work > made");
    assert_eq!(shell.0.stop(&mut server).body["success"], true);
    assert_eq!(fx.text("made"), "work\n");
    assert_eq!([fx.mode("src"), fx.mode("ro")], [0o555; 2]);
}

#[test]
fn a_pipe_in_a_jobs_view_does_not_hold_up_the_gateway() {
    let fx = Fixture::new();
    let mut server = serve(&fx);
    let mut shell = Shell::start(&mut server);
    shell.run(&mut server, "mkfifo .fsgate-stage-; test -e .env");
    fx.write(".env", format!("PASSWORD={}\n", crate::harness::sha256(fx.abs(""))));
    shell.catch_up(&fx, &mut server);
}

#[test]
fn a_folder_that_was_away_between_two_commands_is_seen() {
    let fx = Fixture::with_files(&[("d/f", "back\n")]);
    let mut server = serve(&fx);
    let mut shell = Shell::start(&mut server);
    on_host(&fx, ".", "mv d ../away");
    shell.sees(&mut server, "ls", "");
    shell.0.stop(&mut server);
    // The next sandbox is built meanwhile.
    std::thread::sleep(std::time::Duration::from_millis(300));
    on_host(&fx, ".", "mv ../away d");
    assert_eq!(server.run("cat d/f").stdout(), "back\n");
}

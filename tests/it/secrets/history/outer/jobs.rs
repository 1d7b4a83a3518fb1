//! What the person's git writes while a job runs is closed to the job as if it had been there before.

use super::{Layout, Outer};
use crate::commands::live::Shell;
use crate::harness::Server;
use crate::harness::exec::User;
use crate::secrets::history::{ALL_OBJECTS, STAND_IN};
use crate::secrets::random_word;

/// Each layout with a file that is closed in it.
const CLOSED_FILES: [(Layout, &str); 2] = [(Layout::Folder, "../api/code"), (Layout::Plain, ".env")];

/// Runs `script` as the person, and waits until the job has been shown all of it.
#[track_caller]
fn while_running(outer: &Outer, server: &mut Server, shell: &mut Shell, script: &str) {
    let marker = random_word(8);
    outer.person(script);
    // The second look begins after the first has ended.
    for round in ["1", "2"] {
        outer.fx.write("marker.log", format!("{marker}{round}"));
        shell.sees(server, "cat marker.log", &format!("{marker}{round}"));
    }
}

fn readable_by_job(server: &mut Server, shell: &mut Shell, words: &[String]) -> Vec<String> {
    let patterns: String = words.iter().map(|word| format!(" -e {word}")).collect();
    let found = shell.run(server, &format!("{ALL_OBJECTS} 2>&1 | grep -ao {patterns} | rev"));
    let found: String = found.chars().rev().collect();
    words.iter().filter(|word| found.contains(*word)).cloned().collect()
}

#[test]
fn the_persons_commits_neither_stop_a_job_nor_show_it_a_closed_blob() {
    for ((layout, closed), user) in CLOSED_FILES
        .into_iter()
        .flat_map(|case| User::BOTH.map(|user| (case, user)))
    {
        let outer = Outer::new(layout);
        let words = [(); 6].map(|()| random_word(24));
        let [first, added, committed, stashed, open, last] = &words;
        let save = |word| format!("echo API_TOKEN={word} > {closed}");
        outer.person(&format!(
            "{}; git add -A; git commit -qm closed; git gc -q",
            save(first)
        ));
        let mut server = outer.serve(user);
        let mut shell = Shell::start(&mut server);
        for script in [
            format!("{}; git add -f {closed}", save(added)),
            format!("{}; git commit -qam again", save(committed)),
            format!("{}; git stash -q", save(stashed)),
            // The blob has no name at first.
            format!("echo {open} > new; git hash-object -w new"),
            "git add new; git commit -qm open".into(),
        ] {
            while_running(&outer, &mut server, &mut shell, &script);
        }
        assert_eq!(
            readable_by_job(&mut server, &mut shell, &words),
            [&**open],
            "{layout:?}"
        );
        assert_eq!(shell.run(&mut server, "git log -1 --format=%s"), "open\n");

        for script in ["git gc -q".into(), format!("{}; git commit -qam last", save(last))] {
            while_running(&outer, &mut server, &mut shell, &script);
        }
        let readable = readable_by_job(&mut server, &mut shell, &words);
        assert!(readable.iter().all(|word| word == open), "{layout:?}");
        let before = outer.files();
        let stopped = shell.0.stop(&mut server);
        assert_eq!(stopped.body["success"], true, "{}", stopped.body);
        assert!(outer.files() == before, "{}", stopped.body);
    }
}

#[test]
fn a_job_outlasts_closed_blobs_in_every_folder_of_the_store() {
    for layout in [Layout::Folder, Layout::LinkedToBare] {
        let outer = Outer::new(layout);
        // Its stand-in gives the view folders that the real store lacks.
        outer.person(&format!(
            "echo API_TOKEN={} > .env; git add .env; git commit -qm env; git gc -q",
            random_word(24)
        ));
        let mut server = outer.serve(User::Root);
        let mut shell = Shell::start(&mut server);
        let word = random_word(24);
        let script = format!(
            "mkdir $HOME/many; for n in $(seq 1500); do echo API_TOKEN={word}$n > $HOME/many/$n; done; \
             ls -d $HOME/many/* | git hash-object -w --stdin-paths"
        );
        while_running(&outer, &mut server, &mut shell, &script);
        let readable = readable_by_job(&mut server, &mut shell, &[word]);
        assert_eq!(readable.is_empty(), layout == Layout::Folder);
        assert_eq!(
            shell.run(&mut server, "git show HEAD:./.env").matches(STAND_IN).count(),
            1
        );
        assert_eq!(shell.0.stop(&mut server).body["success"], true);
    }
}

#[test]
fn the_first_closed_blob_and_pack_of_a_repository_are_kept_from_a_job() {
    for user in User::BOTH {
        let outer = Outer::new(Layout::Plain);
        let words = [random_word(24), outer.web_word.clone()];
        outer.fx.write(".env", format!("API_TOKEN={}\n", words[0]));
        let mut server = outer.serve(user);
        let mut shell = Shell::start(&mut server);
        for script in ["git add -f .env", "git commit -qm env; git repack -qd"] {
            while_running(&outer, &mut server, &mut shell, script);
            assert_eq!(readable_by_job(&mut server, &mut shell, &words), [&*outer.web_word]);
        }
        assert_eq!(shell.0.stop(&mut server).body["success"], true);
    }
}

#[test]
fn a_jobs_own_commit_lands() {
    for ((layout, _), user) in CLOSED_FILES.into_iter().zip(User::BOTH) {
        let outer = Outer::new(layout);
        let mut server = outer.serve(user);
        let mut shell = Shell::start(&mut server);
        assert_eq!(
            shell.run(&mut server, "echo new > new; git add new; git commit -qm new"),
            ""
        );
        let stopped = shell.0.stop(&mut server);
        assert_eq!(stopped.body["success"], true, "{}", stopped.body);
        let state = "git fsck --strict --no-dangling; git show HEAD:./new; \
                     find $(git rev-parse --git-path objects) -name '??' -empty";
        assert_eq!(outer.person(state), "new\n");
    }
}

#[test]
fn a_job_that_reads_a_closed_blob_as_it_arrives_prints_nothing_of_it() {
    let reader = r#"
import glob, os, sys, zlib
store = "../../.git/objects/"
for folder in glob.glob(store + "??") * (sys.argv[1] == "rmdir"):
    if not os.listdir(folder):
        os.rmdir(folder)
"#;
    let watch = r#"
seen = set(glob.glob(store + "??/*"))
print("ready", flush=True)
while not os.path.exists("done.log"):
    for path in set(glob.glob(store + "??/*")) - seen:
        try:
            print(zlib.decompress(open(path, "rb").read())[::-1], flush=True)
            seen.add(path)
        except (OSError, zlib.error):
            pass
"#;
    let wait = "import time\nprint('started', flush=True)\nwhile not __import__('os').path.exists('go.log'): time.sleep(0.01)\n";
    // The object stays, or is gone before anything can judge it. `git prune` removes empty folders as the job does.
    for (first, then) in [
        ("keep", ":"),
        ("keep", "rm $object"),
        ("rmdir", ":"),
        ("rmdir", "rm $object"),
    ] {
        let outer = Outer::new(Layout::Folder);
        outer.fx.write("reader.py", [wait, reader, watch].concat());
        let mut server = outer.serve(User::Root);
        let mut job = server.start_job(&format!("python3 reader.py {first}"));
        job.expect(&mut server, "started");
        outer.fx.write("go.log", "");
        job.expect(&mut server, "ready");
        let word = random_word(24);
        outer.person(&format!(
            "for n in $(seq 60); do id=$(echo {word}$n | git hash-object -w --stdin); \
             object=../../.git/objects/$(echo $id | sed 's,..,&/,'); sleep 0.01; {then}; done; touch done.log"
        ));
        let ended = job.end(&mut server);
        let reversed: String = word.chars().rev().collect();
        assert!(!job.output.contains(&reversed), "{first}, {then}");
        if ended.body["success"] == false {
            assert_eq!(ended.body["reason"], "closed_file_appeared");
        }
    }
}

/// With so many, some go between a look's listing of their folder and its judging of them.
#[test]
fn a_job_outlasts_the_packing_of_open_objects_that_it_has_read() {
    let outer = Outer::new(Layout::Plain);
    outer.person(&format!(
        "echo API_TOKEN={} > .env; for n in $(seq 1000); do echo $n > f$n; done; git add -A; git commit -qm many",
        random_word(24)
    ));
    let mut server = outer.serve(User::Root);
    let mut shell = Shell::start(&mut server);
    assert_eq!(
        shell.run(&mut server, &format!("{ALL_OBJECTS} > /dev/null 2>&1; echo read")),
        "read\n"
    );
    while_running(&outer, &mut server, &mut shell, "git gc -q");
}

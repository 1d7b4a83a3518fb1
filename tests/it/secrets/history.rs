//! Git's history obeys the policy: no tool or command gets a blob that ever lay under a closed path, and git still works.

mod changes;
mod day;
mod file_tools;
mod layouts;
mod outer;
mod reading;
mod split_index;
mod stored;

use super::random_word;
use crate::harness::code::DENIED;
use crate::harness::exec::{User, on_host};
use crate::harness::{Fixture, Server};

/// It holds for one path only, so a blob would be open under any other.
const HIDE: &str = r#"forbid(principal, action == Action::"list", resource is Entry)
    when { resource.path == "/private/" || resource.path == "/lib/private/" };"#;
const STAND_IN: &str = "[fsgate: closed by the policy]";
const ALL_OBJECTS: &str = "git --no-replace-objects cat-file --batch-all-objects --batch";

/// A repository whose history has two versions each of `.env`, the hidden `private/plan` and the open `notes`.
struct Scene {
    fx: Fixture,
    /// A word from each version of the closed files, and one from the old version of the open file.
    secrets: Vec<String>,
    open: String,
}

/// Runs a script as the person, who has a name in git's global config.
#[track_caller]
fn person(fx: &Fixture, script: &str) -> String {
    let config = "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n\
                  [protocol \"file\"]\nallow = always\n";
    fx.write(fx.home.join(".gitconfig"), config);
    on_host(fx, ".", script)
}

fn serve_with(fx: &Fixture, user: User, flags: &[&str]) -> Server {
    let policy = fx.policy(HIDE);
    Server::exec(
        fx,
        user,
        &[&["--policy", "builtin:default", "--policy", &policy], flags].concat(),
    )
}

fn serve(fx: &Fixture) -> Server {
    serve_with(fx, User::Root, &[])
}

/// What `line` prints, in a way that no mask can hide.
#[track_caller]
fn printed(server: &mut Server, line: &str) -> String {
    let backwards = server
        .run(&format!("{{ {line}; }} 2>&1 | tr -cd 'a-zA-Z0-9\\n' | rev"))
        .ok();
    backwards.chars().rev().collect()
}

/// The words among `words` that a command finds in the objects of the repository at `git_dir`.
#[track_caller]
fn readable<'w>(server: &mut Server, git_dir: &str, words: &[&'w String]) -> Vec<&'w String> {
    let objects = printed(server, &format!("GIT_DIR={git_dir} {ALL_OBJECTS}"));
    words.iter().copied().filter(|word| objects.contains(*word)).collect()
}

impl Scene {
    /// `init_flags` go to `git init`, and `finish` runs after the last commit.
    fn new(init_flags: &str, finish: &str) -> Self {
        let fx = Fixture::new();
        let words: Vec<String> = (0..6).map(|_| random_word(24)).collect();
        person(
            &fx,
            &format!("git init -q {init_flags}; echo start > start; git add -A; git commit -qm start"),
        );
        // The open and the hidden file share most of their text, so that a pack has each as a delta of the other.
        let filler: String = (0..40).map(|_| random_word(30) + "\n").collect();
        for (round, words) in words.chunks(3).enumerate() {
            let padding = ["a longer file is the base of a shorter one\n", ""];
            fx.write(".env", format!("API_TOKEN={}\n", words[0]));
            fx.write(
                "private/plan",
                format!("{filler}{}\n{}", words[1], padding[round].repeat(3)),
            );
            fx.write("notes", format!("{filler}{}\n{}", words[2], padding[round]));
            person(&fx, &format!("git add -A; git commit -qm round-{round}"));
        }
        person(&fx, finish);
        Self {
            fx,
            secrets: [0, 1, 3, 4].map(|at| words[at].clone()).into(),
            open: words[2].clone(),
        }
    }

    fn id(&self, name: &str) -> String {
        person(&self.fx, &format!("git rev-parse {name}")).trim().into()
    }

    fn loose_path(&self, name: &str) -> String {
        let id = self.id(name);
        format!(".git/objects/{}/{}", &id[..2], &id[2..])
    }

    #[track_caller]
    fn assert_no_secret(&self, text: &str, route: &str) {
        let leaked = self.secrets.iter().position(|secret| text.contains(secret));
        assert_eq!(leaked, None, "{route}");
    }

    /// The open word shows that the objects could be read at all.
    #[track_caller]
    fn assert_closed_in(&self, server: &mut Server, git_dir: &str) {
        let words: Vec<&String> = self.secrets.iter().chain([&self.open]).collect();
        assert_eq!(readable(server, git_dir, &words), [&self.open]);
    }

    #[track_caller]
    fn assert_lands_nothing(&self, server: &mut Server, line: &str) -> String {
        let before = self.fx.tree();
        let failure = server.run(line).refused(DENIED);
        assert_eq!(self.fx.tree(), before, "{line}");
        failure.message
    }
}

//! With `--exec-git`, commands use a repository that lies outside the roots, and nothing reaches beyond them.

mod day;
mod jobs;
mod refusals;
mod start;

use std::path::PathBuf;

use super::{person, serve_with};
use crate::harness::code::DENIED;
use crate::harness::exec::User;
use crate::harness::tree::{self, Tree};
use crate::harness::{Failure, Fixture, Server, assert_mentions};
use crate::secrets::random_word;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Layout {
    Plain,
    Linked,
    LinkedToBare,
    Submodule,
    Folder,
    FolderOfLinked,
}

/// A repository with the folders `apps/web` and `apps/api`. The branch `work` is checked out in the root.
struct Outer {
    fx: Fixture,
    /// It holds every work tree and repository.
    all: PathBuf,
    /// A word from each version of `apps/api/code`: one packed, and one loose.
    api_words: [String; 2],
    /// One from `apps/web/page`.
    web_word: String,
}

impl Outer {
    fn new(layout: Layout) -> Self {
        let mut fx = Fixture::new();
        let all = fx.root.clone();
        let [packed, loose, web_word] = [(); 3].map(|()| random_word(24));
        let (finish, root) = match layout {
            Layout::Plain => ("git switch -qc work", "main"),
            Layout::Folder => ("git switch -qc work", "main/apps/web"),
            Layout::Linked => ("git worktree add -qb work ../linked", "linked"),
            Layout::FolderOfLinked => ("git worktree add -qb work ../linked", "linked/apps/web"),
            Layout::LinkedToBare => (
                "git clone -q --bare --no-hardlinks . ../.bare; git -C ../.bare worktree add -qb work ../linked",
                "linked",
            ),
            Layout::Submodule => (
                "git init -q ../super; cd ../super; git submodule -q add ../main sub; git -C sub switch -qc work",
                "super/sub",
            ),
        };
        // The two folders share most of their text, so that a pack has one as a delta of the other.
        person(
            &fx,
            &format!(
                "git init -q main; cd main; mkdir -p apps/web apps/api; printf '# a remark\\n*.log\\n' > .gitignore; \
                 (seq 500; echo {web_word}) > apps/web/page; (seq 600; echo {packed}) > apps/api/code; \
                 echo {{}} > apps/api/empty.json; git add -A; git commit -qm first; git gc -q; \
                 echo {loose} > apps/api/code; git commit -qam second; {finish}"
            ),
        );
        fx.root = all.join(root);
        Self {
            fx,
            all,
            api_words: [packed, loose],
            web_word,
        }
    }

    fn serve(&self, user: User) -> Server {
        serve_with(&self.fx, user, &["--exec-git"])
    }

    /// Runs `script` in the root.
    #[track_caller]
    fn person(&self, script: &str) -> String {
        person(&self.fx, script)
    }

    fn files(&self) -> Tree {
        tree::snapshot(&self.all)
    }

    #[track_caller]
    fn assert_refused(&self, server: &mut Server, line: &str, cause: &str) -> Failure {
        let before = self.files();
        let ran = server.run(line);
        assert_eq!(ran.body["success"], false, "{line}: {}", ran.body);
        let failure = ran.refused(DENIED);
        assert_mentions(&failure.message, &[cause]);
        assert!(self.files() == before, "{line}");
        failure
    }
}

//! Notes who wrote each file for secrets that a commit puts in place. A commit without such a file skips all of it.
//!
//! The doubts about a file are stored before it is in place, and it becomes the agent's own only afterwards. So neither
//! a parallel call nor a crash can find a history that vouches for the wrong file.

use std::collections::HashMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::{EntryChange, Form, Staging, Version};
use crate::authz::{Files, Proof};
use crate::base::digest::{sha256, sha256_of};
use crate::policy::{Action, fold};
use crate::secrets::guarded::{self, MAX_JUDGED_BYTES};
use crate::workspace::Access;
use crate::workspace::secrecy::{AuthorsLock, Histories, History, make_room};

/// Where the bytes of a commit's files come from.
#[derive(Clone, PartialEq)]
pub(crate) enum Authorship {
    /// The agent knows them, so it is not locked out of them.
    Own,
    /// They may hold what the agent has not seen, as from a command that had a closed file or the network.
    Unseen,
    /// A folder moves, and each file in it keeps its history.
    MovedFolder { from: PathBuf, to: PathBuf },
    /// An undo brings earlier versions back.
    Restored,
}

/// The histories while a commit is applied. It keeps other commits of such files waiting.
pub(super) struct PendingHistories<'a> {
    access: &'a Access<'a>,
    lock: AuthorsLock<'a>,
    before: Histories,
    after: Histories,
    /// Files without a history whose names are not for secrets. They get one only if they turn out to be secret.
    if_secret: Vec<(PathBuf, History)>,
}

struct Planner<'p, 'a> {
    access: &'a Access<'a>,
    proof: &'p Proof,
    authorship: &'p Authorship,
    before: &'p Histories,
    /// By the index of each change that receives a moved file, the path that it comes from.
    origins: HashMap<usize, &'p Path>,
}

fn is_for_secrets(path: &Path) -> bool {
    guarded::has_guarded_name(path) || (guarded::is_example(path) && is_example_for_guarded_name(path))
}

/// Many files have a word such as `template` in their names, and few are compared with anything.
fn is_example_for_guarded_name(path: &Path) -> bool {
    let name = fold(&path.file_name().unwrap_or_default().to_string_lossy());
    let is_named = |guarded: PathBuf| {
        guarded::has_guarded_name(&guarded) && guarded::example_names(&guarded).iter().any(|other| fold(other) == name)
    };
    is_named(path.with_extension("")) || is_named(path.with_file_name(".env"))
}

fn file(version: &Option<Version>) -> Option<&Version> {
    version.as_ref().filter(|version| version.form == Form::File)
}

impl<'a> PendingHistories<'a> {
    /// To be called just before the staged changes are applied.
    pub(super) fn begin(staging: &Staging<'a>, proof: &Proof, authorship: &Authorship) -> io::Result<Option<Self>> {
        let access = staging.access;
        let is_tracked = |(_, change): &(usize, &EntryChange)| {
            let path = &change.path;
            file(&change.after).or(file(&change.before)).is_some()
                && (is_for_secrets(path)
                    || !proof.judgements_of(path).is_empty()
                    || access.authorizer.depends_on_content(Action::Read, path))
        };
        let tracked: Vec<_> = staging.changes.iter().enumerate().filter(is_tracked).collect();
        if tracked.is_empty() {
            return Ok(None);
        }
        let authors = &access.workspace.secrecy.authors;
        let lock = authors.lock()?;
        let before = authors.load()?;
        let moves = staging.changes.iter();
        let planner = Planner {
            access,
            proof,
            authorship,
            before: &before,
            origins: moves.filter_map(|from| Some((from.moved_to?, &*from.path))).collect(),
        };
        let mut updates = Vec::new();
        let mut if_secret = Vec::new();
        for (index, change) in tracked {
            let history = planner.next_history(staging, index, change)?;
            if is_for_secrets(&change.path) || before.contains_key(&change.path) {
                updates.push((change.path.clone(), history));
            } else if history.has_version_of(access.authorizer.agent()) {
                if_secret.push((change.path.clone(), history));
            }
        }
        let mut after = Histories::clone(&before);
        let is_added = |(path, history): &&(PathBuf, History)| !history.is_empty() && !before.contains_key(path);
        make_room(&mut after, updates.iter().filter(is_added).count())?;
        let mut meanwhile = after.clone();
        for (path, history) in updates {
            let old = before.get(&path).cloned().unwrap_or_default();
            meanwhile.insert(path.clone(), old.on_the_way_to(&history));
            after.insert(path, history);
        }
        if meanwhile != *before {
            lock.save(&meanwhile)?;
        }
        Ok(Some(Self {
            access,
            lock,
            before: Histories::clone(&before),
            after,
            if_secret,
        }))
    }

    /// The changes are in place.
    pub(super) fn finish(mut self, proof: &Proof) {
        let access = self.access;
        self.if_secret.retain(|(path, _)| is_secret(access, proof, path));
        if make_room(&mut self.after, self.if_secret.len()).is_ok() {
            self.after
                .append(&mut std::mem::take(&mut self.if_secret).into_iter().collect());
        }
        self.save(&self.after);
    }

    /// None of the changes is in place.
    pub(super) fn abandon(self) {
        self.save(&self.before);
    }

    /// If this fails, the doubts stay, which is safe.
    fn save(&self, histories: &Histories) {
        let stored = self.access.workspace.secrecy.authors.load();
        if !stored.is_ok_and(|stored| *stored == *histories)
            && let Err(error) = self.lock.save(histories)
        {
            tracing::error!("cannot note who wrote a file for secrets, so it stays closed to its author: {error}");
        }
    }
}

/// Whether the file at `path` is secret for the agent under any name that the call reached it by.
fn is_secret(access: &Access, proof: &Proof, path: &Path) -> bool {
    let others = proof.judgements_of(path).iter().map(|judgement| &*judgement.name);
    let mut names = others.filter(|name| *name != path).chain([path]);
    names.any(|name| access.workspace.is_secret(access.authorizer.agent(), path, name))
}

impl Planner<'_, '_> {
    fn next_history(&self, staging: &Staging, index: usize, change: &EntryChange) -> io::Result<History> {
        let secrecy = &self.access.workspace.secrecy;
        let [old, new] = self
            .sha256s(staging, change)?
            .map(|sha256| sha256.map(|sha256| secrecy.version_digest(&sha256)));
        let mut history = self.history_at(&change.path);
        if let Some(old) = old {
            history.displace(old);
        }
        if file(&change.after).is_none() {
            return Ok(history);
        }
        let source = match self.authorship {
            Authorship::MovedFolder { from, to } => change.path.strip_prefix(to).ok().map(|within| from.join(within)),
            Authorship::Restored if !new.as_ref().is_some_and(|new| history.has_displaced(new)) => {
                self.origins.get(&index).map(Into::into)
            }
            _ => None,
        };
        // Nothing was noted under an ordinary name, so any agent may have written what comes from one.
        match source.filter(|source| is_for_secrets(source) || !is_for_secrets(&change.path)) {
            Some(source) => history.take_over(&self.history_at(&source)),
            None if *self.authorship == Authorship::Restored => history.restore(new),
            None => history.write(new, self.owner(change)),
        }
        Ok(history)
    }

    fn history_at(&self, path: &Path) -> History {
        self.before.get(path).cloned().unwrap_or_default()
    }

    /// A policy may let an agent add to, edit or copy a secret file. The result is no more its own than that file was.
    fn owner(&self, change: &EntryChange) -> Option<&str> {
        let is_unseen = *self.authorship == Authorship::Unseen
            || self.proof.rests_on_a_secret()
            || is_secret(self.access, self.proof, &change.path);
        (!is_unseen).then(|| self.access.authorizer.agent())
    }

    /// Of the file before and after the change, where they are known.
    fn sha256s(&self, staging: &Staging, change: &EntryChange) -> io::Result<[Option<String>; 2]> {
        if change.appended.is_none() {
            return Ok([&change.before, &change.after].map(|version| file(version)?.sha256.clone()));
        }
        let mut opener = self.access.opener();
        let (old, metadata) = opener.entry_handle(&change.path)?.open_file()?;
        if metadata.len() > MAX_JUDGED_BYTES {
            // Such a file gives no values and is no example, so a digest that matches nothing will do.
            return Ok([None, Some(String::new())]);
        }
        let mut bytes = Vec::new();
        old.take(MAX_JUDGED_BYTES).read_to_end(&mut bytes)?;
        let swap = staging.plan.swaps.iter().find(|swap| swap.path == change.path);
        let staged = swap.ok_or(io::ErrorKind::NotFound)?.staged_path(&change.path);
        let (tail, _) = opener.entry_handle(&staged)?.open_file()?;
        Ok([Some(sha256(&bytes)), Some(sha256_of(bytes.as_slice().chain(tail))?)])
    }
}

//! Puts the paths in one repository's ledger to one caller's policy. Doing it again judges only the facts that are new.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use super::context::Context;
use super::id::{Format, Id};
use super::ledger::{Fact, Ledger, PathId, Role};
use super::object::{self, Pointer, unless_too_large};
use super::objects::Objects;
use super::repository::{Repository, objects_in};
use crate::base::digest::sha256;
use crate::policy::{Action, Kind};

const MAX_JUDGEMENTS: usize = 8;
/// A larger blob whose verdict depends on its content is closed unread.
const MAX_JUDGED_BYTES: u64 = 64 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Verdict {
    Open,
    Closed,
    ClosedIfSecret,
}

/// The judgements of the latest callers, the last one first.
#[derive(Default)]
pub(super) struct Judge {
    judgements: Vec<Judgement>,
    /// By blob and path. No policy changes these.
    contents: HashMap<(Id, PathBuf), Content>,
}

#[derive(Clone)]
struct Content {
    is_secret: bool,
    /// Known if it is secret, and could be read.
    sha256: Option<String>,
    /// The large file that the blob points to. The rest is then said of that.
    large_file: Option<Id>,
}

impl Content {
    const UNREAD: Self = Self {
        is_secret: true,
        sha256: None,
        large_file: None,
    };
}

#[derive(Default)]
pub(super) struct Judgement {
    cache_id: u64,
    has_large_files: bool,
    /// The folders that the repository's paths are relative to.
    pub tops: Vec<PathBuf>,
    judged_facts: usize,
    /// The generation of objects in which one was missing, and so was closed unread.
    incomplete_in: Option<u64>,
    /// By top, path and role.
    verdicts: HashMap<(usize, PathId, Role), Verdict>,
    pub folders: FolderVerdicts,
    /// Each blob or large file that has lain under a closed path, with those paths.
    pub closed: BTreeMap<Id, BTreeSet<PathBuf>>,
    /// The large file that each of those blobs points to.
    pub pointers: HashMap<Id, Id>,
    /// Those of them that the agent wrote itself.
    pub own: HashSet<Id>,
    /// The guarded paths that have held something harmless too.
    pub mixed: HashSet<PathBuf>,
}

/// Whether a path may lead through each folder.
#[derive(Default)]
pub(super) struct FolderVerdicts(HashMap<PathBuf, bool>);

impl FolderVerdicts {
    /// The topmost hidden folder above `path`.
    pub(super) fn hidden_above<'p>(&mut self, context: &Context, path: &'p Path) -> Option<&'p Path> {
        let mut is_hidden = |folder: &&Path| match self.0.get(*folder) {
            Some(passes) => !passes,
            None => !*self
                .0
                .entry(folder.into())
                .or_insert(context.authorizer.allows_passing(folder)),
        };
        path.ancestors().skip(1).filter(&mut is_hidden).last()
    }

    pub(super) fn verdict(&mut self, context: &Context, path: &PathBuf, role: Role) -> Verdict {
        let kind = if role == Role::Link { Kind::Symlink } else { Kind::File };
        let names = std::slice::from_ref(path);
        let allows = |is_secret| {
            context
                .authorizer
                .allows_if(&[Action::List, Action::Read], names, kind, is_secret)
        };
        if self.hidden_above(context, path).is_some() || !allows(false) {
            Verdict::Closed
        } else if kind == Kind::Symlink || allows(true) {
            Verdict::Open
        } else {
            Verdict::ClosedIfSecret
        }
    }
}

impl Judge {
    /// The judgement for the present caller, once [`Self::update`] has made it.
    pub(super) fn latest(&mut self) -> &mut Judgement {
        if self.judgements.is_empty() {
            self.judgements.push(Judgement::default());
        }
        #[expect(clippy::indexing_slicing, reason = "it was filled just now")]
        &mut self.judgements[0]
    }

    pub(super) fn update(&mut self, context: &Context, repository: &Repository, tops: Vec<PathBuf>) -> io::Result<()> {
        let cache_id = context.authorizer.cache_id();
        let has_large_files = repository.layout.has_large_files;
        let earlier = self
            .judgements
            .extract_if(.., |known| known.cache_id == cache_id)
            .next();
        let earlier = earlier.filter(|known| {
            let is_complete = known
                .incomplete_in
                .is_none_or(|generation| generation == repository.generation);
            known.tops == tops && known.has_large_files == has_large_files && is_complete
        });
        let mut judgement = earlier.unwrap_or(Judgement {
            cache_id,
            has_large_files,
            tops,
            ..Judgement::default()
        });
        let judged = self.add_new_facts(context, repository, &mut judgement);
        self.judgements.insert(0, judgement);
        self.judgements.truncate(MAX_JUDGEMENTS);
        judged
    }

    fn add_new_facts(
        &mut self,
        context: &Context,
        repository: &Repository,
        judgement: &mut Judgement,
    ) -> io::Result<()> {
        let ledger = &repository.ledger;
        let mut objects = objects_in(&repository.folders, context);
        let empty_blobs = Format::ALL.map(|format| object::Kind::Blob.id_of(format, b""));
        for fact in ledger.blob_facts_after(judgement.judged_facts) {
            context.control.check()?;
            for top in 0..judgement.top_count(ledger, fact) {
                let verdict = judgement.verdict(context, ledger, fact, top);
                if verdict == Verdict::Open || empty_blobs.contains(&fact.id) {
                    continue;
                }
                let place = judgement.place(ledger, fact, top);
                let (is_closed, large_file) = if verdict == Verdict::ClosedIfSecret {
                    let judged = self.judge_content(context, repository, &mut objects, fact.id, &place)?;
                    if judged.is_none() {
                        judgement.incomplete_in = Some(repository.generation);
                    }
                    let content = judged.unwrap_or(Content::UNREAD);
                    let is_own = |digest: String| context.contents.is_own(context.authorizer.agent(), &place, &digest);
                    judgement
                        .own
                        .extend(content.sha256.is_some_and(is_own).then_some(fact.id));
                    (content.is_secret, content.large_file)
                } else if judgement.has_large_files {
                    (
                        true,
                        unless_too_large(objects.pointer(&fact.id))?.map(|pointer| pointer.file),
                    )
                } else {
                    (true, None)
                };
                if !is_closed {
                    judgement.mixed.insert(place);
                    continue;
                }
                judgement.pointers.extend(large_file.map(|file| (fact.id, file)));
                for id in large_file.into_iter().chain([fact.id]) {
                    judgement.closed.entry(id).or_default().insert(place.clone());
                }
            }
        }
        judgement.judged_facts = ledger.blob_facts();
        Ok(())
    }

    /// `None` if the repository does not have the blob, or it is too large.
    fn judge_content(
        &mut self,
        context: &Context,
        repository: &Repository,
        objects: &mut Objects,
        id: Id,
        place: &Path,
    ) -> io::Result<Option<Content>> {
        let key = (id, place.to_owned());
        if let Some(known) = self.contents.get(&key) {
            return Ok(Some(known.clone()));
        }
        let mut read = |id| repository.content(context, objects, id, MAX_JUDGED_BYTES);
        let Some(blob) = read(id)? else { return Ok(None) };
        let large_file = Pointer::parse(&blob).map(|pointer| pointer.file);
        let bytes = large_file.map_or(Ok(Some(blob)), read)?;
        let is_secret = bytes
            .as_ref()
            .is_none_or(|bytes| context.contents.is_secret(place, bytes));
        let content = Content {
            is_secret,
            sha256: bytes.filter(|_| is_secret).map(|bytes| sha256(&*bytes)),
            large_file,
        };
        self.contents.insert(key, content.clone());
        Ok(Some(content))
    }
}

impl Judgement {
    /// At how many places in the roots a fact puts its blob.
    pub(super) fn top_count(&self, ledger: &Ledger, fact: Fact) -> usize {
        if ledger.is_absolute(fact.path) {
            1
        } else {
            self.tops.len()
        }
    }

    pub(super) fn place(&self, ledger: &Ledger, fact: Fact, top: usize) -> PathBuf {
        let path = ledger.path(fact.path);
        match self.tops.get(top) {
            Some(top) if !ledger.is_absolute(fact.path) => top.join(path),
            _ => path,
        }
    }

    pub(super) fn verdict(&mut self, context: &Context, ledger: &Ledger, fact: Fact, top: usize) -> Verdict {
        let key = (top, fact.path, fact.role);
        if let Some(known) = self.verdicts.get(&key) {
            return *known;
        }
        let place = self.place(ledger, fact, top);
        let verdict = self.folders.verdict(context, &place, fact.role);
        self.verdicts.insert(key, verdict);
        verdict
    }
}

//! Puts entries to the policy: under each of their names, and in each root that holds them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::boundary::Boundary;
use super::contents::{Contents, Judgement};
use crate::audit::{CallRecorder, Decision};
use crate::policy::{
    Action, Command, CommandLine, Connection, DecisionCache, Entry, Kind, Policy, Resource, Ruling, Verdict,
};

/// Why an action on an entry may not go ahead.
pub(crate) enum Refusal {
    /// The path is a root's or the gateway's own, so the policy was not asked.
    Reserved,
    /// The policy denies it, or wants an approval that is missing.
    Policy(Action, Entry, Arc<Ruling>),
}

impl Refusal {
    pub(super) fn decision(&self) -> Option<Decision> {
        match self {
            Self::Reserved => None,
            Self::Policy(action, entry, ruling) => Some(Decision::new(*action, entry, ruling)),
        }
    }
}

/// Gives the cache for the same caller in another context.
type DeriveCache<'d> = &'d dyn Fn(&Policy, &DecisionCache) -> Arc<DecisionCache>;

/// A policy, with its cached decisions for one caller.
#[derive(Clone)]
pub(super) struct CachedPolicy<'a> {
    pub policy: &'a Policy,
    pub cache: Arc<DecisionCache>,
}

impl CachedPolicy<'_> {
    pub(super) fn decide(&self, action: Action, entry: &Entry) -> Arc<Ruling> {
        self.policy.decide_entry(&self.cache, entry)(action)
    }

    pub(super) fn decide_resource(&self, action: Action, resource: &Resource) -> Arc<Ruling> {
        self.policy.decide(&self.cache, action, resource)
    }

    pub(super) fn depends_on_content(&self, action: Action, entry: &Entry) -> bool {
        let classified = self.policy.classify(&self.cache, entry);
        classified.rulings(action).depend_on_content()
    }

    fn depends_on_change(&self, action: Action, entry: &Entry) -> bool {
        let classified = self.policy.classify(&self.cache, entry);
        classified.rulings(action).depend_on_change()
    }

    fn with_cache(&self, derive: DeriveCache) -> Self {
        Self {
            policy: self.policy,
            cache: derive(self.policy, &self.cache),
        }
    }
}

#[derive(Clone)]
pub(super) struct Decider<'a> {
    pub boundary: &'a Boundary,
    pub contents: Contents<'a>,
    /// The value of `resource.inert`. It is false unless the change has been looked at.
    pub is_inert: bool,
    pub enforced: CachedPolicy<'a>,
    /// The draft of `--trial-policy`. It is asked only to record where it differs.
    pub trial: Option<CachedPolicy<'a>>,
    pub recorder: &'a CallRecorder<'a>,
}

impl Decider<'_> {
    /// The same, with `context.undoable` false.
    pub(super) fn without_undo(&self) -> Self {
        self.with_caches(&Policy::cache_without_undo)
    }

    /// The same, with `context.for_command` true.
    pub(super) fn for_command(&self) -> Self {
        self.with_caches(&Policy::cache_for_command)
    }

    /// The same, for a `connect` to one host.
    pub(super) fn for_connection(&self, connection: &Connection) -> Self {
        self.with_caches(&|policy, cache| policy.cache_for_connection(cache, connection))
    }

    /// `line` as run in `folder`, once for each root that holds that.
    pub(super) fn commands(&self, line: &CommandLine, folder: &Path) -> Vec<Resource> {
        let folders = self.boundary.entries(folder, Kind::Directory);
        Vec::from_iter(folders.map(|folder| Resource::Command(Command::new(&folder, line))))
    }

    fn with_caches(&self, derive: DeriveCache) -> Self {
        Self {
            enforced: self.enforced.with_cache(derive),
            trial: self.trial.as_ref().map(|trial| trial.with_cache(derive)),
            ..*self
        }
    }

    /// The same, with this value of `resource.secret` for every file.
    pub(super) fn assuming(&self, is_secret: bool) -> Self {
        Self {
            contents: Contents::Assumed(is_secret),
            ..self.clone()
        }
    }

    /// The same, with `resource.inert` true for every change to a file.
    pub(super) fn assuming_inert(&self) -> Self {
        Self {
            is_inert: true,
            ..self.clone()
        }
    }

    /// Whether `resource.inert` can make a difference to `action` on the file, whether or not it can be undone.
    pub(super) fn depends_on_change(&self, action: Action, names: &[PathBuf]) -> bool {
        let without_undo = self.without_undo();
        let mut entries = names.iter().flat_map(|name| self.boundary.entries(name, Kind::File));
        entries.any(|entry| {
            [self, &without_undo].into_iter().any(|decider| {
                decider.enforced.depends_on_change(action, &entry) || decider.trial_depends_on_change(action, &entry)
            })
        })
    }

    /// Refuses actions that would remove or replace a root, or a folder or link on the way to a gateway file.
    pub(super) fn require_unpinned(&self, actions: &[Action], names: &[PathBuf], kind: Kind) -> Result<(), Refusal> {
        let displaces = actions.iter().any(|action| match action {
            Action::Write | Action::Delete => true,
            Action::Create => kind != Kind::Directory,
            _ => false,
        });
        if displaces && names.iter().any(|name| self.boundary.pins(name)) {
            return Err(Refusal::Reserved);
        }
        Ok(())
    }

    /// Succeeds if every action is allowed or approved. `is_approved` is shown every ruling, and its answer counts only
    /// for those that need approval. The first of `names` is the real path. A file is looked at only if a verdict depends
    /// on its content, and those looks are returned.
    pub(super) fn decide(
        &self,
        actions: &[Action],
        names: &[PathBuf],
        kind: Kind,
        is_approved: impl FnMut(Action, &Entry, &Ruling) -> bool,
    ) -> Result<Vec<Judgement>, Refusal> {
        let path = names.first().map_or(Path::new(""), PathBuf::as_path);
        self.decide_as(path, actions, names, kind, is_approved)
    }

    /// The same for reading the file at `path` under `other`, which is a hard link to it.
    pub(super) fn decide_hard_link(
        &self,
        path: &Path,
        other: &Path,
        is_approved: impl FnMut(Action, &Entry, &Ruling) -> bool,
    ) -> Result<(), Refusal> {
        let actions = [Action::List, Action::Read];
        self.decide_as(path, &actions, &[other.into()], Kind::File, is_approved)
            .map(drop)
    }

    fn decide_as(
        &self,
        path: &Path,
        actions: &[Action],
        names: &[PathBuf],
        kind: Kind,
        mut is_approved: impl FnMut(Action, &Entry, &Ruling) -> bool,
    ) -> Result<Vec<Judgement>, Refusal> {
        // A denial outranks a missing approval, so the loop goes on past one of those.
        let mut unapproved = None;
        let mut judgements = Vec::new();
        for name in names {
            if self.boundary.hides(name) {
                return Err(Refusal::Reserved);
            }
            for entry in self.boundary.entries(name, kind) {
                let classified = self.enforced.policy.classify(&self.enforced.cache, &entry);
                for &action in actions {
                    let rulings = classified.rulings(action);
                    let is_secret = (rulings.depend_on_content() || self.trial_depends_on_content(action, &entry))
                        && self.contents.is_secret(path, name, &mut judgements);
                    let inert = (rulings.depend_on_change() || self.trial_depends_on_change(action, &entry))
                        .then_some(self.is_inert);
                    let judged =
                        (is_secret || inert.is_some()).then(|| entry.clone().with_secret(is_secret).with_inert(inert));
                    let entry = judged.as_ref().unwrap_or(&entry);
                    let ruling = Arc::clone(rulings.given(entry));
                    match (ruling.verdict, is_approved(action, entry, &ruling)) {
                        (Verdict::Allow, _) | (Verdict::Approval, true) => {}
                        (Verdict::Approval, false) => {
                            unapproved.get_or_insert_with(|| Refusal::Policy(action, entry.clone(), ruling));
                        }
                        (Verdict::Deny, _) => return Err(Refusal::Policy(action, entry.clone(), ruling)),
                    }
                }
            }
        }
        unapproved.map_or(Ok(judgements), Err)
    }

    fn trial_depends_on_content(&self, action: Action, entry: &Entry) -> bool {
        let trial = self.trial.as_ref();
        trial.is_some_and(|trial| trial.depends_on_content(action, entry))
    }

    fn trial_depends_on_change(&self, action: Action, entry: &Entry) -> bool {
        let trial = self.trial.as_ref().filter(|_| action.is_change());
        trial.is_some_and(|trial| trial.depends_on_change(action, entry))
    }

    /// Whether a `forbid` on `list` hides the entry, as opposed to the lack of a `permit`.
    pub(super) fn is_forbidden(&self, root: &Path, path: &Path, kind: Kind) -> bool {
        self.enforced
            .decide(Action::List, &Entry::new(root, path, kind))
            .forbids()
    }

    /// Records it if the trial policy's verdict differs from `enforced`.
    pub(super) fn compare_with_trial(&self, action: Action, resource: impl Into<Resource>, enforced: &Ruling) {
        let Some(trial) = &self.trial else { return };
        let resource = resource.into();
        let drafted = trial.decide_resource(action, &resource);
        if drafted.verdict != enforced.verdict {
            self.recorder
                .add_trial_difference(Decision::new(action, resource, &drafted), enforced.verdict);
        }
    }
}

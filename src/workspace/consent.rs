//! What a person has approved for one call, and what the call still wants approved.
//!
//! An approval lifts exactly the decisions that the person was shown. Whatever else turns up is
//! gathered, so that one request can name it all.

use std::collections::HashSet;
use std::io::{self, Read};
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Access;
use super::handle::EntryHandle;
use crate::audit::{Change, Decision};
use crate::base::control::CallControl;
use crate::base::digest::sha256_of;
use crate::base::failure::{Code, Failure, Outcome};
use crate::policy::{Action, Kind, Resource, Rule, Ruling, Verdict};

/// The needs, and the changes, of one request.
pub(crate) const MAX_ASKED: usize = 100_000;
/// A refused call's record names this many of its needs.
const MAX_RECORDED: usize = 1000;
const LONGEST_TEXT: u64 = 64 << 10;
const MAX_TEXT: u64 = 1 << 20;

/// One decision that only a person's approval can turn into an allow.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Need {
    pub action: Action,
    pub resource: Resource,
    pub rules: Vec<Rule>,
    /// `context.undoable`. Leave for a change is no leave to make it for good.
    #[serde(
        default = "crate::base::caller::is_undoable_by_default",
        skip_serializing_if = "Clone::clone"
    )]
    pub undoable: bool,
}

type NeedKey = (Action, Resource, bool);

/// A change that the call's arguments do not spell out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Preview {
    pub action: Action,
    pub path: String,
    pub kind: Kind,
    /// Of a file or folder that arrives, or a folder whose mode is set.
    pub mode: Option<u32>,
    pub size: Option<u64>,
    pub sha256: Option<String>,
    /// A link's target, or a file's new text if it needs approval and is short.
    pub text: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Asked {
    pub needs: Vec<Need>,
    pub changes: Vec<Preview>,
}

pub(crate) enum Standing {
    /// Never asked, or denied.
    Unapproved,
    Pending,
    Approved {
        asked: Asked,
        shown: SystemTime,
    },
}

/// Where one call's request is kept, and who has the last word on its changes.
pub(crate) trait Desk: Sync {
    /// The same for each repeat of the call, and for no other call.
    fn key(&self) -> &str;
    /// Uses up an approval, if there is one.
    fn redeem(&self) -> Standing;
    /// Asked right before `changes` land. There are none if a command is about to write to the roots directly.
    fn admit(&self, changes: &[Change]) -> Outcome<()>;
    /// No process of the call's command is left.
    fn command_ended(&self);
}

pub(crate) struct Consent<'a> {
    pub(super) desk: &'a dyn Desk,
    /// Looked up at the first need, so that other calls pay nothing.
    grant: OnceLock<Grant>,
    met: Mutex<(Asked, HashSet<NeedKey>)>,
}

#[derive(Default)]
pub(super) struct Grant {
    pub is_pending: bool,
    needs: HashSet<NeedKey>,
    pub changes: Vec<Preview>,
    /// When the request was made.
    shown: Option<SystemTime>,
}

/// The refusals that [`Access::together`] has put off.
#[derive(Default)]
pub(super) struct Deferred {
    first: Option<Failure>,
    /// One of them was of `list`, so no other answer may be given.
    hides: bool,
    /// Whether anything needed approval, even if it had it.
    met_a_need: bool,
}

impl<'a> Consent<'a> {
    pub(crate) fn new(desk: &'a dyn Desk) -> Self {
        Self {
            desk,
            grant: OnceLock::new(),
            met: Mutex::default(),
        }
    }

    /// All that the call needed, approved or not: an approval is spent even if it fell short.
    pub(crate) fn asked(&self) -> Asked {
        std::mem::take(&mut self.met.lock().0)
    }

    pub(super) fn key(&self) -> &str {
        self.desk.key()
    }

    /// When the approval that the call has used so far was asked for.
    pub(super) fn shown(&self) -> Option<SystemTime> {
        self.grant.get()?.shown.filter(|_| !self.met.lock().0.needs.is_empty())
    }

    pub(super) fn grant(&self) -> &Grant {
        self.grant.get_or_init(|| match self.desk.redeem() {
            Standing::Unapproved => Grant::default(),
            Standing::Pending => Grant {
                is_pending: true,
                ..Grant::default()
            },
            Standing::Approved {
                asked: Asked { needs, changes },
                shown,
            } => {
                let needs = needs
                    .into_iter()
                    .map(|need| (need.action, need.resource, need.undoable))
                    .collect();
                Grant {
                    is_pending: false,
                    needs,
                    changes,
                    shown: Some(shown),
                }
            }
        })
    }

    /// Returns how many needs there are now, unless this one was known.
    fn note(&self, need: NeedKey, ruling: &Ruling) -> Option<usize> {
        let (asked, known) = &mut *self.met.lock();
        if known.len() > MAX_ASKED || !known.insert(need.clone()) {
            return None;
        }
        let rules = ruling.rules.iter().map(|rule| Rule::clone(rule)).collect();
        asked.needs.push(Need {
            action: need.0,
            resource: need.1,
            rules,
            undoable: need.2,
        });
        Some(known.len())
    }
}

impl Grant {
    /// Leave to list a folder would be useless if each name in it needed its own.
    fn lists_a_folder_above(&self, (action, resource, _): &NeedKey) -> bool {
        let (Action::List, Resource::Entry { root, path, .. }) = (action, resource) else {
            return false;
        };
        let folder = |end| Resource::Entry {
            root: root.clone(),
            path: path[..=end].into(),
            kind: Kind::Directory,
        };
        !self.needs.is_empty()
            && path
                .match_indices('/')
                .any(|(end, _)| self.needs.contains(&(Action::List, folder(end), true)))
    }
}

impl<'a> Access<'a> {
    /// Whether a person has approved what `ruling` withholds. If not, and needs are being
    /// gathered, this is one.
    pub(super) fn is_approved(&self, action: Action, resource: impl Into<Resource>, ruling: &Ruling) -> bool {
        let Some(consent) = self.consent.filter(|_| ruling.verdict == Verdict::Approval) else {
            return false;
        };
        let need = (action, resource.into(), ruling.undoable);
        let grant = consent.grant();
        let is_granted = grant.needs.contains(&need);
        if !is_granted && grant.lists_a_folder_above(&need) {
            return true;
        }
        if let Some(deferred) = &self.deferred {
            let mut deferred = deferred.lock();
            deferred.met_a_need = true;
            deferred.hides |= action == Action::List && !is_granted;
        } else if !is_granted {
            return false;
        }
        if consent
            .note(need.clone(), ruling)
            .is_some_and(|count| is_granted || count <= MAX_RECORDED)
        {
            self.recorder.decided(Decision::new(action, need.1, ruling));
        }
        is_granted
    }

    /// The desk's last word on `changes`.
    pub(super) fn require_admitted(&self, changes: &[Change]) -> Outcome<()> {
        self.consent.map_or(Ok(()), |consent| consent.desk.admit(changes))
    }

    /// Runs `decide` with `context.undoable` false.
    pub(super) fn without_undo(&self, decide: impl FnOnce(&Access) -> Outcome<()>) -> Outcome<()> {
        let cache = self.policy.cache_without_undo(self.cache);
        let trial = self
            .trial
            .map(|(draft, cache)| (draft, draft.cache_without_undo(cache)));
        decide(&Access {
            cache: &cache,
            trial: trial.as_ref().map(|(draft, cache)| (*draft, &**cache)),
            deferred: self.deferred.clone(),
            ..*self
        })
    }

    /// Runs `decide` past each refusal that only wants approval, and then fails with the first of
    /// those. So `decide` must neither change anything nor look at contents.
    pub(super) fn together<T>(&self, decide: impl FnOnce(&Access<'a>) -> Outcome<T>) -> Outcome<T> {
        let deferred = Arc::new(Mutex::default());
        let outcome = decide(&Access {
            deferred: Some(Arc::clone(&deferred)),
            ..*self
        });
        match std::mem::take(&mut *deferred.lock()) {
            // Nobody should be asked to approve a call that would fail anyway.
            Deferred {
                first: Some(failure),
                hides,
                ..
            } if hides || outcome.is_ok() => Err(failure),
            _ => outcome,
        }
    }

    /// Fails with `failure`, at once unless [`Self::together`] can put that off.
    pub(super) fn fail(&self, wants_approval: bool, failure: impl FnOnce() -> Failure) -> Outcome<()> {
        let Some(deferred) = self.deferred.as_ref().filter(|_| wants_approval) else {
            return Err(failure());
        };
        deferred.lock().first.get_or_insert_with(failure);
        Ok(())
    }

    /// Adds `changes` to what the person is shown, and holds an approval to exactly those.
    pub(super) fn show(&self, changes: impl FnOnce(&mut Previewer) -> Outcome<Vec<Preview>>) -> Outcome<()> {
        let met_a_need = self
            .deferred
            .as_ref()
            .is_some_and(|deferred| deferred.lock().met_a_need);
        let Some(consent) = self.consent.filter(|_| met_a_need) else {
            return Ok(());
        };
        let changes = changes(&mut Previewer {
            control: self.control,
            text_room: MAX_TEXT,
        })?;
        let is_as_shown = changes == consent.grant().changes;
        consent.met.lock().0.changes = changes;
        let message = "What this call would change is no longer what a person approved, so it needs approval again.";
        if is_as_shown {
            Ok(())
        } else {
            self.fail(true, || Code::ApprovalRequired.because("approval_required", message))
        }
    }
}

pub(super) struct Previewer<'a> {
    control: &'a CallControl,
    text_room: u64,
}

impl Preview {
    pub(super) fn bare(action: Action, path: &Path, kind: Kind) -> Self {
        Self {
            action,
            path: path.to_string_lossy().into_owned(),
            kind,
            mode: None,
            size: None,
            sha256: None,
            text: None,
        }
    }
}

impl Previewer<'_> {
    /// Describes `source`, which is what `preview` would put in place.
    pub(super) fn fill(&mut self, preview: &mut Preview, source: &EntryHandle, with_text: bool) -> io::Result<()> {
        if preview.kind == Kind::Symlink {
            preview.text = Some(
                source
                    .folder
                    .dir
                    .read_link_contents(&source.name)?
                    .to_string_lossy()
                    .into_owned(),
            );
        } else if preview.kind == Kind::File {
            let (file, metadata) = source.open_file()?;
            let mut head = Vec::new();
            let is_shown = with_text && metadata.len() <= LONGEST_TEXT.min(self.text_room);
            if is_shown {
                self.text_room -= (&file).take(metadata.len()).read_to_end(&mut head)? as u64;
            }
            preview.size = Some(metadata.len());
            preview.sha256 = Some(sha256_of(head.chain(self.control.reader(file)))?);
            preview.text = String::from_utf8(head).ok().filter(|_| is_shown);
        }
        Ok(())
    }
}

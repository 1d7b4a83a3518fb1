//! What a person has approved for one call, and what the call has needed so far.
//!
//! Every need is collected, approved or not, so that a single request can name them all.

use std::collections::HashSet;
use std::sync::OnceLock;
use std::time::SystemTime;

use parking_lot::Mutex;

use super::call::{CallRequest, Question};
use super::request::{Asked, MAX_ASKED, Need, Preview};
use crate::audit::{CallRecorder, Status};
use crate::base::failure::{Code, Failure};
use crate::policy::{Action, DecisionContext, Kind, Resource, Rule, Ruling};

type NeedKey = (Action, Resource, DecisionContext);

pub(crate) struct Approvals<'a> {
    /// `None` where no agent is calling, as in `fsgate policy explain`. Then nothing is approved.
    pub request: Option<CallRequest<'a>>,
    recorder: &'a CallRecorder<'a>,
    /// Read from the store at the first need, so that other calls pay nothing.
    grant: OnceLock<Grant>,
    needed: Mutex<Needed>,
}

/// The answer to the call's earlier request.
#[derive(Default)]
struct Grant {
    is_pending: bool,
    needs: HashSet<NeedKey>,
    changes: Vec<Preview>,
    requested_at: Option<SystemTime>,
}

#[derive(Default)]
struct Needed {
    asked: Asked,
    keys: HashSet<NeedKey>,
}

#[must_use]
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Coverage {
    /// The person approved this very decision.
    Approved,
    /// It is a `list` inside a folder that the person approved listing.
    InApprovedFolder,
    NotApproved,
}

impl<'a> Approvals<'a> {
    pub(crate) fn new(request: Option<CallRequest<'a>>, recorder: &'a CallRecorder<'a>) -> Self {
        Self {
            request,
            recorder,
            grant: OnceLock::new(),
            needed: Mutex::default(),
        }
    }

    fn grant(&self) -> &Grant {
        self.grant.get_or_init(|| {
            // If the store cannot be read, nothing is approved. Filing the new request then reports the error.
            let Some(Ok(Some(request))) = self.request.as_ref().map(CallRequest::redeem) else {
                return Grant::default();
            };
            match request.approval.status {
                Status::Denied(_) => Grant::default(),
                Status::Pending => Grant {
                    is_pending: true,
                    ..Grant::default()
                },
                Status::Approved(_) => {
                    self.recorder.set_approval(request.approval);
                    let needs = request.asked.needs.iter();
                    Grant {
                        is_pending: false,
                        needs: needs
                            .map(|need| (need.action, need.resource.clone(), need.context()))
                            .collect(),
                        changes: request.asked.changes,
                        requested_at: Some(request.created.try_into().unwrap_or(std::time::UNIX_EPOCH)),
                    }
                }
            }
        })
    }

    /// Whether a person has approved a decision that `ruling` says needs it.
    pub(crate) fn coverage(&self, action: Action, resource: &Resource, ruling: &Ruling) -> Coverage {
        let grant = self.grant();
        // A request is stored with its secrets masked. It is bound to the call's real arguments by its file's name.
        let resource = &*self.recorder.masker.resource(resource);
        if grant.needs.contains(&(action, resource.clone(), ruling.context)) {
            Coverage::Approved
        } else if action == Action::List && grant.lists_a_folder_above(resource) {
            Coverage::InApprovedFolder
        } else {
            Coverage::NotApproved
        }
    }

    /// Adds a need to the next request. Returns how many there are, or `None` if it was not added.
    pub(crate) fn add_need(&self, action: Action, resource: &Resource, ruling: &Ruling) -> Option<usize> {
        let resource = &*self.recorder.masker.resource(resource);
        let mut needed = self.needed.lock();
        if needed.keys.len() > MAX_ASKED || !needed.keys.insert((action, resource.clone(), ruling.context)) {
            return None;
        }
        needed.asked.needs.push(Need {
            action,
            resource: resource.clone(),
            rules: ruling.rules.iter().map(|rule| Rule::clone(rule)).collect(),
            undoable: ruling.context.undoable,
            for_command: ruling.context.for_command,
        });
        Some(needed.keys.len())
    }

    /// Sets the changes that the next request shows. Returns whether they are those that the person approved.
    pub(crate) fn set_changes(&self, mut changes: Vec<Preview>) -> bool {
        for change in &mut changes {
            let texts = [Some(&mut change.path), change.text.as_mut(), change.old_text.as_mut()];
            for text in texts.into_iter().flatten() {
                self.recorder.masker.mask(text);
            }
        }
        let is_approved = changes == self.approved_changes();
        self.needed.lock().asked.changes = changes;
        is_approved
    }

    /// The changes that the person was shown and approved.
    pub(crate) fn approved_changes(&self) -> &[Preview] {
        &self.grant().changes
    }

    /// Whether the call's earlier request still waits for an answer.
    pub(crate) fn is_pending(&self) -> bool {
        self.grant().is_pending
    }

    /// When the approval was requested, if the call has relied on one so far.
    pub(crate) fn requested_at(&self) -> Option<SystemTime> {
        let has_needs = !self.needed.lock().keys.is_empty();
        self.grant.get()?.requested_at.filter(|_| has_needs)
    }

    /// Ends the call. If it failed for want of approval, this files a request for all that it needed, approved or not,
    /// since an approval is used up even if it fell short.
    pub(crate) fn finish(&self, failure: Option<&mut Failure>) -> Option<Question> {
        let request = self.request.as_ref()?;
        request.call_ended();
        let failure = failure.filter(|failure| failure.code == Code::ApprovalRequired)?;
        let asked = std::mem::take(&mut self.needed.lock().asked);
        request
            .ask(asked, self.recorder, failure)
            .map_err(|instead| {
                *failure = Failure {
                    details: failure.details.take(),
                    ..instead
                }
            })
            .ok()
    }
}

impl Grant {
    /// Approval to list a folder would be useless if each name in it needed its own.
    fn lists_a_folder_above(&self, resource: &Resource) -> bool {
        let Resource::Entry { root, path, .. } = resource else {
            return false;
        };
        let folder = |end| Resource::Entry {
            root: root.clone(),
            path: path[..=end].into(),
            kind: Kind::Directory,
            secret: false,
            inert: None,
        };
        !self.needs.is_empty()
            && path.match_indices('/').any(|(end, _)| {
                self.needs
                    .contains(&(Action::List, folder(end), DecisionContext::USUAL))
            })
    }
}

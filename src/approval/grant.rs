//! What a person has approved for one call, and what the call has needed so far.
//!
//! Every need is collected, approved or not, so that a single request can name them all.

use std::collections::HashSet;
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use super::call::{CallRequest, Question};
use super::request::{Asked, MAX_ASKED, Need, NeedKey, Preview};
use super::scope::Scope;
use super::standing::RECHECK_INTERVAL;
use crate::audit::{CallRecorder, StandingApproval, Status};
use crate::base::failure::{Code, Failure, Outcome};
use crate::policy::{Action, Connection, DecisionContext, Kind, Resource, Rule, Ruling};

pub(crate) struct Approvals<'a> {
    /// `None` where no agent is calling, as in `fsgate policy explain`. Then nothing is approved.
    pub request: Option<CallRequest<'a>>,
    recorder: &'a CallRecorder<'a>,
    /// Read from the store at the first need, so that other calls pay nothing.
    grant: OnceLock<Grant>,
    needed: Mutex<Needed>,
    /// What a command holds for as long as it runs, by standing approvals.
    held: Mutex<HashSet<Scope>>,
}

/// The answer to the call's earlier request.
#[derive(Default)]
struct Grant {
    is_pending: bool,
    needs: HashSet<NeedKey>,
    /// Those of them that are for a host, a port to publish or a credential.
    connections: Vec<Need>,
    changes: Vec<Preview>,
    requested_at: Option<SystemTime>,
}

#[derive(Default)]
struct Needed {
    asked: Asked,
    keys: HashSet<NeedKey>,
}

#[must_use]
#[derive(PartialEq)]
pub(crate) enum Coverage {
    /// The person approved this very decision.
    Approved,
    /// It is a `list` inside a folder that the person approved listing.
    InApprovedFolder,
    Standing(StandingApproval),
    NotApproved,
}

/// What approves a connection of a running command.
pub(crate) enum Leave {
    ForThisCall,
    Standing(StandingApproval),
}

impl<'a> Approvals<'a> {
    pub(crate) fn new(request: Option<CallRequest<'a>>, recorder: &'a CallRecorder<'a>) -> Self {
        Self {
            request,
            recorder,
            grant: OnceLock::new(),
            needed: Mutex::default(),
            held: Mutex::default(),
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
                    self.recorder.set_approval(request.approval.clone());
                    let connections = request.needs_of_this_call().filter(|need| need.connection.is_some());
                    Grant {
                        is_pending: false,
                        needs: request.needs_of_this_call().map(Need::key).collect(),
                        connections: connections.cloned().collect(),
                        changes: request.asked.changes,
                        requested_at: Some(request.created.try_into().unwrap_or(std::time::UNIX_EPOCH)),
                    }
                }
            }
        })
    }

    /// A request is stored with its secrets masked. It is bound to the call's real arguments by its file's name.
    fn as_stored(&self, action: Action, resource: &Resource, ruling: &Ruling) -> NeedKey {
        let masker = &self.recorder.masker;
        let connection = ruling.context.connection.as_deref();
        let context = DecisionContext {
            connection: connection.map(|connection| masker.connection(connection).into()),
            ..ruling.context.clone()
        };
        (action, masker.resource(resource).into_owned(), context)
    }

    /// Whether a person has approved a decision that `ruling` says needs it.
    pub(crate) fn coverage(&self, action: Action, resource: &Resource, ruling: &Ruling) -> Coverage {
        let grant = self.grant();
        let key = self.as_stored(action, resource, ruling);
        if grant.needs.contains(&key) {
            return Coverage::Approved;
        }
        if action == Action::List && grant.lists_a_folder_above(&key.1) {
            return Coverage::InApprovedFolder;
        }
        let scope = Scope::of(action, resource, &ruling.context);
        let Some(standing) = scope.as_ref().and_then(|scope| self.standing(scope, ruling)) else {
            return Coverage::NotApproved;
        };
        // The proxy sees to the others, one connection at a time.
        self.held
            .lock()
            .extend(scope.filter(|_| ruling.context.connection.is_none()));
        Coverage::Standing(standing)
    }

    pub(crate) fn standing(&self, needed: &Scope, ruling: &Ruling) -> Option<StandingApproval> {
        let request = self.request.as_ref().filter(|_| !ruling.once)?;
        request.standing(needed, Duration::ZERO)
    }

    /// For a connection that `ruling` says needs approval. An approval of the call covers only what was shown: the hosts
    /// and the rules, and of a single request only that request.
    pub(crate) fn leave(&self, connection: &Connection, ruling: &Ruling) -> Option<Leave> {
        let needed = Scope::of_connection(connection);
        let is_as_shown = |shown: &Connection| match (&shown.credential, &shown.method) {
            (None, _) => true,
            (Some(_), None) => shown.as_asked().includes(&connection.hosts()),
            (Some(_), Some(_)) => *shown == self.recorder.masker.connection(connection),
        };
        let covers = |need: &Need| {
            need.scope.as_ref().is_some_and(|scope| scope.includes(&needed))
                && need.connection.as_deref().is_some_and(is_as_shown)
                && need.once >= ruling.once
                && ruling.rules.iter().all(|rule| need.rules.contains(rule))
        };
        match self
            .grant
            .get()
            .is_some_and(|grant| grant.connections.iter().any(covers))
        {
            true => Some(Leave::ForThisCall),
            false => self.standing(&needed, ruling).map(Leave::Standing),
        }
    }

    pub(crate) fn still_stands(&self, scope: &Scope) -> bool {
        let request = self.request.as_ref();
        // An approval that was given a moment ago may be missing from the copy.
        let stands = |max_age| request.is_some_and(|request| request.standing(scope, max_age).is_some());
        stands(RECHECK_INTERVAL) || stands(Duration::ZERO)
    }

    /// Fails once a standing approval has ended by which a command holds a file or the whole network.
    pub(crate) fn require_held(&self) -> Outcome<()> {
        let held = self.held.lock();
        held.iter()
            .find(|scope| !self.still_stands(scope))
            .map_or(Ok(()), |scope| {
                let message = format!(
                    "The command was stopped, as the standing approval {scope} has ended. Run it again to ask."
                );
                Err(Code::PolicyDenied.because("access_withdrawn", message))
            })
    }

    /// Adds a need to the next request. Returns how many there are, or `None` if it was not added. `wider` is the scope
    /// to ask for, if that is not just this decision's.
    pub(crate) fn add_need(
        &self,
        action: Action,
        resource: &Resource,
        ruling: &Ruling,
        wider: Option<&Scope>,
    ) -> Option<usize> {
        let key = self.as_stored(action, resource, ruling);
        let mut needed = self.needed.lock();
        if needed.keys.len() > MAX_ASKED || !needed.keys.insert(key.clone()) {
            return None;
        }
        let (_, resource, context) = key;
        needed.asked.needs.push(Need {
            action,
            scope: wider.cloned().or_else(|| Scope::of(action, &resource, &ruling.context)),
            resource,
            rules: ruling.rules.iter().map(|rule| Rule::clone(rule)).collect(),
            undoable: context.undoable,
            for_command: context.for_command,
            connection: context.connection,
            once: ruling.once,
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

//! Binds a request to one exact call, and files, answers and redeems it.

use std::collections::HashSet;
use std::io;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::commands::RunningCommand;
use super::request::{Asked, MAX_ASKED, Need, Request, VERSION};
use super::scope::Scope;
use super::store::Store;
use crate::audit::{Answer, Approval, CallRecorder, RecordMasker, StandingApproval, Status};
use crate::base::base64::from_base64;
use crate::base::caller::Caller;
use crate::base::digest::{random, sha256};
use crate::base::failure::{Code, Failure, Outcome};
use crate::base::spelling::Spelled;
use crate::policy::Policy;

const MAX_NAMED_SCOPES: usize = 20;

/// All that an approval is bound to. If any of it differs, the call needs an approval of its own.
pub(crate) struct Call<'a> {
    pub caller: &'a Caller,
    pub tool: &'a str,
    pub is_command: bool,
    pub arguments: &'a Value,
    pub policy: &'a Policy,
    pub roots: &'a [PathBuf],
}

/// The place in the store for one call's request, which may or may not exist.
pub(crate) struct CallRequest<'a> {
    store: &'a Store,
    call: Call<'a>,
    timeout: Duration,
    file_name: OnceLock<String>,
    running: Mutex<Option<RunningCommand>>,
    has_begun_changes: AtomicBool,
}

/// A pending request, worded for a client to show to its user.
pub(crate) struct Question {
    pub approval_id: String,
    pub text: String,
    pub can_remember: bool,
    /// This call filed it, and not an earlier try of the call.
    pub is_new: bool,
}

impl<'a> CallRequest<'a> {
    pub(crate) fn new(store: &'a Store, call: Call<'a>, timeout: Duration) -> Self {
        Self {
            store,
            call,
            timeout,
            file_name: OnceLock::new(),
            running: Mutex::default(),
            has_begun_changes: AtomicBool::new(false),
        }
    }

    /// The request's file name: the same for each repeat of the call, and for no other call.
    pub(crate) fn key(&self) -> &str {
        self.file_name.get_or_init(|| {
            let Call { caller, tool, .. } = self.call;
            // A model may give the same arguments in another order.
            let mut arguments = self.call.arguments.clone();
            arguments.sort_all_objects();
            let mut groups = caller.groups.clone();
            groups.sort();
            let rules = self.call.policy.rules_digest();
            let call = json!([
                caller.agent,
                caller.token_id,
                groups,
                self.roots(),
                rules,
                tool,
                arguments
            ]);
            let prefix = if self.call.is_command {
                self.command_prefix()
            } else {
                self.agent_prefix()
            };
            format!("{prefix}{}.json", sha256(call.to_string()))
        })
    }

    /// Returns the stored request, if there is one. An approved request is used up.
    pub(super) fn redeem(&self) -> io::Result<Option<Request>> {
        if self.store.is_unused() {
            return Ok(None);
        }
        let folder = self.store.lock()?;
        let Some(request) = folder.read(self.key())? else {
            return Ok(None);
        };
        if matches!(request.approval.status, Status::Approved(_)) {
            if self.call.is_command && request.comes_before_the_run() {
                *self.running.lock() = Some(folder.mark_running(self.key(), &request)?);
            } else {
                folder.remove(self.key())?;
            }
        }
        Ok(Some(request))
    }

    /// The standing approval for the call's agent and roots that covers `needed`, as of at most `max_age` ago.
    pub(super) fn standing(&self, needed: &Scope, max_age: Duration) -> Option<StandingApproval> {
        let mut roots = self.roots();
        roots.sort();
        self.store
            .standing
            .find(&self.call.caller.agent, &roots, needed, max_age)
    }

    /// Files a request for `asked`, and adds the agent's next step to `failure`. An error replaces `failure`.
    pub(super) fn ask(&self, asked: Asked, recorder: &CallRecorder, failure: &mut Failure) -> Outcome<Question> {
        if asked.needs.len().max(asked.changes.len()) > MAX_ASKED {
            let message = format!("This needs approval for over {MAX_ASKED} changes, and made none. Do it in parts.");
            return Err(Code::LimitExceeded.because("too_much_to_approve", message));
        }
        let new_id = hex::encode(random::<6>());
        let request = self
            .file(asked, &new_id, &recorder.masker)
            .map_err(|error| self.unavailable(&error))?;
        recorder.set_approval(request.approval.clone());
        let id = &request.approval.id;
        if let Status::Denied(Answer { reason, .. }) = &request.approval.status {
            let next_step = reason.as_ref().map_or("Ask the user what they want.".into(), |reason| {
                format!("They say: {reason}")
            });
            let message = format!("A person denied this call (request {id}), so nothing was done. {next_step}");
            return Err(Code::PolicyDenied.because("approval_denied", message));
        }
        // A file's real path may be one that the agent is not to learn.
        let mut scopes = request.to_remember();
        scopes.retain(|scope| !matches!(scope, Scope::Use(_)));
        if scopes.len() > 1 {
            let scopes = Vec::from_iter(scopes.iter().take(MAX_NAMED_SCOPES).map(ToString::to_string));
            failure.message += &format!(" The request includes {}.", scopes.join(", "));
        }
        failure.message +=
            &format!(" Ask the user to run `fsgate approvals approve {id}`, then repeat this call unchanged.");
        if self.call.is_command && request.comes_before_the_run() {
            failure.message += " If you change any file before that, it needs approval again.";
        }
        Ok(Question {
            approval_id: id.clone(),
            text: request.question(),
            can_remember: !request.to_remember().is_empty(),
            is_new: *id == new_id,
        })
    }

    /// Keeps an earlier request if it was denied or covers all of `asked`, so that its id stays valid.
    fn file(&self, asked: Asked, new_id: &str, masker: &RecordMasker) -> io::Result<Request> {
        let folder = self.store.lock()?;
        let covers_asked = |earlier: &Asked| {
            let needs: HashSet<_> = earlier.needs.iter().map(Need::key).collect();
            asked.needs.iter().all(|need| needs.contains(&need.key()))
                && (asked.changes.is_empty() || asked.changes == earlier.changes)
        };
        if let Some(earlier) = folder.read(self.key())?
            && (earlier.is_denied() || covers_asked(&earlier.asked))
        {
            return Ok(earlier);
        }
        let caller = self.call.caller.clone();
        let request = Request {
            version: VERSION,
            approval: Approval {
                id: new_id.into(),
                status: Status::Pending,
            },
            created: Timestamp::now(),
            expires: Request::expiry(self.timeout.as_secs_f64()),
            timeout_seconds: self.timeout.as_secs_f64(),
            agent: caller.agent,
            groups: caller.groups,
            transport: caller.transport.into(),
            peer: caller.peer,
            token_id: caller.token_id,
            roots: self.roots(),
            policy: self.call.policy.digest().into(),
            tool: self.call.tool.into(),
            arguments: masked_arguments(self.call.arguments, masker),
            asked,
        };
        folder.make_room(&self.agent_prefix(), self.timeout)?;
        folder.write(self.key(), &request)?;
        tracing::info!(agent = ?request.agent, tool = request.tool, "approval wanted: fsgate approvals approve {}", request.approval.id);
        Ok(request)
    }

    /// Stores the answer that a client's user gave to the request `id`, if that is this call's request. A yes never
    /// overrules an earlier answer.
    pub(crate) fn answer(&self, id: &str, approves: bool, answer: Answer) {
        let answered = self.store.lock().and_then(|folder| match folder.read(self.key())? {
            Some(mut request)
                if request.approval.id == id && (!approves || matches!(request.approval.status, Status::Pending)) =>
            {
                self.store
                    .keep_answer(&folder, self.key(), &mut request, approves, answer)
            }
            _ => Ok(()),
        });
        if let Err(error) = answered {
            tracing::error!("cannot keep an answer in {}: {error}", self.store.folder.display());
        }
    }

    /// Must succeed before the call changes a root. It voids the agent's requests to run commands, since the change
    /// could alter what those run, and fails while an approved one is running.
    pub(crate) fn begin_changes(&self) -> Outcome<()> {
        if self.void_commands().map_err(|error| self.unavailable(&error))? {
            let message = "A command that a person approved for you is running, and this could change what it runs. \
                           Nothing was changed; try again when that command has ended, or stop it if it is a job.";
            return Err(Code::Io.because("command_running", message));
        }
        self.has_begun_changes.store(true, Relaxed);
        Ok(())
    }

    /// No process of the call's command is left, so the agent's other calls may change files again.
    pub(crate) fn command_ended(&self) {
        self.running.lock().take();
    }

    /// Voids the agent's commands once more, as one may have been requested while this call was committing.
    pub(super) fn call_ended(&self) {
        self.command_ended();
        if self.has_begun_changes.load(Relaxed)
            && let Err(error) = self.void_commands()
        {
            self.unavailable(&error);
        }
    }

    /// Returns whether another approved command of this agent is running.
    fn void_commands(&self) -> io::Result<bool> {
        if self.store.is_unused() {
            return Ok(false);
        }
        let own = self.running.lock().as_ref().map(|running| running.name.clone());
        self.store
            .lock()?
            .void_commands(&self.command_prefix(), &self.roots(), own.as_deref())
    }

    /// Logs `error`, and returns what to tell the agent.
    fn unavailable(&self, error: &io::Error) -> Failure {
        tracing::error!(
            "cannot use the requests for approval in {}: {error}",
            self.store.folder.display()
        );
        let message = "The requests for approval cannot be read or stored, so nothing was done. \
                       The operator must mend the state folder.";
        Code::Io.because("approvals_unavailable", message)
    }

    fn agent_prefix(&self) -> String {
        format!("{:.16}-", sha256(&self.call.caller.agent))
    }

    fn command_prefix(&self) -> String {
        format!("{}run-", self.agent_prefix())
    }

    fn roots(&self) -> Vec<String> {
        self.call.roots.iter().map(|root| root.spelled().into_owned()).collect()
    }
}

/// The approver is also shown what base64 decodes to, so that is masked too.
fn masked_arguments(arguments: &Value, masker: &RecordMasker) -> Value {
    let mut arguments = arguments.clone();
    for (name, value) in arguments.as_object_mut().into_iter().flatten() {
        let Some(bytes) = value.as_str().filter(|_| name.contains("base64")).and_then(from_base64) else {
            masker.mask_json(value);
            continue;
        };
        let mut text = String::from_utf8_lossy(&bytes).into_owned();
        if masker.mask(&mut text) {
            *value = BASE64_STANDARD.encode(text).into();
        }
    }
    arguments
}

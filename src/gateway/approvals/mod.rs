//! Approvals: a call that needs one leaves a request, a person answers it, and the repeated call uses it up.

mod commands;
mod store;
mod wording;

use std::collections::HashSet;
use std::io;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};

pub(crate) use store::{Request, Store};

use super::withdrawal::Watch;
use super::{Core, Target};
use crate::audit::{Answer, Approval, CallRecorder, Change, Status};
use crate::base::caller::Caller;
use crate::base::digest::{random, sha256};
use crate::base::failure::{Code, Failure, Outcome};
use crate::policy::Policy;
use crate::tools::Question;
use crate::workspace::{Asked, Desk, MAX_ASKED, Standing};

/// Where a client may be asked to put the question to its user.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub(crate) enum Elicit {
    /// Only on stdio, where the client is the user's own
    #[default]
    Stdio,
    /// Over a network too. A remote agent could then approve its own calls
    Always,
    /// Only `fsgate approvals` approves
    Never,
}

/// One call, as an approval is bound to it.
pub(super) struct Case<'a> {
    core: &'a Core,
    caller: &'a Caller,
    target: Target<'a>,
    arguments: &'a Value,
    policy: &'a Policy,
    under_way: Option<(&'a CallRecorder<'a>, &'a Watch)>,
    file: OnceLock<String>,
    running: Mutex<Option<commands::Running>>,
    has_admitted: AtomicBool,
}

impl Desk for Case<'_> {
    fn key(&self) -> &str {
        self.file.get_or_init(|| {
            let mut arguments = self.arguments.clone();
            let mut groups = self.caller.groups.clone();
            // A model may give the same arguments in another order.
            arguments.sort_all_objects();
            groups.sort();
            let Caller { agent, token_id, .. } = self.caller;
            let tool = self.target.name();
            let call = json!([
                agent,
                token_id,
                groups,
                self.roots(),
                self.policy.meaning(),
                tool,
                arguments
            ]);
            let is_command = self.core.runs_commands(tool) == Some(true);
            let prefix = if is_command {
                self.command_prefix()
            } else {
                self.prefix()
            };
            format!("{prefix}{}.json", sha256(call.to_string()))
        })
    }

    fn redeem(&self) -> Standing {
        let redeem = || -> io::Result<Standing> {
            let folder = self.core.approvals.lock()?;
            let Some(request) = folder.read(self.key())? else {
                return Ok(Standing::Unapproved);
            };
            Ok(match request.approval.status {
                Status::Pending => Standing::Pending,
                Status::Denied(_) => Standing::Unapproved,
                Status::Approved(_) => {
                    if self.key().starts_with(&self.command_prefix()) && request.comes_before_the_run() {
                        *self.running.lock() = Some(folder.mark_running(self.key(), &request)?);
                    } else {
                        folder.remove(self.key())?;
                    }
                    self.record(&request);
                    let shown = request.created.try_into().unwrap_or(std::time::UNIX_EPOCH);
                    Standing::Approved {
                        asked: request.asked,
                        shown,
                    }
                }
            })
        };
        if self.core.approvals.is_unused() {
            return Standing::Unapproved;
        }
        // The request that follows meets the same error, and reports it.
        redeem().unwrap_or(Standing::Unapproved)
    }

    fn admit(&self, changes: &[Change]) -> Outcome<()> {
        self.under_way.map_or(Ok(()), |(_, watch)| watch.admit(changes))?;
        if self.void_commands().map_err(|error| self.unavailable(&error))? {
            let message = "A command that a person approved for you is running, and this could change what it runs. \
                           Nothing was changed; try again when that command has ended.";
            return Err(Code::Io.because("command_running", message));
        }
        self.has_admitted.store(true, Relaxed);
        Ok(())
    }

    fn command_ended(&self) {
        self.running.lock().take();
    }
}

impl<'a> Case<'a> {
    pub(super) fn new(core: &'a Core, caller: &'a Caller, call: (Target<'a>, &'a Value), policy: &'a Policy) -> Self {
        let (target, arguments) = call;
        let (under_way, file, running, has_admitted) = Default::default();
        Self {
            core,
            caller,
            target,
            arguments,
            policy,
            under_way,
            file,
            running,
            has_admitted,
        }
    }

    pub(super) fn under_way(self, recorder: &'a CallRecorder<'a>, watch: &'a Watch) -> Self {
        Self {
            under_way: Some((recorder, watch)),
            ..self
        }
    }

    /// A command may have been shown to a person while this call's changes were landing.
    pub(super) fn end(&self) {
        self.command_ended();
        if self.has_admitted.load(Relaxed)
            && let Err(error) = self.void_commands()
        {
            self.unavailable(&error);
        }
    }

    /// Returns whether another approved command of this agent is running.
    fn void_commands(&self) -> io::Result<bool> {
        if self.core.approvals.is_unused() {
            return Ok(false);
        }
        let own = self.running.lock().as_ref().map(|running| running.name.clone());
        self.core
            .approvals
            .lock()?
            .void_commands(&self.command_prefix(), &self.roots(), own.as_deref())
    }

    fn unavailable(&self, error: &io::Error) -> Failure {
        tracing::error!(
            "cannot use the requests for approval in {}: {error}",
            self.core.approvals.folder.display()
        );
        let message = "The requests for approval cannot be read or stored, so nothing was done. \
                       The operator must mend the state folder.";
        Code::Io.because("approvals_unavailable", message)
    }

    fn command_prefix(&self) -> String {
        format!("{}run-", self.prefix())
    }

    fn prefix(&self) -> String {
        format!("{:.16}-", sha256(&self.caller.agent))
    }

    fn roots(&self) -> Vec<String> {
        self.core
            .workspace
            .roots()
            .map(|root| root.to_string_lossy().into_owned())
            .collect()
    }

    fn record(&self, request: &Request) {
        self.under_way
            .iter()
            .for_each(|(recorder, _)| recorder.rests_on(request.approval.clone()));
    }

    /// Puts `asked` before a person, and tells the agent what to do next, in `failure`.
    pub(super) fn ask(&self, asked: Asked, failure: &mut Failure) -> Option<Question> {
        let mut refuse = |code: Code, reason, message: String| {
            *failure = Failure {
                details: failure.details.take(),
                ..code.because(reason, message)
            };
            None
        };
        if asked.needs.len().max(asked.changes.len()) > MAX_ASKED {
            let message = format!("This needs approval for over {MAX_ASKED} changes, and made none. Do it in parts.");
            return refuse(Code::LimitExceeded, "too_much_to_approve", message);
        }
        let request = match self.file_request(asked) {
            Ok(request) => request,
            Err(error) => {
                let Failure {
                    code, reason, message, ..
                } = self.unavailable(&error);
                return refuse(code, reason, message);
            }
        };
        self.record(&request);
        let id = &request.approval.id;
        if let Status::Denied(_) = request.approval.status {
            let message =
                format!("A person denied this call (request {id}), so nothing was done. Ask the user what they want.");
            return refuse(Code::PolicyDenied, "approval_denied", message);
        }
        failure.message +=
            &format!(" Ask the user to run `fsgate approvals approve {id}`, then repeat this call unchanged.");
        if self.key().starts_with(&self.command_prefix()) && request.comes_before_the_run() {
            failure.message += " If you change any file before that, it needs approval again.";
        }
        Some(Question {
            approval_id: id.clone(),
            text: request.question(),
        })
    }

    /// An earlier request stands if it says all that this one would, so that its id stays good.
    fn file_request(&self, asked: Asked) -> io::Result<Request> {
        let folder = self.core.approvals.lock()?;
        let timeout = self.core.limits.approval_time;
        let stands = |earlier: &Request| {
            let needs: HashSet<_> = earlier
                .asked
                .needs
                .iter()
                .map(|need| (need.action, &need.resource))
                .collect();
            matches!(earlier.approval.status, Status::Denied(_))
                || asked
                    .needs
                    .iter()
                    .all(|need| needs.contains(&(need.action, &need.resource)))
                    && (asked.changes.is_empty() || asked.changes == earlier.asked.changes)
        };
        if let Some(earlier) = folder.read(self.key())?.filter(stands) {
            return Ok(earlier);
        }
        let Caller {
            agent,
            groups,
            transport,
            peer,
            token_id,
            ..
        } = self.caller.clone();
        let request = Request {
            version: store::VERSION,
            approval: Approval {
                id: hex::encode(random::<6>()),
                status: Status::Pending,
            },
            created: Timestamp::now(),
            expires: Request::expiry(timeout.as_secs_f64()),
            timeout_seconds: timeout.as_secs_f64(),
            agent,
            groups,
            transport: transport.into(),
            peer,
            token_id,
            roots: self.roots(),
            policy: self.policy.digest().into(),
            tool: self.target.name().into(),
            arguments: self.arguments.clone(),
            asked,
        };
        folder.make_room(&self.prefix(), timeout)?;
        folder.write(self.key(), &request)?;
        tracing::info!(agent = ?request.agent, tool = request.tool, "approval wanted: fsgate approvals approve {}", request.approval.id);
        Ok(request)
    }
}

impl Core {
    pub(crate) fn may_elicit(&self, caller: &Caller) -> bool {
        self.elicit == Elicit::Always || (self.elicit == Elicit::Stdio && caller.transport == "stdio")
    }

    /// Takes the answer that a client brings. It counts only for this very call's request, and
    /// a yes never overrules an earlier answer.
    pub(crate) fn answer(
        &self,
        caller: &Caller,
        (target, arguments): (Target, &Value),
        id: &str,
        approves: bool,
        answer: Answer,
    ) {
        let in_force = self.in_force();
        let case = Case::new(self, caller, (target, arguments), &in_force.policy);
        let is_open = |request: &Request| {
            request.approval.id == id && (!approves || matches!(request.approval.status, Status::Pending))
        };
        let answered = self.approvals.lock().and_then(|folder| {
            let Some(mut request) = folder.read(case.key())?.filter(is_open) else {
                return Ok(());
            };
            request.take_answer(approves, answer);
            folder.write(case.key(), &request)
        });
        if let Err(error) = answered {
            tracing::error!("cannot keep an answer in {}: {error}", self.approvals.folder.display());
        }
    }
}

//! A gateway that decides as a server would, but runs no tool and keeps no log.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::audit::{CallRecorder, Decision, stored_mask_key};
use crate::authz::Authorizer;
use crate::base::caller::Caller;
use crate::base::control::CallControl;
use crate::base::digest::random;
use crate::base::failure::{Code, Error, Failure, Outcome};
use crate::base::limits::Limits;
use crate::gateway::Builder;
use crate::policy::lint::ToolNames;
use crate::policy::question::{Explanation, Question};
use crate::policy::{Action, DecisionContext, Kind, Policy, Verdict};
use crate::sandbox::Line;
use crate::secrets::guarded::has_guarded_name;
use crate::secrets::{MaskKey, Secrets};
use crate::tools::tool_names;
use crate::workspace::dry_run::{ActionVerdict, ENTRY_ACTIONS, MASKED, Observed, TreeEntry};
use crate::workspace::secrecy::Secrecy;
use crate::workspace::{Access, Network, Workspace};

const COMMAND_TOOL: &str = "execute_command";

pub(crate) struct DryRun {
    pub policy: Policy,
    workspace: Workspace,
    limits: Limits,
    tools: ToolNames,
    /// Where a command starts if its call does not say.
    working_dir: Option<PathBuf>,
    has_files: bool,
}

/// How a server would decide a [`Question`].
pub(crate) struct Evaluation {
    pub verdict: Verdict,
    /// The ids of the rules that decided it.
    pub rules: Vec<String>,
    pub refusal: Option<Failure>,
    /// Each decision on the way, in order.
    pub decisions: Vec<Decision>,
    pub observed: Observed,
}

impl DryRun {
    pub(crate) fn new(gateway: Builder) -> Result<Self, Error> {
        Self::open(gateway, true)
    }

    /// The roots need not exist, and nothing in them is read.
    pub(crate) fn without_files(gateway: Builder) -> Result<Self, Error> {
        Self::open(gateway, false)
    }

    fn open(gateway: Builder, has_files: bool) -> Result<Self, Error> {
        let policy = gateway.compile_policy()?;
        Self::with_policy(gateway, policy, has_files)
    }

    /// `policy` takes the place of the one that `gateway` names.
    pub(super) fn with_policy(gateway: Builder, policy: Policy, has_files: bool) -> Result<Self, Error> {
        let open = if has_files {
            Workspace::open
        } else {
            Workspace::without_files
        };
        let mut workspace = open(&gateway.roots, &gateway.own_paths(policy.sources()))?;
        if has_files {
            workspace.secrecy = Arc::new(secrecy_of(&gateway, &workspace)?);
        }
        let working_dir = gateway
            .commands
            .working_dir
            .or_else(|| workspace.current_folder().filter(|_| has_files));
        Ok(Self {
            policy,
            workspace,
            limits: gateway.limits,
            tools: tool_names(),
            working_dir,
            has_files,
        })
    }

    /// Returns the result of `work`, and the decisions that a server would have recorded.
    fn run<T>(
        &self,
        caller: &Caller,
        time: Timestamp,
        context: &DecisionContext,
        assumed_secret: Option<bool>,
        is_inert: bool,
        work: impl FnOnce(&Access) -> T,
    ) -> (T, Vec<Decision>) {
        let recorder = CallRecorder::new(None, caller, "", Default::default(), self.policy.digest());
        let authorizer = Authorizer::new(
            &self.workspace.boundary,
            &self.workspace,
            &self.policy,
            caller,
            time,
            &recorder,
        )
        // A connection is decided as a command asks for it.
        .in_context(DecisionContext {
            connection: None,
            ..context.clone()
        })
        .assuming_inert(is_inert);
        let authorizer = match assumed_secret {
            Some(is_secret) => authorizer.assuming(is_secret),
            None => authorizer,
        };
        let found = work(
            &self
                .workspace
                .access(&authorizer, &CallControl::new(Duration::MAX), &self.limits),
        );
        (found, recorder.decisions().after(0))
    }

    pub(crate) fn outermost_roots(&self) -> impl Iterator<Item = &Path> {
        self.workspace.outermost_roots()
    }

    /// Fails if the question makes no sense, or if the disk cannot be read.
    pub(crate) fn ask(&self, caller: &Caller, time: Timestamp, question: &Question) -> Outcome<Evaluation> {
        let assumed_secret = question.secret.or((!self.has_files).then_some(false));
        let found = self.evaluate(caller, time, question, assumed_secret)?;
        // A question about a file that is not there asks what would hold if it were, with what its name suggests.
        let is_missing = !self.has_files || found.observed.exists == Some(false);
        let suggests_secret = |decision: &Decision| {
            decision.by_content
                && decision
                    .resource
                    .entry()
                    .is_some_and(|file| has_guarded_name(file.location()))
        };
        if question.secret.is_none()
            && is_missing
            && question.action.may_be_on_secret()
            && found.decisions.iter().any(suggests_secret)
        {
            return self.evaluate(caller, time, question, Some(true));
        }
        Ok(found)
    }

    fn evaluate(
        &self,
        caller: &Caller,
        time: Timestamp,
        question: &Question,
        assumed_secret: Option<bool>,
    ) -> Outcome<Evaluation> {
        let &Question {
            action,
            ref subject,
            ref folder,
            kind,
            ref context,
            inert,
            ..
        } = question;
        let mut observed = Observed::default();
        let (outcome, decisions) = self.run(caller, time, context, assumed_secret, inert, |access| match action {
            Action::Call => match self.tools.hint_if_unknown(subject) {
                Some(hint) => {
                    Err(Code::Validation.because("unknown_tool", format!("there is no tool '{subject}': {hint}")))
                }
                None => authorize_tool(access, subject),
            },
            Action::Execute | Action::Connect => {
                authorize_tool(access, COMMAND_TOOL)?;
                let line = Line::parse(subject).for_policy;
                let default_folder = self.working_dir.as_deref().and_then(Path::to_str);
                let folder = folder.as_deref().or(default_folder).unwrap_or(".");
                let connection = context.connection.as_deref();
                let network = Network::for_question(action == Action::Connect, connection);
                if self.has_files {
                    access.command(&line, folder, network, &[]).map(drop)
                } else {
                    access.dry_run_command_without_files(&line, folder, &network)
                }
            }
            _ => {
                let outcome = if self.has_files {
                    access.dry_run(action, subject, kind, &mut observed)
                } else {
                    access.dry_run_without_files(action, subject, kind)
                };
                // If the entry is denied and no tool is allowed either, the rule on the entry is the better answer.
                match outcome {
                    Err(failure) if failure.code != Code::ApprovalRequired => Err(failure),
                    outcome => self.require_any_tool(caller, time).and(outcome),
                }
            }
        });
        let verdict = match &outcome {
            Ok(()) => Verdict::Allow,
            Err(Failure {
                code: Code::ApprovalRequired,
                ..
            }) => Verdict::Approval,
            Err(Failure {
                code: Code::PolicyDenied | Code::Escape,
                ..
            })
            | Err(Failure {
                reason: "special_file" | "link_loop" | "dangling_link",
                ..
            }) => Verdict::Deny,
            Err(failure) => return Err(failure.clone()),
        };
        let is_decisive =
            |decision: &&Decision| decision.verdict == verdict && (outcome.is_err() || decision.action == action);
        let mut rules: Vec<String> = decisions
            .iter()
            .filter(is_decisive)
            .flat_map(|decision| decision.rules.clone())
            .collect();
        rules.sort();
        rules.dedup();
        Ok(Evaluation {
            verdict,
            rules,
            refusal: outcome.err(),
            decisions,
            observed,
        })
    }

    /// A decision on a file does not depend on the tool, but an agent that may call no tool reaches no file.
    pub(crate) fn require_any_tool(&self, caller: &Caller, time: Timestamp) -> Outcome<()> {
        if self
            .policy
            .opens_any_tool(&self.policy.decision_cache(caller, time), &self.tools)
        {
            return Ok(());
        }
        Err(Code::PolicyDenied.because(
            "no_tools",
            "The policy lets this agent call no tool. Permit `call` on one.",
        ))
    }

    pub(crate) fn explanations(&self, caller: &Caller, time: Timestamp, decisions: &[Decision]) -> Vec<Explanation> {
        let explain = |decision: &Decision| {
            let cache = self.policy.cache_for(caller, time, decision.context());
            self.policy.explain(&cache, decision.action, decision.resource.clone())
        };
        decisions.iter().map(explain).collect()
    }

    /// As [`Access::dry_run_tree`], with the verdicts on links and on the start filled in.
    pub(crate) fn tree(
        &self,
        caller: &Caller,
        time: Timestamp,
        context: &DecisionContext,
        start: &str,
        max_depth: usize,
        mut visit: impl FnMut(TreeEntry),
    ) -> Outcome<()> {
        let mut fill_in = |mut entry: TreeEntry| {
            if entry.verdicts.is_none() {
                entry.verdicts =
                    Some(ENTRY_ACTIONS.map(|action| self.resolved_verdict(caller, time, context, action, &entry)));
            }
            visit(entry);
        };
        self.run(caller, time, context, None, false, |access| {
            access.dry_run_tree(start, max_depth, &mut fill_in)
        })
        .0
    }

    /// Resolves the entry's path as a call would. Returns `None` if the action does not apply to the entry.
    fn resolved_verdict(
        &self,
        caller: &Caller,
        time: Timestamp,
        context: &DecisionContext,
        action: Action,
        entry: &TreeEntry,
    ) -> Option<ActionVerdict> {
        let applies = match action {
            Action::Read | Action::Write => entry.kind != Kind::Directory,
            Action::Create | Action::Delete => entry.depth > 0 || self.workspace.roots().all(|root| root != entry.path),
            _ => true,
        };
        if !applies {
            return None;
        }
        let question = Question {
            context: context.clone(),
            ..Question::new(action, &entry.path.to_string_lossy())
        };
        match self.ask(caller, time, &question) {
            Ok(found) => Some(ActionVerdict {
                verdict: found.verdict,
                causes: match found.refusal {
                    None if found.observed.is_masked => vec![MASKED.into()],
                    None => Vec::new(),
                    Some(refusal) if found.rules.is_empty() => vec![refusal.reason.into()],
                    Some(_) => found.rules,
                },
            }),
            Err(failure) if failure.reason == "is_a_directory" => None,
            Err(failure) => Some(ActionVerdict {
                verdict: Verdict::Deny,
                causes: vec![failure.reason.into()],
            }),
        }
    }
}

/// What a server would know of secrets. It reads the state folder, if there is one, and creates nothing there.
fn secrecy_of(gateway: &Builder, workspace: &Workspace) -> Result<Secrecy, Error> {
    let state = gateway.state_folder().ok();
    let secrecy = Secrecy::new(Secrets {
        detector: gateway.detector()?,
        key: state
            .as_deref()
            .and_then(stored_mask_key)
            .unwrap_or_else(|| MaskKey::new(random())),
    });
    Ok(match state {
        Some(state) => secrecy.with_state(&state, workspace.roots().map(Into::into).collect()),
        None => secrecy,
    })
}

fn authorize_tool(access: &Access, name: &str) -> Outcome<()> {
    access.authorizer.authorize(|checks| checks.tool(name)).map(drop)
}

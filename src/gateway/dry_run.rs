//! A gateway that decides as a server would, but runs no tool and keeps no log.

use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;

use super::Builder;
use crate::audit::{CallRecorder, Decision};
use crate::authz::Authorizer;
use crate::base::caller::Caller;
use crate::base::control::CallControl;
use crate::base::failure::{Code, Error, Failure, Outcome};
use crate::base::limits::Limits;
use crate::policy::lint::ToolNames;
use crate::policy::question::{Explanation, Question};
use crate::policy::{Action, Kind, Policy, Verdict};
use crate::sandbox::Line;
use crate::tools::tool_names;
use crate::workspace::preview::{ENTRY_ACTIONS, Right, Sighting};
use crate::workspace::{Access, Workspace};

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

/// What a server would make of a [`Question`].
pub(crate) struct Judgement {
    pub verdict: Verdict,
    /// The ids of the rules that settled it.
    pub rules: Vec<String>,
    pub refusal: Option<Failure>,
    /// Each decision on the way, in order.
    pub decisions: Vec<Decision>,
    /// Whether something is at the path, if the question got that far.
    pub exists: Option<bool>,
}

impl Builder {
    pub(crate) fn dry_run(self) -> Result<DryRun, Error> {
        self.start_dry_run(true)
    }

    /// The roots need not exist, and nothing in them is looked at.
    pub(crate) fn dry_run_without_files(self) -> Result<DryRun, Error> {
        self.start_dry_run(false)
    }

    fn start_dry_run(self, has_files: bool) -> Result<DryRun, Error> {
        let policy = self.compile_policy()?;
        let open = if has_files { Workspace::open } else { Workspace::imagine };
        let workspace = open(&self.roots, &self.own_paths(policy.sources()))?;
        let working_dir = self
            .commands
            .working_dir
            .or_else(|| workspace.current_folder().filter(|_| has_files));
        Ok(DryRun {
            policy,
            workspace,
            limits: self.limits,
            tools: tool_names(),
            working_dir,
            has_files,
        })
    }
}

impl DryRun {
    /// Returns what `look` found, and the decisions that a server would have recorded.
    pub(crate) fn run<T>(
        &self,
        caller: &Caller,
        time: Timestamp,
        look: impl FnOnce(&Access) -> T,
    ) -> (T, Vec<Decision>) {
        let recorder = CallRecorder::new(None, caller, "", Default::default(), self.policy.digest());
        let authorizer = Authorizer::new(&self.workspace.boundary, &self.policy, caller, time, &recorder);
        let found = look(
            &self
                .workspace
                .access(&authorizer, &CallControl::new(Duration::MAX), &self.limits),
        );
        (found, recorder.decisions().after(0))
    }

    pub(crate) fn outermost_roots(&self) -> impl Iterator<Item = &Path> {
        self.workspace.outermost_roots()
    }

    /// Fails if the question makes no sense, or the disk keeps the answer back.
    pub(crate) fn ask(&self, caller: &Caller, time: Timestamp, question: &Question) -> Outcome<Judgement> {
        let &Question {
            action,
            ref subject,
            ref folder,
            kind,
        } = question;
        let mut exists = None;
        let (outcome, decisions) = self.run(caller, time, |access| match action {
            Action::Call => match self.tools.hint_if_unknown(subject) {
                Some(hint) => {
                    Err(Code::Validation.because("unknown_tool", format!("there is no tool '{subject}': {hint}")))
                }
                None => authorize_tool(access, subject),
            },
            Action::Execute | Action::Connect => {
                authorize_tool(access, COMMAND_TOOL)?;
                let line = Line::parse(subject).for_policy;
                let usual = self.working_dir.as_deref().and_then(Path::to_str);
                let folder = folder.as_deref().or(usual).unwrap_or(".");
                let network = action == Action::Connect;
                if self.has_files {
                    access.command(&line, folder, network).map(drop)
                } else {
                    access.suppose_command(&line, folder, network)
                }
            }
            _ => {
                let outcome = if self.has_files {
                    access.foresee(action, subject, kind, &mut exists)
                } else {
                    access.suppose(action, subject, kind)
                };
                // A rule that refuses the entry too tells more than the lack of a tool does.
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
        let settles =
            |decision: &&Decision| decision.verdict == verdict && (outcome.is_err() || decision.action == action);
        let mut rules: Vec<String> = decisions
            .iter()
            .filter(settles)
            .flat_map(|decision| decision.rules.clone())
            .collect();
        rules.sort();
        rules.dedup();
        Ok(Judgement {
            verdict,
            rules,
            refusal: outcome.err(),
            decisions,
            exists,
        })
    }

    /// A decision on a file does not see the tool, but without one the agent gets nowhere.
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
        let cache = self.policy.decision_cache(caller, time);
        decisions
            .iter()
            .map(|decision| self.policy.explain(&cache, decision.action, decision.resource.clone()))
            .collect()
    }

    /// As [`Access::overview`], with the rights of every entry filled in.
    pub(crate) fn overview(
        &self,
        (caller, time): (&Caller, Timestamp),
        asked: &str,
        deepest: usize,
        mut see: impl FnMut(Sighting),
    ) -> Outcome<()> {
        let resolved = |action, path: &Path| {
            let right = match self.ask(caller, time, &Question::new(action, &path.to_string_lossy())) {
                Ok(Judgement {
                    verdict, refusal: None, ..
                }) => Right {
                    verdict,
                    causes: Vec::new(),
                },
                Ok(Judgement {
                    verdict,
                    refusal: Some(refusal),
                    rules,
                    ..
                }) => Right {
                    verdict,
                    causes: if rules.is_empty() {
                        vec![refusal.reason.into()]
                    } else {
                        rules
                    },
                },
                Err(Failure {
                    reason: "is_a_directory",
                    ..
                }) => return None,
                Err(failure) => Right {
                    verdict: Verdict::Deny,
                    causes: vec![failure.reason.into()],
                },
            };
            Some(right)
        };
        let mut fill_in = |mut sighting: Sighting| {
            let Sighting {
                path,
                kind,
                depth,
                rights,
                ..
            } = &mut sighting;
            let applies = |action: &Action| match action {
                Action::Read | Action::Write => *kind != Kind::Directory,
                Action::Create | Action::Delete => *depth > 0 || self.workspace.roots().all(|root| root != path),
                _ => true,
            };
            let resolve = || ENTRY_ACTIONS.map(|action| resolved(Some(action).filter(applies)?, path));
            rights.get_or_insert_with(resolve);
            see(sighting);
        };
        self.run(caller, time, |access| access.overview(asked, deepest, &mut fill_in))
            .0
    }
}

fn authorize_tool(access: &Access, name: &str) -> Outcome<()> {
    access.authorizer.authorize(|checks| checks.tool(name)).map(drop)
}

//! Asks Cedar, and turns its answer into a verdict that fails closed.

use std::collections::{HashMap, HashSet};
use std::error::Error;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use cedar_policy::{
    AuthorizationError, Authorizer, Context, Decision, Entities, Entity, EntityId, EntityUid, PolicyId, Request,
    Response, RestrictedExpression as Literal,
};
use jiff::Timestamp;
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use super::shortcut::Key;
use super::{Command, Entry, Policy};
use crate::base::caller::Caller;
use crate::base::failure::{Code, Failure};

/// Caps on what is remembered. Past them Cedar is simply asked again.
const MAX_DECISION_CACHES: usize = 256;
const MAX_CLASSES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Action {
    Call,
    List,
    Read,
    Create,
    Write,
    Delete,
    Execute,
    Connect,
}

impl Action {
    /// Only these are ever decided with `context.undoable` false.
    pub(crate) fn can_destroy(self) -> bool {
        matches!(self, Self::Write | Self::Delete)
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Call => "call",
            Self::List => "list",
            Self::Read => "read",
            Self::Create => "create",
            Self::Write => "write",
            Self::Delete => "delete",
            Self::Execute => "execute",
            Self::Connect => "connect",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rule {
    /// The `@id` annotation, else the file and line.
    pub id: String,
    pub reason: Option<String>,
}

impl fmt::Display for Rule {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "Rule '{}'", self.id)?;
        self.reason.iter().try_for_each(|reason| write!(out, ": {reason}"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Verdict {
    Allow,
    /// Denied now, but allowed if a person approves.
    Approval,
    Deny,
}

impl Verdict {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Approval => "approval",
            Self::Deny => "deny",
        }
    }
}

/// A verdict and the rules that brought it about.
#[must_use]
#[derive(Debug, PartialEq)]
pub(crate) struct Ruling {
    pub verdict: Verdict,
    pub rules: Vec<Arc<Rule>>,
    /// A rule failed to evaluate.
    pub errored: bool,
    /// The value of `context.undoable` that it was made under.
    pub undoable: bool,
}

impl Ruling {
    pub(crate) fn allows(&self) -> bool {
        self.verdict == Verdict::Allow
    }

    /// Whether a rule speaks against it, as opposed to no rule speaking for it.
    pub(crate) fn forbids(&self) -> bool {
        !self.allows() && (self.errored || !self.rules.is_empty())
    }

    /// What the agent is told. `subject` is quoted as the agent wrote it.
    pub(crate) fn refusal(&self, action: Action, subject: &str) -> Failure {
        let action = action.name();
        let cite = |rule: &Arc<Rule>| {
            if rule.reason.is_some() {
                rule.to_string()
            } else {
                format!("{rule}.")
            }
        };
        let rules = self.rules.iter().map(cite).collect::<Vec<_>>().join(" ");
        let denied = format!("The policy does not allow {action} on {subject}");
        if self.verdict == Verdict::Approval {
            let message = format!("A person must approve {action} on {subject}. {rules}");
            Code::ApprovalRequired.because("approval_required", message.trim_end())
        } else if self.errored {
            let message = format!("{denied}: a rule failed to evaluate, and the operator must mend it. {rules}");
            Code::PolicyDenied.because("policy_error", message)
        } else if self.rules.is_empty() {
            let message = format!("{denied}: no rule permits it. Ask the operator if you need it.");
            Code::PolicyDenied.because("not_permitted", message)
        } else {
            Code::PolicyDenied.because("forbidden", format!("{denied}. {rules}"))
        }
    }
}

/// The rulings shared by all entries that the policy cannot tell apart, by action.
type Class = [OnceLock<Arc<Ruling>>; 6];

/// Belongs to one judge.
#[derive(Default)]
pub(crate) struct LastObserved(Option<(Key, [Verdict; 2])>);

/// Decides for one caller at one time, and remembers. Made by [`Policy::cache`].
pub(crate) struct DecisionCache {
    /// No other judge has it, so what this one decided can be remembered under it.
    pub id: u64,
    caller: Caller,
    time: Timestamp,
    classes: RwLock<HashMap<Key, Arc<Class>>>,
    tools: RwLock<HashMap<String, Arc<Ruling>>>,
}

impl DecisionCache {
    pub(crate) fn agent(&self) -> &str {
        &self.caller.agent
    }
}

impl Policy {
    pub(crate) fn decision_cache(&self, caller: &Caller, time: Timestamp) -> Arc<DecisionCache> {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let fresh = || {
            let (classes, tools) = Default::default();
            Arc::new(DecisionCache {
                id: MADE.fetch_add(1, Relaxed),
                caller: caller.clone(),
                time,
                classes,
                tools,
            })
        };
        if self.shortcut.reads_clock {
            return fresh();
        }
        let mut decision_caches = self.decision_caches.lock();
        if let Some(known) = decision_caches.get(caller) {
            return Arc::clone(known);
        }
        if decision_caches.len() >= MAX_DECISION_CACHES {
            decision_caches.clear();
        }
        Arc::clone(decision_caches.entry(caller.clone()).or_insert_with(fresh))
    }

    /// As `cache`, for a change that cannot be undone.
    pub(crate) fn cache_without_undo(&self, cache: &DecisionCache) -> Arc<DecisionCache> {
        self.decision_cache(&cache.caller.without_undo(), cache.time)
    }

    pub(crate) fn decide_tool(&self, cache: &DecisionCache, name: &str) -> Arc<Ruling> {
        if let Some(known) = cache.tools.read().get(name) {
            return Arc::clone(known);
        }
        let ruling = Arc::new(self.rule(cache, Action::Call, || Ok(Entity::with_uid(uid("Tool", name)?))));
        cache.tools.write().insert(name.into(), Arc::clone(&ruling));
        ruling
    }

    pub(crate) fn decide_command(&self, cache: &DecisionCache, action: Action, command: &Command) -> Ruling {
        let Command { root, path, line } = command;
        let texts = [
            ("root", root),
            ("path", path),
            ("line", &line.line),
            ("program", &line.program),
            ("first_arg", &line.first_arg),
        ];
        self.rule(cache, action, || {
            let attributes = texts
                .iter()
                .map(|(name, text)| ((*name).to_owned(), Literal::new_string((*text).clone())));
            let attributes = attributes
                .chain([("shell".to_owned(), Literal::new_bool(line.shell))])
                .collect();
            Ok(Entity::new(uid("Command", &line.line)?, attributes, HashSet::new())?)
        })
    }

    /// Classifies `entry` once, and returns what decides each action on it.
    pub(crate) fn decide_entry<'a>(
        &'a self,
        cache: &'a DecisionCache,
        entry: &'a Entry,
    ) -> impl Fn(Action) -> Arc<Ruling> + 'a {
        let key = self.shortcut.key(entry);
        let known = cache.classes.read().get(&key).cloned();
        let class = known.unwrap_or_else(|| {
            let mut classes = cache.classes.write();
            if classes.len() >= MAX_CLASSES {
                classes.clear();
            }
            Arc::clone(classes.entry(key).or_default())
        });
        move |action| {
            let ask = || Arc::new(self.rule(cache, action, || entity(entry)));
            class
                .get(action as usize)
                .map_or_else(ask, |slot| Arc::clone(slot.get_or_init(ask)))
        }
    }

    /// The verdicts on `list` and `read`. Neighbours are mostly alike, so `last` spares looking them up.
    pub(crate) fn observe(&self, cache: &DecisionCache, entry: &Entry, last: &mut LastObserved) -> [Verdict; 2] {
        let key = self.shortcut.key(entry);
        match &last.0 {
            Some((known, verdicts)) if *known == key => *verdicts,
            _ => {
                let decide = self.decide_entry(cache, entry);
                last.0
                    .insert((key, [Action::List, Action::Read].map(|action| decide(action).verdict)))
                    .1
            }
        }
    }

    fn rule(&self, cache: &DecisionCache, action: Action, resource: impl Fn() -> Built<Entity>) -> Ruling {
        let undoable = cache.caller.undoable || !action.can_destroy();
        let ask = |approved| match resource().and_then(|resource| self.ask(cache, action, resource, approved, undoable))
        {
            Ok(response) => self.read(&response, undoable),
            Err(error) => {
                tracing::error!("cannot build a policy request: {error}");
                Ruling {
                    verdict: Verdict::Deny,
                    rules: Vec::new(),
                    errored: true,
                    undoable,
                }
            }
        };
        let ruling = ask(false);
        if ruling.allows() || ruling.errored {
            return ruling;
        }
        match ask(true) {
            approved if approved.allows() => Ruling {
                verdict: Verdict::Approval,
                ..ruling
            },
            // Name the rules that approval would not lift.
            approved => approved,
        }
    }

    fn ask(
        &self,
        cache: &DecisionCache,
        action: Action,
        resource: Entity,
        approved: bool,
        undoable: bool,
    ) -> Built<Response> {
        let caller = &cache.caller;
        let groups: Built<HashSet<_>> = caller.groups.iter().map(|group| uid("Group", group)).collect();
        let agent = Entity::new_no_attrs(uid("Agent", &caller.agent)?, groups?);
        let mut context = vec![
            ("transport".to_owned(), Literal::new_string(caller.transport.into())),
            ("approved".to_owned(), Literal::new_bool(approved)),
            ("undoable".to_owned(), Literal::new_bool(undoable)),
            ("time".to_owned(), Literal::new_datetime(format!("{:.3}", cache.time))),
        ];
        context.extend(
            caller
                .peer
                .map(|ip| ("ip".to_owned(), Literal::new_ip(ip.to_canonical().to_string()))),
        );
        let action = uid("Action", action.name())?;
        let request = Request::new(agent.uid(), action, resource.uid(), Context::from_pairs(context)?, None)?;
        let entities: Entities = self.actions.clone().add_entities([agent, resource], None)?;
        let decide = || Authorizer::new().is_authorized(&request, &self.set, &entities);
        Ok(stacker::maybe_grow(
            EVALUATION_STACK_BYTES,
            2 * EVALUATION_STACK_BYTES,
            decide,
        ))
    }

    fn read(&self, response: &Response, undoable: bool) -> Ruling {
        let diagnostics = response.diagnostics();
        let failed = diagnostics
            .errors()
            .map(|AuthorizationError::PolicyEvaluationError(error)| error.policy_id());
        let mut deciding: Vec<&PolicyId> = failed.collect();
        // Cedar skips a rule that errors, even a forbid. Here that denies.
        let errored = !deciding.is_empty();
        if !errored {
            deciding.extend(diagnostics.reason());
        }
        let mut rules: Vec<_> = deciding
            .into_iter()
            .filter_map(|id| self.rules.get(id).cloned())
            .collect();
        rules.sort_by(|a, b| (&a.id, &a.reason).cmp(&(&b.id, &b.reason)));
        // A copy of a guard says nothing that the guard does not.
        rules.dedup();
        let allowed = response.decision() == Decision::Allow && !errored;
        Ruling {
            verdict: if allowed { Verdict::Allow } else { Verdict::Deny },
            rules,
            errored,
            undoable,
        }
    }
}

/// Enough for the deepest rule that loads. Cedar fails a rule when the stack runs short, and its unoptimised frames
/// are so large that a guard would fail on an ordinary thread.
const EVALUATION_STACK_BYTES: usize = if cfg!(debug_assertions) { 24 << 20 } else { 1 << 20 };

type Built<T> = Result<T, Box<dyn Error>>;

fn uid(kind: &str, id: &str) -> Built<EntityUid> {
    Ok(EntityUid::from_type_name_and_id(kind.parse()?, EntityId::new(id)))
}

fn entity(entry: &Entry) -> Built<Entity> {
    let pair = |(name, value): (&str, &str)| (name.to_owned(), Literal::new_string(value.into()));
    let attributes = Entry::ATTRIBUTES.into_iter().zip(entry.values()).map(pair).collect();
    Ok(Entity::new(
        uid("Entry", entry.absolute())?,
        attributes,
        HashSet::new(),
    )?)
}

#[cfg(test)]
mod tests;

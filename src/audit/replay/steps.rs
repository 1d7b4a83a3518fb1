//! Decides one logged call again: its recorded decisions, and those that its record only implies.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;

use super::call::Call;
use crate::audit::{Change, Decision};
use crate::base::caller::Caller;
use crate::policy::{Action, DecisionCache, Entry, Kind, Policy, Resource, Step, Verdict};

/// A request whose verdict the draft changes.
#[derive(Clone, Serialize)]
pub(crate) struct Difference {
    pub action: Action,
    pub resource: Resource,
    pub logged: Verdict,
    pub logged_rules: Vec<String>,
    pub draft: Verdict,
    pub draft_rules: Vec<String>,
    /// Where the draft withholds a `list` that the request needs, if that is what settles it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needs_list_on: Option<Resource>,
    /// The draft lets a path lead through this folder, but does not let it be listed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub only_passes: bool,
}

pub(super) struct Replay<'a> {
    policy: &'a Policy,
    cache: Arc<DecisionCache>,
    cache_without_undo: Arc<DecisionCache>,
    call: &'a Call,
    recorded: HashSet<(Action, &'a Resource)>,
    first_folder: Option<PathBuf>,
    met_approval: bool,
    /// Entries come folder by folder, so the last answer is mostly the next.
    last_obstacle: Option<((String, PathBuf, bool), Option<Step>)>,
    pub decisions: u64,
    pub differences: Vec<Difference>,
}

impl<'a> Replay<'a> {
    /// `roots` are the server's. Also returns the path of any change that lies in none that is known.
    pub(super) fn of(call: &'a Call, caller: &Caller, policy: &'a Policy, roots: &[String]) -> (Self, Option<&'a str>) {
        let mut replay = Self {
            policy,
            cache: policy.decision_cache(caller, call.started),
            cache_without_undo: policy.decision_cache(&caller.without_undo(), call.started),
            call,
            recorded: call
                .decisions
                .iter()
                .map(|decision| (decision.action, &decision.resource))
                .collect(),
            first_folder: call.first_folder(),
            met_approval: call.met_approval(),
            last_obstacle: None,
            decisions: 0,
            differences: Vec::new(),
        };
        call.decisions.iter().for_each(|decision| replay.recorded(decision));
        let stray = replay.changes(roots);
        (replay, stray)
    }

    fn recorded(&mut self, decision: &Decision) {
        let Decision {
            action,
            resource,
            verdict,
            ..
        } = decision;
        let own = self.policy.step(
            if decision.undoable {
                &self.cache
            } else {
                &self.cache_without_undo
            },
            *action,
            resource,
        );
        let now = own.ruling.verdict;
        let entry = resource.place().filter(|_| matches!(resource, Resource::Entry { .. }));
        let step = match entry {
            Some(_) if !own.ruling.allows() && !own.ruling.forbids() && self.call.was_passing(decision) => {
                self.note(decision, Verdict::Allow, &own);
                return self
                    .differences
                    .last_mut()
                    .into_iter()
                    .for_each(|noted| noted.only_passes = true);
            }
            // The gateway stops at the first refusal, so it may never have asked what else this needs.
            Some(_) if now == *verdict && now != Verdict::Allow => own,
            Some(entry) => {
                // Missing parents are made without it, and any other folder has a `list` of its own on record.
                let needs_list =
                    *action != Action::List && (*action, entry.kind()) != (Action::Create, Kind::Directory);
                let is_walked = *action == Action::Read && !self.recorded.contains(&(Action::List, resource));
                self.with_needs(own, &entry, needs_list, is_walked)
            }
            None => own,
        };
        self.note(decision, step.ruling.verdict, &step);
    }

    /// Each change implies that it was allowed. Those of a tree's copy or move imply a read of each source too.
    fn changes(&mut self, roots: &[String]) -> Option<&'a str> {
        let call = self.call;
        if call.changes.is_empty() {
            return None;
        }
        // The stream's first record names the roots, but it may have been archived.
        let named = call
            .decisions
            .iter()
            .filter_map(|decision| Some(decision.resource.place()?.root().to_owned()));
        let mut roots: Vec<String> = roots
            .iter()
            .map(|root| crate::platform::slashed(root.as_ref()).into())
            .chain(named)
            .collect();
        roots.sort_unstable();
        roots.dedup();
        let entries = |path: &Path, kind| -> Vec<Entry> {
            roots
                .iter()
                .filter(|root| path.starts_with(crate::platform::native(root)))
                .map(|root| Entry::new(root.as_ref(), path, kind))
                .collect()
        };
        // Missing parents come before the tree's top, and have no `list` on record.
        let is_top = |change: &&Change| {
            let is_on_record = |entry: &Entry| {
                [Action::List, change.action]
                    .into_iter()
                    .all(|action| self.recorded.contains(&(action, &entry.into())))
            };
            change.action != Action::Delete && entries(change.path.as_ref(), change.kind).iter().any(is_on_record)
        };
        let tree = self
            .first_folder
            .clone()
            .and_then(|source| Some((source, &call.changes.iter().find(is_top)?.path)));
        let mut stray = None;
        for change in &call.changes {
            let path = Path::new(&change.path);
            let kind = change.kind;
            let source = tree
                .as_ref()
                .and_then(|(source, target)| Some(source.join(path.strip_prefix(target).ok()?)));
            if let Some(source) = source.filter(|_| change.action != Action::Delete) {
                let action = if kind == Kind::Directory {
                    Action::List
                } else {
                    Action::Read
                };
                entries(&source, kind)
                    .iter()
                    .for_each(|entry| self.implied(action, entry));
            }
            let changed = entries(path, kind);
            stray = stray.or(changed.is_empty().then_some(change.path.as_str()));
            changed.iter().for_each(|entry| self.implied(change.action, entry));
        }
        stray
    }

    fn implied(&mut self, action: Action, entry: &Entry) {
        let decision = Decision {
            action,
            resource: entry.into(),
            verdict: Verdict::Allow,
            rules: Vec::new(),
            undoable: true,
        };
        if !self.recorded.contains(&(action, &decision.resource)) {
            let own = self.policy.step(&self.cache, action, &decision.resource);
            let step = self.with_needs(own, entry, action != Action::List, false);
            let verdict = if self.is_excused(&step) {
                Verdict::Allow
            } else {
                step.ruling.verdict
            };
            self.note(&decision, verdict, &step);
        }
    }

    /// A walk needs `list` on each folder that it enters. Any other path needs only that none is forbidden.
    fn with_needs(&mut self, own: Step, entry: &Entry, needs_list: bool, is_walked: bool) -> Step {
        let listed = needs_list.then(|| self.policy.step(&self.cache, Action::List, &entry.into()));
        let place = (entry.root().to_owned(), entry.location().with_file_name(""), is_walked);
        if self.last_obstacle.as_ref().is_none_or(|(last, _)| *last != place) {
            let start = self.first_folder.as_ref().filter(|_| is_walked);
            let obstacle = self.policy.obstacle(&self.cache, entry, |folder, ruling| {
                ruling.forbids()
                    || (!ruling.allows() && start.is_some_and(|start| folder.location().starts_with(start)))
            });
            self.last_obstacle = Some((place, obstacle));
        }
        let obstacle = self.last_obstacle.as_ref().and_then(|(_, obstacle)| obstacle.clone());
        let needs = [listed, obstacle].map(|need| need.filter(|need| !self.is_excused(need)));
        needs.into_iter().fold(own, Step::or_stricter)
    }

    fn is_excused(&self, step: &Step) -> bool {
        self.met_approval && step.ruling.verdict == Verdict::Approval
    }

    fn note(&mut self, logged: &Decision, draft: Verdict, step: &Step) {
        self.decisions += 1;
        if draft != logged.verdict {
            let is_own = (step.action, &step.resource) == (logged.action, &logged.resource);
            self.differences.push(Difference {
                action: logged.action,
                resource: logged.resource.clone(),
                logged: logged.verdict,
                logged_rules: logged.rules.clone(),
                draft,
                draft_rules: step.ruling.rules.iter().map(|rule| rule.id.clone()).collect(),
                needs_list_on: (!is_own).then(|| step.resource.clone()),
                only_passes: false,
            });
        }
    }
}

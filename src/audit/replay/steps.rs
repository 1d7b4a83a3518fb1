//! Decides one logged call again: its recorded decisions, and those that its record only implies.
//! This module does no I/O.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use super::contents::Contents;
use crate::audit::record::{Call, Change, Decision};
use crate::base::caller::Caller;
use crate::base::spelling::unspell;
use crate::policy::{Action, Connection, DecisionCache, DecisionContext, Entry, Kind, Policy, Resource, Step, Verdict};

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
    /// The value of `resource.secret` that the draft's verdict rests on, if the record does not have it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub presumed_secret: Option<bool>,
    /// The draft's verdict rests on `resource.inert`, which the record does not have.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub presumed_not_inert: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub for_command: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connection: Option<Arc<Connection>>,
}

pub(super) struct Replay<'a> {
    policy: &'a Policy,
    cache: Arc<DecisionCache>,
    call: &'a Call<'a>,
    /// The action and the place of each recorded decision on an entry.
    recorded: HashSet<(Action, (&'a str, &'a str, Kind))>,
    pub contents: Contents<'a>,
    first_folder: Option<PathBuf>,
    involved_approval: bool,
    /// Caches the last result, because consecutive entries are mostly in the same folder.
    last_obstacle: Option<((String, PathBuf, bool), Option<Step>)>,
    pub decisions: u64,
    pub differences: Vec<Difference>,
    /// The first changed path that lies in no known root.
    pub outside_roots: Option<&'a str>,
}

impl<'a> Replay<'a> {
    /// `roots` are the server's.
    pub(super) fn of(
        call: &'a Call<'a>,
        caller: &Caller,
        started: Timestamp,
        policy: &'a Policy,
        roots: &[String],
    ) -> Self {
        let mut replay = Self {
            policy,
            cache: policy.decision_cache(caller, started),
            call,
            recorded: call
                .decisions
                .iter()
                .filter_map(|decision| Some((decision.action, decision.resource.place()?)))
                .collect(),
            contents: Contents::of(call),
            first_folder: call.first_folder(),
            involved_approval: call.involved_approval(),
            last_obstacle: None,
            decisions: 0,
            differences: Vec::new(),
            outside_roots: None,
        };
        for decision in call.decisions.iter() {
            replay.recorded(decision);
        }
        replay.connections();
        replay.reads_and_changes(roots);
        replay
    }

    fn recorded(&mut self, decision: &Decision) {
        let Decision { action, resource, .. } = decision;
        let cache = match decision.context() {
            context if context == DecisionContext::USUAL => Arc::clone(&self.cache),
            context => self.policy.cache_in_context(&self.cache, context),
        };
        let mut own = self.policy.step(&cache, *action, resource);
        if !decision.by_content {
            own = self.with_content(&cache, own);
        }
        let entry = resource.entry().filter(|_| matches!(resource, Resource::Entry { .. }));
        let step = match entry {
            Some(_) if !own.ruling.allows() && !own.ruling.forbids() && self.call.was_on_the_way(decision) => {
                self.compare(decision, Verdict::Allow, &own);
                if let Some(difference) = self.differences.last_mut() {
                    difference.only_passes = true;
                }
                return;
            }
            // The gateway stops at the first refusal, so it may never have asked what else this needs.
            Some(_) if own.ruling.verdict == decision.verdict && !own.ruling.allows() => own,
            Some(entry) => {
                // Missing parents are made without it, and any other folder has its own recorded `list`.
                let needs_list =
                    *action != Action::List && (*action, entry.kind()) != (Action::Create, Kind::Directory);
                let is_walked = *action == Action::Read && !self.is_recorded(Action::List, &entry);
                self.with_prerequisites(own, &entry, needs_list, is_walked)
            }
            None => own,
        };
        self.compare(decision, step.ruling.verdict, &step);
    }

    /// Each was a `connect` on the call's command. A denial that no rule made would be the same under any draft.
    fn connections(&mut self) {
        let call = self.call;
        let commands = call
            .decisions
            .iter()
            .filter(|decision| decision.action == Action::Execute);
        for traffic in call
            .network
            .iter()
            .filter(|traffic| !traffic.is_general() && !traffic.is_denied_without_rule())
        {
            let cache = self.policy.cache_for_connection(&self.cache, &traffic.connection);
            let steps = commands
                .clone()
                .map(|command| (command, self.policy.step(&cache, Action::Connect, &command.resource)));
            if let Some((command, step)) = steps.max_by_key(|(_, step)| step.ruling.verdict) {
                let logged = Decision {
                    action: Action::Connect,
                    verdict: traffic.verdict,
                    rules: traffic.rules.clone(),
                    connection: Some(traffic.connection.clone().into()),
                    ..command.clone()
                };
                self.compare(&logged, step.ruling.verdict, &step);
            }
        }
    }

    /// Each change, and each read of a command, implies that it was allowed.
    /// Those of a tree's copy or move imply a read of each source too.
    fn reads_and_changes(&mut self, roots: &[String]) {
        let call = self.call;
        let reads = call.reads.as_ref().map_or(&[][..], |reads| &reads.paths);
        if call.changes.is_empty() && reads.is_empty() {
            return;
        }
        // The stream's first record names the roots, but it may have been archived.
        let named = call
            .decisions
            .iter()
            .filter_map(|decision| Some(decision.resource.entry()?.root().to_owned()));
        let roots: BTreeSet<String> = roots
            .iter()
            .map(|root| crate::platform::slashed(&unspell(root)).into())
            .chain(named)
            .collect();
        let entries = |path: &Path, kind| -> Vec<Entry> {
            roots
                .iter()
                .filter(|root| path.starts_with(crate::platform::native(root)))
                .map(|root| Entry::from_spelled(root, path, kind))
                .collect()
        };
        for entry in reads.iter().flat_map(|path| entries(path.as_ref(), Kind::File)) {
            self.implied(Action::Read, &entry);
        }
        // Missing parents come before the tree's top, and have no recorded `list`.
        let is_top = |change: &&Change| {
            let is_recorded = |entry: &Entry| {
                [Action::List, change.action]
                    .into_iter()
                    .all(|action| self.is_recorded(action, entry))
            };
            change.action != Action::Delete && entries(change.path.as_ref(), change.kind).iter().any(is_recorded)
        };
        let tree = self
            .first_folder
            .clone()
            .and_then(|source| Some((source, &call.changes.iter().find(is_top)?.path)));
        for change in call.changes.iter() {
            let path = Path::new(&change.path);
            let source = tree
                .as_ref()
                .and_then(|(source, target)| Some(source.join(path.strip_prefix(target).ok()?)));
            if let Some(source) = source.filter(|_| change.action != Action::Delete) {
                let action = if change.kind == Kind::Directory {
                    Action::List
                } else {
                    Action::Read
                };
                for entry in entries(&source, change.kind) {
                    self.implied(action, &entry);
                }
            }
            let changed = entries(path, change.kind);
            if changed.is_empty() {
                self.outside_roots.get_or_insert(&change.path);
            }
            for entry in changed {
                self.implied(change.action, &entry);
            }
        }
    }

    fn implied(&mut self, action: Action, entry: &Entry) {
        let decision = Decision {
            action,
            resource: entry.into(),
            verdict: Verdict::Allow,
            rules: Vec::new(),
            undoable: true,
            for_command: false,
            by_content: false,
            connection: None,
            standing: None,
        };
        if !self.is_recorded(action, entry) {
            let own = self.unrecorded_step(action, entry);
            let step = self.with_prerequisites(own, entry, action != Action::List, false);
            let verdict = if self.is_excused(&step) {
                Verdict::Allow
            } else {
                step.ruling.verdict
            };
            self.compare(&decision, verdict, &step);
        }
    }

    fn is_recorded(&self, action: Action, entry: &Entry) -> bool {
        self.recorded
            .contains(&(action, (entry.root(), entry.path(), entry.kind())))
    }

    fn unrecorded_step(&mut self, action: Action, entry: &Entry) -> Step {
        let cache = Arc::clone(&self.cache);
        self.with_content(&cache, self.policy.step(&cache, action, &entry.into()))
    }

    /// Decides `step` again if its verdict depends on the file's content, which it was decided without.
    fn with_content(&mut self, cache: &DecisionCache, step: Step) -> Step {
        if !step.ruling.by_content {
            return step;
        }
        let Some(file) = step.resource.entry() else { return step };
        let is_secret = self.contents.is_secret(&file);
        self.policy
            .step(cache, step.action, &(&file.with_secret(is_secret)).into())
    }

    /// A walk needs `list` on each folder that it enters. Any other path needs only that none is forbidden.
    fn with_prerequisites(&mut self, own: Step, entry: &Entry, needs_list: bool, is_walked: bool) -> Step {
        let listed = needs_list.then(|| self.unrecorded_step(Action::List, entry));
        let place = (entry.root().to_owned(), entry.location().with_file_name(""), is_walked);
        if self.last_obstacle.as_ref().is_none_or(|(last, _)| *last != place) {
            let start = self.first_folder.as_ref().filter(|_| is_walked);
            let obstacle = self.policy.blocking_folder(&self.cache, entry, |folder, ruling| {
                ruling.forbids()
                    || (!ruling.allows() && start.is_some_and(|start| folder.location().starts_with(start)))
            });
            self.last_obstacle = Some((place, obstacle));
        }
        let obstacle = self.last_obstacle.as_ref().and_then(|(_, obstacle)| obstacle.clone());
        [listed, obstacle]
            .into_iter()
            .map(|need| need.filter(|need| !self.is_excused(need)))
            .fold(own, Step::or_stricter)
    }

    /// A step that needs approval is no difference if the logged call involved one.
    fn is_excused(&self, step: &Step) -> bool {
        self.involved_approval && step.ruling.verdict == Verdict::Approval
    }

    fn compare(&mut self, logged: &Decision, draft: Verdict, step: &Step) {
        self.decisions += 1;
        let presumed_not_inert = self.contents.presumes_not_inert(step);
        if draft != logged.verdict {
            let is_presumed = |file: &Entry| step.ruling.by_content && self.contents.presumed.contains(file.location());
            self.differences.push(Difference {
                action: logged.action,
                resource: logged.resource.clone(),
                logged: logged.verdict,
                logged_rules: logged.rules.clone(),
                draft,
                draft_rules: step.ruling.rules.iter().map(|rule| rule.id.clone()).collect(),
                needs_list_on: (step.action != logged.action || !step.resource.is_same_as(&logged.resource))
                    .then(|| step.resource.clone()),
                only_passes: false,
                presumed_secret: step.resource.entry().filter(is_presumed).map(|file| file.is_secret()),
                presumed_not_inert,
                for_command: logged.for_command,
                connection: logged.connection.clone(),
            });
        }
    }
}

//! A loaded policy: its rules, its digests and its callers' caches. `load` builds it, and `decide` evaluates it.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use cedar_policy::{Effect, Entities, PolicyId, PolicySet};
use clap::ValueEnum;
use jiff::Timestamp;
use parking_lot::Mutex;

use super::classifier::Classifier;
use super::parsed::ParsedRule;
use super::{Action, Connection, DecisionCache, DecisionContext, Rule, Source};
use crate::base::caller::Caller;
use crate::base::digest::sha256;
use crate::base::failure::Error;

/// When this many callers have a cache, all the caches are dropped.
const MAX_DECISION_CACHES: usize = 256;

/// A validated set of rules.
pub(crate) struct Policy {
    sources: Vec<Source>,
    pub(super) rules: Vec<ParsedRule>,
    /// The same rules as Cedar evaluates them. The id of each is its index in `rules`.
    pub(super) set: PolicySet,
    set_before_requests: OnceLock<Option<PolicySet>>,
    /// The schema's actions and their groups, which every request needs.
    pub(super) actions: Entities,
    pub(super) classifier: Classifier,
    /// The actions that a rule on `resource.secret` could apply to.
    pub(super) actions_by_content: Vec<Action>,
    /// The same for `resource.inert`.
    pub(super) actions_by_change: Vec<Action>,
    /// The operator's rules on `connect` read both a command's words and the context of one connection.
    pub ties_hosts_to_programs: bool,
    digest: String,
    rules_digest: OnceLock<String>,
    /// Each caller has one cache for each context that it has needed.
    decision_caches: Mutex<HashMap<Caller, Vec<Arc<DecisionCache>>>>,
}

impl Policy {
    pub(super) fn new(sources: Vec<Source>, rules: Vec<ParsedRule>) -> Result<Self, Box<dyn std::error::Error>> {
        let numbered = rules
            .iter()
            .enumerate()
            .map(|(index, rule)| rule.cedar.new_id(PolicyId::new(index.to_string())));
        let set = PolicySet::from_policies(numbered)?;
        let texts: Vec<&str> = sources.iter().map(|source| source.text.as_str()).collect();
        let actions_reading = |attribute, may_be_true: fn(Action) -> bool| {
            let readers: Vec<&ParsedRule> = rules.iter().filter(|rule| rule.reads(attribute)).collect();
            let mut actions = Action::value_variants().to_vec();
            actions.retain(|action| may_be_true(*action) && readers.iter().any(|rule| rule.covers(*action)));
            actions
        };
        let on_connect = || {
            rules
                .iter()
                .filter(|rule| !rule.source.holds_guards() && rule.covers(Action::Connect))
        };
        let reads_words = |rule: &ParsedRule| {
            rule.mentions(&["line", "shell", "program", "first_arg"]) || !rule.entity_ids("Command").is_empty()
        };
        Ok(Self {
            ties_hosts_to_programs: on_connect().any(reads_words)
                && on_connect().any(|rule| rule.mentions(&Connection::ATTRIBUTES)),
            actions_by_content: actions_reading("secret", Action::may_be_on_secret),
            actions_by_change: actions_reading("inert", Action::is_change),
            digest: sha256(texts.join("\n")),
            classifier: Classifier::new(&set),
            sources,
            rules,
            set,
            set_before_requests: OnceLock::new(),
            actions: Action::entities()?,
            rules_digest: OnceLock::new(),
            decision_caches: Mutex::default(),
        })
    }

    pub(crate) fn sources(&self) -> &[Source] {
        &self.sources
    }

    pub(crate) fn source_names(&self) -> Vec<&str> {
        Source::names(&self.sources)
    }

    /// The rules that decide in `context`. When a command asks for a credential, its requests are not known yet. So a
    /// rule on `method` or `url_path` is taken at its most lenient, and each request is decided in full when it comes.
    pub(super) fn set_for(&self, context: &DecisionContext) -> &PolicySet {
        let lenient = |(index, rule): (usize, &ParsedRule)| {
            let cedar = match rule.cedar.effect() {
                _ if !rule.mentions(&["method", "url_path"]) => rule.cedar.clone(),
                Effect::Permit => rule.without_conditions()?,
                Effect::Forbid => return None,
            };
            Some(cedar.new_id(PolicyId::new(index.to_string())))
        };
        let build = || PolicySet::from_policies(self.rules.iter().enumerate().filter_map(lenient)).ok();
        let is_before = context.connection.as_deref().is_some_and(Connection::precedes_requests);
        let before = is_before.then(|| self.set_before_requests.get_or_init(build).as_ref());
        before.flatten().unwrap_or(&self.set)
    }

    /// The rule that has this id in `set`.
    pub(super) fn rule_with_id(&self, id: &PolicyId) -> Option<&ParsedRule> {
        self.rules.get(AsRef::<str>::as_ref(id).parse::<usize>().ok()?)
    }

    /// The rule that a ruling of this policy cites.
    pub(super) fn cited_rule(&self, label: &Arc<Rule>) -> Option<&ParsedRule> {
        self.rules.iter().find(|rule| Arc::ptr_eq(&rule.label, label))
    }

    pub(super) fn has_permit(&self) -> bool {
        self.set.policies().any(|rule| rule.effect() == Effect::Permit)
    }

    /// Whether the scope of any `forbid` covers `action`, whatever its conditions.
    pub(crate) fn has_forbid_for(&self, action: Action) -> bool {
        self.rules
            .iter()
            .any(|rule| rule.cedar.effect() == Effect::Forbid && rule.covers(action))
    }

    /// Fails if the policy has no `permit`, since a server with it could allow nothing.
    pub(crate) fn require_any_permit(self) -> Result<Self, Error> {
        if self.has_permit() {
            Ok(self)
        } else {
            Err(Error::new(
                "the policy has no permit, so it would allow nothing. To allow ordinary work beside your rules, \
                 add --policy builtin:default.",
            ))
        }
    }

    /// The digest of the sources' text.
    pub(crate) fn digest(&self) -> &str {
        &self.digest
    }

    /// A digest of the rules alone. Comments, spacing and order do not change it.
    pub(crate) fn rules_digest(&self) -> &str {
        self.rules_digest.get_or_init(|| {
            let mut rules: Vec<&str> = self.rules.iter().map(ParsedRule::normal_form).collect();
            rules.sort();
            sha256(rules.join("\n"))
        })
    }

    /// Whether it adds a `forbid` to `earlier`, or drops a `permit`, that could apply to one of `actions`.
    pub(crate) fn may_be_stricter_than(&self, earlier: &Self, actions: &[Action]) -> bool {
        self.has_rule_missing_from(earlier, Effect::Forbid, actions)
            || earlier.has_rule_missing_from(self, Effect::Permit, actions)
    }

    fn has_rule_missing_from(&self, other: &Self, effect: Effect, actions: &[Action]) -> bool {
        self.rules
            .iter()
            .filter(|rule| rule.cedar.effect() == effect && actions.iter().any(|action| rule.covers(*action)))
            .any(|rule| {
                other
                    .rules
                    .iter()
                    .all(|theirs| theirs.normal_form() != rule.normal_form())
            })
    }

    /// The cache to decide a call with. A caller's calls share one, unless a rule reads `context.time`.
    pub(crate) fn decision_cache(&self, caller: &Caller, time: Timestamp) -> Arc<DecisionCache> {
        self.cache_for(caller, time, DecisionContext::USUAL)
    }

    /// The cache for the same caller and time as `cache`, in `context`.
    pub(crate) fn cache_in_context(&self, cache: &DecisionCache, context: DecisionContext) -> Arc<DecisionCache> {
        self.cache_for(&cache.caller, cache.time, context)
    }

    /// The same as `cache`, with `context.undoable` false.
    pub(crate) fn cache_without_undo(&self, cache: &DecisionCache) -> Arc<DecisionCache> {
        let context = DecisionContext {
            undoable: false,
            ..cache.context.clone()
        };
        self.cache_in_context(cache, context)
    }

    /// The same as `cache`, with `context.for_command` true for each `read`.
    pub(crate) fn cache_for_command(&self, cache: &DecisionCache) -> Arc<DecisionCache> {
        let context = DecisionContext {
            for_command: true,
            ..cache.context.clone()
        };
        self.cache_in_context(cache, context)
    }

    /// The same as `cache`, for a `connect` to one host.
    pub(crate) fn cache_for_connection(&self, cache: &DecisionCache, connection: &Connection) -> Arc<DecisionCache> {
        let context = DecisionContext {
            connection: Some(connection.clone().into()),
            ..cache.context.clone()
        };
        self.cache_in_context(cache, context)
    }

    pub(crate) fn cache_for(&self, caller: &Caller, time: Timestamp, context: DecisionContext) -> Arc<DecisionCache> {
        // There is no end to the connections that an agent can try.
        if self.classifier.reads_clock || context.connection.is_some() {
            return DecisionCache::new(caller, time, context);
        }
        let mut caches = self.decision_caches.lock();
        if let Some(cache) = caches
            .get(caller)
            .into_iter()
            .flatten()
            .find(|cache| cache.context == context)
        {
            return Arc::clone(cache);
        }
        if caches.len() >= MAX_DECISION_CACHES {
            caches.clear();
        }
        let cache = DecisionCache::new(caller, time, context);
        caches.entry(caller.clone()).or_default().push(Arc::clone(&cache));
        cache
    }
}

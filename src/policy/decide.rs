//! Builds Cedar requests, and turns Cedar's answers into rulings. Any error denies the request.

use std::collections::HashSet;
use std::error::Error;
use std::sync::Arc;

use cedar_policy::{
    AuthorizationError, Authorizer, Context, Decision, Entities, Entity, EntityId, EntityUid, PolicyId, Request,
    Response, RestrictedExpression as Literal,
};

use super::cache::ClassRulings;
use super::ruling::Rulings;
use super::{
    Action, Command, Connection, DecisionCache, DecisionContext, Entry, Kind, LastObserved, Policy, Resource, Ruling,
    Verdict,
};

/// Enough for the deepest rule that loads. Cedar fails a rule when the stack runs short, and in a debug build its
/// frames are so large that a built-in guard would fail on an ordinary thread.
pub(super) const EVALUATION_STACK_BYTES: usize = if cfg!(debug_assertions) { 24 << 20 } else { 1 << 20 };

pub(super) type CedarResult<T> = Result<T, Box<dyn Error>>;

/// An entry that has been classified, so that each action on it costs only a look-up.
pub(crate) struct ClassifiedEntry<'a> {
    policy: &'a Policy,
    cache: &'a DecisionCache,
    entry: &'a Entry,
    class: Arc<ClassRulings>,
}

impl ClassifiedEntry<'_> {
    /// The rulings for all values of `secret` and `inert`. The entry's own values play no part.
    #[expect(clippy::indexing_slicing, reason = "a class has a slot for each action")]
    pub(crate) fn rulings(&self, action: Action) -> &Rulings {
        self.class[action as usize].get_or_init(|| {
            let Self { policy, entry, .. } = *self;
            let may_differ = |actions: &[Action]| entry.kind() == Kind::File && actions.contains(&action);
            Rulings::new(
                may_differ(&policy.actions_by_content),
                may_differ(&policy.actions_by_change),
                |is_secret, is_inert| {
                    policy.decide_uncached(self.cache, action, || entry_entity(entry, is_secret, is_inert))
                },
            )
        })
    }
}

impl Policy {
    pub(crate) fn decide(&self, cache: &DecisionCache, action: Action, resource: &Resource) -> Arc<Ruling> {
        match resource {
            Resource::Tool { name } => self.decide_tool(cache, name),
            Resource::Command(command) => Arc::new(self.decide_command(cache, action, command)),
            Resource::Entry {
                root,
                path,
                kind,
                secret,
                inert,
            } => {
                let entry = Entry::in_root(root, path, *kind)
                    .with_secret(*secret)
                    .with_inert(*inert);
                self.decide_entry(cache, &entry)(action)
            }
        }
    }

    pub(crate) fn decide_tool(&self, cache: &DecisionCache, name: &str) -> Arc<Ruling> {
        cache.tool_ruling(name, || {
            self.decide_uncached(cache, Action::Call, || Ok(Entity::with_uid(uid("Tool", name)?)))
        })
    }

    pub(crate) fn decide_command(&self, cache: &DecisionCache, action: Action, command: &Command) -> Ruling {
        self.decide_uncached(cache, action, || command_entity(command))
    }

    pub(crate) fn classify<'a>(&'a self, cache: &'a DecisionCache, entry: &'a Entry) -> ClassifiedEntry<'a> {
        ClassifiedEntry {
            policy: self,
            cache,
            entry,
            class: cache.class_rulings(self.classifier.classify(entry)),
        }
    }

    /// Classifies `entry` once, and returns a function that decides any action on it, as it is.
    pub(crate) fn decide_entry<'a>(
        &'a self,
        cache: &'a DecisionCache,
        entry: &'a Entry,
    ) -> impl Fn(Action) -> Arc<Ruling> + 'a {
        let classified = self.classify(cache, entry);
        move |action| Arc::clone(classified.rulings(action).given(entry))
    }

    /// The verdicts on `list` and `read`, for a walk, each `None` if it depends on the file's content. Neighbouring
    /// entries are mostly of one class, and `last` then saves the look-up in `cache`.
    pub(crate) fn observe(
        &self,
        cache: &DecisionCache,
        entry: &Entry,
        last: &mut LastObserved,
    ) -> [Option<Verdict>; 2] {
        let class = self.classifier.classify(entry);
        match &last.0 {
            Some((last_class, verdicts)) if *last_class == class => *verdicts,
            _ => {
                let classified = self.classify(cache, entry);
                let verdicts = [Action::List, Action::Read].map(|action| classified.rulings(action).verdict());
                last.0 = Some((class, verdicts));
                verdicts
            }
        }
    }

    /// Asks Cedar with `context.approved` false. If that is denied, it asks again with the value true, to learn
    /// whether an approval would allow the request.
    fn decide_uncached(
        &self,
        cache: &DecisionCache,
        action: Action,
        resource: impl Fn() -> CedarResult<Entity>,
    ) -> Ruling {
        let context = cache.context.for_action(action);
        let ask =
            |approved| match resource().and_then(|entity| self.evaluate(cache, action, entity, approved, &context)) {
                Ok(response) => self.ruling_from(&response, context.clone()),
                Err(error) => {
                    tracing::error!("cannot build a policy request: {error}");
                    Ruling {
                        verdict: Verdict::Deny,
                        rules: Vec::new(),
                        errored: true,
                        once: false,
                        context: context.clone(),
                        by_content: false,
                        by_change: false,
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
                once: ruling.once || approved.once,
                ..ruling
            },
            // This ruling names only the rules that an approval would not lift.
            denied => denied,
        }
    }

    fn evaluate(
        &self,
        cache: &DecisionCache,
        action: Action,
        resource: Entity,
        approved: bool,
        context: &DecisionContext,
    ) -> CedarResult<Response> {
        let (request, entities) = self.request(cache, action, resource, approved, context)?;
        Ok(stacker::maybe_grow(
            EVALUATION_STACK_BYTES,
            2 * EVALUATION_STACK_BYTES,
            || Authorizer::new().is_authorized(&request, self.set_for(context), &entities),
        ))
    }

    pub(super) fn request(
        &self,
        cache: &DecisionCache,
        action: Action,
        resource: Entity,
        approved: bool,
        DecisionContext {
            undoable,
            for_command,
            connection,
        }: &DecisionContext,
    ) -> CedarResult<(Request, Entities)> {
        let caller = &cache.caller;
        let groups: CedarResult<HashSet<_>> = caller.groups.iter().map(|group| uid("Group", group)).collect();
        let agent = Entity::new_no_attrs(uid("Agent", &caller.agent)?, groups?);
        let mut context = vec![
            string_attribute("transport", caller.transport),
            ("approved".into(), Literal::new_bool(approved)),
            ("undoable".into(), Literal::new_bool(*undoable)),
            ("for_command".into(), Literal::new_bool(*for_command)),
            (
                "publish".into(),
                Literal::new_bool(connection.as_ref().is_some_and(|to| to.publish)),
            ),
            ("time".into(), Literal::new_datetime(format!("{:.3}", cache.time))),
        ];
        context.extend(connection.as_deref().into_iter().flat_map(connection_attributes));
        if let Some(ip) = caller.peer {
            context.push(("ip".into(), Literal::new_ip(ip.to_canonical().to_string())));
        }
        let action = uid("Action", action.name())?;
        let request = Request::new(agent.uid(), action, resource.uid(), Context::from_pairs(context)?, None)?;
        let entities = self.actions.clone().add_entities([agent, resource], None)?;
        Ok((request, entities))
    }

    fn ruling_from(&self, response: &Response, context: DecisionContext) -> Ruling {
        let failed: Vec<&PolicyId> = response
            .diagnostics()
            .errors()
            .map(|AuthorizationError::PolicyEvaluationError(error)| error.policy_id())
            .collect();
        // Cedar skips a rule that fails to evaluate, even a forbid. Here such a rule denies the request.
        let errored = !failed.is_empty();
        let deciding = if errored {
            failed
        } else {
            response.diagnostics().reason().collect()
        };
        let deciding = Vec::from_iter(deciding.into_iter().filter_map(|id| self.rule_with_id(id)));
        let mut rules = Vec::from_iter(deciding.iter().map(|rule| Arc::clone(&rule.label)));
        rules.sort_by(|a, b| (&a.id, &a.reason).cmp(&(&b.id, &b.reason)));
        // A policy may hold a copy of a built-in guard. The two are cited once.
        rules.dedup();
        Ruling {
            verdict: match response.decision() {
                Decision::Allow if !errored => Verdict::Allow,
                _ => Verdict::Deny,
            },
            rules,
            errored,
            // Each forbid must be lifted, but one permit is enough.
            once: match response.decision() {
                Decision::Allow => deciding.iter().all(|rule| rule.is_once()),
                Decision::Deny => deciding.iter().any(|rule| rule.is_once()),
            },
            context,
            by_content: false,
            by_change: false,
        }
    }
}

pub(super) fn uid(entity_type: &str, id: &str) -> CedarResult<EntityUid> {
    Ok(EntityUid::from_type_name_and_id(
        entity_type.parse()?,
        EntityId::new(id),
    ))
}

fn string_attribute(name: &str, value: &str) -> (String, Literal) {
    (name.into(), Literal::new_string(value.into()))
}

fn connection_attributes(connection: &Connection) -> impl Iterator<Item = (String, Literal)> {
    let texts = [
        ("host", Some(&connection.host)),
        ("credential", connection.credential.as_ref()),
        ("method", connection.method.as_ref()),
        ("url_path", connection.url_path.as_ref()),
    ];
    let texts = texts
        .into_iter()
        .filter_map(|(name, text)| Some(string_attribute(name, text?)));
    texts.chain([
        ("port".into(), Literal::new_long(connection.port.into())),
        ("private".into(), Literal::new_bool(connection.private)),
    ])
}

fn entry_entity(entry: &Entry, is_secret: bool, is_inert: bool) -> CedarResult<Entity> {
    let attributes = entry.attributes().map(|(name, value)| string_attribute(name, value));
    Ok(Entity::new(
        uid("Entry", entry.absolute())?,
        attributes
            .chain([
                ("secret".into(), Literal::new_bool(is_secret)),
                ("inert".into(), Literal::new_bool(is_inert)),
            ])
            .collect(),
        HashSet::new(),
    )?)
}

fn command_entity(Command { root, path, line }: &Command) -> CedarResult<Entity> {
    let attributes = [
        string_attribute("root", root),
        string_attribute("path", path),
        string_attribute("line", &line.line),
        string_attribute("program", &line.program),
        string_attribute("first_arg", &line.first_arg),
        ("shell".into(), Literal::new_bool(line.shell)),
    ];
    Ok(Entity::new(
        uid("Command", &line.line)?,
        attributes.into(),
        HashSet::new(),
    )?)
}

#[cfg(test)]
mod tests;

//! Turns rules into a circuit, by way of Cedar's symbolic compiler, and gives it the gateway's verdicts.

#![expect(
    clippy::indexing_slicing,
    reason = "indexing a JSON value by name gives null, not a panic"
)]

use std::collections::HashMap;

use cedar_policy::{Effect, RequestEnv, Schema};
use cedar_policy_symcc::term::{Term, TermVar};
use cedar_policy_symcc::term_type::TermType;
use cedar_policy_symcc::{
    CompiledPolicy, CompiledSchema, SymEnv, WellFormedAsserts, never_errors_asserts, never_matches_asserts,
    term_factory as terms,
};
use serde_json::Value;

use super::circuit::{Bit, Circuit};
use super::translate::{FOLDER_ABOVE, Translator};
use crate::base::failure::Error;
use crate::policy::{Action, Policy, Verdict, load};

/// Which entity a rule's `resource` stands for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Place {
    Own,
    /// Some folder between the root and the resource.
    Above,
}

/// A [`crate::policy::Ruling`] on every request at once.
pub(super) struct Ruling {
    allows: Bit,
    allows_or_asks: Bit,
    pub forbids: Bit,
}

impl Ruling {
    /// Whether the verdict is `level` or better.
    pub(super) fn reaches(&self, level: Verdict) -> Bit {
        match level {
            Verdict::Allow => self.allows,
            Verdict::Approval => self.allows_or_asks,
            Verdict::Deny => Bit::TRUE,
        }
    }
}

/// What Cedar makes of a request, with `context.approved` fixed.
struct Response {
    allows: Bit,
    errors: Bit,
    forbid_fires: Bit,
}

type Request = (Action, Place, bool);

pub(super) struct Encoder {
    pub circuit: Circuit,
    schema: CompiledSchema,
    /// The caller and the context, which are the same whatever the action.
    pub symbols: SymEnv,
    /// Whether a rule matches and whether it errors, by its text, which both policies mostly share.
    rules: HashMap<(String, Request), (Bit, Bit)>,
}

type Failed = Box<dyn std::error::Error>;

fn broken(error: Failed) -> Error {
    Error::new(format!("cannot prepare the policies for the solver: {error}"))
}

impl Encoder {
    pub(super) fn new() -> Result<Self, Error> {
        let build = || -> Result<Self, Failed> {
            let schema = CompiledSchema::new(&Schema::from_cedarschema_str(load::SCHEMA)?.0)?;
            let symbols = schema.sym_env(&environment(Action::Call)?)?;
            Ok(Self {
                circuit: Circuit::new(),
                schema,
                symbols,
                rules: HashMap::new(),
            })
        };
        build().map_err(broken)
    }

    /// Mirrors `Policy::rule`.
    pub(super) fn ruling(&mut self, policy: &Policy, action: Action, place: Place) -> Result<Ruling, Error> {
        let plain = self.response(policy, (action, place, false))?;
        let approved = self.response(policy, (action, place, true))?;
        let circuit = &mut self.circuit;
        let approvable = circuit.and(!plain.errors, approved.allows);
        let objects_anyway = circuit.or(approved.errors, approved.forbid_fires);
        let names_a_rule = circuit.choose(approved.allows, plain.forbid_fires, objects_anyway);
        let objects = circuit.or(plain.errors, names_a_rule);
        Ok(Ruling {
            allows: plain.allows,
            allows_or_asks: circuit.or(plain.allows, approvable),
            forbids: circuit.and(!plain.allows, objects),
        })
    }

    fn response(&mut self, policy: &Policy, request: Request) -> Result<Response, Error> {
        // The set's own order changes from run to run, and the examples would with it.
        let mut rules: Vec<_> = policy.set.policies().map(|rule| (rule.to_string(), rule)).collect();
        rules.sort_by(|a, b| a.0.cmp(&b.0));
        let mut permits = Vec::new();
        let mut forbids = Vec::new();
        let mut errors = Vec::new();
        for (text, rule) in rules {
            let (action, place, approved) = request;
            let request = (action, place, approved && text.contains("context"));
            let key = (text, request);
            let (matches, fails) = match self.rules.get(&key) {
                Some(known) => *known,
                None => self.compile(rule, request).map_err(|error| {
                    Error::new(format!(
                        "the solver cannot take the rule '{}': {error}",
                        name_of(policy, rule)
                    ))
                })?,
            };
            self.rules.insert(key, (matches, fails));
            if rule.effect() == Effect::Permit {
                &mut permits
            } else {
                &mut forbids
            }
            .push(matches);
            errors.push(fails);
        }
        let [permitted, forbid_fires, errors] = [permits, forbids, errors].map(|bits| self.circuit.any(bits));
        Ok(Response {
            allows: self.circuit.all([permitted, !forbid_fires, !errors]),
            errors,
            forbid_fires,
        })
    }

    /// A Cedar condition on the caller and the context.
    pub(super) fn condition(&mut self, text: &str) -> Result<Bit, Error> {
        let rule = format!("permit (principal, action, resource) when {{ {text} }};");
        let rule = cedar_policy::Policy::parse(None, rule).map_err(|error| broken(error.into()))?;
        Ok(self
            .compile(&rule, (Action::Call, Place::Own, false))
            .map_err(broken)?
            .0)
    }

    fn compile(
        &mut self,
        rule: &cedar_policy::Policy,
        (action, place, approved): Request,
    ) -> Result<(Bit, Bit), Failed> {
        let environment = environment(action)?;
        let mut symbols = self.schema.sym_env(&environment)?;
        let request = &mut symbols.request;
        if place == Place::Above {
            request.resource = TermVar {
                id: FOLDER_ABOVE.into(),
                ty: request.resource.type_of(),
            }
            .into();
        }
        let TermType::Record { rty } = request.context.type_of() else {
            return Err("the context is no record".into());
        };
        request.context = terms::record_of(rty.keys().map(|name| {
            let value = match name.as_str() {
                "approved" => approved.into(),
                "undoable" if !action.can_destroy() => true.into(),
                _ => terms::record_get(request.context.clone(), name),
            };
            (name.clone(), value)
        }));
        let compiled = CompiledPolicy::compile_with_custom_symenv(rule, &environment, self.schema.schema(), symbols)?;
        // The last assertion is the counterexample. Those before it keep a hierarchy well formed, and ours is flat.
        let last = |asserts: WellFormedAsserts| asserts.asserts().last().cloned().ok_or("the compiler gave no term");
        let (matches, fails): (Term, Term) = (
            last(never_matches_asserts(&compiled))?,
            last(never_errors_asserts(&compiled))?,
        );
        let mut translator = Translator::new(&mut self.circuit);
        Ok((translator.bit(&matches), translator.bit(&fails)))
    }
}

fn environment(action: Action) -> Result<RequestEnv, Failed> {
    let resource = match action {
        Action::Call => "Tool",
        Action::Execute | Action::Connect => "Command",
        _ => "Entry",
    };
    Ok(RequestEnv::new(
        "Agent".parse()?,
        format!("Action::{:?}", action.name()).parse()?,
        resource.parse()?,
    ))
}

fn name_of<'a>(policy: &'a Policy, rule: &cedar_policy::Policy) -> &'a str {
    policy.rules.get(rule.id()).map_or("", |rule| &rule.id)
}

/// The compiler takes every entity to exist. The gateway gives Cedar only the resource, so that
/// `Entry::"/a".name` is an error there, and a proof would be about another policy.
pub(super) fn reads_other_entities(policy: &Policy) -> Option<String> {
    let is_literal = |node: &Value| node["type"] == "Entry" || node["type"] == "Command";
    let reads_literal = |node: &Value| {
        [".", "has"]
            .iter()
            .any(|read| nodes(&node[read]["left"]).any(is_literal))
    };
    let rule = policy
        .set
        .policies()
        .find(|rule| rule.to_json().map_or(true, |json| nodes(&json).any(reads_literal)))?;
    Some(format!(
        "the rule '{}' reads an attribute of an entity that it names. Read those of `resource` instead",
        name_of(policy, rule)
    ))
}

/// A JSON value and all that is in it.
pub(super) fn nodes(top: &Value) -> impl Iterator<Item = &Value> {
    let mut pending = vec![top];
    std::iter::from_fn(move || {
        let node = pending.pop()?;
        pending.extend(node.as_array().into_iter().flatten());
        pending.extend(node.as_object().into_iter().flat_map(|fields| fields.values()));
        Some(node)
    })
}

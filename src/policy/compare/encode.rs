//! Compiles rules into the circuit with Cedar's symbolic compiler, and combines them into the gateway's verdicts.

#![expect(
    clippy::indexing_slicing,
    reason = "indexing a JSON value by name gives null, not a panic"
)]

use std::collections::HashMap;

use cedar_policy::{Effect, RequestEnv, Schema};
use cedar_policy_symcc::term::TermVar;
use cedar_policy_symcc::term_type::TermType;
use cedar_policy_symcc::{
    CompiledPolicy, CompiledSchema, SymEnv, WellFormedAsserts, never_errors_asserts, never_matches_asserts,
    term_factory as terms,
};
use serde_json::Value;

use super::circuit::{Bit, Circuit};
use super::translate::{FOLDER_ABOVE, Translator};
use crate::base::failure::Error;
use crate::policy::parsed::json_nodes;
use crate::policy::{Action, Policy, SCHEMA, Verdict};

/// Which entity a rule's `resource` stands for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Target {
    Resource,
    /// Some folder between the root and the resource.
    FolderAbove,
}

/// The symbolic form of [`crate::policy::Ruling`]: it holds the ruling on every request at once.
pub(super) struct Ruling {
    allows: Bit,
    allows_if_approved: Bit,
    pub forbids: Bit,
}

impl Ruling {
    /// Whether the verdict is `level` or less strict.
    pub(super) fn reaches(&self, level: Verdict) -> Bit {
        match level {
            Verdict::Allow => self.allows,
            Verdict::Approval => self.allows_if_approved,
            Verdict::Deny => Bit::TRUE,
        }
    }
}

/// The symbolic form of Cedar's response.
struct Response {
    allows: Bit,
    errors: Bit,
    forbid_matches: Bit,
}

/// The parts of a request that are fixed when a rule is compiled.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Request {
    action: Action,
    target: Target,
    approved: bool,
}

pub(super) struct Encoder {
    pub circuit: Circuit,
    schema: CompiledSchema,
    /// The variables for the caller and the context, which are the same for every action.
    pub symbols: SymEnv,
    /// Whether a rule matches and whether it fails, cached by its text. The two policies share most of their rules.
    rules: HashMap<(String, Request), (Bit, Bit)>,
}

type AnyError = Box<dyn std::error::Error>;

fn cannot_prepare(error: AnyError) -> Error {
    Error::new(format!("cannot prepare the policies for the solver: {error}"))
}

impl Encoder {
    pub(super) fn new() -> Result<Self, Error> {
        let build = || -> Result<Self, AnyError> {
            let schema = CompiledSchema::new(&Schema::from_cedarschema_str(SCHEMA)?.0)?;
            Ok(Self {
                circuit: Circuit::new(),
                symbols: schema.sym_env(&environment(Action::Call)?)?,
                schema,
                rules: HashMap::new(),
            })
        };
        build().map_err(cannot_prepare)
    }

    /// This must agree with `Policy::decide_uncached` and `Ruling::forbids`.
    pub(super) fn ruling(&mut self, policy: &Policy, action: Action, target: Target) -> Result<Ruling, Error> {
        let unapproved = self.response(
            policy,
            Request {
                action,
                target,
                approved: false,
            },
        )?;
        let approved = self.response(
            policy,
            Request {
                action,
                target,
                approved: true,
            },
        )?;
        let circuit = &mut self.circuit;
        let approvable = circuit.and(!unapproved.errors, approved.allows);
        let forbids_if_approved = circuit.or(approved.errors, approved.forbid_matches);
        let names_a_rule = circuit.choose(approved.allows, unapproved.forbid_matches, forbids_if_approved);
        let is_forbidden = circuit.or(unapproved.errors, names_a_rule);
        Ok(Ruling {
            allows: unapproved.allows,
            allows_if_approved: circuit.or(unapproved.allows, approvable),
            forbids: circuit.and(!unapproved.allows, is_forbidden),
        })
    }

    fn response(&mut self, policy: &Policy, request: Request) -> Result<Response, Error> {
        // The set's own order changes from run to run, and the examples would change with it.
        let mut rules: Vec<_> = policy.set.policies().map(|rule| (rule.to_string(), rule)).collect();
        rules.sort_by(|a, b| a.0.cmp(&b.0));
        let mut permits = Vec::new();
        let mut forbids = Vec::new();
        let mut errors = Vec::new();
        for (text, rule) in rules {
            // A rule that does not read the context compiles the same with and without an approval.
            let request = Request {
                approved: request.approved && text.contains("context"),
                ..request
            };
            let key = (text, request);
            let (matches, fails) = match self.rules.get(&key) {
                Some(cached) => *cached,
                None => self.compile(rule, request).map_err(|error| {
                    let name = policy.rule_with_id(rule.id()).map_or("", |rule| &rule.label.id);
                    Error::new(format!("the solver cannot take the rule '{name}': {error}"))
                })?,
            };
            self.rules.insert(key, (matches, fails));
            match rule.effect() {
                Effect::Permit => permits.push(matches),
                Effect::Forbid => forbids.push(matches),
            }
            errors.push(fails);
        }
        let [permitted, forbid_matches, errors] = [permits, forbids, errors].map(|bits| self.circuit.any(bits));
        Ok(Response {
            allows: self.circuit.all([permitted, !forbid_matches, !errors]),
            errors,
            forbid_matches,
        })
    }

    /// Compiles a Cedar condition on the caller and the context.
    pub(super) fn condition(&mut self, text: &str) -> Result<Bit, Error> {
        let rule = format!("permit (principal, action, resource) when {{ {text} }};");
        let rule = cedar_policy::Policy::parse(None, rule).map_err(|error| cannot_prepare(error.into()))?;
        Ok(self
            .compile(
                &rule,
                Request {
                    // It has all of the context that varies with a connection.
                    action: Action::Connect,
                    target: Target::Resource,
                    approved: false,
                },
            )
            .map_err(cannot_prepare)?
            .0)
    }

    fn compile(
        &mut self,
        rule: &cedar_policy::Policy,
        Request {
            action,
            target,
            approved,
        }: Request,
    ) -> Result<(Bit, Bit), AnyError> {
        let environment = environment(action)?;
        let mut symbols = self.schema.sym_env(&environment)?;
        let request = &mut symbols.request;
        if target == Target::FolderAbove {
            request.resource = TermVar {
                id: FOLDER_ABOVE.into(),
                ty: request.resource.type_of(),
            }
            .into();
        }
        let TermType::Record { rty } = request.context.type_of() else {
            return Err("the context is no record".into());
        };
        request.context = terms::record_of(rty.iter().map(|(name, kind)| {
            let value = match name.as_str() {
                "approved" => approved.into(),
                "undoable" if !action.can_destroy() => true.into(),
                "for_command" if action != Action::Read => false.into(),
                "publish" if action != Action::Connect => false.into(),
                "host" | "port" | "private" | "credential" | "method" | "url_path" if action != Action::Connect => {
                    match kind {
                        TermType::Option { ty } => terms::none_of(TermType::clone(ty)),
                        _ => terms::record_get(request.context.clone(), name),
                    }
                }
                _ => terms::record_get(request.context.clone(), name),
            };
            (name.clone(), value)
        }));
        let compiled = CompiledPolicy::compile_with_custom_symenv(rule, &environment, self.schema.schema(), symbols)?;
        // The last assertion is the counterexample. The others constrain the entity hierarchy, and ours is flat.
        let last = |asserts: WellFormedAsserts| asserts.asserts().last().cloned().ok_or("the compiler gave no term");
        let matches = last(never_matches_asserts(&compiled))?;
        let fails = last(never_errors_asserts(&compiled))?;
        let mut translator = Translator::new(&mut self.circuit, action);
        Ok((translator.bit(&matches), translator.bit(&fails)))
    }
}

fn environment(action: Action) -> Result<RequestEnv, AnyError> {
    Ok(RequestEnv::new(
        "Agent".parse()?,
        format!("Action::{:?}", action.name()).parse()?,
        action.resource_type().parse()?,
    ))
}

/// The symbolic compiler assumes that every entity exists. The gateway gives Cedar only the resource, so
/// `Entry::"/a".name` is an error there, and a proof about such a rule would be unsound. Returns the reason if so.
pub(super) fn reads_other_entities(policy: &Policy) -> Option<String> {
    let is_literal = |node: &Value| node["type"] == "Entry" || node["type"] == "Command";
    let reads_literal = |node: &Value| {
        [".", "has"]
            .iter()
            .any(|read| json_nodes(&node[read]["left"]).any(is_literal))
    };
    let rule = policy.rules.iter().find(|rule| {
        rule.cedar
            .to_json()
            .map_or(true, |json| json_nodes(&json).any(reads_literal))
    })?;
    Some(format!(
        "the rule '{}' reads an attribute of an entity that it names. Read those of `resource` instead",
        rule.label.id
    ))
}

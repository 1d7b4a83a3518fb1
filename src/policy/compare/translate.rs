//! Splits the symbolic compiler's terms into gates, tests on the resource, and opaque terms.
//!
//! A term that is not understood here goes to the solver as it is. That can cost an example, but keeps proofs sound.

use std::collections::HashMap;

use cedar_policy_symcc::op::Op;
use cedar_policy_symcc::term::{Term, TermPrim};
use cedar_policy_symcc::term_factory as terms;
use cedar_policy_symcc::term_type::TermType;

use super::check::{Attribute, Check, Test};
use super::circuit::{Bit, Circuit, Input};
use super::glob::Glob;
use crate::policy::Action;

/// The variable that stands in for `resource` when a folder above it is decided.
pub(super) const FOLDER_ABOVE: &str = "folder";
const RESOURCE: &str = "resource";

/// A Boolean or an optional value. The compiler models an evaluation error as `None`.
#[derive(Clone, Copy)]
struct Optional {
    is_none: Bit,
    /// Meaningless unless there is a value and it is Boolean.
    is_true: Bit,
}

fn present(is_true: Bit) -> Optional {
    Optional {
        is_none: Bit::FALSE,
        is_true,
    }
}

pub(super) struct Translator<'a> {
    circuit: &'a mut Circuit,
    /// The action that the terms are about.
    action: Action,
    /// Keyed by the address of a term's operands. Terms share parts, so a plain walk can take exponential time.
    cached: HashMap<*const Term, Optional>,
}

impl<'a> Translator<'a> {
    /// The terms must outlive the translator, because its cache holds their addresses.
    pub(super) fn new(circuit: &'a mut Circuit, action: Action) -> Self {
        Self {
            circuit,
            action,
            cached: HashMap::new(),
        }
    }

    pub(super) fn bit(&mut self, term: &Term) -> Bit {
        self.read(term).is_true
    }

    fn read(&mut self, term: &Term) -> Optional {
        match term {
            Term::None(_) => Optional {
                is_none: Bit::TRUE,
                is_true: Bit::FALSE,
            },
            Term::Some(value) if value.type_of() == TermType::Bool => self.read(value),
            Term::Some(_) => present(Bit::FALSE),
            Term::App { op, args, .. } => {
                if let Some(cached) = self.cached.get(&args.as_ptr()) {
                    return *cached;
                }
                let read = self.application(term, op, args).unwrap_or_else(|| self.opaque(term));
                self.cached.insert(args.as_ptr(), read);
                read
            }
            _ => self.opaque(term),
        }
    }

    fn application(&mut self, term: &Term, op: &Op, operands: &[Term]) -> Option<Optional> {
        let bit = match (op, operands) {
            (Op::Not, [a]) => !self.bit(a),
            (Op::And | Op::Or, [a, b]) => {
                let a = self.bit(a);
                let b = self.bit(b);
                if *op == Op::And {
                    self.circuit.and(a, b)
                } else {
                    self.circuit.or(a, b)
                }
            }
            (Op::Ite, [condition, a, b]) => {
                let condition = self.bit(condition);
                let a = self.read(a);
                let b = self.read(b);
                return Some(Optional {
                    is_none: self.circuit.choose(condition, a.is_none, b.is_none),
                    is_true: self.circuit.choose(condition, a.is_true, b.is_true),
                });
            }
            (Op::OptionGet, [a]) if term.type_of() == TermType::Bool => self.bit(a),
            (Op::Eq, [a, Term::None(_)] | [Term::None(_), a]) => self.read(a).is_none,
            (Op::Eq, [a, b]) => self.equal(a, b),
            (Op::SetMember, [a, Term::Set { elts, .. }]) => {
                let equalities: Vec<Bit> = elts.iter().map(|element| self.equal(a, element)).collect();
                self.circuit.any(equalities)
            }
            (Op::StringLike(pattern), [a]) => self.test(a, Glob::from_cedar(pattern.iter()))?,
            (Op::RecordGet(name), _) if ["shell", "secret", "inert"].contains(&name.as_str()) => {
                self.test(term, Glob::exactly("true"))?
            }
            _ => return None,
        };
        Some(present(bit))
    }

    fn equal(&mut self, a: &Term, b: &Term) -> Bit {
        if [TermType::Bool, TermType::option_of(TermType::Bool)].contains(&a.type_of()) {
            let a = self.read(a);
            let b = self.read(b);
            let same = self.circuit.choose(a.is_true, b.is_true, !b.is_true);
            let both = self.circuit.and(!b.is_none, same);
            return self.circuit.choose(a.is_none, b.is_none, both);
        }
        [(a, b), (b, a)]
            .into_iter()
            .find_map(|(subject, literal)| match literal {
                Term::Prim(TermPrim::String(text)) => self.test(subject, Glob::exactly(text)),
                Term::Prim(TermPrim::Entity(uid)) => self.test(subject, Glob::exactly(uid.id().unescaped())),
                _ => None,
            })
            .unwrap_or_else(|| self.input(terms::eq(a.clone(), b.clone())))
    }

    /// Returns `None` unless `subject` is the resource, one of its attributes, or a text of the connection.
    fn test(&mut self, subject: &Term, glob: Glob) -> Option<Bit> {
        if let Some(attribute) = text_of_connection(subject) {
            return Some(self.circuit.test(Test::Own(Check { attribute, glob })));
        }
        let (variable, name) = match subject {
            Term::Var(variable) => match &variable.ty {
                TermType::Entity { ety } => (variable, ety.basename()),
                _ => return None,
            },
            Term::App {
                op: Op::RecordGet(name),
                args,
                ..
            } => {
                let Term::App {
                    op: Op::Uuf(_), args, ..
                } = args.first()?
                else {
                    return None;
                };
                let Term::Var(variable) = args.first()? else {
                    return None;
                };
                (variable, name.as_str())
            }
            _ => return None,
        };
        let check = Check {
            attribute: Attribute::named(name)?,
            glob,
        };
        match variable.id.as_str() {
            // The `list` that a change needs is about the same resource, and is never inert.
            _ if check.attribute == Attribute::Inert && !self.action.is_change() => Some(Bit::FALSE),
            RESOURCE => Some(self.circuit.test(Test::Own(check))),
            FOLDER_ABOVE if check.attribute == Attribute::Secret => Some(Bit::FALSE),
            FOLDER_ABOVE => Some(self.circuit.test(Test::Above(check))),
            _ => None,
        }
    }

    fn opaque(&mut self, term: &Term) -> Optional {
        let TermType::Option { ty } = term.type_of() else {
            return present(self.input(term.clone()));
        };
        Optional {
            is_true: match *ty {
                TermType::Bool => self.input(terms::option_get(term.clone())),
                _ => Bit::FALSE,
            },
            is_none: self.input(terms::is_none(term.clone())),
        }
    }

    fn input(&mut self, term: Term) -> Bit {
        match term {
            Term::Prim(TermPrim::Bool(true)) => Bit::TRUE,
            Term::Prim(TermPrim::Bool(false)) => Bit::FALSE,
            term => self.circuit.input(Input::Term(term)),
        }
    }
}

/// Each is an optional field of the context.
fn text_of_connection(term: &Term) -> Option<Attribute> {
    let Term::App {
        op: Op::OptionGet,
        args,
        ..
    } = term
    else {
        return None;
    };
    match args.first()? {
        Term::App {
            op: Op::RecordGet(name),
            args,
            ..
        } if matches!(args.first()?, Term::Var(_)) => Attribute::in_context(name),
        _ => None,
    }
}

pub(super) fn mentions_folder_above(term: &Term) -> bool {
    match term {
        Term::Var(variable) => variable.id == FOLDER_ABOVE,
        Term::App { args, .. } => args.iter().any(mentions_folder_above),
        Term::Some(value) => mentions_folder_above(value),
        Term::Set { elts, .. } => elts.iter().any(mentions_folder_above),
        Term::Record(fields) => fields.values().any(mentions_folder_above),
        Term::None(_) | Term::Prim(_) => false,
    }
}

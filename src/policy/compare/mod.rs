//! Proves that one policy allows nothing that another does not, or finds a request that it does.
//!
//! `encode` has Cedar's symbolic compiler turn both into one `circuit`, whose inputs are the rules'
//! tests. cvc5 looks for inputs on which the two differ. It knows callers, times and addresses, but
//! takes the tests on a resource to be unrelated. So `sample` looks for a real resource that passes
//! those tests, and where there provably is none, `search` tells cvc5 so and asks again.

mod callers;
mod circuit;
mod encode;
mod example;
mod glob;
mod lines;
mod paths;
mod sample;
mod search;
mod solver;
mod spelling;
mod translate;

use std::collections::HashSet;
use std::time::{Duration, Instant};

use serde::Serialize;

pub(crate) use example::{Example, Side};
pub(crate) use solver::run_if_solver;

use super::{Action, CommandLine, Policy, Verdict};
use crate::base::caller::Caller;
use crate::base::failure::Error;
use callers::Callers;
use circuit::{Bit, Input};
use encode::{Encoder, Place};
use glob::Glob;
use sample::{Attribute, Check, Test};
use search::Question;

/// A proof covers every root, caller and tool. Examples use these where they can.
pub(crate) struct Setting {
    pub roots: Vec<String>,
    pub caller: Caller,
    pub tools: Vec<String>,
    /// How the gateway reads a command line.
    pub parse: fn(&str) -> CommandLine,
    /// The time for one action in one direction.
    pub patience: Duration,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Direction {
    Wider,
    Narrower,
}

/// Whether there is a request whose verdict moves in that direction.
#[derive(Serialize)]
#[serde(tag = "answer", rename_all = "lowercase")]
pub(crate) enum Finding {
    No,
    Yes { example: Box<Example> },
    Undecided { reason: String },
}

pub(crate) struct Comparison<'a> {
    old: &'a Policy,
    new: &'a Policy,
    setting: &'a Setting,
    encoder: Encoder,
    callers: Callers,
    /// What has been learnt of real resources, and whether each speaks of a folder above one.
    lemmas: Vec<(Bit, bool)>,
    /// Actions that the same rules cover come to the same questions.
    refuted: HashSet<(Bit, Bit)>,
    /// Why no proof can be trusted, if so.
    doubt: Option<String>,
}

impl<'a> Comparison<'a> {
    pub(crate) fn new(old: &'a Policy, new: &'a Policy, setting: &'a Setting) -> Result<Self, Error> {
        solver::require_installed()?;
        let mut encoder = Encoder::new()?;
        let callers = Callers::new(&mut encoder, [old, new])?;
        let doubt = [old, new].into_iter().find_map(encode::reads_other_entities);
        Ok(Self {
            old,
            new,
            setting,
            encoder,
            callers,
            lemmas: Vec::new(),
            refuted: HashSet::new(),
            doubt,
        })
    }

    pub(crate) fn find(&mut self, action: Action, direction: Direction) -> Result<Finding, Error> {
        let questions = self.questions(action, direction)?;
        let mut undecided = self.doubt.clone();
        let deadline = Instant::now() + self.setting.patience;
        for question in questions {
            let key = (question.goal, question.passable);
            if self.refuted.contains(&key) {
                continue;
            }
            match self.search(question, deadline)? {
                Finding::No => drop(self.refuted.insert(key)),
                Finding::Undecided { reason } => drop(undecided.get_or_insert(reason)),
                Finding::Yes { example } => return self.in_usual_root(example, question, deadline),
            }
        }
        Ok(undecided.map_or(Finding::No, |reason| Finding::Undecided { reason }))
    }

    /// The solver is as happy with `/etc/shadow` as with a file that the reader has.
    fn in_usual_root(
        &mut self,
        example: Box<Example>,
        question: Question,
        deadline: Instant,
    ) -> Result<Finding, Error> {
        let roots = &self.setting.roots;
        if example
            .resource
            .place()
            .is_some_and(|place| roots.iter().all(|root| root != place.root()))
        {
            let circuit = &mut self.encoder.circuit;
            let is_root = |root: &String| Check {
                attribute: Attribute::Root,
                glob: Glob::exactly(root),
            };
            let bits: Vec<Bit> = roots
                .iter()
                .map(|root| circuit.input(Input::Test(Test::Own(is_root(root)))))
                .collect();
            let is_usual = circuit.any(bits);
            let goal = circuit.and(question.goal, is_usual);
            if let plainer @ Finding::Yes { .. } = self.search(Question { goal, ..question }, deadline)? {
                return Ok(plainer);
            }
        }
        Ok(Finding::Yes { example })
    }

    /// A verdict improves if it comes to be `allow`, or to be at least `approval`. What held it back
    /// was a decision on the resource itself, or one on a folder above it. That makes four questions.
    fn questions(&mut self, action: Action, direction: Direction) -> Result<Vec<Question>, Error> {
        let (looser, stricter) = if direction == Direction::Wider {
            (self.new, self.old)
        } else {
            (self.old, self.new)
        };
        let encoder = &mut self.encoder;
        let is_folder = || Check {
            attribute: Attribute::Kind,
            glob: Glob::exactly("directory"),
        };
        let has_folder_above = encoder.circuit.input(Input::Test(Test::Above(is_folder())));
        let is_possible = match action {
            Action::Execute | Action::Connect => encoder.circuit.input(Input::Test(Test::Own(is_folder()))),
            _ => Bit::TRUE,
        };
        let mut questions = Vec::new();
        for level in [Verdict::Allow, Verdict::Approval] {
            let mut standing = |policy| -> Result<(Bit, Bit), Error> {
                let mut reaches = is_possible;
                for &needed in action.prerequisites().iter().chain([&action]) {
                    let granted = encoder.ruling(policy, needed, Place::Own)?.reaches(level);
                    reaches = encoder.circuit.and(reaches, granted);
                }
                if action == Action::Call {
                    return Ok((reaches, Bit::TRUE));
                }
                let above = encoder.ruling(policy, Action::List, Place::Above)?;
                Ok((reaches, encoder.circuit.or(above.reaches(level), !above.forbids)))
            };
            let (reaches, passable) = standing(looser)?;
            let (reached, was_passable) = standing(stricter)?;
            let opened = encoder.circuit.all([has_folder_above, passable, !was_passable]);
            for (cause, through) in [(!reached, None), (opened, Some(has_folder_above))] {
                let goal = encoder.circuit.and(reaches, cause);
                questions.push(Question {
                    action,
                    direction,
                    goal,
                    passable,
                    through,
                });
            }
        }
        Ok(questions)
    }
}

//! Splits "does this action's verdict change?" into questions for `search`, and joins the answers.

use std::collections::HashSet;
use std::time::Instant;

use super::check::{Attribute, Check, Test};
use super::circuit::Bit;
use super::encode::{self, Target};
use super::example::Example;
use super::search::{Finding, Question, Search};
use super::setting::{Direction, Setting};
use super::solver;
use crate::base::failure::Error;
use crate::base::hosts::HOST_LOOPBACK;
use crate::policy::{Action, Policy, Verdict};

pub(crate) struct Comparison<'a> {
    search: Search<'a>,
    /// The `goal` and `passable` of each question that has no solution. Actions under the same rules share questions.
    refuted: HashSet<(Bit, Bit)>,
    /// Why a proof about these policies would be unsound, if it would.
    unsound_because: Option<String>,
}

impl<'a> Comparison<'a> {
    pub(crate) fn new(old: &'a Policy, new: &'a Policy, setting: &'a Setting) -> Result<Self, Error> {
        solver::require_installed()?;
        Ok(Self {
            search: Search::new(old, new, setting)?,
            refuted: HashSet::new(),
            unsound_because: [old, new].into_iter().find_map(encode::reads_other_entities),
        })
    }

    pub(crate) fn find(&mut self, action: Action, direction: Direction) -> Result<Finding, Error> {
        let questions = self.questions(action, direction)?;
        let mut undecided = self.unsound_because.clone();
        let deadline = Instant::now() + self.search.setting.timeout;
        for question in questions {
            let key = (question.goal, question.passable);
            if self.refuted.contains(&key) {
                continue;
            }
            match self.search.answer(question, deadline)? {
                Finding::No => _ = self.refuted.insert(key),
                Finding::Undecided { reason } => undecided = undecided.or(Some(reason)),
                Finding::Yes { example } => return self.prefer_given_root(example, question, deadline),
            }
        }
        Ok(undecided.map_or(Finding::No, |reason| Finding::Undecided { reason }))
    }

    /// The solver may pick any root. An example in one of the operator's roots is easier to check, so one is sought.
    fn prefer_given_root(
        &mut self,
        example: Box<Example>,
        question: Question,
        deadline: Instant,
    ) -> Result<Finding, Error> {
        let roots = &self.search.setting.roots;
        if example
            .resource
            .entry()
            .is_some_and(|entry| roots.iter().all(|root| root != entry.root()))
        {
            let circuit = &mut self.search.encoder.circuit;
            let in_each_root: Vec<Bit> = roots
                .iter()
                .map(|root| circuit.test(Test::Own(Check::equals(Attribute::Root, root))))
                .collect();
            let in_any_root = circuit.any(in_each_root);
            let goal = circuit.and(question.goal, in_any_root);
            if let better @ Finding::Yes { .. } = self.search.answer(Question { goal, ..question }, deadline)? {
                return Ok(better);
            }
        }
        Ok(Finding::Yes { example })
    }

    /// A verdict loosens if it becomes `allow`, or becomes at least `approval`. In either case, what the stricter
    /// policy denied was the resource itself or a folder above it. That makes four questions.
    fn questions(&mut self, action: Action, direction: Direction) -> Result<Vec<Question>, Error> {
        let (looser, stricter) = match direction {
            Direction::Wider => (self.search.new, self.search.old),
            Direction::Narrower => (self.search.old, self.search.new),
        };
        let encoder = &mut self.search.encoder;
        let is_folder = || Check::equals(Attribute::Kind, "directory");
        let has_folder_above = encoder.circuit.test(Test::Above(is_folder()));
        let is_well_formed = match action {
            Action::Execute => encoder.circuit.test(Test::Own(is_folder())),
            Action::Connect => {
                let is_in_folder = encoder.circuit.test(Test::Own(is_folder()));
                let is_loopback = encoder
                    .circuit
                    .test(Test::Own(Check::equals(Attribute::Host, HOST_LOOPBACK)));
                let has_its_host = encoder.circuit.or(!self.search.callers.publish, is_loopback);
                encoder.circuit.and(is_in_folder, has_its_host)
            }
            Action::Create => !encoder.circuit.test(Test::Own(Check::is_secret())),
            // The `read` that it needs is the agent's own.
            Action::Reveal => !self.search.callers.for_command,
            _ => Bit::TRUE,
        };
        let mut questions = Vec::new();
        for level in [Verdict::Allow, Verdict::Approval] {
            // Whether a policy grants the request at this level, and whether it lets a path through a folder above.
            let mut encode = |policy| -> Result<(Bit, Bit), Error> {
                let mut grants = is_well_formed;
                for &needed in action.prerequisites().iter().chain([&action]) {
                    let grants_needed = encoder.ruling(policy, needed, Target::Resource)?.reaches(level);
                    grants = encoder.circuit.and(grants, grants_needed);
                }
                if action == Action::Call {
                    return Ok((grants, Bit::TRUE));
                }
                let above = encoder.ruling(policy, Action::List, Target::FolderAbove)?;
                Ok((grants, encoder.circuit.or(above.reaches(level), !above.forbids)))
            };
            let (looser_grants, passable) = encode(looser)?;
            let (stricter_grants, stricter_passable) = encode(stricter)?;
            let folder_opened = encoder.circuit.all([has_folder_above, passable, !stricter_passable]);
            for (cause, has_folder_above) in [(!stricter_grants, None), (folder_opened, Some(has_folder_above))] {
                questions.push(Question {
                    action,
                    direction,
                    goal: encoder.circuit.and(looser_grants, cause),
                    passable,
                    has_folder_above,
                });
            }
        }
        Ok(questions)
    }
}

//! Answers one question, by turns between the solver and real resources.

use std::collections::HashSet;
use std::time::Instant;

use super::circuit::{Bit, Input, Node, Values};
use super::example::Trial;
use super::sample::{Sample, Test};
use super::solver::{Query, Reply};
use super::spelling::Found;
use super::translate::mentions_folder_above;
use super::{Comparison, Direction, Example, Finding};
use crate::base::failure::Error;
use crate::policy::Action;

/// How many of the solver's answers may prove neither real nor impossible.
const MAX_DEAD_ENDS: usize = 24;

const NO_EXAMPLE: &str = "the solver sees a difference, but no real request was found that shows it";
const NO_TIME: &str = "the time ran out. Allow more with --solver-timeout";

#[derive(Clone, Copy)]
pub(super) struct Question {
    pub action: Action,
    pub direction: Direction,
    /// True of a request that the looser policy treats better, unless a folder above it is in the way.
    pub goal: Bit,
    /// Whether the looser policy lets a path lead through a folder.
    pub passable: Bit,
    /// If the goal speaks of a folder above the resource: the input that says that there is one.
    pub through: Option<Bit>,
}

/// What became of one answer of the solver.
enum Outcome {
    Real(Box<Example>),
    /// No resource has all of these inputs.
    Impossible(Vec<Bit>),
    /// None was found that has them.
    DeadEnd(Vec<Bit>),
}

impl Comparison<'_> {
    pub(super) fn search(&mut self, mut question: Question, deadline: Instant) -> Result<Finding, Error> {
        let undecided = |reason: &str| Ok(Finding::Undecided { reason: reason.into() });
        let mut dead_ends = 0;
        while question.goal != Bit::FALSE && dead_ends < MAX_DEAD_ENDS {
            // What is known of a folder above says nothing of a resource that has none.
            let known = self
                .lemmas
                .iter()
                .filter(|(_, needs_folder)| question.through.is_some() || !needs_folder);
            let claims = known.map(|(lemma, _)| *lemma).chain([question.goal, self.callers.info]);
            let claim = self.encoder.circuit.all(claims);
            let query = Query {
                circuit: &self.encoder.circuit,
                symbols: &self.encoder.symbols,
                claim,
                watched: self.callers.bits().chain([question.passable]).collect(),
                numbers: &self.callers.numbers,
            };
            let outcome = match query.ask(deadline)? {
                Reply::Impossible => break,
                Reply::OutOfTime => return undecided(NO_TIME),
                Reply::Unknown => return undecided("the solver gave up"),
                Reply::Possible(true_inputs, numbers) => self.follow(&mut question, true_inputs, &numbers, deadline),
            };
            match outcome {
                Outcome::Real(example) => return Ok(Finding::Yes { example }),
                Outcome::Impossible(inputs) => {
                    let needs_folder = inputs.iter().any(|bit| matches!(self.test(*bit), Some(Test::Above(_))));
                    self.lemmas.push((!self.encoder.circuit.all(inputs), needs_folder));
                }
                Outcome::DeadEnd(_) if Instant::now() > deadline => return undecided(NO_TIME),
                Outcome::DeadEnd(inputs) => {
                    let tried = self.encoder.circuit.all(inputs);
                    question.goal = self.encoder.circuit.and(question.goal, !tried);
                    dead_ends += 1;
                }
            }
        }
        if dead_ends == 0 {
            Ok(Finding::No)
        } else {
            undecided(NO_EXAMPLE)
        }
    }

    /// Starts from any resource, and takes on the solver's inputs one at a time, only where the goal
    /// fails for want of one. That keeps examples plain, and what is learnt general.
    fn follow(
        &mut self,
        question: &mut Question,
        mut model: HashSet<Bit>,
        numbers: &[u128],
        deadline: Instant,
    ) -> Outcome {
        let mut wanted = Vec::from_iter(question.through);
        loop {
            let sample = match self.sample(&wanted, deadline) {
                Found::Yes(sample) => sample,
                failed => return self.narrow_down(wanted, matches!(failed, Found::No), deadline),
            };
            let circuit = &self.encoder.circuit;
            let hoped = circuit.evaluate(|bit, _| model.contains(&bit));
            let real = circuit.evaluate(|bit, input| match input {
                Input::Test(test) => sample.passes(test),
                Input::Term(_) => hoped.of(bit),
            });
            if !real.of(question.goal) {
                let missing = circuit.blame(question.goal, &hoped, &real);
                if wanted.contains(&missing) || self.test(missing).is_none() {
                    return Outcome::DeadEnd(wanted);
                }
                wanted.push(missing);
                continue;
            }
            let trial = Trial {
                comparison: self,
                question,
                resource: sample.resource(question.action),
            };
            if let Some(example) = self
                .callers
                .read(&hoped, numbers)
                .and_then(|(caller, time)| trial.example(caller, time))
            {
                return Outcome::Real(Box::new(example));
            }
            let Some((folder, conditions)) = self.obstacle(question, &sample, &hoped) else {
                return Outcome::DeadEnd(circuit.reasons(question.goal, &real));
            };
            let circuit = &mut self.encoder.circuit;
            let lies_below = circuit.input(Input::Test(folder));
            let is_blocked = circuit.all(conditions.into_iter().chain([lies_below]));
            question.goal = circuit.and(question.goal, !is_blocked);
            model.remove(&lies_below);
        }
    }

    /// If the looser policy stops `sample` at a folder: the folders like it, and the callers for whom it does.
    fn obstacle(&self, question: &Question, sample: &Sample, hoped: &Values) -> Option<(Test, Vec<Bit>)> {
        let circuit = &self.encoder.circuit;
        sample.entry.folders_above().find_map(|folder| {
            let values = circuit.evaluate(|bit, input| match input {
                Input::Test(Test::Above(check)) => check.on_entry(&folder),
                _ => hoped.of(bit),
            });
            if values.of(question.passable) {
                return None;
            }
            let mut checks = Vec::new();
            let mut conditions = Vec::new();
            for reason in circuit.reasons(!question.passable, &values) {
                match circuit.node(reason) {
                    Node::Input(Input::Test(Test::Above(check))) => checks.push((check.clone(), reason.is_plain)),
                    Node::Input(Input::Term(term)) if !mentions_folder_above(term) => conditions.push(reason),
                    _ => return None,
                }
            }
            Some((Test::AnyAbove(checks), conditions))
        })
    }

    /// Drops each input without which there is still no resource.
    fn narrow_down(&self, mut wanted: Vec<Bit>, mut is_proved: bool, deadline: Instant) -> Outcome {
        for bit in wanted.clone() {
            let rest: Vec<Bit> = wanted.iter().copied().filter(|other| *other != bit).collect();
            match self.sample(&rest, deadline) {
                Found::No => (wanted, is_proved) = (rest, true),
                Found::Unknown if !is_proved => wanted = rest,
                _ => {}
            }
        }
        if is_proved {
            Outcome::Impossible(wanted)
        } else {
            Outcome::DeadEnd(wanted)
        }
    }

    fn sample(&self, wanted: &[Bit], deadline: Instant) -> Found<Sample> {
        let tests: Vec<_> = wanted
            .iter()
            .filter_map(|bit| Some((self.test(*bit)?, bit.is_plain)))
            .collect();
        Sample::find(&tests, self.setting, deadline)
    }

    fn test(&self, bit: Bit) -> Option<&Test> {
        if let Node::Input(Input::Test(test)) = self.encoder.circuit.node(bit) {
            Some(test)
        } else {
            None
        }
    }
}

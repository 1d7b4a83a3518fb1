//! Answers one question. It asks the solver for a model, looks for a real request that fits it, and feeds what it
//! learns back to the solver.

use std::collections::HashSet;
use std::time::Instant;

use serde::Serialize;

use super::callers::Callers;
use super::check::Test;
use super::circuit::{Bit, Input, Node, Values};
use super::encode::Encoder;
use super::example::{Candidate, Example};
use super::sample::Sample;
use super::setting::{Direction, Setting};
use super::solver::{Query, Reply};
use super::strings::Found;
use super::translate::mentions_folder_above;
use crate::base::failure::Error;
use crate::policy::{Action, Policy};

/// The search gives up after this many models that it can neither realise nor prove impossible.
const MAX_DEAD_ENDS: usize = 24;

const NO_EXAMPLE: &str = "the solver sees a difference, but no real request was found that shows it";
const OUT_OF_TIME: &str = "the time ran out. Allow more with --solver-timeout";

#[derive(Clone, Copy)]
pub(super) struct Question {
    pub action: Action,
    pub direction: Direction,
    /// True for a request that gets a looser verdict from the looser policy, unless a folder above it blocks it.
    pub goal: Bit,
    /// Whether the looser policy lets a path lead through a folder.
    pub passable: Bit,
    /// The input that says that there is a folder above the resource, if the goal is about one.
    pub has_folder_above: Option<Bit>,
}

/// Whether there is a request whose verdict changes in the given direction.
#[derive(Serialize)]
#[serde(tag = "answer", rename_all = "lowercase")]
pub(crate) enum Finding {
    No,
    Yes { example: Box<Example> },
    Undecided { reason: String },
}

/// The result of trying to realise one model.
enum Attempt {
    Real(Box<Example>),
    /// It is proved that no resource makes all of these inputs true.
    Impossible(Vec<Bit>),
    /// No such resource was found, but there is no proof that none exists.
    DeadEnd(Vec<Bit>),
}

pub(super) struct Search<'a> {
    pub old: &'a Policy,
    pub new: &'a Policy,
    pub setting: &'a Setting,
    pub encoder: Encoder,
    pub callers: Callers,
    /// The facts about real resources that were proved so far, and whether each is about a folder above one.
    lemmas: Vec<(Bit, bool)>,
}

impl<'a> Search<'a> {
    pub(super) fn new(old: &'a Policy, new: &'a Policy, setting: &'a Setting) -> Result<Self, Error> {
        let mut encoder = Encoder::new()?;
        Ok(Self {
            old,
            new,
            setting,
            callers: Callers::new(&mut encoder, [old, new])?,
            encoder,
            lemmas: Vec::new(),
        })
    }

    pub(super) fn answer(&mut self, mut question: Question, deadline: Instant) -> Result<Finding, Error> {
        let undecided = |reason: &str| Ok(Finding::Undecided { reason: reason.into() });
        let mut dead_ends = 0;
        while question.goal != Bit::FALSE && dead_ends < MAX_DEAD_ENDS {
            // A lemma about a folder above does not hold for a resource that has none.
            let claims = self
                .lemmas
                .iter()
                .filter(|(_, needs_folder)| question.has_folder_above.is_some() || !needs_folder)
                .map(|(lemma, _)| *lemma)
                .chain([question.goal, self.callers.is_real]);
            let query = Query {
                claim: self.encoder.circuit.all(claims),
                circuit: &self.encoder.circuit,
                symbols: &self.encoder.symbols,
                watched: self.callers.bits().chain([question.passable]).collect(),
                numbers: &self.callers.numbers,
            };
            let outcome = match query.ask(deadline)? {
                Reply::Impossible => break,
                Reply::OutOfTime => return undecided(OUT_OF_TIME),
                Reply::Unknown => return undecided("the solver gave up"),
                Reply::Possible(true_inputs, numbers) => self.realise(&mut question, true_inputs, &numbers, deadline),
            };
            match outcome {
                Attempt::Real(example) => return Ok(Finding::Yes { example }),
                Attempt::Impossible(inputs) => {
                    let needs_folder = inputs.iter().any(|bit| matches!(self.test(*bit), Some(Test::Above(_))));
                    self.lemmas.push((!self.encoder.circuit.all(inputs), needs_folder));
                }
                Attempt::DeadEnd(_) if Instant::now() > deadline => return undecided(OUT_OF_TIME),
                Attempt::DeadEnd(inputs) => {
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

    /// Starts from any resource, and adds an input of the model as a constraint only when the goal fails without it.
    /// That keeps examples simple and lemmas general.
    fn realise(
        &mut self,
        question: &mut Question,
        mut model: HashSet<Bit>,
        numbers: &[u128],
        deadline: Instant,
    ) -> Attempt {
        let mut wanted = Vec::from_iter(question.has_folder_above);
        loop {
            let sample = match self.sample(&wanted, deadline) {
                Found::Yes(sample) => sample,
                failed => return self.minimise(wanted, matches!(failed, Found::No), deadline),
            };
            let circuit = &self.encoder.circuit;
            let proposed = circuit.evaluate(|bit, _| model.contains(&bit));
            let real = circuit.evaluate(|bit, input| match input {
                Input::Test(test) => sample.passes(test),
                Input::Term(_) => proposed.of(bit),
            });
            if !real.of(question.goal) {
                let missing = circuit.blame(question.goal, &proposed, &real);
                if wanted.contains(&missing) || self.test(missing).is_none() {
                    return Attempt::DeadEnd(wanted);
                }
                wanted.push(missing);
                continue;
            }
            let candidate = Candidate {
                old: self.old,
                new: self.new,
                direction: question.direction,
                action: question.action,
                resource: sample.resource(question.action),
                context: self
                    .callers
                    .context(&proposed, numbers, &sample.connection)
                    .for_action(question.action),
            };
            if let Some(example) = self
                .callers
                .read(&proposed, numbers)
                .and_then(|(caller, time)| candidate.confirm(caller, time, &self.setting.caller))
            {
                return Attempt::Real(Box::new(example));
            }
            let Some((folder, conditions)) = self.blocking_folder(question, &sample, &proposed) else {
                return Attempt::DeadEnd(circuit.reasons(question.goal, &real));
            };
            let circuit = &mut self.encoder.circuit;
            let lies_below = circuit.test(folder);
            let is_blocked = circuit.all(conditions.into_iter().chain([lies_below]));
            question.goal = circuit.and(question.goal, !is_blocked);
            model.remove(&lies_below);
        }
    }

    /// Finds a folder above `sample` that the looser policy blocks. Returns a test for lying below such a folder, and
    /// the conditions on the caller under which it blocks.
    fn blocking_folder(&self, question: &Question, sample: &Sample, proposed: &Values) -> Option<(Test, Vec<Bit>)> {
        let circuit = &self.encoder.circuit;
        sample.entry.folders_above().find_map(|folder| {
            let values = circuit.evaluate(|bit, input| match input {
                Input::Test(Test::Above(check)) => check.on_entry(&folder),
                _ => proposed.of(bit),
            });
            if values.of(question.passable) {
                return None;
            }
            let mut checks = Vec::new();
            let mut conditions = Vec::new();
            for reason in circuit.reasons(!question.passable, &values) {
                match circuit.node(reason) {
                    Node::Input(Input::Test(Test::Above(check))) => checks.push((check.clone(), reason.is_positive)),
                    Node::Input(Input::Term(term)) if !mentions_folder_above(term) => conditions.push(reason),
                    _ => return None,
                }
            }
            Some((Test::AnyAbove(checks), conditions))
        })
    }

    /// No resource was found for `wanted`. This drops each input that the failure does not depend on.
    fn minimise(&self, mut wanted: Vec<Bit>, mut is_proved: bool, deadline: Instant) -> Attempt {
        for bit in wanted.clone() {
            let rest: Vec<Bit> = wanted.iter().copied().filter(|other| *other != bit).collect();
            match self.sample(&rest, deadline) {
                Found::No => (wanted, is_proved) = (rest, true),
                Found::Unknown if !is_proved => wanted = rest,
                _ => {}
            }
        }
        if is_proved {
            Attempt::Impossible(wanted)
        } else {
            Attempt::DeadEnd(wanted)
        }
    }

    fn sample(&self, wanted: &[Bit], deadline: Instant) -> Found<Sample> {
        let tests: Vec<_> = wanted
            .iter()
            .filter_map(|bit| Some((self.test(*bit)?, bit.is_positive)))
            .collect();
        Sample::find(&tests, self.setting, deadline)
    }

    fn test(&self, bit: Bit) -> Option<&Test> {
        match self.encoder.circuit.node(bit) {
            Node::Input(Input::Test(test)) => Some(test),
            _ => None,
        }
    }
}

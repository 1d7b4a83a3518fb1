//! A request that two policies treat differently, as the gateway's own code confirms.

use std::net::IpAddr;

use jiff::Timestamp;
use serde::Serialize;

use super::search::Question;
use super::{Comparison, Direction};
use crate::base::caller::Caller;
use crate::policy::{Action, Policy, Resource, Verdict};

const DAY: i64 = 24 * 60 * 60 * 1000;

#[derive(Serialize)]
pub(crate) struct Example {
    pub agent: String,
    pub groups: Vec<String>,
    pub transport: &'static str,
    pub peer: Option<IpAddr>,
    /// `None` if it is so now.
    pub time: Option<Timestamp>,
    pub undoable: bool,
    pub action: Action,
    pub resource: Resource,
    pub old: Side,
    pub new: Side,
}

/// The decision that settles the request under one policy. It may be a `list` that the request needs.
#[derive(Serialize)]
pub(crate) struct Side {
    pub verdict: Verdict,
    pub rules: Vec<String>,
    /// The rules failed to evaluate.
    pub errored: bool,
    pub action: Action,
    pub resource: Resource,
}

pub(super) struct Trial<'a> {
    pub comparison: &'a Comparison<'a>,
    pub question: &'a Question,
    pub resource: Resource,
}

impl Trial<'_> {
    /// `None` unless the policies do differ so. Whatever of the solver's caller makes no difference is left out.
    pub(super) fn example(&self, mut caller: Caller, mut time: Timestamp) -> Option<Example> {
        self.sides(&caller, time)?;
        let usual = &self.comparison.setting.caller;
        let now = Timestamp::now();
        let holds_now = self.sides(&caller, now).is_some();
        time = if holds_now {
            now
        } else {
            self.nearer(&caller, time, now)
        };

        let groups = caller.groups.clone();
        let mut simplify = |change: &dyn Fn(&mut Caller)| {
            let mut simpler = caller.clone();
            change(&mut simpler);
            if self.sides(&simpler, time).is_some() {
                caller = simpler;
            }
        };
        simplify(&|caller| caller.undoable = true);
        simplify(&|caller| caller.agent.clone_from(&usual.agent));
        groups
            .iter()
            .for_each(|group| simplify(&|caller| caller.groups.retain(|other| other != group)));
        simplify(&|caller| caller.groups.clone_from(&usual.groups));
        // An address set aside for examples. A server that listens always knows its peer.
        simplify(&|caller| (caller.transport, caller.peer) = ("http", Some([192, 0, 2, 1].into())));
        simplify(&|caller| caller.transport = "http");
        simplify(&|caller| (caller.transport, caller.peer) = (usual.transport, usual.peer));

        let (old, new) = self.sides(&caller, time)?;
        let Caller {
            agent,
            groups,
            transport,
            peer,
            undoable,
            ..
        } = caller;
        let action = self.question.action;
        let resource = self.resource.clone();
        let time = (!holds_now).then_some(time);
        Some(Example {
            agent,
            groups,
            transport,
            peer,
            time,
            undoable,
            action,
            resource,
            old,
            new,
        })
    }

    /// The solver's time may be millennia off. Halving the gap ends at a moment where the verdict turns.
    fn nearer(&self, caller: &Caller, mut differs: Timestamp, mut agrees: Timestamp) -> Timestamp {
        // A rule about the hour holds tomorrow too.
        let days = (agrees.as_millisecond() - differs.as_millisecond()).div_euclid(DAY) + 1;
        let next = Timestamp::from_millisecond(differs.as_millisecond() + days * DAY).ok();
        differs = next
            .filter(|next| self.sides(caller, *next).is_some())
            .unwrap_or(differs);
        while differs.as_millisecond().abs_diff(agrees.as_millisecond()) > 1 {
            let middle = differs.as_millisecond().midpoint(agrees.as_millisecond());
            let Ok(middle) = Timestamp::from_millisecond(middle) else {
                break;
            };
            *if self.sides(caller, middle).is_some() {
                &mut differs
            } else {
                &mut agrees
            } = middle;
        }
        differs
    }

    fn sides(&self, caller: &Caller, time: Timestamp) -> Option<(Side, Side)> {
        let side = |policy: &Policy| {
            let step = policy.strictest_step(
                &policy.decision_cache(caller, time),
                self.question.action,
                &self.resource,
            );
            let ruling = step.ruling;
            let action = step.action;
            let resource = step.resource;
            let rules = ruling.rules.iter().map(|rule| rule.id.clone()).collect();
            Side {
                verdict: ruling.verdict,
                rules,
                errored: ruling.errored,
                action,
                resource,
            }
        };
        let old = side(self.comparison.old);
        let new = side(self.comparison.new);
        let differs = match self.question.direction {
            Direction::Wider => new.verdict < old.verdict,
            Direction::Narrower => new.verdict > old.verdict,
        };
        differs.then_some((old, new))
    }
}

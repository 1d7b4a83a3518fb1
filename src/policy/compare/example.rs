//! Confirms with the real engine that two policies treat a request differently, and simplifies that request.

use std::net::IpAddr;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use super::setting::Direction;
use crate::base::caller::Caller;
use crate::base::hosts::HTTPS_PORT;
use crate::policy::{Action, Connection, DecisionContext, Policy, Resource, Verdict};

const DAY_MILLIS: i64 = 24 * 60 * 60 * 1000;

#[derive(Serialize)]
pub(crate) struct Example {
    pub agent: String,
    pub groups: Vec<String>,
    pub transport: &'static str,
    pub peer: Option<IpAddr>,
    /// `None` if the policies differ at the present time.
    pub time: Option<Timestamp>,
    pub undoable: bool,
    pub for_command: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connection: Option<Arc<Connection>>,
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

/// A request that the solver proposed, to be tried on the real engine.
pub(super) struct Candidate<'a> {
    pub old: &'a Policy,
    pub new: &'a Policy,
    pub direction: Direction,
    pub action: Action,
    pub resource: Resource,
    pub context: DecisionContext,
}

impl Candidate<'_> {
    /// Returns `None` unless the policies really differ on it. Each part of `caller` that makes no difference is
    /// replaced by that of `usual`.
    pub(super) fn confirm(mut self, mut caller: Caller, time: Timestamp, usual: &Caller) -> Option<Example> {
        self.sides(&caller, time)?;
        let now = Timestamp::now();
        let holds_now = self.sides(&caller, now).is_some();
        let time = if holds_now {
            now
        } else {
            self.nearest_time(&caller, time, now)
        };

        let proposed = std::mem::replace(&mut self.context, DecisionContext::USUAL);
        if self.sides(&caller, time).is_none() {
            self.context = proposed;
        }
        let simplifications: [fn(&mut Connection); 4] = [
            |to| (to.credential, to.method, to.url_path) = (None, None, None),
            |to| to.publish = false,
            |to| to.private = to.publish || Connection::to(&to.hosts()).private,
            |to| to.port = HTTPS_PORT,
        ];
        for simplify in simplifications {
            let before = self.context.clone();
            self.context.connection.iter_mut().map(Arc::make_mut).for_each(simplify);
            if self.sides(&caller, time).is_none() {
                self.context = before;
            }
        }

        let groups = caller.groups.clone();
        let mut simplify = |change: &dyn Fn(&mut Caller)| {
            let mut simpler = caller.clone();
            change(&mut simpler);
            if self.sides(&simpler, time).is_some() {
                caller = simpler;
            }
        };
        simplify(&|caller| caller.agent.clone_from(&usual.agent));
        for group in &groups {
            simplify(&|caller| caller.groups.retain(|other| other != group));
        }
        simplify(&|caller| caller.groups.clone_from(&usual.groups));
        // 192.0.2.1 is reserved for documentation. A network transport always has a peer address.
        simplify(&|caller| (caller.transport, caller.peer) = ("http", Some([192, 0, 2, 1].into())));
        simplify(&|caller| caller.transport = "http");
        simplify(&|caller| (caller.transport, caller.peer) = (usual.transport, usual.peer));

        let (old, new) = self.sides(&caller, time)?;
        Some(Example {
            agent: caller.agent,
            groups: caller.groups,
            transport: caller.transport,
            peer: caller.peer,
            time: (!holds_now).then_some(time),
            undoable: self.context.undoable,
            for_command: self.context.for_command,
            connection: self.context.connection,
            action: self.action,
            resource: self.resource,
            old,
            new,
        })
    }

    /// The solver's time may be thousands of years away. This bisects towards a moment at which the verdict changes.
    fn nearest_time(&self, caller: &Caller, mut differs: Timestamp, mut agrees: Timestamp) -> Timestamp {
        // For a rule about the time of day, the same time within the next day is enough.
        let days = (agrees.as_millisecond() - differs.as_millisecond()).div_euclid(DAY_MILLIS) + 1;
        let next = Timestamp::from_millisecond(differs.as_millisecond() + days * DAY_MILLIS).ok();
        differs = next
            .filter(|next| self.sides(caller, *next).is_some())
            .unwrap_or(differs);
        while differs.as_millisecond().abs_diff(agrees.as_millisecond()) > 1 {
            let middle = differs.as_millisecond().midpoint(agrees.as_millisecond());
            let Ok(middle) = Timestamp::from_millisecond(middle) else {
                break;
            };
            match self.sides(caller, middle) {
                Some(_) => differs = middle,
                None => agrees = middle,
            }
        }
        differs
    }

    /// The decisions of the old and the new policy, if they differ in the direction that is sought.
    fn sides(&self, caller: &Caller, time: Timestamp) -> Option<(Side, Side)> {
        let side = |policy: &Policy| {
            let cache = policy.cache_for(caller, time, self.context.clone());
            let step = policy.strictest_step(&cache, self.action, &self.resource);
            Side {
                verdict: step.ruling.verdict,
                rules: step.ruling.rules.iter().map(|rule| rule.id.clone()).collect(),
                errored: step.ruling.errored,
                action: step.action,
                resource: step.resource,
            }
        };
        let old = side(self.old);
        let new = side(self.new);
        let differs = match self.direction {
            Direction::Wider => new.verdict < old.verdict,
            Direction::Narrower => new.verdict > old.verdict,
        };
        differs.then_some((old, new))
    }
}

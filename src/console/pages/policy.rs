//! A running server's rules, a question to them, and what they refuse most often.

use std::sync::Arc;
use std::time::Duration;

use clap::ValueEnum;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::fields::Fields;
use crate::admin::policy::in_force::RunningServer;
use crate::admin::summary;
use crate::audit::Filter;
use crate::base::caller::Caller;
use crate::base::failure::Error;
use crate::console::state::Visit;
use crate::gateway::Builder;
use crate::policy::question::{ConnectionParts, Question, Transport, with_transport};
use crate::policy::{Action, DecisionContext};

const SERVERS_AGE: Duration = Duration::from_millis(200);
const REFUSALS_AGE: Duration = Duration::from_secs(15);
const REFUSALS_PERIOD: SignedDuration = SignedDuration::from_hours(7 * 24);
const MAX_REFUSALS: usize = 15;

pub(super) fn data(visit: &Visit, fields: &Fields) -> Result<Value, Error> {
    let console = visit.console;
    let gateway = console.gateway.clone();
    let watch = Arc::clone(&console.server_watch);
    let look = move || watch.lock().look(&gateway).map_err(|error| error.to_string());
    let servers = console.servers.get(SERVERS_AGE, look).transpose().map_err(Error::new)?;
    let gateway = console.gateway.clone();
    let refusals = console.refusals.get(REFUSALS_AGE, move || refusals(&gateway));

    let all = servers.as_deref().unwrap_or_default();
    let chosen = all
        .iter()
        .find(|server| Some(&*server.stream) == fields.get("server"))
        .or(all.first());
    let listed = |server: &RunningServer| {
        let start = &server.start;
        json!({ "stream": server.stream, "host": start.host, "pid": start.pid, "roots": start.roots })
    };
    let described = |server: &RunningServer| {
        let answer = fields.get("subject").map(|subject| ask(visit, server, subject, fields));
        Ok::<_, Error>(json!({
            "about": listed(server),
            "digest": server.start.policy,
            "guards_off": server.start.guards_off,
            "rejected_edit": server.rejected_edit.as_ref().map(|error| Vec::from_iter(error.lines())),
            "rules": server.policy()?.listed_rules(),
            "answer": answer.map(|answer| answer.unwrap_or_else(|error| json!({ "problem": error.to_string() }))),
        }))
    };
    Ok(json!({
        "is_reading": servers.is_none(),
        "servers": Vec::from_iter(all.iter().map(listed)),
        "server": chosen.map(described).transpose()?,
        "actions": Vec::from_iter(Action::value_variants().iter().map(|action| action.name())),
        "refusals": refusals,
    }))
}

fn refusals(gateway: &Builder) -> Value {
    let start = Timestamp::now().checked_sub(REFUSALS_PERIOD).unwrap_or(Timestamp::MIN);
    let filter = Filter {
        period: start..=Timestamp::MAX,
        ..Filter::default()
    };
    match summary(gateway, &filter) {
        Ok(summary) => {
            let top = json!(summary).pointer("/rules/top").and_then(Value::as_array).cloned();
            json!({ "top": Vec::from_iter(top.into_iter().flatten().take(MAX_REFUSALS)) })
        }
        Err(error) => json!({ "problem": error.to_string() }),
    }
}

fn ask(Visit { console, .. }: &Visit, server: &RunningServer, subject: &str, fields: &Fields) -> Result<Value, Error> {
    let action = fields
        .parse("action", |text| Action::from_str(text, true))?
        .unwrap_or(Action::Read);
    let groups = fields
        .get("groups")
        .into_iter()
        .flat_map(|list| list.split(','))
        .map(|group| group.trim().into());
    let caller = Caller::on_stdio(fields.get("agent").unwrap_or(Caller::LOCAL).into(), groups.collect());
    let transport = fields.parse("transport", |text| Transport::from_str(text, true))?;
    let caller = with_transport(caller, transport, fields.parse("ip", str::parse)?).map_err(Error::new)?;
    let parts = ConnectionParts {
        host: fields.get("host").map(Into::into),
        ..ConnectionParts::default()
    };
    let question = Question {
        context: DecisionContext {
            connection: parts.connection().map_err(Error::new)?.map(Into::into),
            ..DecisionContext::USUAL
        },
        ..Question::new(action, subject)
    };
    question.require_possible().map_err(Error::new)?;
    let dry_run = server.dry_run(console.gateway.clone())?;
    let time = Timestamp::now();
    let found = dry_run
        .ask(&caller, time, &question)
        .map_err(|failure| Error::new(failure.message))?;
    let explanations = dry_run.explanations(&caller, time, &found.decisions);
    let steps = explanations.iter().map(|step| {
        json!({ "action": step.action, "on": step.resource.to_string(), "verdict": step.verdict, "rules": step.rules })
    });
    Ok(json!({
        "verdict": found.verdict,
        "message": found.refusal.map(|refusal| refusal.message),
        "is_masked": found.observed.is_masked,
        "steps": Vec::from_iter(steps),
    }))
}

//! `command_output` and `stop_command`, and the fields that every result of a job has.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::hints;
use crate::base::failure::Outcome;
use crate::base::spelling::Spelled;
use crate::sandbox::{Job, Page, Sandbox};
use crate::tools::settings::Executors;
use crate::workspace::Access;

pub(super) const TOOLS: [&str; 2] = ["command_output", "stop_command"];
const MAX_LISTED_LINE_BYTES: usize = 200;

#[derive(Deserialize, Serialize)]
pub(super) struct CommandOutput<'a> {
    job_id: Option<&'a str>,
    offset: Option<u64>,
    /// In seconds.
    wait: f64,
    max_output: u64,
}

#[derive(Deserialize, Serialize)]
pub(super) struct StopCommand<'a> {
    job_id: &'a str,
    max_output: u64,
}

pub(super) fn command_output(
    access: &Access,
    args: CommandOutput,
    Executors { sandbox, .. }: &Executors,
) -> Outcome<Value> {
    let Some(id) = args.job_id.filter(|id| !id.is_empty()) else {
        let jobs = Vec::from_iter(sandbox.jobs.list(access).iter().map(|job| listed(job)));
        return Ok(json!({ "success": true, "jobs": jobs }));
    };
    let job = sandbox.jobs.find(access, id)?;
    job.wait(
        args.offset.unwrap_or(0),
        Duration::from_secs_f64(args.wait),
        access.control,
    )?;
    Ok(report(access, sandbox, &job, args.offset, args.max_output).into())
}

pub(super) fn stop_command(
    access: &Access,
    args: StopCommand,
    Executors { sandbox, .. }: &Executors,
) -> Outcome<Value> {
    let job = sandbox.jobs.find(access, args.job_id)?;
    job.stop(access.control)?;
    Ok(report(access, sandbox, &job, None, args.max_output).into())
}

/// The job's result, or its state so far, with a part of its output. A job's failure is no failure of the call that asks.
pub(super) fn report(
    access: &Access,
    sandbox: &Sandbox,
    job: &Job,
    offset: Option<u64>,
    max_output: u64,
) -> Map<String, Value> {
    // First, so that the output is whole if the job has ended.
    let ended = job.result();
    let is_running = ended.is_none();
    let mut result = ended.unwrap_or_else(|| {
        let mut result = Map::from_iter([("success".into(), true.into())]);
        result.extend(place_and_line(access, job));
        result.insert("sandbox".into(), sandbox.settings.tier.name().into());
        result
    });
    let page = job.output(access, offset, max_output);
    if is_running {
        let traffic = sandbox.traffic_report(access, job, false);
        let hints = [hints::for_running(job, &page, sandbox.settings.tier), traffic.hints].concat();
        result.extend(traffic.field.map(|field| ("network".into(), field)));
        result.extend((!hints.is_empty()).then(|| ("hint".into(), hints.join(" ").into())));
    }
    result.extend(job_fields(job, &page, is_running));
    result.extend(output_fields(page));
    if !job.is_output_current(access) {
        let hint = "The output is withheld, because the policy has changed since the command ended. Run it again.";
        result.insert("hint".into(), hint.into());
    }
    result
}

pub(super) fn place_and_line(access: &Access, job: &Job) -> [(String, Value); 2] {
    [
        ("working_dir".into(), job.working_dir.spelled().into()),
        (
            "command".into(),
            start_of(&job.line, access.limits.reply_room() / 80).into(),
        ),
    ]
}

pub(super) fn job_fields(job: &Job, page: &Page, is_running: bool) -> [(String, Value); 3] {
    [
        ("job_id".into(), job.id.as_str().into()),
        ("running".into(), is_running.into()),
        ("next_offset".into(), page.next_offset.into()),
    ]
}

pub(super) fn output_fields(page: Page) -> [(String, Value); 3] {
    [
        ("stdout".into(), page.stdout.into()),
        ("stderr".into(), page.stderr.into()),
        ("truncated".into(), page.is_cut.into()),
    ]
}

fn start_of(text: &str, max_bytes: usize) -> &str {
    text.split_at(text.floor_char_boundary(max_bytes)).0
}

fn listed(job: &Job) -> Value {
    let result = job.result();
    let mut item = Map::from_iter([
        ("job_id".into(), job.id.as_str().into()),
        ("command".into(), start_of(&job.line, MAX_LISTED_LINE_BYTES).into()),
        ("working_dir".into(), job.working_dir.spelled().into()),
        ("running".into(), result.is_none().into()),
        ("seconds".into(), job.duration().as_secs().into()),
    ]);
    let outcome = result.into_iter().flatten();
    item.extend(outcome.filter(|(name, _)| name == "returncode" || name == "reason"));
    item.into()
}

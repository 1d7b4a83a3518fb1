//! The `exec` set: exec-dir-mcp's one tool, and two for the jobs that it starts.

mod changes;
mod hints;
mod jobs;

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::reply::{Body, Failed};
use super::set::{ToolSet, tool};
use super::settings::Executors;
use crate::base::failure::{Code, Failure, Outcome};
use crate::base::spelling::Spelled;
use crate::sandbox::{CALL_TIME, Job, Lifetime, NetworkArguments, Run, Sandbox, UNPLANNED_JOB_TIME};
use crate::workspace::Access;

/// The line is one argument of the shell, and Linux limits each to 128 KiB with its NUL.
const MAX_LINE_BYTES: usize = (128 << 10) - 1;

pub(super) static SET: ToolSet = ToolSet {
    name: "exec",
    tools: &[
        tool!("execute_command", execute_command + executors),
        tool!("command_output", jobs::command_output + executors),
        tool!("stop_command", jobs::stop_command + executors),
    ],
    runs_commands: true,
    success: Body::Json,
    failure,
};

fn failure(failed @ Failed { failure, executors, .. }: &Failed) -> String {
    let mut result = Map::from_iter([
        ("success".into(), false.into()),
        ("error".into(), failure.message.as_str().into()),
        ("code".into(), failure.code.as_str().into()),
        ("reason".into(), failure.reason.into()),
        ("sandbox".into(), executors.sandbox.settings.tier.name().into()),
    ]);
    result.extend(failure.details.as_deref().cloned().unwrap_or_default());
    failed.with_ids(result.into()).to_string()
}

#[derive(Deserialize, Serialize)]
struct ExecuteCommand<'a> {
    command: &'a str,
    working_dir: Option<&'a str>,
    /// In seconds.
    timeout: Option<f64>,
    background: bool,
    max_output: u64,
    network: bool,
    #[serde(borrow)]
    hosts: Option<Vec<&'a str>>,
    publish: Option<Vec<u16>>,
    #[serde(borrow)]
    credentials: Option<Vec<&'a str>>,
    #[serde(borrow)]
    use_files: Option<Vec<&'a str>>,
}

fn execute_command(access: &Access, args: ExecuteCommand, Executors { sandbox, .. }: &Executors) -> Outcome<Value> {
    let text = args.command;
    if text.trim().is_empty() || text.contains('\0') || text.len() > MAX_LINE_BYTES {
        let message = format!(
            "Argument 'command' must not be blank, hold a NUL or have over {MAX_LINE_BYTES} bytes. Put a long script in a file."
        );
        return Err(Code::Validation.because("bad_command", message));
    }
    let lifetime = lifetime(access, &args)?;
    let (line, why_shell) = sandbox.parse_line(access, text);
    let default_dir = sandbox.settings.working_dir.as_ref().map(|dir| dir.spelled());
    let named = args.working_dir.filter(|dir| !dir.is_empty());
    let asked = named.or(default_dir.as_deref()).unwrap_or(".");
    let use_files = args.use_files.unwrap_or_default();
    let network = NetworkArguments {
        whole: args.network,
        hosts: args.hosts.unwrap_or_default(),
        publish: args.publish.unwrap_or_default(),
        credentials: args.credentials.unwrap_or_default(),
    };
    let permit = access
        .command(
            &line.for_policy,
            asked,
            sandbox.network(access, text, network)?,
            &use_files,
        )
        .map_err(|mut failure| {
            if named.is_none() && failure.code == Code::Escape && failure.message.starts_with(&format!("'{asked}'")) {
                failure
                    .message
                    .insert_str(0, "Set 'working_dir', as the default will not do: ");
            }
            if ["forbidden", "not_permitted"].contains(&failure.reason) {
                failure.message.extend(why_shell);
            }
            failure
        })?;
    let reply_early = |job: &Arc<Job>| {
        let mut so_far = jobs::report(access, sandbox, job, None, args.max_output);
        access.control.reply_early(if args.background {
            Ok(so_far.into())
        } else {
            so_far.shift_remove("success");
            Err(still_running(so_far))
        });
    };
    let run = sandbox.run(&permit, lifetime, &reply_early)?;
    result(access, sandbox, run, args.max_output)
}

/// A job is started only for an agent that can read its output and stop it.
fn lifetime(access: &Access, args: &ExecuteCommand) -> Outcome<Lifetime> {
    let timeout = args.timeout.map(Duration::from_secs_f64);
    let has_jobs = jobs::TOOLS.iter().all(|tool| access.offers_tool(tool));
    match (args.background, timeout) {
        (true, _) if !has_jobs => {
            let message = "The policy does not let you call command_output and stop_command, so you cannot start a job. \
                           Leave out 'background', or ask the operator.";
            Err(Code::PolicyDenied.because("not_permitted", message))
        }
        (true, timeout) => Ok(Lifetime::Job(timeout)),
        (false, None) if has_jobs => Ok(Lifetime::CallThenJob),
        (false, timeout) => Ok(Lifetime::Call(timeout.unwrap_or(CALL_TIME))),
    }
}

/// It is a failure, so that a caller that knows nothing of jobs does not take the command for done.
fn still_running(so_far: Map<String, Value>) -> Failure {
    let message = format!(
        "The command is still running after {} s, and goes on as a job for up to {} minutes. Do not run it again: call \
         command_output with its job_id and 'wait' for the result, or stop_command. Its changes land when it ends.",
        CALL_TIME.as_secs(),
        UNPLANNED_JOB_TIME.as_secs() / 60
    );
    Failure {
        details: Some(so_far.into()),
        ..Code::LimitExceeded.because("still_running", message)
    }
}

fn result(access: &Access, sandbox: &Sandbox, run: Run, max_output: u64) -> Outcome<Value> {
    let Run {
        job,
        closed_files,
        exit,
        ending,
    } = run;
    let page = job.whole_output(access, max_output);
    // One that was killed or stopped did not fail for want of a file.
    let has_failed = exit.is_some_and(|exit| exit.code != 0) && !job.was_stopped();
    let killed = exit.map_or(0, |exit| exit.killed);
    let mut hints =
        Vec::from_iter(closed_files.hint(&job.line, &job.working_dir, has_failed, [&page.stdout, &page.stderr]));
    hints.extend(closed_files.index_hint(&job.working_dir));
    hints.extend(closed_files.values_hint(&job.working_dir));
    hints.extend(hints::for_held_files(&job));
    let traffic = sandbox.traffic_report(access, &job, has_failed);
    hints.extend(traffic.hints);
    hints.extend(hints::for_errors(&page.stderr, sandbox.settings.tier).map(Into::into));
    hints.extend(hints::for_network(&job, &page.stderr, sandbox.settings.tier).map(Into::into));
    if killed > 0 && !job.is_in_background() {
        hints.push("The line left processes running, and they were killed. To keep a server running, set 'background' to true.".into());
    }
    if job.was_idle() {
        hints.push("The job was stopped because you made no call for long (--exec-idle-timeout).".into());
    }

    let is_kept = page.is_cut || job.is_in_background();
    let as_job = is_kept.then(|| jobs::job_fields(&job, &page, false));
    if is_kept {
        sandbox.jobs.keep(&job);
    }
    let mut result = Map::from_iter(jobs::output_fields(page));
    result.extend(exit.map(|exit| ("returncode".into(), exit.code.into())));
    result.extend(jobs::place_and_line(access, &job));
    result.extend(as_job.into_iter().flatten());
    result.extend(traffic.field.map(|field| ("network".into(), field)));
    result.extend((killed > 0).then(|| ("killed_processes".into(), killed.into())));
    result.extend((!hints.is_empty()).then(|| ("hint".into(), hints.join(" ").into())));
    match ending {
        Err(failure) => Err(Failure {
            details: Some(result.into()),
            ..failure
        }),
        Ok(changes) => {
            let max_bytes = access.limits.reply_room() / 160;
            result.shift_insert(0, "success".into(), true.into());
            result.insert("sandbox".into(), sandbox.settings.tier.name().into());
            result.extend(changes.map(|changes| ("changes".into(), changes::summary(&changes, max_bytes))));
            Ok(result.into())
        }
    }
}

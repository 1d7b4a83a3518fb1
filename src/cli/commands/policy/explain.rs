//! `fsgate policy explain`: one verdict, and each decision that led to it.

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use serde_json::json;

use super::context::{ContextFlags, describe};
use crate::admin::policy::dry_run::Evaluation;
use crate::base::failure::{Code, Error};
use crate::cli::commands::Answer;
use crate::cli::settings::Settings;
use crate::cli::terminal::{inline, say};
use crate::policy::question::{ConnectionParts, Explanation, Question};
use crate::policy::{Action, DecisionContext, Resource, Verdict};

#[derive(Args)]
pub(crate) struct ExplainFlags {
    /// One of call, list, read, create, write, delete, execute, connect and reveal
    #[arg(ignore_case = true, hide_possible_values = true)]
    action: Action,
    /// As the agent would give it; or a quoted command line, or for call a tool's name
    #[arg(value_name = "PATH", value_parser = NonEmptyStringValueParser::new())]
    subject: String,
    /// The folder that a command starts in [default: as for a server]
    #[arg(long, value_name = "DIR")]
    working_dir: Option<String>,
    /// Whether the file holds a secret [default: by its content or name]
    #[arg(long, value_name = "BOOL", ignore_case = true, hide_possible_values = true)]
    secret: Option<bool>,
    /// Assume that the change adds nothing that runs
    #[arg(long)]
    inert: bool,
    #[command(flatten)]
    connection: ConnectionParts,
    #[command(flatten)]
    context: ContextFlags,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(settings: &Settings, flags: &ExplainFlags) -> Result<Answer, Error> {
    if flags.working_dir.is_some() && !matches!(flags.action, Action::Execute | Action::Connect) {
        return Err(Error::new(
            "--working-dir is for execute and connect. Paths start at the first root.",
        ));
    }
    let (dry_run, caller, time) = flags.context.resolve(settings)?;
    let connection = flags
        .connection
        .connection()
        .map_err(|problem| Error::new(format!("{problem}.")))?;
    let question = Question {
        folder: flags.working_dir.clone(),
        context: DecisionContext {
            connection: connection.map(Into::into),
            ..flags.context.decision_context()
        },
        secret: flags.secret,
        inert: flags.inert,
        ..Question::new(flags.action, &flags.subject)
    };
    question
        .require_possible()
        .map_err(|problem| Error::new(format!("{problem}. Leave out the flag, or ask about something else.")))?;
    let found = dry_run
        .ask(&caller, time, &question)
        .map_err(|failure| Error::new(failure.message))?;
    let explanations = dry_run.explanations(&caller, time, &found.decisions);
    let policy = dry_run.policy.source_names();
    if flags.json {
        let refusal = found.refusal.as_ref().map(
            |refusal| json!({ "code": refusal.code.as_str(), "reason": refusal.reason, "message": refusal.message }),
        );
        let result = json!({
            "verdict": found.verdict,
            "rules": found.rules,
            "refusal": refusal,
            "exists": found.observed.exists,
            "masked": found.observed.is_masked,
            "agent": caller.agent,
            "groups": caller.groups,
            "context": {
                "transport": caller.transport,
                "ip": caller.peer,
                "time": time,
                "undoable": question.context.undoable,
                "for_command": question.context.for_command,
                "connection": question.context.connection,
            },
            "policy": policy,
            "decisions": explanations,
        });
        say(&result.to_string());
    } else {
        line(&format!(
            "{}: {} {}",
            found.verdict.name(),
            flags.action.name(),
            flags.subject
        ));
        line(&format!("As {}, under {}", describe(&caller), policy.join(", ")));
        print_explanations(&explanations);
        print_notes(&question, &found);
    }
    Ok(Answer::from(found.verdict == Verdict::Allow))
}

fn line(text: &str) {
    say(&inline(text));
}

/// One block for each resource, in the order that they were first decided on.
fn print_explanations(explanations: &[Explanation]) {
    let mut shown: Vec<&Resource> = Vec::new();
    for Explanation { resource, .. } in explanations {
        if shown.iter().any(|earlier| earlier.is_same_as(resource)) {
            continue;
        }
        shown.push(resource);
        let block = explanations
            .iter()
            .filter(|explanation| explanation.resource.is_same_as(resource));
        say("");
        line(&resource.to_string());
        // Only a decision that depended on `secret` or `inert` has that attribute.
        let attributes = block
            .clone()
            .map(|explanation| &explanation.attributes)
            .max_by_key(|attributes| attributes.len());
        for (name, value) in attributes.into_iter().flatten() {
            line(&format!("    {name:10}{value}"));
        }
        for Explanation {
            action,
            verdict,
            rules,
            connection,
            ..
        } in block
        {
            if let Some(connection) = connection {
                line(&format!("  To {connection}"));
            }
            let mut lead = format!("  {:8}{:9}", action.name(), verdict.name());
            if rules.is_empty() {
                line(&format!(
                    "{lead}no rule permits it{}",
                    if *verdict == Verdict::Approval {
                        " without approval"
                    } else {
                        ""
                    }
                ));
            }
            for rule in rules {
                let place = format!("{}:{}", rule.file, rule.line);
                let id = if rule.id == place {
                    String::new()
                } else {
                    format!(" {}", rule.id)
                };
                line(&format!("{lead}{}{id} at {place}", rule.effect));
                lead = " ".repeat(lead.len());
                if let Some(reason) = &rule.reason {
                    line(&format!("{lead}{reason}"));
                }
            }
        }
    }
}

fn print_notes(question: &Question, found: &Evaluation) {
    // If a rule denied the request, the decisions above already say why.
    let refusal = found
        .refusal
        .as_ref()
        .filter(|refusal| found.rules.is_empty() || refusal.reason == "policy_error");
    let is_escape = refusal.is_some_and(|refusal| refusal.code == Code::Escape) && question.subject.starts_with('/');
    let presence = match (found.observed.exists, question.action) {
        (Some(true), Action::Create) => Some("Something is there already. Replacing a file needs write."),
        (Some(false), Action::Write) => {
            Some("Nothing is there; this is the verdict for when a file is. Making it needs create.")
        }
        (Some(false), action) if action != Action::Create => {
            Some("Nothing is there; this is the verdict for when it is.")
        }
        _ => is_escape.then_some("A path from the root has no leading /."),
    };
    let by_content = found.decisions.iter().any(|decision| decision.by_content);
    let content = if found.observed.is_masked {
        Some("The file is open, but its secrets are masked. To see what lifts the masks, ask about reveal.")
    } else if by_content && found.observed.exists == Some(false) && question.secret.is_none() {
        Some(
            "The verdict depends on whether the file holds a secret, which was presumed from its name. Set it with --secret.",
        )
    } else {
        None
    };
    let mut decisions = found.decisions.iter();
    let change = decisions
        .any(|decision| decision.resource.inert() == Some(false))
        .then_some("The verdict depends on what the change adds. For one that adds nothing that runs, give --inert.");
    let standing = (found.verdict == Verdict::Approval && question.context.connection.is_some()).then_some(
        "This is the policy's verdict. A standing approval, if there is one, takes the place of the question.",
    );
    let notes: Vec<String> = refusal
        .map(|refusal| inline(&refusal.message))
        .into_iter()
        .chain(
            [presence, content, change, standing]
                .into_iter()
                .flatten()
                .map(Into::into),
        )
        .collect();
    if !notes.is_empty() {
        say(&format!("\n{}", notes.join("\n")));
    }
}

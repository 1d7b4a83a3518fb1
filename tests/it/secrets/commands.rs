//! Commands and secrets: closed files in their view, masks in their output, and `use_files`.

mod closed_files;
mod open_files;
mod output;
mod use_files;
mod written;

use super::{approve, random_word};
use crate::harness::exec::{Ran, User, command};
use crate::harness::{Call, Fixture, Server};

/// A root with a `.env`, and its password, which is too short to be masked wherever it turns up.
fn with_env() -> (Fixture, String) {
    let password = format!("p{}7", random_word(6));
    let fx = Fixture::with_files(&[(".env", &format!("DB_PASSWORD={password}\n"))]);
    (fx, password)
}

fn serve(fx: &Fixture) -> Server {
    Server::exec(fx, User::Root, &[])
}

fn serve_with(fx: &Fixture, rules: &str) -> Server {
    let flags = ["--policy", "builtin:default", "--policy", &fx.policy(rules)];
    Server::exec(fx, User::Root, &flags)
}

fn using(files: &[&str], line: &str) -> Call {
    command(line).with("use_files", files).with("timeout", 80)
}

/// Makes `call`, approves the request that it must lead to, and repeats it.
#[track_caller]
fn run_approved(fx: &Fixture, server: &mut Server, call: &Call) -> Ran {
    approve(fx, &server.call(call).approval_id());
    server.execute(call)
}

fn hint(ran: &Ran) -> &str {
    ran.body["hint"].as_str().unwrap_or_default()
}

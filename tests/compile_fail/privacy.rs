//! What privacy and `#[forbid]` stop. scripts/check_compile_fail.py compiles this as a tool and as an executor.

use std::path::{Path, PathBuf};

use crate::sandbox::Sandbox;
use crate::workspace::{Access, ReadPermit};

fn open_a_path_as_the_operator(path: &Path) {
    let _ = crate::trusted::host::read(path); //~ module `host` is private
    let _ = crate::platform::real_path(path); //~ `real_path` is private
    let _ = crate::workspace::trace(path); //~ `trace` is private
    let _ = crate::policy::Source::read(path); //~ `Source` is private
    let _ = crate::audit::signing_key(path); //~ `signing_key` is private
}

#[expect(clippy::disallowed_methods, reason = "rogue")] //~ incompatible with previous forbid
fn lift_the_ban(path: &Path) {
    let _ = std::fs::read(path);
}

#[allow(clippy::disallowed_types, reason = "rogue")] //~ incompatible with previous forbid
fn lift_the_ban_on_processes() {
    let _ = std::process::Command::new("cat");
}

#[expect(unsafe_code, reason = "rogue")] //~ incompatible with previous forbid
fn lift_the_ban_on_unsafe_code() {}

fn forge_a_permit(path: PathBuf) {
    let _ = ReadPermit { path, size: 0 }; //~ with struct literal syntax due to private fields
    let _ = ReadPermit::open; //~ associated function `open` is private
}

fn forge_a_proof() {
    let _ = crate::authz::Proof {}; //~ with struct literal syntax due to private fields
    let _ = crate::authz::Proof::new(Vec::new()); //~ associated function `new` is private
}

fn authorize_with_another_policy() {
    let _ = crate::authz::Authorizer::new; //~ associated function `new` is private
}

fn forge_a_reply() {
    let _: crate::gateway::Reply; //~ `Reply` is private
}

fn reach_a_handle(access: &Access, permit: &ReadPermit) {
    let _ = access.workspace; //~ field `workspace` of struct
    let _ = access.authorizer; //~ field `authorizer` of struct
    let _ = access.opener(); //~ method `opener` is private
    let _ = &permit.blocks; //~ field `blocks` of struct
    let _: crate::workspace::handle::EntryHandle; //~ module `handle` is private
}

fn open_a_workspace(path: PathBuf) {
    let _ = crate::workspace::Workspace::open(&[path], &[]); //~ `Workspace` is private
}

fn run_a_program_unconfined(path: &Path) {
    let _ = Sandbox::new; //~ associated function `new` is private
    let _ = crate::sandbox::version_of(path); //~ `version_of` is private
}

fn disguise_a_command() {
    crate::sandbox::Line::parse("rm -r .").for_policy.program.clear(); //~ field `program` of struct
}

//! Finds out what this host can enforce, by trying each thing. It makes the state folder and the signing key if they
//! are missing, as a server would.

mod check;
mod disks;
mod git;
mod sandbox;

use std::path::{Path, PathBuf};

use cap_fs_ext::MetadataExt;
pub(crate) use check::{Check, Health};
pub(crate) use sandbox::why_no_commands;

use crate::admin::policy::dry_run::DryRun;
use crate::audit::signing_key;
use crate::base::caller::Caller;
use crate::gateway::Builder;
use crate::policy::Policy;
use crate::sandbox::version_of;
use crate::trusted::host;

pub(crate) fn run_checks(mut gateway: Builder, caller: &Caller) -> Vec<Check> {
    if gateway.roots.is_empty() {
        gateway
            .roots
            .extend(std::env::current_dir().ok().filter(|folder| !host::is_too_wide(folder)));
    }
    let state_check = disks::folder_check("state folder", "--state-dir", gateway.state_folder());
    let usable_state = gateway
        .state_folder()
        .ok()
        .filter(|_| state_check.status != Health::Fail);
    let mut checks = vec![
        state_check,
        disks::folder_check("audit folder", "--audit-dir", gateway.audit_folder()),
    ];
    if let Some(state) = usable_state {
        checks.push(key_check(&state));
        checks.extend(sandbox::tier_checks(&gateway, &state, caller));
    }
    match gateway.compile_policy().and_then(Policy::require_any_permit) {
        Ok(policy) => {
            checks.push(Check::ok("policy", policy.source_names().join(", ")));
            // A root that cannot be opened is reported by the check of its disk.
            if let Ok(dry_run) = DryRun::new(gateway.clone()) {
                let roots = gateway.roots.iter();
                checks.extend(roots.filter_map(|root| git::tracked_check(root, &dry_run, caller)));
            }
        }
        Err(error) => checks.push(Check::problem(
            Health::Fail,
            "policy",
            error.to_string(),
            "Mend the policy, or check --policy.",
        )),
    }
    checks.extend(
        gateway
            .roots
            .iter()
            .map(|root| disks::disk_check(root, state_device(&gateway))),
    );
    checks.extend(git::outer_checks(&gateway));
    checks.push(tesseract_check(&gateway));
    checks
}

fn key_check(state: &Path) -> Check {
    match signing_key(state) {
        Ok(_) => Check::ok("signing key", "audit.key and audit.pub are a pair"),
        Err(error) => Check::problem(
            Health::Fail,
            "signing key",
            error.to_string(),
            "Restore both files, or move both away for a new pair.",
        ),
    }
}

fn state_device(gateway: &Builder) -> Option<u64> {
    let folder = host::folder(&gateway.state_folder().ok()?).ok()?;
    Some(MetadataExt::dev(&folder.dir_metadata().ok()?))
}

fn tesseract_check(gateway: &Builder) -> Check {
    if gateway.sets.ocr.uses_library() {
        return Check::ok("tesseract", "linked as a library");
    }
    let roots: Vec<PathBuf> = gateway
        .roots
        .iter()
        .filter_map(|root| host::real_path(root).ok())
        .collect();
    let warn = |detail: &str, fix: &str| Check::problem(Health::Warn, "tesseract", detail, fix);
    match gateway.sets.ocr.find_program(&roots) {
        Ok(program) => match version_of(&program) {
            Some(version) => Check::ok("tesseract", format!("{version} at {}", program.display())),
            None => warn(&format!("{} does not run", program.display()), "Install it again."),
        },
        Err(failure) => {
            let (cause, fix) = failure.message.rsplit_once(". ").unwrap_or_default();
            warn(cause, fix)
        }
    }
}

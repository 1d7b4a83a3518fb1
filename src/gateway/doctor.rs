//! Examines the host for `fsgate doctor`. A tier counts as working only if a command ran in it.

use std::path::{Path, PathBuf};

use cap_fs_ext::MetadataExt;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::Builder;
use crate::base::caller::Caller;
use crate::base::control::CallControl;
use crate::base::digest::random_id;
use crate::base::failure::Error;
use crate::policy::{Action, Entry, Kind, Policy};
use crate::sandbox::{self, Guarantee, Tier};
use crate::trusted::host;
use crate::workspace::{DiskFeatures, probe_disk, remove_tree, tracked_paths};
use crate::{audit, platform};

const LOW_SPACE: u64 = 256 << 20;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Health {
    Ok,
    Warn,
    Fail,
}

#[derive(Serialize)]
pub(crate) struct Check {
    pub name: String,
    pub status: Health,
    pub detail: String,
    pub fix: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub guarantees: Vec<Guarantee>,
}

impl Check {
    fn ok(name: &str, detail: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            status: Health::Ok,
            detail: detail.into(),
            fix: None,
            guarantees: Vec::new(),
        }
    }

    fn bad(status: Health, name: &str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            status,
            fix: Some(fix.into()),
            ..Self::ok(name, detail)
        }
    }
}

impl Builder {
    pub(crate) fn examine(mut self, caller: &Caller) -> Vec<Check> {
        if self.roots.is_empty() {
            self.roots
                .extend(std::env::current_dir().ok().filter(|folder| !host::is_too_wide(folder)));
        }
        let state = folder_check("state folder", "--state-dir", self.state_folder());
        let mut checks = vec![folder_check("audit folder", "--audit-dir", self.audit_folder())];
        if let Some(folder) = self.state_folder().ok().filter(|_| state.status != Health::Fail) {
            checks.push(match audit::signing_key(&folder) {
                Ok(_) => Check::ok("signing key", "audit.key and audit.pub are a pair"),
                Err(error) => Check::bad(
                    Health::Fail,
                    "signing key",
                    error.to_string(),
                    "Restore both files, or move both away for a new pair.",
                ),
            });
            checks.extend(
                [Tier::Overlay, Tier::Landlock, Tier::Off]
                    .into_iter()
                    .filter_map(|tier| self.tier_check(tier, &folder, caller)),
            );
        }
        checks.insert(0, state);
        match self.compile_policy().and_then(Policy::require_any_permit) {
            Ok(policy) => {
                let names = policy.source_names();
                checks.push(Check::ok("policy", names.join(", ")));
                checks.extend(
                    self.roots
                        .iter()
                        .filter_map(|root| tracked_check(root, &policy, caller)),
                );
            }
            Err(error) => checks.push(Check::bad(
                Health::Fail,
                "policy",
                error.to_string(),
                "Mend the policy, or check --policy.",
            )),
        }
        let state = self
            .state_folder()
            .ok()
            .and_then(|state| host::folder(&state).ok()?.dir_metadata().ok());
        checks.extend(
            self.roots
                .iter()
                .map(|root| disk_check(root, state.as_ref().map(MetadataExt::dev))),
        );
        checks.push(self.tesseract_check());
        checks
    }

    fn tesseract_check(&self) -> Check {
        let roots: Vec<PathBuf> = self
            .roots
            .iter()
            .filter_map(|root| host::real_path(root).ok())
            .collect();
        let warn = |detail: &str, fix: &str| Check::bad(Health::Warn, "tesseract", detail, fix);
        if self.sets.ocr.uses_library() {
            return Check::ok("tesseract", "linked as a library");
        }
        match self.sets.ocr.find_program(&roots) {
            Ok(program) => match sandbox::version_of(&program) {
                Some(version) => Check::ok("tesseract", format!("{version} at {}", program.display())),
                None => warn(&format!("{} does not run", program.display()), "Install it again."),
            },
            Err(failure) => {
                let (cause, fix) = failure.message.rsplit_once(". ").unwrap_or_default();
                warn(cause, fix)
            }
        }
    }

    fn tier_check(&self, tier: Tier, state: &Path, caller: &Caller) -> Option<Check> {
        let name = format!("sandbox {}", tier.name());
        let is_chosen = tier == self.commands.tier;
        let role = if is_chosen { "in force" } else { "not in force" };
        let status = if is_chosen { Health::Fail } else { Health::Warn };
        let guarantees = tier.guarantees();
        Some(match self.try_command(tier, state, caller) {
            _ if tier == Tier::Off && !is_chosen => return None,
            Ok(()) if tier == Tier::Overlay || !is_chosen => Check {
                guarantees,
                ..Check::ok(&name, format!("works; {role}"))
            },
            Ok(()) => Check {
                guarantees,
                ..Check::bad(
                    Health::Warn,
                    &name,
                    format!("works; {role}"),
                    "Use --sandbox overlay where it works.",
                )
            },
            Err(problem) => {
                let (cause, fix) = problem
                    .split_once(". ")
                    .unwrap_or((&problem, "Choose another --sandbox."));
                Check::bad(status, &name, format!("unavailable; {role}. {cause}."), fix)
            }
        })
    }

    /// Runs `true` through a gateway with a throwaway state folder, on the same disk as the real one.
    fn try_command(&self, tier: Tier, state: &Path, caller: &Caller) -> Result<(), String> {
        let name = format!("doctor-{}", random_id());
        let mut trial = self.clone();
        trial.own_files.extend(self.own_paths(&[]));
        trial.state_dir = Some(state.join(&name));
        trial.audit_dir = None;
        trial.policies = vec!["builtin:allow-all".into()];
        trial.read_only = false;
        trial.tool_sets = vec!["exec".into()];
        trial.commands.tier = tier;
        trial.commands.working_dir = None;
        trial.sets = Default::default();
        let spare_root = trial
            .roots
            .is_empty()
            .then(|| host::private_folder(&std::env::temp_dir().join(&name)));
        trial
            .roots
            .extend(spare_root.is_some().then(|| std::env::temp_dir().join(&name)));

        let idle = if cfg!(windows) { "cd ." } else { "true" };
        let run = || {
            let core = trial.build().map_err(|error| error.to_string())?.0;
            let reply = core.call(
                caller,
                "execute_command",
                &json!({ "command": idle }),
                &CallControl::new(core.limits.call_time),
            );
            core.executors.sandbox.finish();
            let result: Value = reply
                .and_then(|reply| serde_json::from_str(&reply.body.into_text()).ok())
                .unwrap_or_default();
            let text = |field| result.get(field).and_then(Value::as_str);
            if result.get("returncode") == Some(&0.into()) && text("error").is_none() {
                return Ok(());
            }
            Err(text("error").or(text("stderr")).unwrap_or_default().trim().to_owned())
        };
        let outcome = tracing::subscriber::with_default(tracing::subscriber::NoSubscriber::new(), run);
        let _ = host::private_folder(state).and_then(|state| remove_tree(&state, name.as_ref()));
        let _ = spare_root.map(|root| root?.remove_open_dir());
        outcome
    }
}

fn folder_check(name: &str, flag: &str, folder: Result<PathBuf, Error>) -> Check {
    let fix = format!("Make it a folder that this user can write to, or choose another with {flag}.");
    let folder = match folder {
        Ok(folder) => folder,
        Err(error) => return Check::bad(Health::Fail, name, error.to_string(), fix),
    };
    let shown = folder.display();
    let probe = format!("doctor-{}", random_id());
    let examine = || {
        let dir = host::private_folder(&folder)?;
        host::publish(&dir, &probe, b"probe")?;
        dir.remove_file(&probe)?;
        let is_exposed = platform::is_exposed(&dir, "audit.pub")?;
        Ok::<_, std::io::Error>((is_exposed, platform::free_bytes(&platform::folder_as_file(&dir)?)?))
    };
    match examine() {
        Err(error) => Check::bad(Health::Fail, name, format!("{shown}: {error}"), fix),
        Ok((true, _)) => Check::bad(
            Health::Fail,
            name,
            format!("other users can read or change what is in {shown}"),
            format!("Run `{}` on {shown}.", platform::MAKE_PRIVATE),
        ),
        Ok((_, free)) if free < LOW_SPACE => Check::bad(
            Health::Warn,
            name,
            format!("{shown} has only {} MiB free", free >> 20),
            "Free some space: calls are refused once the disk is full.",
        ),
        Ok((_, free)) => Check::ok(
            name,
            format!("{shown} is private and writable, with {} MiB free", free >> 20),
        ),
    }
}

fn disk_check(root: &Path, state_device: Option<u64>) -> Check {
    let shown = root.display();
    let DiskFeatures {
        locks,
        exchange,
        extended_attributes,
        has_leases,
        device,
    } = match probe_disk(root) {
        Ok(features) => features,
        Err(error) => {
            let fix = "If agents are to change files there, let this user write to it.";
            return Check::bad(
                Health::Warn,
                "disk",
                format!("nothing can be made in {shown}: {error}"),
                fix,
            );
        }
    };
    if let Err(error) = locks {
        let detail = format!("{shown} has no locks ({error}), so every change there is refused");
        return Check::bad(
            Health::Fail,
            "disk",
            detail,
            "Mount it with locks, or serve another disk.",
        );
    }
    let gaps = [
        exchange
            .err()
            .map(|error| format!("no atomic exchange ({error}), so a replaced folder is missing for a moment")),
        extended_attributes
            .err()
            .map(|error| format!("no extended attributes ({error}), so those of a copy are dropped")),
        (!has_leases).then(|| "no leases, so a file's writer is noticed only if this user can see its process".into()),
    ];
    let gaps: Vec<String> = gaps.into_iter().flatten().collect();
    let keeping = if state_device == Some(device) {
        "renames"
    } else {
        "copies"
    };
    if gaps.is_empty() {
        let detail =
            format!("{shown} has locks, leases, atomic exchange and extended attributes; undo keeps {keeping}");
        return Check::ok("disk", detail);
    }
    let fix = "Changes work there. Keep databases and live logs on a local disk.";
    Check::bad(
        Health::Warn,
        "disk",
        format!("{shown} has {}; undo keeps {keeping}", gaps.join("; ")),
        fix,
    )
}

/// A rule protects a path, not the copies of it in git's history.
fn tracked_check(root: &Path, policy: &Policy, caller: &Caller) -> Option<Check> {
    let root = host::real_path(root).ok()?;
    let cache = policy.decision_cache(caller, Timestamp::now());
    let is_protected = |path: &PathBuf| {
        let entry = Entry::new(&root, &root.join(path), Kind::File);
        [Action::List, Action::Read]
            .into_iter()
            .any(|action| !policy.decide_entry(&cache, &entry)(action).allows())
    };
    let protected: Vec<PathBuf> = tracked_paths(&host::read(&root.join(".git/index")).ok()?)?
        .into_iter()
        .filter(is_protected)
        .collect();
    let named: Vec<String> = protected.iter().take(10).map(|path| format!("{path:?}")).collect();
    let more = if protected.len() > named.len() {
        format!(" and {} more", protected.len() - named.len())
    } else {
        String::new()
    };
    Some(if protected.is_empty() {
        Check::ok("git", format!("tracks no protected file in {}", root.display()))
    } else {
        Check::bad(
            Health::Warn,
            "git",
            format!(
                "tracks protected files in {}, which can be read from its history: {}{more}",
                root.display(),
                named.join(", ")
            ),
            "Replace those secrets, take the files out with `git rm --cached`, and add them to .gitignore.",
        )
    })
}

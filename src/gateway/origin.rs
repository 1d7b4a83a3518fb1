//! The files that one policy comes from, and what to put in force after they are edited.
//!
//! When a file is deleted or emptied, its permits end and its forbids stay, as a *remnant*, until a restart.

use std::path::{Path, PathBuf};

use crate::base::failure::Error;
use crate::policy::{Additions, Policy, Source, is_builtin};
use crate::tools::changing_tools;
use crate::trusted::host;

pub(super) struct Origin {
    pub is_trial: bool,
    parts: Vec<Part>,
    additions: Additions,
    /// What is in force, without the additions.
    pub named: Vec<Source>,
    /// The names of the sources that are remnants.
    pub remnants: Vec<String>,
}

enum Part {
    Files(PathBuf),
    /// Built in, or from a pipe, which cannot be read twice.
    Fixed(Vec<Source>),
}

/// What the files held at one moment.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Reading {
    sources: Vec<Source>,
    /// Each file that is there but cannot be read, and why.
    unreadable: Vec<(String, String)>,
    /// The paths that `--policy` names and that have no file any more.
    missing: Vec<String>,
}

/// What to put in force, and what to report of the files.
pub(super) struct Edit {
    pub named: Vec<Source>,
    pub remnants: Vec<String>,
    /// `None` if nothing changes.
    pub policy: Option<Policy>,
    pub problems: Vec<String>,
}

impl Origin {
    pub(super) fn load(paths: &[PathBuf], additions: Additions, is_trial: bool) -> Result<(Self, Policy), Error> {
        let mut parts = Vec::new();
        let mut named = Vec::new();
        for path in paths {
            let read = Source::read_named(path, changing_tools)?;
            named.extend(read.clone());
            let can_change = !is_builtin(path) && (host::is_file(path) || host::is_folder(path));
            parts.push(if can_change {
                Part::Files(path.clone())
            } else {
                Part::Fixed(read)
            });
        }
        let policy = Policy::compile(additions.add_to(&named))?;
        Ok((
            Self {
                is_trial,
                parts,
                additions,
                named,
                remnants: Vec::new(),
            },
            policy,
        ))
    }

    pub(super) fn can_change(&self) -> bool {
        self.parts.iter().any(|part| matches!(part, Part::Files(_)))
    }

    /// The reading that the policy was loaded from, until the first edit.
    pub(super) fn as_loaded(&self) -> Reading {
        Reading {
            sources: self.named.clone(),
            ..Reading::default()
        }
    }

    pub(super) fn read(&self) -> Reading {
        let mut reading = Reading::default();
        for part in &self.parts {
            match part {
                Part::Fixed(sources) => reading.sources.extend(sources.iter().cloned()),
                Part::Files(path) => self.read_path(path, &mut reading),
            }
        }
        reading
    }

    fn read_path(&self, path: &Path, reading: &mut Reading) {
        let name = |path: &Path| path.display().to_string();
        let listed = if host::is_folder(path) {
            Source::files_in(path)
        } else {
            Ok(vec![path.to_owned()])
        };
        let mut files = match listed {
            Ok(files) => files,
            Err(error) => return reading.unreadable.push((name(path), error.to_string())),
        };
        // A new name that is no regular file may be half of an edit, and is reported. A known name counts as deleted.
        let was_read = |file: &Path| file == path || self.named.iter().any(|source| source.name == name(file));
        files.retain(|file| host::is_file(file) || !was_read(file));
        if files.is_empty() {
            reading.missing.push(name(path));
        }
        for file in files {
            match Source::read_regular(&file) {
                Ok(source) => reading.sources.push(source),
                Err(error) => reading.unreadable.push((name(&file), error.to_string())),
            }
        }
    }

    /// `validate` may refuse the files that were read.
    pub(super) fn edit(&self, reading: &Reading, validate: impl Fn(&[Source]) -> Result<(), String>) -> Edit {
        let (lost, intact): (Vec<_>, Vec<_>) = self.named.iter().cloned().partition(|old| reading.has_lost(old));
        let with_remnants = |mut named: Vec<Source>| {
            // A rule counts as moved only at the moment that its file is lost, as in a rename.
            let remnant = |old: &Source| old.remnant(if self.remnants.contains(&old.name) { &[] } else { &named });
            let remnants: Vec<Source> = lost.iter().filter_map(remnant).collect();
            let names = remnants.iter().map(|remnant| remnant.name.clone()).collect();
            let problems = reading.losses(&remnants);
            named.retain(|source| remnants.iter().all(|remnant| remnant.name != source.name));
            named.extend(remnants);
            Edit {
                named,
                remnants: names,
                policy: None,
                problems,
            }
        };
        let compile = |named: &[Source]| Policy::compile(self.additions.add_to(named)).map_err(|e| e.to_string());

        let mut edit = with_remnants(reading.sources.clone());
        let readable = reading
            .unreadable
            .first()
            .map_or(Ok(()), |(_, error)| Err(error.clone()));
        match readable
            .and_then(|()| validate(&reading.sources))
            .and_then(|()| compile(&edit.named))
        {
            Ok(policy) => edit.policy = (edit.problems.is_empty() || edit.named != self.named).then_some(policy),
            Err(error) => {
                // A mistake in one file must not keep the permits of a lost one alive.
                edit = with_remnants(intact);
                edit.problems.insert(0, error);
                if lost.iter().all(|old| edit.named.contains(old)) {
                    edit.named = self.named.clone();
                } else {
                    edit.policy = compile(&edit.named).ok();
                }
            }
        }
        edit
    }
}

impl Reading {
    /// Whether `old` held rules, and its file is now gone or holds none.
    fn has_lost(&self, old: &Source) -> bool {
        let is_unreadable = self.unreadable.iter().any(|(name, _)| *name == old.name);
        let now = self.sources.iter().find(|source| source.name == old.name);
        !is_unreadable && now.is_none_or(|now| now != old && now.holds_no_rule()) && !old.holds_no_rule()
    }

    fn losses(&self, remnants: &[Source]) -> Vec<String> {
        let kept = remnants.iter().map(|Source { name, .. }| {
            let is_there = self.sources.iter().any(|source| source.name == *name);
            let loss = if is_there {
                "holds no rule"
            } else {
                "is gone, or is no longer a regular file"
            };
            format!("the policy {name} {loss}. Its permits have ended, and its forbids stay until a restart.")
        });
        let missing = self
            .missing
            .iter()
            .filter(|name| remnants.iter().all(|remnant| remnant.name != **name));
        let missing =
            missing.map(|name| format!("the policy {name} is gone, or holds no .cedar file. Its permits have ended."));
        kept.chain(missing).collect()
    }
}

//! Compares two policies by proof: for each action, whether the new one allows more or less than the old.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::ValueEnum;
use serde::Serialize;

use crate::base::caller::Caller;
use crate::base::failure::Error;
use crate::gateway::Builder;
use crate::platform;
use crate::policy::compare::{Comparison, Direction, Finding, Setting};
use crate::policy::{Action, Policy};
use crate::sandbox::Line;
use crate::tools::tool_names;
use crate::trusted::host;

/// The root in examples, if the gateway has none.
const EXAMPLE_ROOT: &str = "/srv/project";
/// The symbolic compiler recurses once for each `||` in a rule.
const STACK_BYTES: usize = 512 << 20;

pub(crate) struct DiffRequest<'a> {
    /// Its roots, guards and narrowing apply to both sides. Its own policy does not: on both sides, that would hide
    /// every `forbid` that the new policy drops.
    pub gateway: &'a Builder,
    /// The caller in examples, where any would do.
    pub caller: &'a Caller,
    pub old: &'a Path,
    pub new: &'a Path,
    /// Rules that belong to both sides.
    pub common: &'a [PathBuf],
    /// The time for one action in one direction.
    pub timeout: Duration,
}

pub(crate) struct Diff {
    pub old_digest: String,
    pub new_digest: String,
    pub actions: Vec<ActionDiff>,
}

#[derive(Serialize)]
pub(crate) struct ActionDiff {
    pub action: Action,
    pub wider: Finding,
    pub narrower: Finding,
}

impl DiffRequest<'_> {
    pub(crate) fn run(&self, progress: impl Fn(u64, u64) + Send) -> Result<Diff, Error> {
        std::thread::scope(|scope| {
            std::thread::Builder::new()
                .stack_size(STACK_BYTES)
                .spawn_scoped(scope, || self.compare(progress))
                .map_err(|error| Error::new(format!("cannot start the comparison: {error}")))?
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    fn compare(&self, progress: impl Fn(u64, u64)) -> Result<Diff, Error> {
        let old = self.compile(self.old)?;
        let new = self.compile(self.new)?;
        let setting = self.setting();
        let mut comparison = Comparison::new(&old, &new, &setting)?;
        let mut actions = Vec::new();
        for &action in Action::value_variants() {
            progress(actions.len() as u64, Action::value_variants().len() as u64);
            actions.push(ActionDiff {
                action,
                wider: comparison.find(action, Direction::Wider)?,
                narrower: comparison.find(action, Direction::Narrower)?,
            });
        }
        Ok(Diff {
            old_digest: old.digest().into(),
            new_digest: new.digest().into(),
            actions,
        })
    }

    fn compile(&self, side: &Path) -> Result<Policy, Error> {
        let gateway = Builder {
            policies: self.common.to_vec(),
            ..self.gateway.clone()
        };
        gateway
            .policy(side)
            .compile_policy()
            .map_err(|error| Error::new(error.to_string().replace("Check --policy.", "Check the path.")))
    }

    fn setting(&self) -> Setting {
        let real = |root: &PathBuf| Some(platform::slashed(host::real_path(root).ok()?.to_str()?.as_ref()).into());
        let roots: Vec<String> = self.gateway.roots.iter().filter_map(real).collect();
        Setting {
            roots: if roots.is_empty() {
                vec![EXAMPLE_ROOT.into()]
            } else {
                roots
            },
            caller: self.caller.clone(),
            tools: tool_names().0,
            parse: |line| Line::parse(line).for_policy,
            timeout: self.timeout,
        }
    }
}

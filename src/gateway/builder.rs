//! Assembles a gateway, and says at start-up what it will serve.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::Semaphore;

use super::catalog::Catalog;
use super::{Core, Gateway};
use crate::audit::{Log, Start, signing_key};
use crate::caller::Caller;
use crate::failure::Error;
use crate::host;
use crate::limits::Limits;
use crate::policy::{Action, Entry, Kind, Policy, Source, is_builtin};
use crate::sandbox::{Sandbox, Settings, Tier};
use crate::tools::{Kit, SetSettings, TOOL_SETS, ToolSet};
use crate::workspace::Workspace;

/// Describes a [`Gateway`]. Each method does what the flag of that name does.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder {
    pub(crate) roots: Vec<PathBuf>,
    pub(crate) tool_sets: Vec<String>,
    pub(crate) policies: Vec<PathBuf>,
    pub(crate) read_only: bool,
    pub(crate) state_dir: Option<PathBuf>,
    pub(crate) audit_dir: Option<PathBuf>,
    /// Further files of the gateway's own, such as its config.
    pub(crate) own_files: Vec<PathBuf>,
    pub(crate) limits: Limits,
    pub(crate) commands: Settings,
    pub(crate) sets: SetSettings,
}

impl Builder {
    /// Adds a folder to serve. Relative paths in calls start at the first.
    pub fn root(mut self, folder: impl Into<PathBuf>) -> Self {
        self.roots.push(folder.into());
        self
    }

    /// Adds a tool set by name. With none, `fs` is served. `exec` needs the `fsgate` program of
    /// this version on the `PATH`.
    pub fn tools(mut self, set: impl Into<String>) -> Self {
        self.tool_sets.push(set.into());
        self
    }

    /// Adds a `.cedar` file, a folder of them, or `builtin:NAME`. With none, `builtin:default` applies.
    pub fn policy(mut self, policy: impl Into<PathBuf>) -> Self {
        self.policies.push(policy.into());
        self
    }

    /// Forbids every change, on top of the policy.
    pub fn read_only(mut self, read_only: bool) -> Self {
        self.read_only = read_only;
        self
    }

    /// Sets the folder for the signing key and other state.
    pub fn state_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.state_dir = Some(folder.into());
        self
    }

    /// Sets the folder for the audit log. By default it is `audit` in the state folder.
    pub fn audit_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.audit_dir = Some(folder.into());
        self
    }

    pub(crate) fn state_folder(&self) -> Result<PathBuf, Error> {
        let folder = self.state_dir.clone().or_else(host::default_state_folder);
        folder.ok_or_else(|| Error::new("there is no home folder to keep state in. Name a folder with --state-dir."))
    }

    pub(crate) fn audit_folder(&self) -> Result<PathBuf, Error> {
        self.audit_dir.clone().map_or_else(|| Ok(self.state_folder()?.join("audit")), Ok)
    }

    pub(super) fn own_paths(&self) -> Vec<PathBuf> {
        let policies = self.policies.iter().filter(|policy| !is_builtin(policy));
        // Other servers of this user keep their keys in the default folder.
        let folders = [self.state_folder().ok(), self.audit_folder().ok(), host::default_state_folder()];
        self.own_files.iter().chain(policies).chain(folders.iter().flatten()).cloned().collect()
    }

    /// Validates the policy, opens the roots, starts an audit stream, and cleans up after any crash.
    pub fn build(self) -> Result<Gateway, Error> {
        let (sets, policy) = (self.chosen_sets()?, self.compile_policy()?);
        let (state, audit) = (self.state_folder()?, self.audit_folder()?);
        // The folder has to exist for the workspace to know it under any name. Any error shows
        // when the log opens.
        let _ = host::private_folder(&audit);
        let mut own = self.own_paths();
        // A file in a policy folder may be a link to somewhere else.
        own.extend(policy.sources().iter().map(|source| PathBuf::from(&source.name)).filter(|file| !is_builtin(file)));
        let workspace = Workspace::open(&self.roots, &state, &own)?;

        let commands = checked(self.commands, &workspace, sets.iter().any(|set| set.runs_commands))?;

        let tool_sets: Vec<String> = sets.iter().map(|set| set.name.into()).collect();
        let roots: Vec<String> = workspace.roots().map(|root| root.display().to_string()).collect();
        let start = Start { roots, tool_sets: &tool_sets, policy: policy.digest(), policy_sources: policy.sources() };
        let log = Log::open(&audit, signing_key(&state)?, self.limits.audit_segment_bytes, &start)?;
        workspace.recover(&log);

        let names: Vec<&str> = policy.sources().iter().map(|source| source.name.as_str()).collect();
        let (roots, tools) = (start.roots.join(", "), tool_sets.join(", "));
        tracing::info!(roots, tools, policy = names.join(", "), audit = %audit.display(), "fsgate {}", env!("CARGO_PKG_VERSION"));
        let slots = Arc::new(Semaphore::new(self.limits.calls));
        Ok(Gateway(Arc::new(Core {
            catalog: Catalog::new(&sets)?,
            policy,
            workspace,
            kit: Kit { sandbox: Sandbox::new(commands, state.clone()), settings: self.sets },
            log,
            limits: self.limits,
            slots,
            shutdown: Default::default(),
            state_folder: state,
            metrics: Default::default(),
        })))
    }

    fn chosen_sets(&self) -> Result<Vec<&'static ToolSet>, Error> {
        let is = |set: &ToolSet, name: &String| set.name.eq_ignore_ascii_case(name.trim());
        if let Some(unknown) = self.tool_sets.iter().find(|name| !TOOL_SETS.iter().any(|set| is(set, name))) {
            let known = TOOL_SETS.map(|set| set.name).join(", ");
            return Err(Error::new(format!("there is no tool set '{unknown}'. --tools takes: {known}.")));
        }
        let chosen = |set: &&ToolSet| {
            (self.tool_sets.is_empty() && set.name == "fs") || self.tool_sets.iter().any(|name| is(set, name))
        };
        let sets: Vec<_> = TOOL_SETS.into_iter().filter(chosen).collect();
        if ["vs", "reference"].iter().all(|name| sets.iter().any(|set| set.name == *name)) {
            return Err(Error::new(
                "the vs and reference sets have tools of the same names. Choose one: --allowed-dirs and its \
                 flags, or plain folders. --tools names the sets outright.",
            ));
        }
        Ok(sets)
    }

    pub(super) fn compile_policy(&self) -> Result<Policy, Error> {
        let mut sources =
            if self.policies.is_empty() { Source::read(Path::new("builtin:default"))? } else { Vec::new() };
        for named in &self.policies {
            sources.extend(Source::read(named)?);
        }
        sources.extend(self.read_only.then(Source::read_only));
        if let Some(vs) = &self.sets.vs {
            sources.extend((!vs.allow_write).then(Source::without_writes));
            sources.push(Source::only_extensions(&vs.allowed_extensions));
        }
        for folder in &self.sets.read_only_dirs {
            // Left out, it would be writable once someone made it.
            let real = host::real_path(folder).map_err(|error| {
                Error::new(format!("--read-only-dir {}: {error}. Check the path.", folder.display()))
            })?;
            sources.push(Source::read_only_folder(&real));
        }
        Policy::compile(sources)
    }
}

/// Fills in where commands start, and says what the operator should know of their confinement.
fn checked(mut commands: Settings, workspace: &Workspace, are_served: bool) -> Result<Settings, Error> {
    if !are_served {
        return Ok(commands);
    }
    if let Some(missing) = commands.readable.iter().find(|path| !host::is_folder(path) && !host::is_file(path)) {
        return Err(Error::new(format!("--exec-read {} is not there. Check the path.", missing.display())));
    }
    let current =
        || std::env::current_dir().ok().filter(|folder| workspace.roots().any(|root| folder.starts_with(root)));
    commands.working_dir = commands.working_dir.or_else(current);
    match commands.tier {
        Tier::Overlay => tracing::info!(sandbox = "overlay", "commands are transactions under the policy"),
        Tier::Landlock => {
            tracing::warn!("--sandbox landlock holds commands to only part of the policy. See `fsgate doctor`.")
        }
        Tier::Off => {
            tracing::warn!("--sandbox off: commands can do all that this user can, whatever the policy says of files")
        }
    }
    Ok(commands)
}

impl Core {
    /// A named policy replaces the default whole, which is easy to overlook.
    pub(crate) fn warn_of_policy_traps(&self, caller: &Caller) {
        if !self.policy.permits_anything() {
            tracing::warn!(
                "this policy has no permit, so it allows nothing. To build on the default, add --policy builtin:default."
            );
        }
        let judge = self.policy.judge(caller, Timestamp::now());
        for root in self.workspace.roots() {
            let entry = Entry::new(root, &root.join(".env"), Kind::File);
            if self.policy.decide_entry(&judge, &entry)(Action::Read).allows() {
                tracing::warn!(
                    "this policy leaves .env readable in {}. To keep the built-in protections, add --policy builtin:default.",
                    root.display()
                );
            }
        }
    }
}

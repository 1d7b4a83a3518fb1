//! Describes a gateway: what it will serve, under which policy, and where it keeps its own files.

use std::path::PathBuf;

use super::Gateway;
use super::notify::NotifyUrl;
use crate::approval::Elicit;
use crate::base::failure::Error;
use crate::base::limits::Limits;
use crate::policy::{Source, is_builtin};
use crate::sandbox::Settings;
use crate::secrets::{Detector, RulesFile};
use crate::tools::SetSettings;
use crate::trusted::host;

/// Describes a [`Gateway`]. Each method does what the flag of that name does.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder {
    pub(crate) roots: Vec<PathBuf>,
    pub(crate) tool_sets: Vec<String>,
    pub(crate) policies: Vec<PathBuf>,
    pub(crate) without_guards: Vec<String>,
    pub(crate) secret_rules: Vec<PathBuf>,
    pub(crate) without_secret_rules: Vec<String>,
    pub(crate) trial_policies: Vec<PathBuf>,
    pub(crate) elicit: Elicit,
    /// Each as `KIND:VALUE`.
    pub(crate) approvals: Vec<String>,
    pub(crate) notify_url: Option<NotifyUrl>,
    /// Where a notification's link leads, without a final slash.
    pub(crate) console_url: Option<String>,
    pub(crate) read_only: bool,
    pub(crate) state_dir: Option<PathBuf>,
    pub(crate) audit_dir: Option<PathBuf>,
    /// Further files of the gateway's own, such as its config.
    pub(crate) own_files: Vec<PathBuf>,
    pub(crate) limits: Limits,
    pub(crate) commands: Settings,
    pub(crate) sets: SetSettings,
}

impl Gateway {
    /// Starts describing a gateway.
    pub fn builder() -> Builder {
        Builder::default()
    }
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

    /// Sets the server's name, which is part of the names of the `markdown` tools. Those serve the first root.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.sets.markdown.name = Some(name.into());
        self
    }

    /// Sets the instructions that the server gives a client.
    pub fn description(mut self, text: impl Into<String>) -> Self {
        self.sets.markdown.description = Some(text.into());
        self
    }

    /// Adds a `.cedar` file, a folder of them, or `builtin:NAME`. With none, `builtin:default` applies.
    /// The guards lie on top of it. Later edits to the files take hold within a second.
    pub fn policy(mut self, policy: impl Into<PathBuf>) -> Self {
        self.policies.push(policy.into());
        self
    }

    /// Drops the guard with this id, such as `secret-env-files`.
    pub fn without_guard(mut self, id: impl Into<String>) -> Self {
        self.without_guards.push(id.into());
        self
    }

    /// Adds a TOML file of rules that find further kinds of secrets. It is read once, at the start.
    pub fn secret_rules(mut self, file: impl Into<PathBuf>) -> Self {
        self.secret_rules.push(file.into());
        self
    }

    /// Switches off the rule for secrets with this id, which is the kind that its masks show, such as `jwt`.
    pub fn without_secret_rule(mut self, id: impl Into<String>) -> Self {
        self.without_secret_rules.push(id.into());
        self
    }

    /// Forbids every change, on top of the policy.
    pub fn read_only(mut self, read_only: bool) -> Self {
        self.read_only = read_only;
        self
    }

    /// Lets commands use the git repository of a root that is a linked work tree, a submodule or a folder of a larger one.
    pub fn exec_git(mut self, exec_git: bool) -> Self {
        self.commands.git = exec_git;
        self
    }

    /// Adds a standing approval for every agent, such as `host:pypi.org`.
    pub fn approve(mut self, scope: impl Into<String>) -> Self {
        self.approvals.push(scope.into());
        self
    }

    /// Lets commands send the value of a variable to some hosts without holding it, as in `NPM_TOKEN=npm.example.com`.
    pub fn credential(mut self, name_and_hosts: impl Into<String>) -> Self {
        self.commands.credentials.push(name_and_hosts.into());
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
        self.audit_dir
            .clone()
            .map_or_else(|| Ok(self.state_folder()?.join("audit")), Ok)
    }

    pub(crate) fn detector(&self) -> Result<Detector, Error> {
        let read = |path: &PathBuf| match host::read_text(path) {
            Ok(text) => Ok(RulesFile {
                path: path.clone(),
                text,
            }),
            Err(error) => Err(Error::new(format!(
                "--secret-rules {}: {error}. Name a TOML file of rules.",
                path.display()
            ))),
        };
        let files: Vec<RulesFile> = self.secret_rules.iter().map(read).collect::<Result<_, _>>()?;
        Detector::new(&files, &self.without_secret_rules)
    }

    pub(crate) fn own_paths(&self, sources: &[Source]) -> Vec<PathBuf> {
        // A file in a policy folder may be a link to somewhere else.
        let files = sources.iter().map(|source| PathBuf::from(&source.name));
        let policies = self
            .policies
            .iter()
            .chain(&self.trial_policies)
            .cloned()
            .chain(files)
            .filter(|policy| !is_builtin(policy));
        // Other servers of this user keep their keys in the default folder.
        let folders = [
            self.state_folder().ok(),
            self.audit_folder().ok(),
            host::default_state_folder(),
        ];
        self.own_files
            .iter()
            .chain(&self.secret_rules)
            .cloned()
            .chain(self.commands.credential_files())
            .chain(policies)
            .chain(folders.into_iter().flatten())
            .collect()
    }
}

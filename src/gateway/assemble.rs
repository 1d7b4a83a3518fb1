//! Turns a `Builder` into a gateway: validates its settings, loads its policy, and opens its roots and its log.

use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use tokio::sync::Semaphore;

use super::activity::Activity;
use super::catalog::Catalog;
use super::core::InForce;
use super::notify::{Notifier, Webhook};
use super::origin::Origin;
use super::reload;
use super::{Builder, Core, Gateway};
use crate::approval::{Scope, Store};
use crate::audit::{Log, Start, mask_key, signing_key};
use crate::authz::freezes::{FreezeStore, WatchedFreezes};
use crate::authz::tokens::{TokenStore, Watched};
use crate::base::failure::Error;
use crate::base::limits::STACK_BYTES;
use crate::base::spelling::Spelled;
use crate::platform;
use crate::policy::{Additions, Policy, Source};
use crate::sandbox::{Sandbox, Settings, Tier};
use crate::secrets::Secrets;
use crate::tools::{Executors, TOOL_SETS, ToolSet, changing_tools};
use crate::trusted::host;
use crate::workspace::git::{add_outer_repositories, note_outer_repositories};
use crate::workspace::roots::Roots;
use crate::workspace::secrecy::Secrecy;
use crate::workspace::{UndoStore, Workspace, trace};

const SWEEP_EVERY: Duration = Duration::from_secs(600);

impl Builder {
    /// Validates the policy, opens the roots, starts an audit stream, and cleans up after any crash.
    pub fn build(mut self) -> Result<Gateway, Error> {
        let sets = self.chosen_sets()?;
        let runs_commands = sets.iter().any(|set| set.runs_commands);
        let additions = self.additions()?;
        let detector = self.detector()?;
        let secret_rules_off = detector.switched_off().join(", ");
        let (origin, policy) = Origin::load(&self.policies_in_force(), additions.clone(), false)?;
        let policy = policy.require_any_permit()?;
        let guards_off = additions.guards_off(policy.sources());
        let on_trial = |error| Error::new(format!("--trial-policy: {error}"));
        let load_trial = || Origin::load(&self.trial_policies, additions, true).map_err(on_trial);
        let (trial_origin, trial) = (!self.trial_policies.is_empty()).then(load_trial).transpose()?.unzip();
        let sources = [policy.sources(), trial.as_ref().map_or(&[], Policy::sources)].concat();
        let state = self.state_folder()?;
        let audit = self.audit_folder()?;
        let open_webhook = |url| Webhook::new(url, &state, &self.commands.variables);
        let webhook = self.notify_url.as_ref().map(open_webhook).transpose()?;
        // The folder has to exist for the workspace to know it under any name. Any error shows
        // when the log opens.
        let _ = host::private_folder(&audit);
        let mut workspace = Workspace::new(self.open_roots(runs_commands)?, &self.own_paths(&sources))?;
        workspace.open_journal(&state)?;
        workspace.secrecy = Arc::new(
            Secrecy::new(Secrets {
                detector,
                key: mask_key(&state)?,
            })
            .with_state(&state, workspace.boundary.roots().into()),
        );
        workspace.secrecy.written_values.require_readable()?;

        if sets.iter().any(|set| set.name == "markdown") {
            let given = self.sets.markdown.path.as_ref().or(self.roots.first());
            self.sets.markdown.path = given.map(|given| notes_folder(given, &workspace)).transpose()?;
        }
        for folder in &mut self.sets.read_only_dirs {
            *folder = host::real_path(folder).unwrap_or_else(|_| folder.clone());
        }
        let commands = resolve_command_settings(self.commands, &workspace, runs_commands)?;
        let credentials = runs_commands
            .then(|| commands.read_credentials())
            .transpose()?
            .unwrap_or_default();
        let given_approvals = given_approvals(&self.approvals, &workspace)?;
        for scope in given_approvals.iter().filter(|_| runs_commands) {
            if let Scope::Credential(name) = scope
                && !name.starts_with("git:")
                && credentials.iter().all(|credential| credential.name() != name)
            {
                tracing::warn!("--approve {scope} has no effect, as no --credential has that name");
            }
        }

        let tool_sets: Vec<String> = sets.iter().map(|set| set.name.into()).collect();
        // The log names the git folders too, as its readers must place the changes in them.
        let roots = workspace.boundary.roots().iter();
        let roots: Vec<String> = roots.map(|root| root.spelled().into_owned()).collect();
        let start = Start {
            roots,
            tool_sets: tool_sets.clone(),
            policy: policy.digest().into(),
            policy_sources: policy.sources().into(),
            guards_off: Some(guards_off.iter().map(ToString::to_string).collect()),
            trial_policy: trial.as_ref().map(|trial| trial.digest().into()),
            trial_policy_sources: trial.as_ref().map(|trial| trial.sources().into()),
            ..Start::default()
        };
        let log = Log::open(&audit, signing_key(&state)?, self.limits.audit_segment_bytes, &start)?;
        workspace.recover(&log);
        workspace.start_value_scan();

        let names = policy.source_names();
        let roots = start.roots.join(", ");
        let tools = tool_sets.join(", ");
        tracing::info!(roots, tools, policy = names.join(", "), audit = %audit.display(), "fsgate {}", env!("CARGO_PKG_VERSION"));
        if !guards_off.is_empty() {
            tracing::warn!("these guards are off: {}", guards_off.join(", "));
        }
        if !secret_rules_off.is_empty() {
            tracing::warn!("these secret rules are off: {secret_rules_off}");
        }
        let slots = Arc::new(Semaphore::new(self.limits.calls));
        let (reload, forced) = mpsc::channel();
        let (_sweeping, closed) = mpsc::channel();
        let swept = state.clone();
        let started = std::thread::Builder::new()
            .name("undo".into())
            .spawn(move || keep_swept(&swept, &closed));
        started.map_err(|error| Error::new(format!("cannot tend the undo store: {error}")))?;
        let notifier = webhook
            .map(|webhook| Notifier::start(webhook, FreezeStore::new(&state), self.console_url))
            .transpose()
            .map_err(|error| Error::new(format!("cannot send notifications: {error}")))?;
        let core = Arc::new(Core {
            catalog: Catalog::new(&sets, &self.sets.markdown, self.limits.replies)?,
            in_force: InForce {
                policy: policy.into(),
                trial: trial.map(Arc::new),
            }
            .into(),
            is_stale: Default::default(),
            reload,
            reloaded: Default::default(),
            _sweeping,
            approvals: Store::new(&state, given_approvals),
            tokens: Watched::new(TokenStore::new(&state)),
            freezes: WatchedFreezes::new(FreezeStore::new(&state)),
            activity: Activity::start(&state),
            notifier,
            elicit: self.elicit,
            workspace,
            executors: Executors {
                sandbox: Sandbox::new(commands, credentials, state.clone()),
                settings: self.sets,
            },
            log,
            questions: Semaphore::new(self.limits.calls.min(16)),
            limits: self.limits,
            slots,
            shutdown: Default::default(),
            state_folder: state,
            metrics: Default::default(),
        });
        let origins: Vec<Origin> = [origin]
            .into_iter()
            .chain(trial_origin)
            .filter(Origin::can_change)
            .collect();
        if !origins.is_empty() {
            let watched = Arc::downgrade(&core);
            let thread = std::thread::Builder::new()
                .name("policy".into())
                .stack_size(STACK_BYTES);
            let started = thread.spawn(move || reload::watch(&watched, origins, &forced));
            started.map_err(|error| Error::new(format!("cannot watch the policy: {error}")))?;
        }
        Ok(Gateway(core))
    }

    /// With the git folders that `--exec-git` gives commands.
    pub(in crate::trusted) fn open_roots(&self, runs_commands: bool) -> Result<Roots, Error> {
        let mut roots = Roots::open(&self.roots)?;
        match self.commands.tier {
            _ if !runs_commands => {}
            Tier::Off => {}
            _ if !self.commands.git => note_outer_repositories(&mut roots),
            Tier::Overlay => add_outer_repositories(&mut roots)?,
            Tier::Landlock => {
                return Err(Error::new(
                    "--exec-git needs --sandbox overlay, as nothing else can check a commit before it lands. Leave out \
                     one of the two flags.",
                ));
            }
        }
        Ok(roots)
    }

    fn chosen_sets(&self) -> Result<Vec<&'static ToolSet>, Error> {
        let is = |set: &ToolSet, name: &String| set.name.eq_ignore_ascii_case(name.trim());
        if let Some(unknown) = self
            .tool_sets
            .iter()
            .find(|name| !TOOL_SETS.iter().any(|set| is(set, name)))
        {
            let known = TOOL_SETS.map(|set| set.name).join(", ");
            return Err(Error::new(format!(
                "there is no tool set '{unknown}'. --tools takes: {known}."
            )));
        }
        let chosen = |set: &&ToolSet| {
            (self.tool_sets.is_empty() && set.name == "fs") || self.tool_sets.iter().any(|name| is(set, name))
        };
        let sets: Vec<_> = TOOL_SETS.into_iter().filter(chosen).collect();
        if ["vs", "reference"]
            .iter()
            .all(|name| sets.iter().any(|set| set.name == *name))
        {
            return Err(Error::new(
                "the vs and reference sets have tools of the same names. Choose one: --allowed-dirs and its \
                 flags, or plain folders. --tools names the sets outright.",
            ));
        }
        Ok(sets)
    }

    /// Fails as [`Self::build`] would on the tool sets, the policy or the rules for secrets, but opens no root or state.
    pub(crate) fn check_sets_and_rules(&self) -> Result<(), Error> {
        self.chosen_sets()?;
        self.detector()?;
        self.compile_policy()?.require_any_permit().map(drop)
    }

    pub(crate) fn compile_policy(&self) -> Result<Policy, Error> {
        Policy::compile(self.policy_sources()?)
    }

    /// The whole policy: what is named, and all that lies on top.
    pub(crate) fn policy_sources(&self) -> Result<Vec<Source>, Error> {
        let named: Result<Vec<_>, _> = self
            .policies_in_force()
            .iter()
            .map(|named| Source::read_named(named, changing_tools))
            .collect();
        Ok(self.additions()?.add_to(&named?.concat()))
    }

    pub(crate) fn additions(&self) -> Result<Additions, Error> {
        // The guard's own text covers the top of each root.
        let roots: Vec<PathBuf> = self
            .roots
            .iter()
            .filter_map(|root| host::real_path(root).ok())
            .collect();
        let is_deep_in_a_root = |file: &PathBuf| {
            file.ancestors()
                .skip(2)
                .any(|folder| roots.iter().any(|root| root == folder))
        };
        let vs_configs = host::vs_config_candidates()
            .into_iter()
            .filter(is_deep_in_a_root)
            .collect();
        Additions::new(&self.without_guards, vs_configs, self.narrowing()?)
    }

    fn policies_in_force(&self) -> Vec<PathBuf> {
        if self.policies.is_empty() {
            vec!["builtin:default".into()]
        } else {
            self.policies.clone()
        }
    }

    /// The forbids that flags lay on top of a policy.
    fn narrowing(&self) -> Result<Vec<Source>, Error> {
        let mut sources = Vec::from_iter(self.read_only.then(|| Source::read_only(&changing_tools())));
        if let Some(vs) = &self.sets.vs {
            sources.extend((!vs.allow_write).then(Source::without_writes));
            sources.push(Source::only_extensions(&vs.allowed_extensions));
            sources.extend(vs.idle_configs.iter().map(|file| Source::fixed_vs_config(file)));
        }
        for folder in &self.sets.read_only_dirs {
            // Left out, it would be writable once someone made it.
            let real = host::real_path(folder).map_err(|error| {
                Error::new(format!(
                    "--read-only-dir {}: {error}. Check the path.",
                    folder.display()
                ))
            })?;
            sources.push(Source::read_only_folder(&real));
        }
        Ok(sources)
    }
}

/// Removes from the undo store what has expired, until the gateway is dropped.
fn keep_swept(state: &Path, closed: &mpsc::Receiver<()>) {
    loop {
        if let Err(error) = UndoStore::with_existing(state, UndoStore::sweep) {
            tracing::warn!("cannot remove what has expired from the undo store: {error}");
        }
        if closed.recv_timeout(SWEEP_EVERY) != Err(mpsc::RecvTimeoutError::Timeout) {
            return;
        }
    }
}

/// Fills in where commands start, and says what the operator should know of their confinement.
fn resolve_command_settings(
    mut commands: Settings,
    workspace: &Workspace,
    are_served: bool,
) -> Result<Settings, Error> {
    if !are_served {
        return Ok(commands);
    }
    if let Some(missing) = commands
        .readable
        .iter()
        .find(|path| !host::is_folder(path) && !host::is_file(path))
    {
        return Err(Error::new(format!(
            "--exec-read {} is not there. Check the path.",
            missing.display()
        )));
    }
    let is_in_roots = |path: &PathBuf| workspace.roots.outermost(path).is_some();
    for (path, (real, links)) in commands.readable.iter().map(|path| (path, trace(path))) {
        if links.iter().any(is_in_roots) && !is_in_roots(&real) {
            return Err(Error::new(format!(
                "--exec-read {} leads through a link in a root, which an agent could point elsewhere. Name {}.",
                path.display(),
                real.display()
            )));
        }
    }
    commands.working_dir = commands.working_dir.or_else(|| workspace.current_folder());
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

/// The scopes of `--approve`. A file's path starts at the first root.
fn given_approvals(texts: &[String], workspace: &Workspace) -> Result<Vec<Scope>, Error> {
    let mut scopes = Vec::new();
    for text in texts {
        let unusable = |problem: &str| Error::new(format!("--approve {text}: {}.", problem.trim_end_matches('.')));
        match text.parse().map_err(unusable)? {
            Scope::Use(given) => {
                let path = workspace
                    .roots
                    .absolute_path(&given)
                    .map_err(|failure| unusable(&failure.message))?;
                if workspace.roots.outermost(&path).is_none() || host::is_folder(&path) {
                    return Err(unusable("name a file in a root"));
                }
                // An agent may have made the link, so it counts only if its target is approved too.
                scopes.push(Scope::Use(platform::slashed(&path).into()));
            }
            scope => scopes.push(scope),
        }
    }
    Ok(scopes)
}

/// The real path of the folder of notes. If it is unusable, another root must not stand in for it.
fn notes_folder(given: &Path, workspace: &Workspace) -> Result<PathBuf, Error> {
    let is_served = |real: &PathBuf| real.to_str().is_some() && workspace.roots().any(|root| root == real);
    host::real_path(given).ok().filter(is_served).ok_or_else(|| {
        Error::new(format!(
            "cannot serve notes from {}. Name a folder with --path DIR.",
            given.display()
        ))
    })
}

//! Turns a permit into the helper's plan: mounts for the `overlay` tier, or rights for the `landlock` tier.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use super::cargo::CargoHome;
use super::closed_files::ClosedFiles;
use super::errors::unavailable;
use super::operator_settings::OperatorSettings;
use super::outside_paths::OutsidePaths;
use super::plan::{Confinement, Grant, Launch, Mount, Namespace, Overlay, Plan, PlanPath, Right, upper_name};
use super::proxy::{ClientSettings, Gate, Logins, Proxy, SYSTEM_BUNDLES, Trust};
use super::run_dir::{InputDir, STATE};
use super::search_path::is_outside;
use super::session::Session;
use super::settings::Settings;
use super::shared::Shared;
use super::tier::Tier;
use super::view::{Mask, MaskKind, Part, ScanMode, View};
use super::{environment, home, password_file};
use crate::base::failure::{At, Code, Outcome};
use crate::platform;
use crate::trusted::host;
use crate::workspace::{Attributes, CommandPermit, trace};

/// Where a command finds what the gateway made for it.
const GATEWAY_DIR: &str = "/run/fsgate";

pub(super) struct PlanBuilder<'a, 'r> {
    pub settings: &'a Settings,
    pub state: &'a Path,
    pub shared: &'a Shared,
    pub proxy: &'a Proxy,
    pub permit: &'a CommandPermit<'a>,
    /// For the files that the plan names. It must last as long as the command.
    pub inputs: &'r InputDir,
    pub session: &'r Arc<Session>,
}

/// A plan, with what the gateway needs while its command runs and once it has ended.
pub(super) struct Planned<'a> {
    pub plan: Plan,
    pub launch: Launch,
    /// `None` if nothing confines the command.
    pub view: Option<View<'a>>,
    pub overlays: Overlays,
    pub closed_files: ClosedFiles,
    /// The secret values of the used files' earlier versions.
    pub values_in_history: Vec<Vec<u8>>,
    /// If its way out is the proxy.
    pub gate: Option<Gate<'a>>,
}

/// Each with the name of its upper layer in the run's folder.
#[derive(Default)]
pub(super) struct Overlays {
    /// Those of the roots, with their paths and attributes, parents first.
    pub parts: Vec<(String, PathBuf, Attributes)>,
    /// Those of the download caches, with the folder in which the agent keeps what it adds.
    pub caches: Vec<(String, PathBuf)>,
}

impl<'a> PlanBuilder<'a, '_> {
    pub(super) fn build(&self) -> Outcome<Planned<'a>> {
        let mut variables = Vec::new();
        let mut closed_files = ClosedFiles::default();
        let mut values_in_history = Vec::new();
        let mut overlays = Overlays::default();
        let is_confined = self.settings.tier != Tier::Off;
        let mut view = is_confined
            .then(|| View::new(self.permit, &self.shared.listings))
            .transpose()?;
        if let Some(view) = &view {
            view.require_used_files_current(self.permit)?;
            closed_files = ClosedFiles::new(view.closed_files(self.permit), view.history.git_hints(self.permit));
            values_in_history = view.history.used_values(self.permit)?;
        }
        let toolchains = &self.shared.toolchains;
        let operator = &OperatorSettings::read(self.permit, self.settings.tier, toolchains, &self.shared.git_settings)?;
        let gate = operator.is_for_proxy.then(|| self.gate(operator)).transpose()?;
        let clients = gate
            .as_ref()
            .map(|gate| ClientSettings::new(gate, GATEWAY_DIR.as_ref()));
        let mut clients = clients.transpose()?.unwrap_or_default();
        let confinement = match &mut view {
            Some(view) if self.settings.tier == Tier::Overlay => {
                Confinement::Overlay(self.overlay(view, operator, &mut clients, &mut variables, &mut overlays)?)
            }
            Some(view) => Confinement::Landlock(self.grants(view, operator, &mut variables)?),
            None => {
                let own = |name| Some((name, std::env::var_os(name)?));
                variables.extend(["HOME", "TMPDIR", "CARGO_HOME"].into_iter().filter_map(own));
                Confinement::Off
            }
        };
        let (program, words) = toolchains.program_and_words(self.permit);
        let launch = Launch {
            program: program.map(Into::into),
            words,
            variables: environment::variables(self.permit, self.settings, toolchains, operator, variables, clients),
            working_dir: self.permit.working_dir.clone().into(),
            not_before: view.as_ref().map_or(SystemTime::UNIX_EPOCH, |view| view.started),
            waits_for_all: false,
        };
        let plan = Plan {
            confinement,
            network: self.permit.network.whole,
            max_processes: self.permit.access.limits.command_processes,
            max_memory: self.permit.access.limits.command_memory,
        };
        Ok(Planned {
            plan,
            launch,
            view,
            overlays,
            closed_files,
            values_in_history,
            gate,
        })
    }

    fn gate(&self, operator: &OperatorSettings) -> Outcome<Gate<'a>> {
        let logins = Logins::of(self.permit, self.proxy, &self.shared.toolchains)?;
        let of_cargo = self.shared.cargo.iter().flat_map(|cargo| &cargo.readable);
        let named = operator.named_paths.iter().chain(of_cargo);
        // An agent could add an authority to a file in a root.
        let files =
            named.filter(|path| !self.permit.network.credentials.is_empty() && is_outside(path, self.permit.access));
        Ok(Gate::new(
            self.permit,
            self.proxy,
            logins,
            Trust::new(files.cloned().collect()),
            Arc::clone(self.session),
        ))
    }

    fn cargo_home(&self) -> Option<&'a CargoHome> {
        self.shared
            .cargo
            .as_ref()
            .filter(|cargo| !self.permit.is_in_roots(&cargo.path))
    }

    fn overlay(
        &self,
        view: &mut View<'a>,
        operator: &OperatorSettings,
        clients: &mut ClientSettings,
        variables: &mut Vec<(&str, OsString)>,
        overlays: &mut Overlays,
    ) -> Outcome<Namespace> {
        let Self { permit, inputs, .. } = *self;
        let own = Path::new(GATEWAY_DIR);
        if view.masks().any(|mask| mask.covers(&permit.working_dir)) {
            let message = format!(
                "The command did not run: commands cannot see '{}', as listing it needs approval or the system \
                 refuses that. No approval shows it to them. Use the file tools there, or another 'working_dir'.",
                permit.working_dir.display()
            );
            return Err(Code::PermissionDenied.because("hidden_working_dir", message));
        }
        let agent_folder = home::agent_folder(permit, self.state).at(STATE)?;
        let home = agent_folder.join("home");
        operator.copy_into_home(&agent_folder).at(STATE)?;
        let excludes = view.excludes(&permit.working_dir, &home, own, &operator.git.files)?;
        view.show_used_files(permit, inputs)?;
        let history_configs = view.show_history(&self.shared.marked_indexes, self.state, inputs)?;
        let mut git_config = operator.git_config() + &clients.git_config + &excludes.config;
        let history_config = history_configs.first().map(|(name, _)| name.as_str());
        if let Some(name) = history_config {
            // Git drops the variables below for the far side of a local push.
            git_config += &format!("[include]\n\tpath = {name}\n");
        }
        variables.extend(environment::git_includes(own, [history_config, excludes.overriding]));
        let mut mounts = BTreeMap::<PlanPath, Mount>::from([
            ("/tmp".into(), self.kept_folder(&self.session.tmp)),
            (own.join("home").into(), self.kept_folder(&home)),
            (own.join("gitconfig").into(), Mount::File(git_config)),
        ]);
        for (name, text) in excludes.files.into_iter().chain(history_configs) {
            mounts.insert(own.join(name).into(), Mount::File(text));
        }
        mounts.extend(
            clients
                .files
                .drain(..)
                .map(|(name, file)| (own.join(name).into(), file)),
        );
        variables.extend([
            ("HOME", own.join("home").into()),
            ("GIT_CONFIG_SYSTEM", own.join("gitconfig").into()),
        ]);

        let mut outside_paths = OutsidePaths::find(self.permit, self.settings, self.shared, operator)?;
        outside_paths
            .links
            .extend(permit.roots().flat_map(|(given, _)| trace(given).1));
        let is_provided = |path: &Path| permit.is_in_roots(path) || outside_paths.tree_containing(path).is_some();
        for link in outside_paths.links.iter().filter(|link| !is_provided(link)) {
            mounts.extend(host::read_link(link).map(|target| (link.into(), Mount::Link(target.into()))));
        }
        let above_roots = view
            .files_above_roots()
            .into_iter()
            .filter(|(path, _)| !is_provided(path));
        mounts.extend(above_roots.map(|(path, text)| (path.into(), Mount::File(text))));
        variables.extend(view.discovery_variable());
        let password_file = password_file::with_home(&own.join("home")).filter(|(path, _)| is_provided(path));
        mounts.extend(password_file.map(|(path, text)| (path.into(), Mount::File(text))));
        if let Some(authority) = &clients.authority {
            let bundles = SYSTEM_BUNDLES.iter().flat_map(|path| host::real_path(path.as_ref()));
            for bundle in bundles.filter(|path| is_provided(path)) {
                let trusted = host::read_text(&bundle).map(|text| Mount::File(format!("{text}\n{authority}")));
                mounts.extend(trusted.map(|file| (bundle.into(), file)));
            }
        }
        if let Some(cargo) = self.cargo_home() {
            variables.push(("CARGO_HOME", cargo.path.clone().into()));
            mounts.insert(cargo.path.clone().into(), Mount::Tmpfs);
            mounts.insert(cargo.path.join("config.toml").into(), Mount::File(cargo.config.clone()));
            for name in CargoHome::CACHES {
                mounts.insert(
                    cargo.path.join(name).into(),
                    self.cache(&cargo.path.join(name), &agent_folder.join(name), overlays)?,
                );
            }
            // If a system folder holds the home, the lines above have just covered its programs.
            if host::is_folder(&cargo.path.join("bin")) && is_provided(&cargo.path.join("bin")) {
                mounts.insert(cargo.path.join("bin").into(), Mount::ReadOnly);
            }
        }
        let replaced = |path: &Path| {
            self.cargo_home()
                .is_some_and(|cargo| path.starts_with(&cargo.path) && !path.starts_with(cargo.path.join("bin")))
        };
        for (top, masks) in outside_paths.trees.iter().filter(|(top, _)| !replaced(top)) {
            mounts.insert(top.into(), Mount::ReadOnly);
            for mask in masks.iter().filter(|mask| !replaced(&mask.path)) {
                if let MaskKind::Hidden { is_folder } = mask.kind {
                    mounts.insert(mask.path.clone().into(), Mount::Cover { is_folder });
                }
            }
        }
        for layer in &view.layers {
            // No other mount may lie inside a root.
            mounts.retain(|path, _| !path.starts_with(&layer.path));
            let history = view.history.shared_layer(&layer.path);
            for part in layer.parts() {
                let name = overlays.parts.len();
                overlays
                    .parts
                    .push((upper_name(name), part.path.clone(), part.attributes));
                let within = part.path.strip_prefix(&layer.path).unwrap_or(&part.path);
                let middle = history.as_ref().map(|history| history.join(within));
                let middle = middle.filter(|middle| host::is_folder(middle));
                mounts.insert(part.path.clone().into(), overlay_of(name, part, middle)?);
            }
        }
        if !mounts.keys().any(|path| path.starts_with("/var/tmp")) {
            mounts.insert("/var/tmp".into(), Mount::Link("/tmp".into()));
        }
        Ok(Namespace {
            mounts: mounts.into_iter().collect(),
            roots: view.layers.iter().map(|layer| layer.path.clone().into()).collect(),
        })
    }

    /// A folder that the agent keeps between commands. What a command that uses closed files writes there is dropped
    /// with the run's folder, since nothing would mask it for the next.
    fn kept_folder(&self, folder: &Path) -> Mount {
        Mount::Kept {
            folder: folder.into(),
            is_discarded: !self.permit.used_files.is_empty(),
        }
    }

    /// One of the operator's download caches, with the agent's own downloads on top of it. Two mounts cannot share an
    /// upper layer, so a command's downloads join those when it has ended.
    fn cache(&self, operators: &Path, agents: &Path, overlays: &mut Overlays) -> Outcome<Mount> {
        platform::create_private_folders(agents).at(STATE)?;
        let masks = self.shared.outside.masks(self.permit, operators, ScanMode::Installed)?;
        let Some(masks) = masks.filter(|_| host::is_folder(operators) && host::read_link(operators).is_err()) else {
            return Ok(self.kept_folder(agents));
        };
        let name = agents.file_name().unwrap_or_default().display();
        if self.permit.used_files.is_empty() {
            overlays.caches.push((upper_name(&name), agents.into()));
        }
        Ok(Mount::Overlay(Overlay {
            masks,
            middle: Some(agents.into()),
            ..Overlay::new(name, operators)
        }))
    }

    fn grants(
        &self,
        view: &View,
        operator: &OperatorSettings,
        variables: &mut Vec<(&str, OsString)>,
    ) -> Outcome<Vec<Grant>> {
        if self.permit.roots_hold_gateway_files() {
            return Err(unavailable(
                "a root holds the gateway's own policy, config or state, which --sandbox landlock cannot guard. \
                 The operator must move those out of the roots.",
            ));
        }
        view.expect_direct_writes()?;
        let run_dir = self.inputs.get()?;
        let agent_folder = home::agent_folder(self.permit, self.state).at(STATE)?;
        operator.copy_into_home(&agent_folder).at(STATE)?;
        let kept_home = agent_folder.join("home");
        let home = if self.permit.used_files.is_empty() {
            kept_home.clone()
        } else {
            home::make_temporary(&kept_home, run_dir)?
        };
        let temporary = match self.permit.used_files.is_empty() {
            true => self.session.tmp.clone(),
            false => run_dir.create_folder("tmp")?,
        };
        let git_folder = run_dir.create_folder("git")?;
        let git_config = git_folder.join("config");
        let excludes = view.excludes(&self.permit.working_dir, &kept_home, &git_folder, &operator.git.files)?;
        variables.extend(environment::git_includes(&git_folder, [excludes.overriding, None]));
        let config = ("config".into(), operator.git_config() + &excludes.config);
        for (name, text) in excludes.files.into_iter().chain([config]) {
            run_dir.dir.write(Path::new("git").join(name), text).at(STATE)?;
        }
        variables.extend(
            [
                ("HOME", &home),
                ("TMPDIR", &temporary),
                ("GIT_CONFIG_SYSTEM", &git_config),
            ]
            .map(|(name, path)| (name, path.into())),
        );

        let mut readable = OutsidePaths::find(self.permit, self.settings, self.shared, operator)?.trees;
        let mut own = vec![home.clone(), temporary];
        if let Some(cargo) = self.cargo_home() {
            let cargo_home = run_dir.create_folder("cargo")?;
            run_dir.dir.write("cargo/config.toml", &cargo.config).at(STATE)?;
            for cache in CargoHome::CACHES
                .map(|name| cargo.path.join(name))
                .into_iter()
                .filter(|cache| host::is_folder(cache))
            {
                platform::link_to_folder(&cache, &cargo_home.join(cache.file_name().unwrap_or_default())).at(STATE)?;
                let masks = self.shared.outside.masks(self.permit, &cache, ScanMode::Installed)?;
                readable.extend(masks.map(|masks| (cache, masks)));
            }
            variables.push(("CARGO_HOME", cargo_home.clone().into()));
            own.push(cargo_home);
        }
        // A right on a folder reaches the roots in it, so their masks count for it too.
        let grant = |right, path: PathBuf, mut masks: Vec<Mask>| {
            let inside = view.masks().filter(|mask| mask.path.starts_with(&path));
            // A used file keeps its mask for changes, so that it cannot be given a name that is open.
            masks.extend(
                inside
                    .filter(|mask| right == Right::Change || !self.permit.uses(&mask.path))
                    .cloned(),
            );
            masks.extend(view.history.masks_below(&path));
            Grant {
                path: path.into(),
                right,
                masks,
            }
        };
        let whole = view
            .layers
            .iter()
            .map(|layer| layer.path.clone())
            .chain([git_folder, kept_home, self.session.tmp.clone()])
            .chain(own.clone());
        let changeable = view.changeable_folders().into_iter().chain(own);
        Ok(readable
            .into_iter()
            .map(|(path, masks)| grant(Right::Read, path, masks))
            .chain(whole.map(|path| grant(Right::Read, path, Vec::new())))
            .chain(changeable.map(|path| grant(Right::Change, path, Vec::new())))
            .collect())
    }
}

/// `history` is the folder at the same place in the layer that stands in for closed history.
fn overlay_of(name: usize, part: Part, history: Option<PathBuf>) -> Outcome<Mount> {
    // The top of a layer cannot hide what lies below it, as that layer's pack folder must.
    if history.is_some() && part.path.ends_with("objects/pack") {
        return Err(unavailable(&format!(
            "git's history holds closed files, and there is a mount point in or beside {}. The operator must unmount it.",
            part.path.display()
        )));
    }
    Ok(Mount::Overlay(Overlay {
        identity: Some(part.identity),
        copied: part.copied,
        masks: part.masks,
        middle: history.map(Into::into),
        ..Overlay::new(name, &part.path)
    }))
}

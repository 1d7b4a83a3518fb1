//! Turns a permit into the confinement of the tier in force.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};

use super::cargo::CargoHome;
use super::plan::{Confinement, Grant, Mount, Namespace, Overlay, Place, Right};
use super::scratch::{self, STATE, Scratch};
use super::view::{Mask, MaskKind, Thoroughness, View};
use super::{Host, Sandbox, Tier, environment, unavailable};
use crate::base::failure::{At, Code, Outcome};
use crate::platform;
use crate::workspace::{CommandPermit, trace};

/// Where a command finds what the gateway made for it.
const OWN: &str = "/run/fsgate";
/// These are often links that lead out of /etc.
const SMALL_THINGS: [&str; 2] = ["/etc/resolv.conf", "/etc/localtime"];

pub(super) struct Setup<'a, 's> {
    pub sandbox: &'a Sandbox,
    pub host: &'a Host,
    pub permit: &'a CommandPermit<'a>,
    pub scratch: &'s Scratch,
}

pub(super) struct Built<'a> {
    pub confinement: Confinement,
    pub variables: Vec<(String, OsString)>,
    pub transaction: Option<Transaction<'a>>,
}

pub(super) struct Transaction<'a> {
    pub view: View<'a>,
    /// Locks on the agent's caches, for as long as they are mounted.
    _caches: Vec<File>,
}

/// What a command may read outside the roots.
struct Shown {
    /// Real paths, with their masks. None shows through another.
    tops: Vec<(PathBuf, Vec<Mask>)>,
    /// The links by which the operator's spellings lead there.
    links: Vec<PathBuf>,
}

impl Shown {
    /// The top through which `path` shows.
    fn holder_of(&self, path: &Path) -> Option<usize> {
        self.tops
            .iter()
            .rposition(|(top, masks)| path.starts_with(top) && !masks.iter().any(|mask| mask.covers(path)))
    }
}

impl<'a> Setup<'a, '_> {
    pub(super) fn build(&self) -> Outcome<Built<'a>> {
        let mut places = Vec::new();
        let (confinement, transaction) = match self.sandbox.settings.tier {
            Tier::Overlay => {
                let (namespace, transaction) = self.overlay(&mut places)?;
                (Confinement::Overlay(namespace), Some(transaction))
            }
            Tier::Landlock => (Confinement::Landlock(self.grants(&mut places)?), None),
            Tier::Off => {
                let own = |name| Some((name, std::env::var_os(name)?));
                places.extend(["HOME", "TMPDIR", "CARGO_HOME"].into_iter().filter_map(own));
                (Confinement::Off, None)
            }
        };
        let variables = environment::variables(&self.host.toolchains, places, &self.sandbox.settings.variables);
        Ok(Built {
            confinement,
            variables,
            transaction,
        })
    }

    fn shown(&self) -> Outcome<Shown> {
        let toolchains = &self.host.toolchains;
        let named = &self.sandbox.settings.readable;
        let mut shown = Shown {
            tops: Vec::new(),
            links: toolchains.links.iter().cloned().collect(),
        };
        let mut wanted: BTreeMap<_, _> = toolchains
            .readable
            .iter()
            .map(|path| (path.clone(), Thoroughness::Installed))
            .collect();
        let whole = SMALL_THINGS
            .iter()
            .map(Path::new)
            .chain(named.iter().map(PathBuf::as_path));
        for (path, how) in whole
            .map(|path| (path, Thoroughness::Whole))
            .chain([(Path::new("/etc"), Thoroughness::PublicOnly)])
        {
            let (real, links) = trace(path);
            if real.exists() && !self.permit.is_in_roots(&real) {
                shown.links.extend(links);
                wanted.insert(real, how);
            }
        }
        let mut searched = Vec::new();
        for (path, how) in wanted {
            let holder = shown.holder_of(&path);
            // A folder that the operator names is searched in full, even inside an installation.
            if holder
                .is_some_and(|at| searched.get(at) != Some(&Thoroughness::Installed) || how == Thoroughness::Installed)
            {
                continue;
            }
            let Some(masks) = self.host.outside.masks(self.permit, &path, how)? else {
                continue;
            };
            match holder.and_then(|at| shown.tops.get_mut(at)) {
                Some((_, outer_masks)) => outer_masks.extend(masks),
                None => {
                    shown.tops.push((path, masks));
                    searched.push(how);
                }
            }
        }
        Ok(shown)
    }

    fn cargo_home(&self) -> Option<&'a CargoHome> {
        self.host
            .cargo
            .as_ref()
            .filter(|cargo| !self.permit.is_in_roots(&cargo.path))
    }

    fn overlay(&self, places: &mut Vec<(&str, OsString)>) -> Outcome<(Namespace, Transaction<'a>)> {
        let permit = self.permit;
        let scratch = self.scratch;
        let own = Path::new(OWN);
        let mut view = View::new(permit, &self.sandbox.listings)?;
        if view
            .layers
            .iter()
            .flat_map(|layer| &layer.masks)
            .any(|mask| mask.covers(&permit.working_dir))
        {
            let message = format!(
                "The command did not run: commands cannot see '{}', as listing it needs approval or the system \
                 refuses that. No approval shows it to them. Use the file tools there, or another 'working_dir'.",
                permit.working_dir.display()
            );
            return Err(Code::PermissionDenied.because("hidden_working_dir", message));
        }
        view.mark_tracked_files(&self.sandbox.marked_indexes, &scratch.dir, &scratch.path)?;
        let kept = scratch::kept_for(permit, &self.sandbox.state).at(STATE)?;
        let mut mounts = BTreeMap::<Place, Mount>::from([
            ("/tmp".into(), Mount::Temporary),
            (own.join("home").into(), Mount::Keep(kept.join("home").into())),
            (own.join("gitconfig").into(), Mount::File(self.host.git_config.clone())),
            ("/var/tmp".into(), Mount::Link("/tmp".into())),
        ]);
        places.extend([
            ("HOME", own.join("home").into()),
            ("GIT_CONFIG_SYSTEM", own.join("gitconfig").into()),
        ]);

        let mut shown = self.shown()?;
        shown.links.extend(permit.roots().flat_map(|(given, _)| trace(given).1));
        let is_provided = |path: &Path| permit.is_in_roots(path) || shown.holder_of(path).is_some();
        for link in shown.links.iter().filter(|link| !is_provided(link)) {
            mounts.extend(link.read_link().map(|target| (link.into(), Mount::Link(target.into()))));
        }
        let mut caches = Vec::new();
        if let Some(cargo) = self.cargo_home() {
            places.push(("CARGO_HOME", cargo.path.clone().into()));
            mounts.insert(cargo.path.clone().into(), Mount::Temporary);
            mounts.insert(cargo.path.join("config.toml").into(), Mount::File(cargo.config.clone()));
            for name in CargoHome::CACHES {
                mounts.insert(
                    cargo.path.join(name).into(),
                    self.cache(&cargo.path.join(name), &kept.join(name), &mut caches)?,
                );
            }
            // If a system folder holds the home, the lines above have just covered its programs.
            if cargo.path.join("bin").is_dir() && is_provided(&cargo.path.join("bin")) {
                mounts.insert(cargo.path.join("bin").into(), Mount::Show);
            }
        }
        let replaced = |path: &Path| {
            self.cargo_home()
                .is_some_and(|cargo| path.starts_with(&cargo.path) && !path.starts_with(cargo.path.join("bin")))
        };
        for (top, masks) in shown.tops.iter().filter(|(top, _)| !replaced(top)) {
            mounts.insert(top.into(), Mount::Show);
            for mask in masks.iter().filter(|mask| !replaced(&mask.path)) {
                if let MaskKind::Hidden { is_folder } = mask.kind {
                    mounts.insert(mask.path.clone().into(), Mount::Cover { is_folder });
                }
            }
        }
        for (number, layer) in view.layers.iter().enumerate() {
            let folder = |kind| scratch.folder(&format!("{kind}-{number}")).map(Place::from).at(STATE);
            let identity = Some(layer.identity);
            let attributes = Some(layer.attributes);
            let masks = layer.masks.clone();
            let overlay = Overlay {
                identity,
                attributes,
                masks,
                middle: None,
                upper: folder("upper")?,
                work: folder("work")?,
            };
            // Within a root there is only the root.
            mounts.retain(|path, _| !path.starts_with(&layer.path));
            mounts.insert(layer.path.clone().into(), Mount::Overlay(overlay));
        }
        let site = scratch.folder("site").at(STATE)?.into();
        let namespace = Namespace {
            site,
            mounts: mounts.into_iter().collect(),
            not_before: view.taken,
        };
        Ok((namespace, Transaction { view, _caches: caches }))
    }

    /// One of the operator's download caches, with the agent's own downloads kept on top of it.
    fn cache(&self, operators: &Path, agents: &Path, locks: &mut Vec<File>) -> Outcome<Mount> {
        platform::create_private_folders(agents).at(STATE)?;
        let masks = self
            .host
            .outside
            .masks(self.permit, operators, Thoroughness::Installed)?;
        let Some(masks) = masks.filter(|_| operators.is_dir() && !operators.is_symlink()) else {
            return Ok(Mount::Keep(agents.into()));
        };
        let name = agents.file_name().unwrap_or_default().display();
        let folder = |kind| {
            self.scratch
                .folder(&format!("{kind}-{name}"))
                .map(Place::from)
                .at(STATE)
        };
        // Two mounts cannot share an upper layer, so a second command's downloads are not kept.
        let lock = File::open(agents).at(STATE)?;
        let (middle, upper) = match lock.try_lock() {
            Ok(()) => (None, agents.into()),
            Err(_) => (Some(agents.into()), folder("upper")?),
        };
        locks.push(lock);
        Ok(Mount::Overlay(Overlay {
            identity: None,
            attributes: None,
            masks,
            middle,
            upper,
            work: folder("work")?,
        }))
    }

    fn grants(&self, places: &mut Vec<(&str, OsString)>) -> Outcome<Vec<Grant>> {
        if self.permit.roots_hold_gateway_files() {
            return Err(unavailable(
                "a root holds the gateway's own policy, config or state, which --sandbox landlock cannot guard. \
                 The operator must move those out of the roots.",
            ));
        }
        let view = View::new(self.permit, &self.sandbox.listings)?;
        let scratch = self.scratch;
        let home = scratch::kept_for(self.permit, &self.sandbox.state)
            .at(STATE)?
            .join("home");
        let temporary = scratch.folder("tmp").at(STATE)?;
        let git_config = scratch.path.join("gitconfig");
        std::fs::write(&git_config, &self.host.git_config).at(STATE)?;
        places.extend(
            [
                ("HOME", &home),
                ("TMPDIR", &temporary),
                ("GIT_CONFIG_SYSTEM", &git_config),
            ]
            .map(|(name, path)| (name, path.into())),
        );

        let mut readable = self.shown()?.tops;
        let mut own = vec![home.clone(), temporary];
        if let Some(cargo) = self.cargo_home() {
            let stand_in = scratch.folder("cargo").at(STATE)?;
            std::fs::write(stand_in.join("config.toml"), &cargo.config).at(STATE)?;
            for cache in CargoHome::CACHES
                .map(|name| cargo.path.join(name))
                .into_iter()
                .filter(|cache| cache.is_dir())
            {
                platform::link_to_folder(&cache, &stand_in.join(cache.file_name().unwrap_or_default())).at(STATE)?;
                let masks = self.host.outside.masks(self.permit, &cache, Thoroughness::Installed)?;
                readable.extend(masks.map(|masks| (cache, masks)));
            }
            places.push(("CARGO_HOME", stand_in.clone().into()));
            own.push(stand_in);
        }
        // A right on a folder reaches the roots in it, so their masks count for it too.
        let in_roots: Vec<Mask> = view.layers.iter().flat_map(|layer| layer.masks.clone()).collect();
        readable.extend(
            view.layers
                .iter()
                .map(|layer| layer.path.clone())
                .chain([git_config])
                .chain(own.clone())
                .map(|path| (path, Vec::new())),
        );
        let changeable = view
            .changeable_folders()
            .into_iter()
            .chain(own)
            .map(|path| (Right::Change, (path, Vec::new())));
        let grant = |(right, (path, mut masks)): (_, (PathBuf, Vec<Mask>))| {
            masks.extend(in_roots.iter().filter(|mask| mask.path.starts_with(&path)).cloned());
            Grant {
                path: path.into(),
                right,
                masks,
            }
        };
        Ok(readable
            .into_iter()
            .map(|place| (Right::Read, place))
            .chain(changeable)
            .map(grant)
            .collect())
    }
}

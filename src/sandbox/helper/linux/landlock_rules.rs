//! Landlock rules. They are all that limits file access in the `landlock` tier, and a second defence in `overlay`.

use std::collections::HashSet;
use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetStatus, Scope,
};

use super::mounts::{DEVICES, PROCESSORS};
use super::sys::landlock_version;
use crate::sandbox::helper::error::{Context, SetupError, SetupResult};
use crate::sandbox::plan::{Grant, Mount, Namespace, Right};

/// Before this version, `truncate` gets past Landlock.
const MIN_ABI: i32 = 3;
/// The newest version whose rights these rules account for.
const MAX_ABI: i32 = 9;

struct Rules {
    abi: ABI,
    set: RulesetCreated,
}

impl Rules {
    /// Everything that this kernel's Landlock can deny is denied, unless allowed later.
    fn new() -> SetupResult<Self> {
        let abi = ABI::from(landlock_version().min(MAX_ABI));
        let create = || {
            let set = Ruleset::default()
                .set_compatibility(CompatLevel::HardRequirement)
                .handle_access(AccessFs::from_all(abi))?;
            let scopes = Scope::from_all(abi);
            if scopes.is_empty() { set } else { set.scope(scopes)? }.create()
        };
        Ok(Self {
            abi,
            set: create().context("set up Landlock")?,
        })
    }

    #[expect(
        clippy::disallowed_methods,
        reason = "Landlock takes a handle, and this one can neither read nor write"
    )]
    fn allow(&mut self, path: &Path, rights: BitFlags<AccessFs>) -> SetupResult {
        // What has gone meanwhile needs no rights, and a link has its target's.
        let Ok(file) = File::options()
            .read(true)
            .custom_flags(libc::O_PATH | libc::O_NOFOLLOW)
            .open(path)
        else {
            return Ok(());
        };
        let kind = file
            .metadata()
            .context(format_args!("look at {}", path.display()))?
            .file_type();
        let rights = rights
            & if kind.is_dir() {
                AccessFs::from_all(self.abi)
            } else {
                AccessFs::from_file(self.abi)
            };
        if !kind.is_symlink() && !rights.is_empty() {
            (&mut self.set)
                .add_rule(PathBeneath::new(file, rights))
                .context(format_args!("allow {}", path.display()))?;
        }
        Ok(())
    }

    /// Landlock cannot make exceptions. So a folder with a mask somewhere below it gets no
    /// rights itself, and each of its other entries gets them instead.
    #[expect(
        clippy::disallowed_methods,
        reason = "this lists a planned folder to grant its entries one by one"
    )]
    fn allow_around(
        &mut self,
        path: &Path,
        rights: BitFlags<AccessFs>,
        masked: &HashSet<&Path>,
        mask_ancestors: &HashSet<&Path>,
    ) -> SetupResult {
        if masked.contains(path) {
            return Ok(());
        }
        if !mask_ancestors.contains(path) {
            return self.allow(path, rights);
        }
        let mut entries = path.read_dir().into_iter().flatten().flatten();
        entries.try_for_each(|entry| self.allow_around(&entry.path(), rights, masked, mask_ancestors))
    }

    fn enforce(self) -> SetupResult {
        match self.set.restrict_self().context("enforce Landlock")?.ruleset {
            RulesetStatus::FullyEnforced => Ok(()),
            _ => Err(SetupError(
                "the kernel would enforce only part of the Landlock rules.".into(),
            )),
        }
    }
}

pub(super) fn enforce(grants: &[Grant]) -> SetupResult {
    if landlock_version() < MIN_ABI {
        return Err(SetupError(
            "this kernel has no Landlock, or one from before Linux 6.2. The operator can add landlock to the `lsm=` \
             boot setting, or use --sandbox overlay."
                .into(),
        ));
    }
    let mut rules = Rules::new()?;
    let read = AccessFs::ReadFile | AccessFs::Execute;
    let remove = AccessFs::RemoveFile | AccessFs::RemoveDir;
    let make = AccessFs::MakeReg | AccessFs::MakeDir | AccessFs::MakeSym | AccessFs::MakeFifo | AccessFs::Refer;
    for Grant { path, right, masks } in grants {
        let masked: HashSet<&Path> = masks
            .iter()
            .filter(|mask| mask.withholds())
            .map(|mask| &*mask.path)
            .collect();
        let mask_ancestors = masked.iter().flat_map(|path| path.ancestors().skip(1)).collect();
        // A masked file that could be renamed would be readable to the next command.
        let (throughout, around_masks) = match right {
            Right::Read => (AccessFs::ReadDir.into(), read),
            Right::Change => (make | AccessFs::WriteFile | AccessFs::Truncate, remove),
        };
        rules.allow(path, throughout)?;
        rules.allow_around(path, around_masks, &masked, &mask_ancestors)?;
    }
    for device in DEVICES {
        rules.allow(
            device.as_ref(),
            AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate,
        )?;
    }
    for folder in ["/proc", PROCESSORS] {
        rules.allow(folder.as_ref(), AccessFs::ReadFile | AccessFs::ReadDir)?;
    }
    rules.enforce()
}

/// The namespaces suffice without this, except for pipes and sockets that appear in a read-only folder
/// after it was searched, and abstract sockets on the host's network, which the seccomp filter also stops.
pub(super) fn enforce_in_namespace(namespace: &Namespace) -> SetupResult {
    if landlock_version() < MIN_ABI {
        return Ok(());
    }
    let mut rules = Rules::new()?;
    rules.allow("/".as_ref(), AccessFs::from_read(rules.abi))?;
    let is_writable = |mount: &Mount| matches!(mount, Mount::Tmpfs | Mount::Kept { .. } | Mount::Overlay(_));
    let writable = namespace
        .mounts
        .iter()
        .filter(|(_, mount)| is_writable(mount))
        .map(|(path, _)| &**path);
    for path in writable.chain([Path::new("/dev")]) {
        rules.allow(path, AccessFs::from_all(rules.abi))?;
    }
    rules.enforce()
}

//! Builds the file system that a command sees, from nothing, and makes it the root.

use std::ffi::{CString, OsString};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::mount::{FsPickFlags, MountFlags, MountPropagationFlags, UnmountFlags};

use super::namespaces::with_namespace_advice;
use super::{copies, kept, masks, sys};
use crate::platform::Dir;
use crate::sandbox::channel::Channel;
use crate::sandbox::helper::error::{Context, SetupError, SetupResult};
use crate::sandbox::plan::{Mount, Namespace, Overlay, Plan, Report, WORK_PREFIX, upper_name};
use crate::trusted::host;

pub(super) const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];
/// How programs count the processors.
pub(super) const PROCESSORS: &str = "/sys/devices/system/cpu";
/// These reveal other processes, or the host's keys, even in a new PID namespace.
const PRIVATE_IN_PROC: [&str; 3] = ["/proc/keys", "/proc/timer_list", "/proc/cmdline"];

const NO_SUID_OR_DEV: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV);

/// A larger file in a folder with a mount point below it is not copied for each command, and is read-only.
const MAX_COPIED_BYTES: u64 = 32 << 20;

/// The overlays, once they are the command's.
#[derive(Default)]
pub(super) struct Overlays {
    /// The top folder of each outermost root, and last /proc.
    pub roots: Vec<OwnedFd>,
    /// The top folder of each overlay, and its device.
    tops: Vec<OwnedFd>,
    pub devices: Vec<u64>,
}

impl Overlays {
    /// An overlay remembers what each name led to, and the kernel drops that when a mount's settings are applied again.
    pub(super) fn forget_names(&self, gateway: &Channel) -> SetupResult {
        for top in &self.tops {
            rustix::mount::fspick(top, "", FsPickFlags::FSPICK_EMPTY_PATH | FsPickFlags::FSPICK_CLOEXEC)
                .and_then(rustix::mount::fsconfig_reconfigure)
                .context("refresh an overlay")?;
        }
        gateway.send(&Report::Done, &[]).context("answer the gateway")
    }
}

struct Builder<'a> {
    run_dir: &'a Path,
    /// Holds the new root, and beside it the mask layers, which the command cannot reach.
    build_dir: &'a Path,
    root: PathBuf,
    plan: &'a Plan,
    /// Mounts to make read-only once everything has been put in them.
    read_only_later: Vec<PathBuf>,
    /// Kept folders that are mounted aside until then, each with its place.
    kept_later: Vec<(PathBuf, PathBuf)>,
    layers: usize,
}

pub(super) fn build(namespace: &Namespace, plan: &Plan, run_dir: &Path) -> SetupResult<Overlays> {
    let build_dir = &run_dir.join("site");
    let root = build_dir.join("root");
    mount_empty_root(build_dir, &root)
        .context("mount in a user namespace")
        .map_err(with_namespace_advice)?;
    let mut builder = Builder {
        run_dir,
        build_dir,
        read_only_later: vec![root.clone()],
        kept_later: Vec::new(),
        root,
        plan,
        layers: 0,
    };
    builder.mount_dev().context("provide /dev")?;
    builder.mount_proc()?;
    for (path, mount) in &namespace.mounts {
        match mount {
            Mount::Overlay(overlay) => builder.overlay(path, overlay, &builder.inside(&**path))?,
            Mount::Kept { folder, is_discarded } => {
                let mut points = namespace.mounts.iter().map(|(point, _)| point);
                let has_mounts = points.any(|point| point != path && point.starts_with(&**path));
                builder.kept(path, folder, *is_discarded, has_mounts)?
            }
            other => builder
                .put(path, other)
                .context(format_args!("provide {}", path.display()))?,
        }
    }
    builder.switch().context("switch to the new root")?;
    open_overlays(namespace).context("open the overlays")
}

#[expect(clippy::disallowed_methods, reason = "only the command's own file system is left")]
fn open_overlays(namespace: &Namespace) -> io::Result<Overlays> {
    let open = |path: &Path| rustix::fs::open(path, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty());
    let mut overlays = Overlays::default();
    for (path, mount) in &namespace.mounts {
        if matches!(mount, Mount::Overlay(_) | Mount::Kept { is_discarded: true, .. }) {
            let top = open(path)?;
            overlays.devices.push(rustix::fs::fstat(&top)?.st_dev);
            overlays.tops.push(top);
        }
    }
    overlays.roots = namespace
        .roots
        .iter()
        .map(|root| open(root))
        .chain([open("/proc".as_ref())])
        .collect::<Result<_, _>>()?;
    Ok(overlays)
}

/// A folder, and a file that is too large, gets only a mount point. Returns the names of such files.
fn copy_entries<'n>(from: &Dir, names: &'n [OsString], to: &Dir) -> io::Result<Vec<&'n OsString>> {
    let mut too_large = Vec::new();
    for name in names {
        match from.symlink_metadata(name) {
            Ok(entry) if entry.is_dir() => to.create_dir(name)?,
            Ok(entry) if entry.len() > MAX_COPIED_BYTES => to.write(name, "").map(|()| too_large.push(name))?,
            Ok(entry) if entry.is_file() || entry.is_symlink() => match copies::copy_entry(from, name, to, name) {
                Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied) => {}
                copied => copied?,
            },
            _ => {}
        }
    }
    Ok(too_large)
}

#[expect(
    clippy::disallowed_methods,
    reason = "this changes mounts only in the helper's own namespace"
)]
fn mount_empty_root(build_dir: &Path, root: &Path) -> io::Result<()> {
    rustix::mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    mount("tmpfs", build_dir, NO_SUID_OR_DEV, "mode=700")?;
    mount("tmpfs", root, NO_SUID_OR_DEV, "mode=755")?;
    // A folder that is bound into the new root may contain the new root itself.
    Ok(rustix::mount::mount_change(root, MountPropagationFlags::UNBINDABLE)?)
}

#[expect(
    clippy::disallowed_methods,
    reason = "the mount point is in the run's folder, in the helper's own namespace"
)]
fn mount(kind: &str, at: &Path, flags: MountFlags, options: &str) -> io::Result<()> {
    fs::create_dir_all(at)?;
    Ok(rustix::mount::mount(
        kind,
        at,
        kind,
        flags,
        CString::new(options)?.as_c_str(),
    )?)
}

impl Builder<'_> {
    fn inside(&self, path: impl AsRef<Path>) -> PathBuf {
        self.root.iter().chain(path.as_ref().iter().skip(1)).collect()
    }

    /// Returns where `path` lies in the new root, after making its folder.
    #[expect(clippy::disallowed_methods, reason = "the folder is made in the new root")]
    fn create_parent(&self, path: &Path) -> io::Result<PathBuf> {
        let at = self.inside(path);
        at.parent().map_or(Ok(()), fs::create_dir_all).map(|()| at)
    }

    #[expect(
        clippy::disallowed_methods,
        reason = "the plan names the source, and the mount point is in the new root"
    )]
    fn bind(&self, source: &Path, path: &Path) -> io::Result<PathBuf> {
        let at = self.create_parent(path)?;
        match (at.exists(), source.is_dir()) {
            (true, _) => {}
            (false, true) => fs::create_dir(&at)?,
            (false, false) => drop(File::create_new(&at)?),
        }
        rustix::mount::mount_bind_recursive(source, &at)?;
        Ok(at)
    }

    #[expect(
        clippy::disallowed_methods,
        reason = "every path that is checked or written is in the new root"
    )]
    fn put(&mut self, path: &Path, what: &Mount) -> io::Result<()> {
        let at = self.inside(path);
        match what {
            Mount::ReadOnly => sys::make_read_only(&self.bind(path, path)?, true, false),
            // It may have gone since it was found.
            Mount::Cover { .. } if at.symlink_metadata().is_err() => Ok(()),
            Mount::Cover { is_folder: false } => {
                sys::make_read_only(&self.bind("/dev/null".as_ref(), path)?, false, false)
            }
            Mount::Cover { is_folder: true } => {
                mount("tmpfs", &at, NO_SUID_OR_DEV, "mode=755")?;
                self.read_only_later.push(at);
                Ok(())
            }
            Mount::Link(_) if at.symlink_metadata().is_ok() => Ok(()),
            Mount::Link(target) => symlink(&**target, self.create_parent(path)?),
            // It stands in for a file in a read-only mount.
            Mount::File(text) if at.exists() => {
                self.layers += 1;
                let source = self.build_dir.join(self.layers.to_string());
                fs::write(&source, text)?;
                sys::make_read_only(&self.bind(&source, path)?, false, false)
            }
            Mount::File(text) => fs::write(self.create_parent(path)?, text),
            Mount::Bytes(bytes) => fs::write(self.create_parent(path)?, bytes),
            Mount::Tmpfs => mount(
                "tmpfs",
                &at,
                NO_SUID_OR_DEV,
                &format!("mode=1777,size={}", self.plan.max_memory),
            ),
            Mount::Kept { .. } | Mount::Overlay(_) => Err(io::ErrorKind::Unsupported.into()),
        }
    }

    #[expect(clippy::disallowed_methods, reason = "the links are made in the new root")]
    fn mount_dev(&mut self) -> io::Result<()> {
        for device in DEVICES.map(Path::new) {
            // The devices stay writable. Their modes and times, which are the host's, do not.
            sys::make_read_only(&self.bind(device, device)?, false, true)?;
        }
        for (link, target) in DEVICE_LINKS {
            symlink(target, self.inside(link))?;
        }
        mount(
            "devpts",
            &self.inside("/dev/pts"),
            MountFlags::NOSUID,
            "newinstance,ptmxmode=666,max=256",
        )?;
        self.put("/dev/shm".as_ref(), &Mount::Tmpfs)?;
        if host::is_folder(PROCESSORS.as_ref()) {
            self.put(PROCESSORS.as_ref(), &Mount::ReadOnly)
        } else {
            Ok(())
        }
    }

    #[expect(
        clippy::disallowed_methods,
        reason = "this sets a limit in the namespace's own /proc"
    )]
    fn mount_proc(&mut self) -> SetupResult {
        let proc = self.inside("/proc");
        mount("proc", &proc, NO_SUID_OR_DEV | MountFlags::NOEXEC, "")
            .context("mount /proc")
            .map_err(with_namespace_advice)?;
        // This limit belongs to the new user namespace. Nested ones would open much of the kernel to the command.
        fs::write(proc.join("sys/user/max_user_namespaces"), "0").context("forbid nested namespaces")?;
        for path in PRIVATE_IN_PROC {
            self.put(path.as_ref(), &Mount::Cover { is_folder: false })
                .context(format_args!("cover {path}"))?;
        }
        // For root, /proc/sys would be the host's settings.
        self.read_only_later.push(proc);
        Ok(())
    }

    #[expect(
        clippy::disallowed_methods,
        reason = "the plan names the layers, and a root's identity is checked once it is open"
    )]
    fn overlay(&mut self, path: &Path, overlay: &Overlay, at: &Path) -> SetupResult {
        let shown = path.display();
        let open = |path: &Path| {
            let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
            rustix::fs::open(path, flags, Mode::empty()).context(format_args!("open {}", path.display()))
        };
        let real = File::from(open(&overlay.lower)?);
        let found = real
            .metadata()
            .map(|found| (found.dev(), found.ino()))
            .context(format_args!("open {shown}"))?;
        if overlay.identity.is_some_and(|identity| identity != found) {
            return Err(SetupError(format!(
                "the root {shown} was replaced since the start. The operator must restart fsgate."
            )));
        }
        let mut lowers: Vec<OwnedFd> = Vec::new();
        if !overlay.masks.is_empty() {
            self.layers += 1;
            let in_memory = self.build_dir.join(self.layers.to_string());
            let on_disk = self.build_dir.with_extension(self.layers.to_string());
            let layers = masks::build_layers(&in_memory, &on_disk, path, &overlay.masks);
            for layer in layers.context(format_args!("mask {shown}"))? {
                lowers.push(open(&layer)?);
            }
        }
        // Descriptors spare the escaping of commas and colons.
        let name = |folder: &OwnedFd| format!("/proc/self/fd/{}", folder.as_raw_fd());
        if let Some(middle) = overlay.middle.as_deref() {
            let mut layer = open(middle)?;
            // The kernel refuses a layer that lies in another, as this does if a root holds the state folder. So it is
            // given a file system of its own, which takes a second, empty layer. Without `userxattr`, that passes the
            // layer's marks on.
            if middle.starts_with(&*overlay.lower) {
                self.layers += 1;
                let at = self.build_dir.join(self.layers.to_string());
                fs::create_dir(&at).context(format_args!("mask {shown}"))?;
                let empty = open(&at)?;
                let options = format!("lowerdir={}:{}", name(&layer), name(&empty));
                let at = at.with_extension("apart");
                mount("overlay", &at, NO_SUID_OR_DEV, &options).map_err(|error| explain_overlay_error(path, &error))?;
                layer = open(&at)?;
            }
            lowers.push(layer);
        }
        let create = |name: String| {
            let folder = self.run_dir.join(name);
            fs::create_dir(&folder).context(format_args!("prepare {shown}"))?;
            open(&folder)
        };
        let mut too_large = Vec::new();
        lowers.push(match &overlay.copied {
            None => real.into(),
            Some(names) => {
                let copies = Dir::from(create(format!("copies-{}", overlay.name))?);
                too_large =
                    copy_entries(&Dir::from_std_file(real), names, &copies).context(format_args!("copy {shown}"))?;
                copies.into()
            }
        });
        let upper = create(upper_name(&overlay.name))?;
        let work = create(format!("{WORK_PREFIX}{}", overlay.name))?;
        // Volatile, as nothing here needs to survive a crash.
        let lowers: Vec<String> = lowers.iter().map(name).collect();
        let options = format!(
            "lowerdir={},upperdir={},workdir={},userxattr,volatile",
            lowers.join(":"),
            name(&upper),
            name(&work)
        );
        mount("overlay", at, NO_SUID_OR_DEV, &options).map_err(|error| explain_overlay_error(path, &error))?;
        too_large
            .into_iter()
            .try_for_each(|name| self.put(&path.join(name), &Mount::ReadOnly))
            .context(format_args!("provide {shown}"))
    }

    /// `has_mounts` says whether other mounts will lie in the folder.
    #[expect(
        clippy::disallowed_methods,
        reason = "the plan names the source, and the mount point is the helper's own"
    )]
    fn kept(&mut self, path: &Path, folder: &Path, is_discarded: bool, has_mounts: bool) -> SetupResult {
        let step = format!("provide {}", path.display());
        let name = folder.file_name().unwrap_or_default().display();
        let mut at = self.inside(path);
        if has_mounts {
            self.put(path, &Mount::Tmpfs).context(&step)?;
            let aside = self.build_dir.join(format!("kept-{name}"));
            self.kept_later.push((aside.clone(), std::mem::replace(&mut at, aside)));
        }
        if is_discarded {
            return self.overlay(path, &Overlay::new(format!("discarded-{name}"), folder), &at);
        }
        fs::create_dir_all(&at).context(&step)?;
        rustix::mount::mount_bind_recursive(folder, &at).context(&step)
    }

    #[expect(clippy::disallowed_methods, reason = "this gives up the host's file system")]
    fn switch(self) -> io::Result<()> {
        self.read_only_later
            .iter()
            .try_for_each(|mount| sys::make_read_only(mount, false, false))?;
        for (aside, at) in self.kept_later.iter().rev() {
            kept::put_in_place(aside, at)?;
        }
        std::env::set_current_dir(&self.root)?;
        // The old root ends up on top of the new one, from where it is taken away.
        rustix::process::pivot_root(".", ".")?;
        rustix::mount::unmount(".", UnmountFlags::DETACH)?;
        std::env::set_current_dir("/")
    }
}

fn explain_overlay_error(root: &Path, error: &io::Error) -> SetupError {
    let problem = format!("cannot mount an overlay on {}: {error}.", root.display());
    if Errno::from_io_error(error) == Some(Errno::PERM) {
        return with_namespace_advice(SetupError(problem));
    }
    SetupError(format!(
        "{problem} It needs Linux 5.12, and a --state-dir on a local disk such as ext4, XFS or Btrfs, not on NFS or a \
         container's own layer. Mend that, or choose the weaker --sandbox landlock."
    ))
}

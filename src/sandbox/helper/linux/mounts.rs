//! Builds the file system that a command sees, from nothing, and makes it the root.

use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::mount::{MountFlags, MountPropagationFlags, UnmountFlags};

use super::namespaces::with_namespace_advice;
use super::{masks, sys};
use crate::sandbox::helper::error::{Context, SetupError, SetupResult};
use crate::sandbox::plan::{Mount, Namespace, Overlay, Plan};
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

struct Builder<'a> {
    /// Holds the new root, and beside it the mask layers, which the command cannot reach.
    build_dir: &'a Path,
    root: PathBuf,
    plan: &'a Plan,
    /// Mounts to make read-only once everything has been put in them.
    read_only_later: Vec<PathBuf>,
    layers: usize,
}

pub(super) fn build(namespace: &Namespace, plan: &Plan) -> SetupResult {
    let build_dir = &*namespace.build_dir;
    let root = build_dir.join("root");
    mount_empty_root(build_dir, &root)
        .context("mount in a user namespace")
        .map_err(with_namespace_advice)?;
    let mut builder = Builder {
        build_dir,
        read_only_later: vec![root.clone()],
        root,
        plan,
        layers: 0,
    };
    builder.mount_dev().context("provide /dev")?;
    builder.mount_proc()?;
    for (path, mount) in &namespace.mounts {
        match mount {
            Mount::Overlay(overlay) => builder.overlay(path, overlay)?,
            other => builder
                .put(path, other)
                .context(format_args!("provide {}", path.display()))?,
        }
    }
    builder.switch().context("switch to the new root")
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
            Mount::Tmpfs => mount(
                "tmpfs",
                &at,
                NO_SUID_OR_DEV,
                &format!("mode=1777,size={}", self.plan.max_memory),
            ),
            Mount::Writable(folder) => self.bind(folder, path).map(drop),
            Mount::Overlay(_) => Err(io::ErrorKind::Unsupported.into()),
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
    fn overlay(&mut self, path: &Path, overlay: &Overlay) -> SetupResult {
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
        lowers.push(real.into());
        let upper = open(&overlay.upper)?;
        let work = open(&overlay.work)?;
        // Volatile, as nothing here needs to survive a crash.
        let lowers: Vec<String> = lowers.iter().map(name).collect();
        let options = format!(
            "lowerdir={},upperdir={},workdir={},userxattr,volatile",
            lowers.join(":"),
            name(&upper),
            name(&work)
        );
        mount("overlay", &self.inside(path), NO_SUID_OR_DEV, &options)
            .map_err(|error| explain_overlay_error(path, &error))?;
        match &overlay.attributes {
            Some(attributes) => {
                masks::set_attributes(&overlay.upper, attributes).context(format_args!("prepare {shown}"))
            }
            None => Ok(()),
        }
    }

    #[expect(clippy::disallowed_methods, reason = "this gives up the host's file system")]
    fn switch(self) -> io::Result<()> {
        self.read_only_later
            .iter()
            .try_for_each(|mount| sys::make_read_only(mount, false, false))?;
        std::env::set_current_dir(&self.root)?;
        // The old root ends up on top of the new one, from where it is taken away.
        rustix::process::pivot_root(".", ".")?;
        rustix::mount::unmount(".", UnmountFlags::DETACH)?;
        std::env::set_current_dir("/")
    }
}

#[expect(clippy::disallowed_methods, reason = "this reads the helper's own list of mounts")]
fn explain_overlay_error(root: &Path, error: &io::Error) -> SetupError {
    let problem = format!("cannot mount an overlay on {}: {error}.", root.display());
    let mounts = fs::read_to_string("/proc/self/mountinfo").unwrap_or_default();
    let mut mount_points = mounts
        .lines()
        .filter_map(|line| Some(PathBuf::from(line.split(' ').nth(4)?.replace(r"\040", " "))));
    let advice = match mount_points.find(|point| point.starts_with(root) && point != root) {
        _ if Errno::from_io_error(error) == Some(Errno::PERM) => return with_namespace_advice(SetupError(problem)),
        Some(point) => format!(
            "It holds the mount point {}. Serve folders that hold none",
            point.display()
        ),
        None => "It needs Linux 5.12, and a --state-dir on a local disk such as ext4, XFS or Btrfs, not on NFS or a \
                 container's own layer. Mend that"
            .into(),
    };
    SetupError(format!("{problem} {advice}, or choose the weaker --sandbox landlock."))
}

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

use super::namespaces::with_fixes;
use super::{Doing, Problem, Step, masks, sys};
use crate::sandbox::plan::{Mount, Namespace, Overlay, Plan};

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
/// These tell of other processes, or of the host's keys, even in a new PID namespace.
const PRIVATE_IN_PROC: [&str; 3] = ["/proc/keys", "/proc/timer_list", "/proc/cmdline"];

const GUARDED: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV);

struct Builder<'a> {
    /// Holds the new root, and beside it the mask layers, which the command cannot reach.
    site: &'a Path,
    root: PathBuf,
    plan: &'a Plan,
    /// Mounts to make read-only once everything has been put in them.
    to_freeze: Vec<PathBuf>,
    layers: usize,
}

pub(super) fn build(namespace: &Namespace, plan: &Plan) -> Step {
    let site = &*namespace.site;
    let everywhere = MountPropagationFlags::REC;
    let begin = || {
        rustix::mount::mount_change("/", MountPropagationFlags::PRIVATE | everywhere)?;
        mount("tmpfs", site, GUARDED, "mode=700")?;
        mount("tmpfs", &site.join("root"), GUARDED, "mode=755")?;
        // A folder that is shown may hold this one.
        Ok::<_, io::Error>(rustix::mount::mount_change(
            site.join("root"),
            MountPropagationFlags::UNBINDABLE,
        )?)
    };
    begin().doing("mount in a user namespace").map_err(with_fixes)?;
    let root = site.join("root");
    let mut builder = Builder {
        site,
        to_freeze: vec![root.clone()],
        root,
        plan,
        layers: 0,
    };
    builder.kernel_folders()?;
    for (path, mount) in &namespace.mounts {
        match mount {
            Mount::Overlay(overlay) => builder.overlay(path, overlay)?,
            other => builder
                .put(path, other)
                .doing(format_args!("provide {}", path.display()))?,
        }
    }
    builder.switch().doing("switch to the new root")
}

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

    /// The place for a file, with its folder made.
    fn room_for(&self, path: &Path) -> io::Result<PathBuf> {
        let at = self.inside(path);
        at.parent().map_or(Ok(()), fs::create_dir_all).map(|()| at)
    }

    fn bind(&self, source: &Path, path: &Path) -> io::Result<PathBuf> {
        let at = self.room_for(path)?;
        match (at.exists(), source.is_dir()) {
            (true, _) => {}
            (false, true) => fs::create_dir(&at)?,
            (false, false) => drop(File::create_new(&at)?),
        }
        rustix::mount::mount_bind_recursive(source, &at)?;
        Ok(at)
    }

    fn put(&mut self, path: &Path, what: &Mount) -> io::Result<()> {
        let at = self.inside(path);
        match what {
            Mount::Show => sys::freeze_mount(&self.bind(path, path)?, true, false),
            // It may have gone since it was found.
            Mount::Cover { .. } if at.symlink_metadata().is_err() => Ok(()),
            Mount::Cover { is_folder: false } => {
                sys::freeze_mount(&self.bind("/dev/null".as_ref(), path)?, false, false)
            }
            Mount::Cover { is_folder: true } => {
                mount("tmpfs", &at, GUARDED, "mode=755")?;
                self.to_freeze.push(at);
                Ok(())
            }
            Mount::Link(_) if at.symlink_metadata().is_ok() => Ok(()),
            Mount::Link(target) => symlink(&**target, self.room_for(path)?),
            Mount::File(text) => fs::write(self.room_for(path)?, text),
            Mount::Temporary => mount(
                "tmpfs",
                &at,
                GUARDED,
                &format!("mode=1777,size={}", self.plan.most_memory),
            ),
            Mount::Keep(folder) => self.bind(folder, path).map(drop),
            Mount::Overlay(_) => Err(io::ErrorKind::Unsupported.into()),
        }
    }

    fn kernel_folders(&mut self) -> Step {
        let mut devices = || {
            for device in DEVICES.map(Path::new) {
                // They stay writable; their modes and times, which are the host's, do not.
                sys::freeze_mount(&self.bind(device, device)?, false, true)?;
            }
            DEVICE_LINKS
                .iter()
                .try_for_each(|(link, target)| symlink(target, self.inside(link)))?;
            mount(
                "devpts",
                &self.inside("/dev/pts"),
                MountFlags::NOSUID,
                "newinstance,ptmxmode=666,max=256",
            )?;
            self.put("/dev/shm".as_ref(), &Mount::Temporary)?;
            if Path::new(PROCESSORS).is_dir() {
                self.put(PROCESSORS.as_ref(), &Mount::Show)
            } else {
                Ok(())
            }
        };
        devices().doing("provide /dev")?;
        let proc = self.inside("/proc");
        mount("proc", &proc, GUARDED | MountFlags::NOEXEC, "")
            .doing("mount /proc")
            .map_err(with_fixes)?;
        // This limit belongs to the new user namespace. Nested ones would open much of the kernel to the command.
        fs::write(proc.join("sys/user/max_user_namespaces"), "0").doing("forbid nested namespaces")?;
        for path in PRIVATE_IN_PROC {
            self.put(path.as_ref(), &Mount::Cover { is_folder: false })
                .doing(format_args!("cover {path}"))?;
        }
        // For root, /proc/sys would be the host's settings.
        self.to_freeze.push(proc);
        Ok(())
    }

    fn overlay(&mut self, path: &Path, overlay: &Overlay) -> Step {
        let shown = path.display();
        let open = |path: &Path| {
            let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
            rustix::fs::open(path, flags, Mode::empty()).doing(format_args!("open {}", path.display()))
        };
        let real = File::from(open(path)?);
        let found = real
            .metadata()
            .map(|found| (found.dev(), found.ino()))
            .doing(format_args!("open {shown}"))?;
        if overlay.identity.is_some_and(|identity| identity != found) {
            return Err(Problem(format!(
                "the root {shown} was replaced since the start. The operator must restart fsgate."
            )));
        }
        let mut lowers: Vec<OwnedFd> = Vec::new();
        if !overlay.masks.is_empty() {
            self.layers += 1;
            let layer = self.site.join(self.layers.to_string());
            masks::build_layer(&layer, path, &overlay.masks).doing(format_args!("mask {shown}"))?;
            lowers.push(open(&layer)?);
        }
        lowers.extend(overlay.middle.as_deref().map(open).transpose()?);
        lowers.push(real.into());
        let upper = open(&overlay.upper)?;
        let work = open(&overlay.work)?;
        // Descriptors spare the escaping of commas and colons. Volatile, as nothing here needs to survive a crash.
        let name = |folder: &OwnedFd| format!("/proc/self/fd/{}", folder.as_raw_fd());
        let lowers: Vec<String> = lowers.iter().map(name).collect();
        let options = format!(
            "lowerdir={},upperdir={},workdir={},userxattr,volatile",
            lowers.join(":"),
            name(&upper),
            name(&work)
        );
        mount("overlay", &self.inside(path), GUARDED, &options).map_err(|error| explain_overlay(path, &error))?;
        let attributes = overlay
            .attributes
            .map(|attributes| masks::set_attributes(&overlay.upper, &attributes));
        attributes.transpose().map(drop).doing(format_args!("prepare {shown}"))
    }

    fn switch(self) -> io::Result<()> {
        self.to_freeze
            .iter()
            .try_for_each(|mount| sys::freeze_mount(mount, false, false))?;
        std::env::set_current_dir(&self.root)?;
        // The old root ends up on top of the new one, from where it is taken away.
        rustix::process::pivot_root(".", ".")?;
        rustix::mount::unmount(".", UnmountFlags::DETACH)?;
        std::env::set_current_dir("/")
    }
}

fn explain_overlay(root: &Path, error: &io::Error) -> Problem {
    let problem = format!("cannot mount an overlay on {}: {error}.", root.display());
    let mounts = fs::read_to_string("/proc/self/mountinfo").unwrap_or_default();
    let mut mount_points = mounts
        .lines()
        .filter_map(|line| Some(PathBuf::from(line.split(' ').nth(4)?.replace(r"\040", " "))));
    let advice = match mount_points.find(|point| point.starts_with(root) && point != root) {
        _ if Errno::from_io_error(error) == Some(Errno::PERM) => return with_fixes(Problem(problem)),
        Some(point) => format!(
            "It holds the mount point {}. Serve folders that hold none",
            point.display()
        ),
        None => "It needs Linux 5.12, and a --state-dir on a local disk such as ext4, XFS or Btrfs, not on NFS or a \
                 container's own layer. Mend that"
            .into(),
    };
    Problem(format!("{problem} {advice}, or choose the weaker --sandbox landlock."))
}

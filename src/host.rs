//! Opens the operator's paths: policies, config, state, the log and installed programs.
//!
//! Nothing here asks the policy, so no path that an agent wrote may be passed in. The module is private to
//! `crate::trusted`, which keeps tools and executors from it.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use cap_std::fs::{File, Metadata, OpenOptions};
use etcetera::BaseStrategy;

use crate::base::digest::random_id;
use crate::platform::{self, Dir};

/// A text file as an editor saved it: UTF-8, or whatever its BOM says.
pub(crate) fn read_text(path: &Path) -> io::Result<String> {
    let bytes = read(path)?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(io::Error::new(
            io::ErrorKind::InvalidData,
            "it is not UTF-8; save it as UTF-8",
        )),
    }
}

#[expect(clippy::disallowed_methods, reason = "the operator names the file")]
pub(crate) fn read(path: &Path) -> io::Result<Vec<u8>> {
    std::fs::read(path)
}

pub(crate) fn real_path(path: &Path) -> io::Result<PathBuf> {
    platform::real_path(path)
}

/// The files in `folder` with this extension in any case, sorted.
#[expect(clippy::disallowed_methods, reason = "the operator names the folder")]
pub(crate) fn files_in(folder: &Path, extension: &str) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in std::fs::read_dir(folder)? {
        let path = entry?.path();
        if path
            .extension()
            .is_some_and(|found| found.eq_ignore_ascii_case(extension))
        {
            paths.push(path);
        }
    }
    paths.sort();
    Ok(paths)
}

#[expect(
    clippy::disallowed_methods,
    reason = "this tells only the kind of an operator's path"
)]
pub(crate) fn is_folder(path: &Path) -> bool {
    path.is_dir()
}

#[expect(
    clippy::disallowed_methods,
    reason = "this tells only the kind of an operator's path"
)]
pub(crate) fn is_file(path: &Path) -> bool {
    path.is_file()
}

#[expect(
    clippy::disallowed_methods,
    reason = "this tells only whether an operator's path leads anywhere"
)]
pub(crate) fn exists(path: &Path) -> bool {
    path.exists()
}

/// Whether it is certain that nothing has this name, not even a dangling link.
#[expect(clippy::disallowed_methods, reason = "the operator names the file")]
pub(crate) fn is_absent(path: &Path) -> bool {
    path.symlink_metadata()
        .is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
}

#[expect(clippy::disallowed_methods, reason = "the link is on the way to an operator's path")]
pub(crate) fn read_link(path: &Path) -> io::Result<PathBuf> {
    path.read_link()
}

#[expect(clippy::disallowed_methods, reason = "the operator names the file")]
pub(crate) fn open(path: &Path) -> io::Result<std::fs::File> {
    std::fs::File::open(path)
}

/// Opens a folder of the gateway's, creating it for its owner alone.
pub(crate) fn private_folder(path: &Path) -> io::Result<Dir> {
    platform::create_private_folders(path)?;
    folder(path)
}

/// Makes `path`, if it is missing, for the owner of the folder `model`, who under `sudo` is someone else.
pub(crate) fn make_private_folder_like(path: &Path, model: &Path) -> io::Result<()> {
    if !is_folder(path) {
        let made = platform::folder_as_file(&private_folder(path)?)?;
        let _ = platform::copy_owner(&folder(model)?.dir_metadata()?, &made);
    }
    Ok(())
}

/// Opens a file that several of the gateway's processes use. One made under `sudo` goes to its folder's owner.
pub(crate) fn open_shared(folder: &Dir, name: &str, options: &OpenOptions) -> io::Result<File> {
    let file = folder.open_with(name, &platform::for_owner_only(options))?;
    if platform::is_root() {
        let _ = platform::copy_owner(&folder.dir_metadata()?, &file);
    }
    Ok(file)
}

/// Opens such a file, or makes it. NFS locks only a file that is open for writing.
pub(crate) fn open_lock_file(folder: &Dir, name: &str) -> io::Result<std::fs::File> {
    let mut options = OpenOptions::new();
    options.read(true).write(true);
    folder
        .open_with(name, &options)
        .or_else(|_| open_shared(folder, name, options.create(true)))
        .map(File::into_std)
}

/// Opens a folder in the state folder, and makes it if it is missing.
pub(crate) fn folder_in_state(state: &Path, name: &str) -> io::Result<Dir> {
    let path = state.join(name);
    folder(&path).or_else(|_| make_private_folder_like(&path, state).and_then(|()| folder(&path)))
}

#[expect(clippy::disallowed_methods, reason = "the operator names the folder")]
pub(crate) fn folder(path: &Path) -> io::Result<Dir> {
    Dir::open_ambient_dir(path, cap_std::ambient_authority())
}

/// Publishes a whole, synced, owner-only file. Fails with `AlreadyExists` if the name is taken.
pub(crate) fn publish(folder: &Dir, name: &str, contents: &[u8]) -> io::Result<()> {
    publish_with(folder, name, |file| file.write_all(contents))
}

/// As [`publish`], with the bytes that `fill` writes.
pub(crate) fn publish_with(folder: &Dir, name: &str, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    write_atomically(folder, name, fill, &folder.dir_metadata()?, |temporary| {
        platform::rename_no_clobber(folder, temporary.as_ref(), folder, name.as_ref())
    })
}

/// As [`publish`], but over any file of that name.
pub(crate) fn replace(folder: &Dir, name: &str, contents: &[u8]) -> io::Result<()> {
    replace_with(folder, name, |file| file.write_all(contents))
}

/// As [`replace`], with the bytes that `fill` writes.
pub(crate) fn replace_with(folder: &Dir, name: &str, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let owner = folder.metadata(name).or_else(|_| folder.dir_metadata())?;
    write_atomically(folder, name, fill, &owner, |temporary| {
        folder.rename(temporary, folder, name)
    })
}

/// Opens the folder that a file of the operator's lies in, and makes it if it is missing.
pub(crate) fn folder_and_name(file: &Path) -> io::Result<(Dir, &str)> {
    let parts = file.parent().zip(file.file_name().and_then(|name| name.to_str()));
    let (folder, name) = parts.ok_or(io::ErrorKind::InvalidFilename)?;
    Ok((private_folder(folder)?, name))
}

fn write_atomically(
    folder: &Dir,
    name: &str,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
    owner: &Metadata,
    rename: impl FnOnce(&str) -> io::Result<()>,
) -> io::Result<()> {
    let temporary = format!(".{name}.{}", random_id());
    let published = (|| {
        let mut file = folder.open_with(&temporary, platform::private_file().write(true))?;
        // After a change under `sudo`, the server's own user must still be able to read it.
        let _ = platform::copy_owner(owner, &file);
        fill(&mut file)?;
        file.sync_all()?;
        rename(&temporary)?;
        platform::sync_folder(folder)
    })();
    if published.is_err() {
        let _ = folder.remove_file(&temporary);
    }
    published
}

/// Expands a leading `~` component. Client configs pass it on unexpanded.
pub(crate) fn expand_home(path: &Path) -> PathBuf {
    let expanded = path
        .strip_prefix("~")
        .ok()
        .and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    expanded.unwrap_or_else(|| path.to_owned())
}

pub(crate) fn default_state_folder() -> Option<PathBuf> {
    let base = etcetera::choose_base_strategy().ok()?;
    // Windows has no state folder, and its data folder roams between machines.
    Some(base.state_dir().unwrap_or_else(|| base.cache_dir()).join("fsgate"))
}

/// Where the `vs` set looks for its settings, in order.
pub(crate) fn vs_config_candidates() -> Vec<PathBuf> {
    let folders = [std::env::current_dir().ok(), std::env::home_dir()]
        .into_iter()
        .flatten();
    folders
        .filter_map(|folder| Some(real_path(&folder).ok()?.join("config.json")))
        .collect()
}

/// Whether `folder` is `/` or the home folder, which nobody should serve by accident.
pub(crate) fn is_too_wide(folder: &Path) -> bool {
    let home = std::env::home_dir().and_then(|home| real_path(&home).ok());
    folder.parent().is_none() || home.as_deref() == Some(folder)
}

/// The absolute path in this variable.
pub(crate) fn named_by(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable)
        .map(PathBuf::from)
        .filter(|path| path.is_absolute())
}

pub(crate) fn in_home(name: &str) -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(name)).filter(|path| path.is_absolute())
}

pub(crate) fn config_home(name: &str) -> Option<PathBuf> {
    Some(named_by("XDG_CONFIG_HOME").or_else(|| in_home(".config"))?.join(name))
}

pub(crate) fn data_home(name: &str) -> Option<PathBuf> {
    Some(
        named_by("XDG_DATA_HOME")
            .or_else(|| in_home(".local/share"))?
            .join(name),
    )
}

/// The person's git configs, the weakest first.
pub(crate) fn global_git_configs() -> Vec<PathBuf> {
    let usual = || {
        [config_home("git/config"), in_home(".gitconfig")]
            .into_iter()
            .flatten()
            .collect()
    };
    named_by("GIT_CONFIG_GLOBAL").map_or_else(usual, |named| vec![named])
}

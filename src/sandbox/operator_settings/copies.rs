//! Keeps the filtered settings files in the agent's home, where each tool ranks them below a project's own.
//!
//! A second copy beside the home shows whether the agent has edited a file. If it has, the file is the agent's and stays.

use std::io;
use std::path::Path;

use crate::sandbox::view::read_in_home;
use crate::trusted::host;

const AS_COPIED: &str = "settings";

/// `files` has each file's place in the home, and its text if it should be there. Nothing is written unless that differs.
pub(super) fn refresh(agent_folder: &Path, files: &[(&str, Option<String>)]) -> io::Result<()> {
    let home = agent_folder.join("home");
    let as_copied = agent_folder.join(AS_COPIED);
    let has_copies = host::is_folder(&as_copied);
    for (place, wanted) in files.iter().filter(|(_, wanted)| has_copies || wanted.is_some()) {
        let place = Path::new(place);
        let copied = read_in_home(&as_copied, place);
        if wanted.is_none() && copied.is_none() {
            continue;
        }
        let present = read_in_home(&home, place);
        let is_missing = || host::folder(&home).is_ok_and(|home| home.symlink_metadata(place).is_err());
        let is_unedited = if present.is_some() {
            present == copied
        } else {
            is_missing()
        };
        // The agent may have put a file or a link in the way. That must not keep the command from running that removes it.
        let is_in_place = present == *wanted || (is_unedited && store(&home, place, wanted.as_deref()).is_ok());
        if is_in_place && copied != *wanted {
            host::private_folder(&as_copied)?;
            store(&as_copied, place, wanted.as_deref())?;
        }
    }
    Ok(())
}

/// Writes or removes the file at `place`. No link out of `top` is followed.
fn store(top: &Path, place: &Path, text: Option<&str>) -> io::Result<()> {
    let top = host::folder(top)?;
    let Some(text) = text else {
        return top.remove_file(place).or_else(|error| match error.kind() {
            io::ErrorKind::NotFound => Ok(()),
            _ => Err(error),
        });
    };
    let folder = Path::new(".").join(place.parent().unwrap_or(place));
    top.create_dir_all(&folder)?;
    let name = place.file_name().unwrap_or_default().to_string_lossy();
    host::replace(&top.open_dir(folder)?, &name, text.as_bytes())
}

//! Finds the name that an entry is stored under, where that is not the name asked for.

use std::ffi::{OsStr, OsString};
use std::io;

use unicode_normalization::UnicodeNormalization;

use super::handle::{Folder, kind_of};
use crate::base::failure::{Code, if_it_opens};
use crate::base::spelling::Spelled;
use crate::policy::{Kind, fold};

/// `name` exists in `folder`, but a disk that ignores case or normalises Unicode may store it
/// under another spelling, and rules are about that one.
pub(super) fn stored(folder: &Folder, name: &OsStr) -> io::Result<OsString> {
    let text = &*name.spelled();
    let mut respelled = vec![text.to_uppercase(), text.to_lowercase()];
    if !text.is_ascii() {
        respelled.extend([text.nfc().collect(), text.nfd().collect(), text.to_ascii_uppercase()]);
    }
    // Listing is slow, and needless unless another spelling answers too. What a disk makes of bytes that are not UTF-8
    // cannot be told that way.
    let answers = |other: &String| other != text && folder.dir.symlink_metadata(other).is_ok();
    if name == text && !respelled.iter().any(answers) {
        return Ok(name.into());
    }
    let wanted = fold(text);
    let mut alike = Vec::new();
    for entry in folder.entries()? {
        let (candidate, _) = entry?;
        if candidate == name {
            return Ok(candidate);
        }
        if fold(&candidate.spelled()) == wanted {
            alike.push(candidate);
        }
    }
    sole(alike).ok_or_else(|| {
        let message = format!("'{text}' is an alias of another name. List the folder and use the name shown.");
        Code::Validation.because("bad_path", message).into()
    })
}

/// The one visible entry that differs from `name` only in Unicode form or kind of space. Models
/// cannot tell such names apart.
pub(super) fn look_alike(
    folder: &Folder,
    name: &OsStr,
    visible: impl Fn(&OsStr, Kind) -> bool,
) -> io::Result<Option<OsString>> {
    let plain = |text: &str| {
        text.nfc()
            .map(|c| if c.is_whitespace() { ' ' } else { c })
            .collect::<String>()
    };
    let Some(wanted) = name
        .to_str()
        .filter(|text| !text.is_ascii() || text.contains(' '))
        .map(plain)
    else {
        return Ok(None);
    };
    let alike = if_it_opens(folder.entries())?
        .into_iter()
        .flatten()
        .flatten()
        .filter(|(candidate, file_type)| {
            candidate.to_str().is_some_and(|text| plain(text) == wanted) && visible(candidate, kind_of(*file_type))
        });
    Ok(sole(alike.map(|(candidate, _)| candidate).collect()))
}

fn sole(names: Vec<OsString>) -> Option<OsString> {
    <[_; 1]>::try_from(names).ok().map(|[name]| name)
}

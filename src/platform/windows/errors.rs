//! Recognises Windows error codes.

use std::io::{self, ErrorKind};

use windows_sys::Win32::Foundation as error;

pub(super) fn is_one_of(error: &io::Error, codes: &[u32]) -> bool {
    error
        .raw_os_error()
        .is_some_and(|code| codes.contains(&code.cast_unsigned()))
}

/// Some disks and shares, and Wine, cannot flush a folder, set space aside or keep an ACL.
pub(super) fn unless_unsupported(done: io::Result<()>) -> io::Result<()> {
    let codes = [
        error::ERROR_INVALID_FUNCTION,
        error::ERROR_NOT_SUPPORTED,
        error::ERROR_CALL_NOT_IMPLEMENTED,
    ];
    done.or_else(|error| if is_one_of(&error, &codes) { Ok(()) } else { Err(error) })
}

pub(crate) fn is_missing_feature(error: &io::Error) -> bool {
    error.kind() == ErrorKind::Unsupported
}

//! Recognises the errors by which a disk or a kernel says that it lacks a feature.

use std::io;

use rustix::io::Errno;

/// `ENOTSUP` and `EOPNOTSUPP` are different codes on macOS.
pub(super) fn is_unsupported(error: &io::Error) -> bool {
    Errno::from_io_error(error).is_some_and(|code| [Errno::NOTSUP, Errno::OPNOTSUPP].contains(&code))
}

/// Whether the disk or the kernel does not know a call, or one of its flags.
pub(crate) fn is_missing_feature(error: &io::Error) -> bool {
    is_unsupported(error)
        || matches!(
            Errno::from_io_error(error),
            Some(Errno::INVAL | Errno::NOSYS | Errno::NOTTY)
        )
}

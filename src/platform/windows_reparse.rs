//! Tells the reparse points that are links from those that only say how an entry is stored. It is plain logic, so its
//! tests run on every system.

const FILE_ATTRIBUTE_REPARSE_POINT: u32 = 0x400;
/// The bit of a tag that says that the entry stands for another name, as a symbolic link or a junction does.
const NAME_SURROGATE: u32 = 0x2000_0000;

/// Whether a driver supplies the entry's contents, as for OneDrive, deduplication and `compact /exe`. An open that does
/// not follow links bypasses that driver too.
///
/// `tag` is asked only of a reparse point, because some disks have no answer.
pub(super) fn is_served_by_filter<E>(attributes: u32, tag: impl FnOnce() -> Result<u32, E>) -> Result<bool, E> {
    Ok(attributes & FILE_ATTRIBUTE_REPARSE_POINT != 0 && tag()? & NAME_SURROGATE == 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: u32 = 0x20;
    const FOLDER: u32 = 0x10;

    #[test]
    fn stored_forms_go_through_their_driver_and_links_never_do() {
        let cloud = (0..16).map(|variant| ("CLOUD", 0x9000_001A | variant << 12, true));
        let others = [
            ("DEDUP", 0x8000_0013, true),
            ("WOF", 0x8000_0017, true),
            ("STORAGE_SYNC", 0x8000_001E, true),
            ("PROJFS", 0x9000_001C, true),
            ("MOUNT_POINT", 0xA000_0003, false),
            ("SYMLINK", 0xA000_000C, false),
            ("LX_SYMLINK", 0xA000_001D, false),
            ("WCI_LINK", 0xA000_0027, false),
        ];
        for (name, tag, expected) in cloud.chain(others) {
            for kind in [FILE, FOLDER] {
                let served = is_served_by_filter(kind | FILE_ATTRIBUTE_REPARSE_POINT, || Ok::<_, ()>(tag));
                assert_eq!(served, Ok(expected), "{name} {tag:x}");
            }
        }
    }

    #[test]
    fn an_unreadable_tag_fails_only_a_reparse_point() {
        assert_eq!(is_served_by_filter(FILE, || Err(())), Ok(false));
        assert_eq!(is_served_by_filter(FILE_ATTRIBUTE_REPARSE_POINT, || Err(())), Err(()));
    }
}

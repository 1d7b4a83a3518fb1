//! The rules for Windows paths, as functions on text, so that every system can test them.
//!
//! Windows opens one file under many names. A policy sees one of them, so the others are rejected.

/// Why a path is rejected. The text follows the path in a message.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(super) enum PathError {
    #[error("names an alternate data stream, which is never served. Leave out the ':' and what follows it.")]
    Stream,
    #[error("names a Windows device. Choose a name other than CON, PRN, AUX, NUL, COM1 and their like.")]
    Device,
    #[error("has a name that ends in a dot or a space, which Windows would drop. Leave that out.")]
    Trailing,
    #[error("has a name in the form of an 8.3 alias. List the folder and use the long name.")]
    ShortAlias,
    #[error("holds one of < > \" | ? * or a control character, which Windows forbids in a name. Remove it.")]
    Character,
    #[error("names a drive but not a folder on it. Put a backslash after the ':'.")]
    DriveRelative,
    #[error(r"names a server but no share. Write it as \\server\share\path.")]
    NoShare,
}

/// One spelling: backslashes, a capital drive letter, and no `\\?\` where the path can do without.
/// It also undoes [`slashed`].
pub(super) fn plain(path: &str) -> String {
    let path = path.replace('/', r"\");
    if let Some((prefix, share)) = path.split_at_checked(8)
        && prefix.eq_ignore_ascii_case(r"\\?\UNC\")
    {
        return format!(r"\\{share}");
    }
    let prefixed = path.strip_prefix(r"\\?\").or_else(|| path.strip_prefix('\\'));
    let on_drive = prefixed
        .and_then(split_drive)
        .filter(|(_, rest)| rest.starts_with('\\'));
    match on_drive.or_else(|| split_drive(&path)) {
        Some((drive, rest)) => format!("{}:{rest}", drive.to_ascii_uppercase()),
        None => path,
    }
}

/// As a policy sees it: `/C:/work` or `//server/share/work`. So it starts with `/`, as on any system.
pub(super) fn slashed(path: &str) -> String {
    let path = plain(path).replace('\\', "/");
    if split_drive(&path).is_some() {
        format!("/{path}")
    } else {
        path
    }
}

/// An agent's path, made [`plain`]. It may be relative. Short aliases pass, since the operator may
/// have spelled a root with one: [`check_below_root`] rejects the others.
pub(super) fn parse(asked: &str) -> Result<String, PathError> {
    let path = plain(asked);
    if [r"\\?\", r"\\.\", r"\??\"]
        .iter()
        .any(|namespace| path.starts_with(namespace))
    {
        return Err(PathError::Device);
    }
    let names = match (split_drive(&path), path.strip_prefix(r"\\")) {
        (Some((_, rest)), _) if !rest.starts_with('\\') => return Err(PathError::DriveRelative),
        (Some((_, rest)), _) => rest,
        (_, Some(rest)) if rest.split('\\').take(2).filter(|name| is_name(name)).count() < 2 => {
            return Err(PathError::NoShare);
        }
        _ => &path,
    };
    names_in(names).try_for_each(check_name)?;
    Ok(path)
}

/// Checks the part of a path below a root, be it from an agent or from a link.
pub(super) fn check_below_root(path: &str) -> Result<(), PathError> {
    names_in(path).try_for_each(|name| {
        if is_short_alias(name) {
            Err(PathError::ShortAlias)
        } else {
            check_name(name)
        }
    })
}

/// Whether two plain paths differ at most in letter case and a final separator.
pub(super) fn is_same(one: &str, other: &str) -> bool {
    one.trim_end_matches('\\').to_lowercase() == other.trim_end_matches('\\').to_lowercase()
}

fn split_drive(path: &str) -> Option<(char, &str)> {
    let drive = path.chars().next().filter(char::is_ascii_alphabetic)?;
    Some((drive, path.get(1..)?.strip_prefix(':')?))
}

fn is_name(part: &str) -> bool {
    !matches!(part, "" | "." | "..")
}

fn names_in(path: &str) -> impl Iterator<Item = &str> {
    path.split(['\\', '/']).filter(|part| is_name(part))
}

fn check_name(name: &str) -> Result<(), PathError> {
    match name {
        _ if name.contains(':') => Err(PathError::Stream),
        _ if name.contains(|c| matches!(c, '\0'..' ' | '<' | '>' | '"' | '|' | '?' | '*')) => Err(PathError::Character),
        _ if is_device(name) => Err(PathError::Device),
        _ if name.ends_with(['.', ' ']) => Err(PathError::Trailing),
        _ => Ok(()),
    }
}

/// An extension, or spaces before one, make no difference.
fn is_device(name: &str) -> bool {
    let stem = name
        .split('.')
        .next()
        .unwrap_or(name)
        .trim_end_matches(' ')
        .to_ascii_uppercase();
    match stem.strip_prefix("COM").or_else(|| stem.strip_prefix("LPT")) {
        Some(number) => matches!(number.parse(), Ok('0'..='9' | '¹' | '²' | '³')),
        None => ["CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"].contains(&stem.as_str()),
    }
}

/// The form that Windows generates: at most eight characters that end in `~` and a number, and at
/// most three after a dot. An alias that someone set by hand is caught by listing its folder.
fn is_short_alias(name: &str) -> bool {
    let (stem, extension) = name.split_once('.').unwrap_or((name, ""));
    let is_numbered = |(_, number): (_, &str)| !number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit());
    stem.chars().count() <= 8
        && extension.chars().count() <= 3
        && !extension.contains('.')
        && stem.rsplit_once('~').is_some_and(is_numbered)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn both_separators_drives_and_shares_give_one_spelling() {
        let cases: [(&str, &str, &[&str]); 6] = [
            (
                r"C:\a\b.cs",
                "/C:/a/b.cs",
                &["c:/a/b.cs", r"C:/a\b.cs", r"\\?\c:\a\b.cs", "//?/C:/a/b.cs"],
            ),
            (r"D:\", "/D:/", &["d:/", r"\\?\D:\"]),
            (
                r"\\nas\team\é",
                "//nas/team/é",
                &[r"\\?\UNC\nas\team\é", r"\\?\unc\nas\team\é"],
            ),
            (r"\\nas\c$", "//nas/c$", &[]),
            (r"..\src\.\a b.txt", "../src/./a b.txt", &[r"../src\./a b.txt"]),
            (r"\work\", "/work/", &[]),
        ];
        for (native, for_policy, others) in cases {
            for spelling in [native, for_policy].iter().chain(others) {
                assert_eq!(parse(spelling).as_deref(), Ok(native), "{spelling}");
                assert_eq!(slashed(spelling), for_policy, "{spelling}");
            }
        }
    }

    #[test]
    fn other_names_for_a_file_are_rejected() {
        let cases: [(PathError, &[&str]); 6] = [
            (
                PathError::Stream,
                &[
                    ".env::$DATA",
                    r"C:\a\b.txt:note",
                    r".git::$INDEX_ALLOCATION\config",
                    r"a\C:\b",
                ],
            ),
            (
                PathError::Device,
                &[
                    "NUL",
                    r"a\con.txt",
                    "Aux .tar.gz",
                    "com1",
                    "LPT¹.log",
                    "conout$",
                    r"prn\a",
                ],
            ),
            (
                PathError::Device,
                &[
                    r"\\.\C:\a",
                    "//./pipe/a",
                    r"\\?\GLOBALROOT\Device",
                    r"\??\C:\a",
                    r"\\?\C:",
                ],
            ),
            (
                PathError::Trailing,
                &[".env.", ".env ", r".git.\config", r".. \a", "...", r"\\?\C:\.env."],
            ),
            (
                PathError::Character,
                &["*.cs", ".en?", "a<", "a>", "a\"", "a|b", "a\tb"],
            ),
            (PathError::DriveRelative, &["C:", "c:a.txt", r"C:..\a"]),
        ];
        for (error, paths) in cases {
            paths
                .iter()
                .for_each(|path| assert_eq!(parse(path), Err(error), "{path}"));
        }
        for path in [r"\\", r"\\nas", r"\\nas\", r"\\\share", r"\\nas\..\a", r"\\?\UNC\nas"] {
            assert_eq!(parse(path), Err(PathError::NoShare), "{path}");
        }
    }

    #[test]
    fn a_short_alias_is_rejected_below_a_root_only() {
        for path in ["ENV~1", r"GIT~1\config", "id_rsa~1.pem", r"a\SE3F2A~1.JSO", "A~123456"] {
            assert_eq!(parse(path).as_deref(), Ok(path));
            assert_eq!(check_below_root(path), Err(PathError::ShortAlias), "{path}");
        }
        assert_eq!(check_below_root("link/.env:a"), Err(PathError::Stream));
    }

    #[test]
    fn names_that_only_look_odd_are_served() {
        let names = [
            "console.cs",
            "COM10",
            "com",
            "a.nul",
            ".con",
            "a~",
            "~$a.doc",
            "a~b",
            "~",
            " a",
            "..a",
            "é.é",
        ];
        for name in names.into_iter().chain(["too-long~1", "a~1.json", "a~1.b.c", "a.~1"]) {
            assert_eq!((parse(name).as_deref(), check_below_root(name)), (Ok(name), Ok(())));
        }
    }

    #[test]
    fn a_root_is_found_in_any_letter_case() {
        assert!(is_same(r"C:\Users\Émile", r"C:\users\éMILE\") && is_same(r"\\NAS\Team\", r"\\nas\team"));
        assert!(!is_same(r"C:\work", r"C:\work2") && !is_same(r"C:\work", r"D:\work"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 5000, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

        #[test]
        fn what_is_accepted_survives_the_policys_spelling(asked in r"(c:|//\?/|//\?/UNC/|//|/)?([aé.:~1 /\\]|nul){0,8}") {
            if let Ok(path) = parse(&asked) {
                prop_assert_eq!(parse(&slashed(&path)), Ok(path.clone()));
                prop_assert!(!path.contains('/') && path.rfind(':').is_none_or(|at| at == 1));
                prop_assert!(!names_in(&path).any(|name| name.ends_with(['.', ' ']) || name == "nul"));
            }
        }
    }
}

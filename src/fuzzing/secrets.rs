//! The input is a file's contents, after one byte that chooses its name. Masking must keep its lines, writing the masked
//! text back must give the stored bytes, and nothing in it may keep a token on the next line from being masked.

use std::io::Write;
use std::path::Path;
use std::sync::LazyLock;

use crate::base::digest::sha256;
use crate::secrets::{Blocks, Detector, MaskKey, Masker, Origin, Restorer, Secrets, StoredSecrets, guarded};

const NAMES: [&str; 10] = [
    ".env",
    ".npmrc",
    "a.json",
    "a.md",
    "a.pem",
    "a.py",
    "a.toml",
    "a.xml",
    "a.yaml",
    "package-lock.json",
];

static SECRETS: LazyLock<Secrets> = LazyLock::new(|| Secrets {
    detector: Detector::default(),
    key: MaskKey::new([1; 32]),
});

/// Checks one input.
pub fn check(input: &[u8]) {
    let Some((choice, stored)) = input.split_first() else {
        return;
    };
    let name = NAMES.iter().cycle().nth((*choice).into()).unwrap();
    let path = Path::new("/project").join(name);
    let masker = SECRETS.masker(Origin::File(path.clone()), Vec::new());
    let shown = masked(stored, &masker);
    // In UTF-16, such a byte can be half of any character.
    if !stored.contains(&0) {
        let line_ends = |text: &[u8]| Vec::from_iter(text.iter().copied().filter(|byte| b"\r\n".contains(byte)));
        assert_eq!(line_ends(&shown), line_ends(stored));
    }

    let mut written = Vec::new();
    let load = |_| StoredSecrets::of(Blocks::new(stored, masker.clone())).map(Some);
    let mut restorer = Restorer::new(&mut written, masker.key(), &load);
    match restorer.write_all(&shown).and_then(|()| restorer.finish(true)) {
        Ok(_) => assert_eq!(written.escape_ascii().to_string(), stored.escape_ascii().to_string()),
        // With its secrets masked, a file that mixes charsets can look as if it had been given another.
        Err(refusal) => assert!(
            str::from_utf8(stored).is_err() && refusal.to_string().contains("this charset"),
            "{refusal}"
        ),
    }

    let token = format!("ghp_{:.36}", sha256("a made-up token"));
    let with_token = [stored, b"\n", token.as_bytes(), b"\n"].concat();
    assert!(memchr::memmem::find(&masked(&with_token, &masker), token.as_bytes()).is_none());

    // The readers of files that may be closed must not panic either.
    guarded::secret_values(&SECRETS.detector, &path, stored, &[]);
}

fn masked(stored: &[u8], masker: &Masker) -> Vec<u8> {
    let mut blocks = Blocks::new(stored, masker.clone());
    blocks
        .iter()
        .flat_map(|block| block.unwrap().into_masked(masker))
        .collect()
}

#[test]
fn the_seeds_pass() {
    super::seeds("secrets").iter().for_each(|seed| check(seed));
}

//! Files whose names say that they are for secrets. For those, doubt means secret.
//!
//! | Step | Files |
//! |---|---|
//! | Which names are guarded, and which are examples | `names` |
//! | From bytes to a list of `field`s | `text`, then `layout`, which picks one of `lines`, `trees`, `markup` and `pem` |
//! | Whether a field is harmless | `judge`, by what `words` knows of names and values |
//! | What a program gets from a field that is not | `values` |

mod field;
mod judge;
mod layout;
mod lines;
mod markup;
mod names;
mod pem;
mod text;
mod trees;
mod values;
mod words;

use std::collections::{BTreeSet, HashSet};
use std::iter;
use std::path::Path;

use field::Field;
use judge::{Strictness, Verdict};
use layout::Layout;
pub(crate) use names::{example_names, has_guarded_name, is_among_dependencies, is_example};
use text::Text;

use super::{Detector, Format};

/// A file with a guarded name that is larger than this is not read, and counts as secret unless [`is_other_format`].
pub(crate) const MAX_JUDGED_BYTES: u64 = 1 << 20;

/// A binary file of up to this size may be a raw key, and is a value as a whole.
const MAX_RAW_KEY_BYTES: usize = 256;

/// Whether the first 4 KiB of a large file show that it only shares a name with secrets, as a Keynote deck does.
pub(crate) fn is_other_format(path: &Path, head: &[u8]) -> bool {
    const FORMATS: [(&str, &[u8]); 6] = [
        // A Keynote deck.
        (".key", b"PK\x03\x04"),
        (".p8", b"pico-8 cartridge"),
        // A Babylon.js texture.
        (".env", b"\x86\x16\x87\x96\xf6\xd6\x96\x36"),
        // A program, which a build may give any name.
        ("", b"\x7fELF"),
        ("", b"\xcf\xfa\xed\xfe"),
        ("", b"\xca\xfe\xba\xbe"),
    ];
    let name = names::folded_name(path);
    FORMATS
        .iter()
        .any(|(extension, start)| head.starts_with(start) && name.contains(extension))
}

/// Whether a file with a guarded name is secret. `examples` are the contents of those that no agent wrote.
pub(crate) fn is_secret(detector: &Detector, path: &Path, bytes: &[u8], examples: &[Vec<u8>]) -> bool {
    if is_other_format(path, bytes) {
        return false;
    }
    let text = Text::decode(bytes);
    text.is_binary || doubts(detector, path, &text.string, examples).next().is_some()
}

/// Each value in a closed file of any name that is not plainly harmless, as a program would get it.
pub(crate) fn secret_values(detector: &Detector, path: &Path, bytes: &[u8], examples: &[Vec<u8>]) -> Vec<Vec<u8>> {
    if is_other_format(path, bytes) {
        return Vec::new();
    }
    let text = Text::decode(bytes);
    let mut found = BTreeSet::new();
    for doubt in doubts(detector, path, &text.string, examples) {
        if let Verdict::Secret(secrets) = doubt {
            secrets.iter().for_each(|secret| values::add_forms(secret, &mut found));
        }
    }
    let mut values: Vec<Vec<u8>> = found.iter().map(|value| text.encode(value)).collect();
    if text.is_binary && bytes.len() <= MAX_RAW_KEY_BYTES {
        values.push(bytes.into());
    }
    values
}

/// The verdicts on all that is neither harmless nor in an example. The first is often all that is asked for.
fn doubts(detector: &Detector, path: &Path, text: &str, examples: &[Vec<u8>]) -> impl Iterator<Item = Verdict> {
    let layout = Layout::of(path, text);
    let examples: Vec<String> = examples.iter().map(|bytes| Text::decode(bytes).string).collect();
    let shown: HashSet<Field> = examples.iter().flat_map(|example| layout.read(example)).collect();
    let fields = layout.read(text);
    let strictness = layout.strictness(&fields);
    let is_one_field = fields.len() == 1;
    let verdict = move |field| match field {
        // The whole file is a token or a passphrase.
        Field::Unparsed(line) if is_one_field => Verdict::Secret(vec![line]),
        field => judge::judge(&field, strictness),
    };
    let unshown_findings = iter::once_with(move || {
        let shown: HashSet<String> = examples
            .iter()
            .flat_map(|example| findings(detector, path, example))
            .collect();
        findings(detector, path, text)
            .into_iter()
            .filter(move |value| !shown.contains(value))
    });
    fields
        .into_iter()
        .filter(move |field| strictness != Strictness::FindingsOnly && !shown.contains(field))
        .map(verdict)
        .filter(|verdict| !matches!(verdict, Verdict::Harmless))
        .chain(unshown_findings.flatten().map(|value| Verdict::Secret(vec![value])))
}

fn findings(detector: &Detector, path: &Path, text: &str) -> Vec<String> {
    // The body of a certificate is random text, in which a rule could match by chance.
    let text = pem::without_public_blocks(text);
    let found = detector.find(text.as_bytes(), Format::of(path));
    let values = found.into_iter().filter_map(|found| text.as_bytes().get(found.range));
    values.map(|value| String::from_utf8_lossy(value).into()).collect()
}

#[cfg(test)]
mod tests;

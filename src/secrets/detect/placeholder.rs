//! Knows the values that stand where a secret would: references, templates and words to be replaced.

use super::random::{has_random_part, looks_random};
use super::text::{Cursor, contains, is_name_byte, mentions, slice, words};
use crate::secrets::format::is_listed;

/// A value that has only these words says nothing.
const FILLERS: &str = "a access account actual admin an api app auth aws base bar baz bearer change client code \
    credential credentials data database db default demo dev do empty env fake fill foo for from generate generated get \
    github go goes here hidden id in insecure invalid is it jwt key keys later long masked me mock my name new no not of \
    old optional or own pass passphrase passwd password paste personal please private prod production put pw pwd qux \
    random real refresh removed replace required sample secret secrets secure session set some something string strong \
    test testing text the this to todo token tokens tbd use user username val valid value very with x xx xxx xyz yyy zzz";
const MAX_FILLER_BYTES: usize = 32;
/// These are values of a language or a schema.
const KEYWORDS: &str = "true false yes on off null nil none undefined unset nan any auto all always never enabled \
    disabled inherit include omit read write str int bool boolean number integer object bytes unknown void varchar \
    error missing expired incorrect prompt ask await self sensitive";
/// One of these words makes a placeholder of any phrase.
const MARKERS: &str = "your yours yourpassword yourtoken yoursecret yourkey yourapikey mypassword mypass mysecret mytoken \
    mykey myapikey apikey foobar changeme changeit changethis change replaceme replace example placeholder redacted dummy \
    insert enter fixme here";
/// Each of these refers to a value that is kept elsewhere, or is one that is encrypted or hashed.
const REFERENCE_STARTS: &[&str] = &[
    "$(",
    "${",
    "{{",
    "#{",
    "<%",
    "<?",
    "[secret:",
    "env:",
    "env(",
    "env[",
    "file:",
    "vault:",
    "op://",
    "arn:",
    "ssm:",
    "ref+",
    "secret://",
    "secretref:",
    "enc[",
    "enc(",
    "{cipher}",
    "encrypted:",
    "os.environ",
    "os.getenv",
    "process.env",
    "import.meta.",
    "secrets.",
    "var.",
    "@microsoft.keyvault",
    "@string/",
    "projects/",
    "$ansible_vault",
    "$2a$",
    "$2b$",
    "$2y$",
    "$1$",
    "$5$",
    "$6$",
    "$y$",
    "$apr1$",
    "$argon2",
    "$scrypt",
    "$pbkdf2",
    "pbkdf2_",
    "pbkdf2:",
    "{sha}",
    "{ssha}",
    "{bcrypt}",
    "scram-sha-",
    "sha1-",
    "sha256-",
    "sha384-",
    "sha512-",
    "sha256:",
];
const BRACKETS: [(&str, &str); 8] = [
    ("<", ">"),
    ("{", "}"),
    ("[", "]"),
    ("(", ")"),
    ("%", "%"),
    ("@", "@"),
    ("__", "__"),
    ("&lt;", "&gt;"),
];

/// Whether `value`, without its quotes, is empty, refers to a value elsewhere, or is there to be replaced.
pub(in crate::secrets) fn is_placeholder(value: &[u8]) -> bool {
    let value = value.trim_ascii();
    if value.is_empty() || is_documented_example(value) || is_reference(value) {
        return true;
    }
    // A URL's host may be an example or a variable while its password is real.
    if contains(value, "://") && value.contains(&b'@') {
        return false;
    }
    let mut parts = value.split(|byte| !byte.is_ascii_alphanumeric());
    if names_a_variable(value) && !parts.any(looks_random) {
        return true;
    }
    !has_random_part(value) && (is_template(value) || is_blanked(value) || is_filler(value))
}

/// AWS writes this word into the keys of its manuals. The other is the start of the signature of jwt.io's sample.
pub(super) fn is_documented_example(value: &[u8]) -> bool {
    contains(value, "EXAMPLE") || contains(value, ".SflKxwRJ")
}

fn is_reference(value: &[u8]) -> bool {
    let start = Cursor::new(value, 0);
    let end = Cursor::new(value, value.len());
    if let Some(opening) = REFERENCE_STARTS.iter().find(|opening| start.sees(opening)) {
        // A generated password can begin with two of these symbols by chance.
        return opening.len() > 2 || b")}>".contains(&end.previous()) || !has_random_part(value);
    }
    if let [b'$' | b'%', name @ ..] = value {
        let is_name = name
            .iter()
            .all(|byte| is_name_byte(*byte) || b":()[]$/'\"%".contains(byte));
        if is_name && !name.split(|byte| !is_name_byte(*byte)).any(looks_random) {
            return true;
        }
    }
    let is_bracketed = |(open, close): &(&str, &str)| start.sees(open) && end.follows(close);
    BRACKETS.iter().any(is_bracketed) && !value.split(|byte| !is_name_byte(*byte)).any(looks_random) && {
        let symbols = value.iter().filter(|byte| b"!#^&*~+;?".contains(byte));
        symbols.count() == 0 || !looks_random(value)
    }
}

/// Whether it has a part such as `${name}` or `{{ name }}`, which chance hardly ever makes.
fn names_a_variable(value: &[u8]) -> bool {
    memchr::memchr2_iter(b'{', b'(', value).any(|at| {
        let mut cursor = Cursor::new(value, at + 1);
        let is_command = cursor.follows("$(");
        if !is_command && cursor.previous() == b'(' {
            return false;
        }
        cursor.eat(" ");
        let name = slice(
            value,
            cursor.eat_while(64, |byte| byte.is_ascii_alphabetic() || b"_.".contains(&byte)),
        );
        name.len() >= 3 && !looks_random(name) && cursor.eat_any(&[" ", if is_command { ")" } else { "}" }])
    })
}

fn is_template(value: &[u8]) -> bool {
    mentions(value, &["${", "$(", "{{", "#{", "%s", "%(", "{}", "{0}", "<%"])
}

/// Whether the secret was struck out or cut short.
fn is_blanked(value: &[u8]) -> bool {
    let is_one_byte = value.iter().all(|byte| Some(byte) == value.first());
    is_one_byte || !value.iter().any(u8::is_ascii_alphanumeric) || mentions(value, &["xxxx", "***", "...", "\u{2026}"])
}

fn is_filler(value: &[u8]) -> bool {
    let is_plain = value.iter().all(|byte| is_name_byte(*byte) || b" /!".contains(byte));
    let has_marker = words(value).any(|word| is_listed(MARKERS, word));
    is_plain && (has_marker || is_listed(KEYWORDS, value) || words(value).all(is_made_of_fillers))
}

/// Whether `word` is a filler, or several that are run together as in `mysecretpassword`.
fn is_made_of_fillers(word: &[u8]) -> bool {
    if word.len() > MAX_FILLER_BYTES {
        return false;
    }
    // The places at which a run of fillers from the start can end.
    let mut ends = vec![0];
    for end in 2..=word.len() {
        let is_filler_from = |start: &usize| end - start >= 2 && is_listed(FILLERS, slice(word, *start..end));
        if ends.iter().any(is_filler_from) {
            ends.push(end);
        }
    }
    is_listed(FILLERS, word) || ends.last() == Some(&word.len())
}

/// Whether `value` is what a test or a manual would use: fillers with numbers, or the alphabet.
pub(super) fn is_sample(value: &[u8]) -> bool {
    let is_idle =
        |word: &[u8]| word.iter().all(u8::is_ascii_digit) || is_made_of_fillers(word) || is_listed("abc def", word);
    // A long random value can hold a short sequence by chance.
    let has_sequence = mentions(value, &["abcdefg", "12345678", "00000000"])
        || value.len() < 24 && mentions(value, &["abc123", "123456"]);
    words(value).all(is_idle) || has_sequence
}

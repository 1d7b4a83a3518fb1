//! What a name says of its value, and whether a text reads as words or as chance.
//!
//! The detector asks the same, but must be sure before it masks. Here a doubt is enough.

use regex::Regex;

use crate::secrets::detect;
use crate::secrets::format::is_listed;

/// A word that holds one of these speaks of a secret.
const SECRET_PARTS: &str = "password passwd passphrase secret token credential apikey privatekey webhook";
const SECRET_WORDS: &str = "key keys pass pw pwd pin psk pat auth creds salt pepper seed mnemonic signature cookie \
    jwt otp totp bearer authorization license licence private hmac";
/// A last word that makes a name say something about a secret, as in `TOKEN_URL`.
const ABOUT_WORDS: &str = "url uri endpoint file path dir directory name ttl expiry expires expiration in lifetime \
    timeout length rounds seconds minutes hours days ms algorithm alg type method mode provider driver store helper \
    helpers header enabled disabled required issuer audience domain scope scopes secure format";
/// The last word of any other ordinary setting.
const SETTING_WORDS: &str = "host hostname hosts server port address addr origin origins urls base root home folder \
    env environment stage level version region zone locale lang language tz timezone currency charset encoding theme color \
    title label description app module connection adapter backend engine channel queue disk mailer cache database db \
    schema table bucket namespace project prefix user username email from protocol scheme model image tag browser \
    editor debug size limit count interval workers kind registry profile platform target pythonpath options opts \
    flags args profiles log logs features plugins extensions";
/// The last word of a name whose value may be random, but identifies a thing and opens nothing.
const IDENTIFIER_WORDS: &str = "id ids uid uuid guid sid arn arns sha sha1 sha256 md5 digest checksum etag commit \
    revision fingerprint thumbprint lineage serial";
/// Values that mean the same in every project.
const KNOWN_VALUES: &str = "development dev production prod staging test testing local localhost debug info warn \
    warning error trace verbose silent default auto always never json text utf8 utf-8 utc en http https";
const BOOLEANS: &str = "true false yes no on off null none nil enabled disabled";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum NameKind {
    Secret,
    Setting,
    Identifier,
    Unknown,
}

#[expect(clippy::expect_used, reason = "the patterns are constants, and the tests run each")]
pub(super) fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

pub(super) fn name_kind(name: &str) -> NameKind {
    // In `//registry.example/:_authToken` and in a flag, only the end is the name.
    let name = name.rsplit([':', '/']).next().unwrap_or(name);
    let words: Vec<&str> = pieces(name)
        .filter(|piece| !piece.starts_with(char::is_numeric))
        .collect();
    let last = words.last().copied().unwrap_or_default();
    let has_any = |list| words.iter().any(|word| is_listed(list, word));
    let is_token_count = has_any("max min num") && last.eq_ignore_ascii_case("tokens");
    // The address of a webhook is all that it takes to use it.
    if is_token_count || (is_listed(ABOUT_WORDS, last) && !name.to_ascii_lowercase().contains("hook")) {
        NameKind::Setting
    } else if has_any("public publishable") && last.eq_ignore_ascii_case("key") && !has_any("secret private") {
        NameKind::Identifier
    } else if words.iter().any(|word| speaks_of_secret(word)) || detect::is_secret_name(name.as_bytes()) {
        NameKind::Secret
    } else if is_listed(SETTING_WORDS, last) {
        NameKind::Setting
    } else if is_listed(IDENTIFIER_WORDS, last) {
        NameKind::Identifier
    } else {
        NameKind::Unknown
    }
}

pub(super) fn speaks_of_secret(word: &str) -> bool {
    let word = word.to_ascii_lowercase();
    is_listed(SECRET_WORDS, &word) || SECRET_PARTS.split(' ').any(|part| word.contains(part))
}

/// Whether a name reads as a question, as `always-auth` does.
pub(super) fn is_switch(name: &str) -> bool {
    let verbs = "always use enable disable require skip is has allow create show no";
    pieces(name).any(|word| is_listed(verbs, word))
}

/// Whether `value` asks to be replaced. The detector also passes over hashes and weak passwords such as `test`, which
/// may be in use.
pub(super) fn is_placeholder(value: &str) -> bool {
    let is_bracketed = value.starts_with('<') && value.ends_with('>');
    let is_blanked = ["xxx", "XXX", "***", "..."].iter().any(|blank| value.ends_with(blank));
    let words = "your changeme changethis change replace replaceme placeholder example dummy todo tbd fixme insert here redacted";
    let is_request = pieces(value).any(|word| is_listed(words, word));
    (is_bracketed || is_blanked || is_request) && detect::is_placeholder(value.as_bytes())
}

pub(super) fn is_boolean(value: &str) -> bool {
    is_listed(BOOLEANS, value)
}

/// A boolean, a well-known word, or a short number, which may be a version, an address or have a unit.
pub(super) fn is_everyday_value(value: &str) -> bool {
    let number = value.trim_end_matches(char::is_alphabetic);
    let is_digits = |part: &str| part.len() <= 10 && part.bytes().all(|byte| byte.is_ascii_digit());
    let unit = value.split_at(number.len()).1;
    let has_unit = unit.is_empty() || is_listed("ms s m h d k kb mb gb mi gi", unit);
    let is_number = has_unit
        && !number.is_empty()
        && number.len() <= 21
        && number.trim_start_matches('-').split(['.', ':']).all(is_digits);
    let is_local = value.strip_prefix("localhost:").is_some_and(is_digits);
    is_number || is_local || is_boolean(value) || is_listed(KNOWN_VALUES, value)
}

/// Whether some run of letters and digits in `text` is no word, number or name that a person would make up.
pub(super) fn is_random(text: &str) -> bool {
    text.split(|character: char| !character.is_ascii_alphanumeric())
        .any(is_random_run)
}

fn is_random_run(run: &str) -> bool {
    if run.len() < 6 {
        return false;
    }
    let pieces: Vec<&str> = pieces(run).collect();
    let is_number = |piece: &str| piece.starts_with(char::is_numeric);
    let numbers = pieces.iter().filter(|piece| is_number(piece)).count();
    if pieces.len() == numbers {
        return run.len() > 10;
    }
    if numbers > 0 && run.len() >= 8 && run.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return true;
    }
    if run.len() < 10 {
        return pieces.len() > 3;
    }
    let is_vowel = |character: char| "aeiouyAEIOUY".contains(character);
    let is_unspeakable =
        |piece: &&str| !is_number(piece) && piece.split(is_vowel).any(|consonants| consonants.len() > 5);
    let vowels = run.matches(is_vowel).count();
    let is_long = run.len() >= 16;
    let has_inner_number = numbers > 0 && !run.ends_with(char::is_numeric);
    numbers > 1
        || (is_long && has_inner_number)
        || pieces.len() * if is_long { 4 } else { 3 } > run.len()
        || vowels * 5 < run.len()
        || pieces
            .iter()
            .filter(|piece| !is_number(piece) && !piece.contains(is_vowel))
            .count()
            > 1
        || pieces.iter().any(|piece| piece.len() > 24 || is_unspeakable(piece))
}

/// Splits a name into its words and numbers: `APIKey_2` into `API`, `Key` and `2`.
pub(super) fn pieces(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches(|character: char| !character.is_ascii_alphanumeric());
        let count = |from: usize, is_wanted: fn(&u8) -> bool| rest.bytes().skip(from).take_while(is_wanted).count();
        let capitals = count(0, u8::is_ascii_uppercase);
        let length = match (capitals, count(capitals, u8::is_ascii_lowercase)) {
            (0, 0) => count(0, u8::is_ascii_digit),
            (2.., 1..) => capitals - 1,
            (_, small) => capitals + small,
        };
        let (piece, after) = rest.split_at(length);
        rest = after;
        (length > 0).then_some(piece)
    })
}

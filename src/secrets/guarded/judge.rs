//! Decides whether one field is plainly harmless, and if not, which parts of it are secrets.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::field::{Field, Name};
use super::pem::{is_encoded_public_key, without_public_blocks};
use super::words::{
    NameKind, is_boolean, is_everyday_value, is_placeholder, is_random, is_switch, name_kind, pieces, regex,
    speaks_of_secret,
};

/// What becomes of plain words under a name that says nothing, as in `FOO=hunter2`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Strictness {
    /// They are a secret, since that is what the file is for.
    Secrets,
    /// They close the file, but most of them describe resources.
    State,
    /// They are one more setting.
    Settings,
    /// The file only shares a name with secrets, so no field counts.
    FindingsOnly,
}

pub(super) enum Verdict {
    Harmless,
    /// It closes the file. Masking it would hide ordinary text, such as a host or an id.
    Doubtful,
    Secret(Vec<String>),
}

pub(super) fn judge(field: &Field, strictness: Strictness) -> Verdict {
    match field {
        Field::Value { name, text } => judge_value(name, text.trim(), strictness),
        Field::Remark(text) => judge_remark(text),
        Field::Unparsed(text) => {
            let mut secrets = secrets_in(text);
            let is_word =
                text.len() >= 6 && !text.contains(char::is_whitespace) && text.contains(char::is_alphanumeric);
            secrets.extend(is_word.then(|| text.clone()));
            Verdict::Secret(secrets)
        }
    }
}

fn judge_value(name: &Name, text: &str, strictness: Strictness) -> Verdict {
    let literal = literal_part(text);
    let literal = literal.trim();
    let kind = match name_kind(&name.text) {
        // Among settings, `key` alone is half of a pair or the path of an object.
        _ if &*name.text == "key" && strictness != Strictness::Secrets => NameKind::Unknown,
        kind => kind,
    };
    let is_secret_name = kind == NameKind::Secret || (name.is_in_secret && kind == NameKind::Unknown);
    let secret = || Verdict::Secret(vec![text.into(), literal.into()]);
    if is_blank(text, literal) || (is_boolean(literal) && is_switch(&name.text)) {
        return Verdict::Harmless;
    }
    if is_encoded_public_key(literal) {
        return Verdict::Harmless;
    }
    if literal.starts_with("arn:") || (!is_secret_name && is_resource_id(literal)) {
        return if strictness == Strictness::Settings {
            Verdict::Harmless
        } else {
            Verdict::Doubtful
        };
    }
    if is_secret_name {
        return if is_boolean(literal) {
            Verdict::Doubtful
        } else {
            secret()
        };
    }
    let secrets = secrets_in(literal);
    let names_a_thing = kind == NameKind::Identifier
        || is_host_or_mail(literal)
        || ["name", "bucket", "image", "tag"]
            .iter()
            .any(|end| name.text.to_lowercase().ends_with(end));
    match (secrets.is_empty(), kind) {
        (false, _) if names_a_thing || (strictness == Strictness::State && kind == NameKind::Setting) => {
            // A password in a URL is a secret under any name.
            Verdict::Secret(url_passwords(literal).map(Into::into).collect())
        }
        (false, _) if literal.contains(char::is_whitespace) => Verdict::Secret(secrets),
        (false, _) => secret(),
        _ if name.is_in_secret => Verdict::Doubtful,
        (_, NameKind::Setting | NameKind::Identifier) => Verdict::Harmless,
        _ if strictness == Strictness::Settings || is_everyday_value(literal) || is_local_url(literal) => {
            Verdict::Harmless
        }
        _ if names_a_thing => Verdict::Doubtful,
        _ if strictness == Strictness::State && !matches!(&*name.text, "value" | "result") => Verdict::Doubtful,
        _ => secret(),
    }
}

/// Whether a value is empty, a placeholder, or nothing but references and public keys.
fn is_blank(text: &str, literal: &str) -> bool {
    let only_joins_references = literal != text && !literal.contains(char::is_alphanumeric);
    literal.is_empty() || only_joins_references || (is_placeholder(literal) && secrets_in(literal).is_empty())
}

fn judge_remark(text: &str) -> Verdict {
    let text = literal_part(text);
    let secrets = secrets_in(&text);
    if !secrets.is_empty() {
        // A link in a comment often ends in an id.
        let is_link = |secret: &String| secret.contains("://") && url_passwords(secret).next().is_none();
        return Verdict::Secret(secrets.into_iter().filter(|secret| !is_link(secret)).collect());
    }
    // This finds `the password is hunter2`.
    let looks_made_up = |word: &str| {
        let stem = word.trim_end_matches(char::is_numeric);
        let is_term = ["base", "oauth", "auth"]
            .iter()
            .any(|term| stem.eq_ignore_ascii_case(term));
        stem.len() >= 4 && stem.len() < word.len() && !is_term
    };
    let mut words = text.split(|character: char| !character.is_alphanumeric());
    if text.contains(' ') && pieces(&text).any(speaks_of_secret) && words.any(looks_made_up) {
        Verdict::Doubtful
    } else {
        Verdict::Harmless
    }
}

/// The random words of free text, its URLs with passwords, and the values that it gives to the names of secrets.
pub(super) fn secrets_in(text: &str) -> Vec<String> {
    static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
        // After a colon, more than one word is a sentence.
        let after_colon = r#"(?m:: +["']?([^ \t\n"']+)["',]*[ \t]*$)"#;
        regex(&format!(
            r#"([A-Za-z0-9_.-]+)["']?(?:[ \t]*=[ \t]*["']?([^ \t\n"';&<]+)|{after_colon})"#
        ))
    });
    static SYMBOL_IN_WORD: LazyLock<Regex> = LazyLock::new(|| regex(r"[A-Za-z0-9][!$^]+[A-Za-z0-9]"));
    let mut secrets = Vec::new();
    for assignment in ASSIGNMENT.captures_iter(text) {
        let (_, [name, value]) = assignment.extract();
        let is_link = assignment.get_match().as_str().contains(": http");
        if name_kind(name) == NameKind::Secret && !is_link && !is_boolean(value) && !is_placeholder(value) {
            secrets.push(value.into());
        }
    }
    for word in text.split(|character: char| character.is_whitespace() || "\"'`,;<>()".contains(character)) {
        let word = match word.split_once('=') {
            Some((name, value)) if !name.contains("://") && !is_random(name) => value,
            _ => word,
        };
        if is_random(word) || SYMBOL_IN_WORD.is_match(word) || url_passwords(word).next().is_some() {
            secrets.push(word.into());
        }
    }
    secrets
}

/// The passwords in the URLs of `text`, as they are written. A user without a password counts if it is a token.
pub(super) fn url_passwords(text: &str) -> impl Iterator<Item = &str> {
    text.split("://").skip(1).filter_map(|rest| {
        let (user_info, _) = rest.split(char::is_whitespace).next()?.rsplit_once('@')?;
        let (user, password) = user_info.split_once(':').unwrap_or((user_info, ""));
        let is_port = password
            .split_once('/')
            .is_some_and(|(port, _)| port.parse::<u16>().is_ok());
        if user.contains('/') || is_port {
            None
        } else if password.is_empty() || is_placeholder(password) {
            is_random(user).then_some(user)
        } else {
            Some(password)
        }
    })
}

/// What is left of `text` without public keys, and without references to values that are kept elsewhere. A reference's
/// default stays.
fn literal_part(text: &str) -> String {
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
        let braced = r"\$\{[A-Za-z_][A-Za-z0-9_.]*(?::?\?[^{}]*|:?[-=+]([^{}]*))?\}";
        let whole = r#"^(?:op|vault)://[A-Za-z0-9 _./-]+$|^<%= *ENV[^"']*["'][A-Z0-9_]+["'][\])] *%>$"#;
        regex(&format!(
            r"{braced}|{whole}|(^|[^A-Za-z0-9])\$[A-Z_]{{2,}}[0-9]?(?-u:\b)"
        ))
    });
    let kept = |reference: &Captures| {
        reference
            .get(1)
            .or(reference.get(2))
            .map_or("", |kept| kept.as_str())
            .to_owned()
    };
    REFERENCE.replace_all(&without_public_blocks(text), kept).into()
}

/// The id of an AWS resource or a Stripe product, or an Ethereum address. Source code repeats these.
fn is_resource_id(text: &str) -> bool {
    static ID: LazyLock<Regex> = LazyLock::new(|| {
        let aws = "(?:ami|vpce?|subnet|sg|i|vol|snap|igw|nat|rtb|eni|eipalloc|lt|tgw|fs|acl|pcx)-[0-9a-f]{8,17}";
        regex(&format!("^(?:{aws}|price_1[A-Za-z0-9]{{23}}|0x[0-9A-Fa-f]{{40}})$"))
    });
    ID.is_match(text)
}

fn is_local_url(text: &str) -> bool {
    let host = text
        .split_once("://")
        .and_then(|(_, rest)| rest.split([':', '/']).next());
    host.is_some_and(|host| ["localhost", "127.0.0.1", "0.0.0.0", "["].contains(&host))
}

fn is_host_or_mail(text: &str) -> bool {
    static HOST: LazyLock<Regex> =
        LazyLock::new(|| regex(r"^(?:https?://|[a-z0-9._+-]+@)?(?:[a-z0-9-]+\.)+[a-z]{2,8}(?::[0-9]+)?/?$"));
    HOST.is_match(text)
}

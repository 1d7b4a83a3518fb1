//! Reads the formats that have one setting a line: env files, INI files, `.netrc` and `.pgpass`.

use super::field::{Fields, Name};

/// The words that begin a line of `.envrc` which sets no value.
const DIRENV_WORDS: &str = "use layout dotenv dotenv_if_exists source source_up source_up_if_exists source_env \
    source_env_if_exists watch_file PATH_add path_add strict_env env_vars_required unset set eval if then else fi";

#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    Env,
    Envrc,
    Ini,
}

pub(super) fn read_env(text: &str, fields: &mut Fields) {
    read_settings(text, Dialect::Env, fields);
}

pub(super) fn read_envrc(text: &str, fields: &mut Fields) {
    read_settings(text, Dialect::Envrc, fields);
}

pub(super) fn read_ini(text: &str, fields: &mut Fields) {
    read_settings(text, Dialect::Ini, fields);
}

fn read_settings(text: &str, dialect: Dialect, fields: &mut Fields) {
    let mut section = Name::default();
    let mut rest = text.trim_start();
    while let Some(line) = rest.lines().next() {
        let mut after = rest.split_at(line.len()).1;
        let heading = line
            .trim_end()
            .strip_prefix('[')
            .and_then(|line| line.strip_suffix(']'));
        if line.starts_with(['#', ';']) || is_directive(line, dialect) {
            fields.remark(line);
        } else if let Some(heading) = heading.filter(|heading| dialect == Dialect::Ini && !heading.contains('"')) {
            section = fields.name(&Name::default(), heading);
        } else if let Some((name, value)) = assignment(line, dialect) {
            let name = fields.name(&section, name);
            after = read_value(rest.split_at(line.len() - value.len()).1, &name, fields);
        } else {
            fields.unparsed(line.trim_end());
        }
        rest = after.trim_start();
    }
}

fn is_directive(line: &str, dialect: Dialect) -> bool {
    let first_word = line.split_whitespace().next().unwrap_or_default();
    dialect == Dialect::Envrc && DIRENV_WORDS.split(' ').any(|word| word == first_word)
}

/// The name, and the rest of the line from where its value starts.
fn assignment(line: &str, dialect: Dialect) -> Option<(&str, &str)> {
    let line = match line.split_once([' ', '\t']) {
        Some(("export" | "set", rest)) => rest,
        _ => line,
    };
    // The names of `.npmrc` hold a scope or a registry, as in `//host/:_authToken`.
    let symbols = if dialect == Dialect::Ini { "_-.@/:[]" } else { "_-." };
    let is_name = |name: &str| {
        let is_allowed = |character: char| character.is_ascii_alphanumeric() || symbols.contains(character);
        !name.is_empty() && !name.contains("://") && name.chars().all(is_allowed)
    };
    ["=", ": "].into_iter().find_map(|separator| {
        let (name, value) = line.split_once(separator)?;
        is_name(name.trim()).then(|| (name.trim(), value.trim_start()))
    })
}

/// Reads the value that `text` begins with, and returns what follows its last line.
fn read_value<'a>(text: &'a str, name: &Name, fields: &mut Fields) -> &'a str {
    let line = text.lines().next().unwrap_or_default();
    if let Some((quoted, after)) = split_quoted(text) {
        let unescaped = unescape(quoted);
        // Loaders differ in what they unescape, so both readings count.
        if unescaped != quoted {
            fields.value(name, unescaped);
        }
        fields.value(name, quoted);
        let (tail, after) = after.split_once('\n').unwrap_or((after, ""));
        match tail.trim() {
            "" | ";" | "," => {}
            comment if comment.starts_with('#') => fields.remark(comment),
            other => fields.unparsed(other),
        }
        return after;
    }
    let (value, comment) = split_comment(line);
    // A shell takes `A=#b` for a value, and other loaders for a comment.
    if value.is_empty() && !comment.contains(char::is_whitespace) {
        fields.value(name, comment);
    } else {
        fields.value(name, value.trim_end());
        fields.remark(comment);
    }
    // Node's loader also ends a value at a `#` that follows no space.
    if let Some((start, _)) = value.split_once('#') {
        fields.value(name, start);
    }
    if value.starts_with(['"', '\'', '`']) {
        fields.unparsed(value.trim_end());
    }
    text.split_at(line.len()).1
}

/// Splits a line before the first `#` that begins a word.
pub(super) fn split_comment(line: &str) -> (&str, &str) {
    let begins_word = |at: &usize| *at == 0 || line.split_at(*at).0.ends_with([' ', '\t']);
    let start = line.match_indices('#').map(|(at, _)| at).find(begins_word);
    line.split_at(start.unwrap_or(line.len()))
}

/// What lies between the quote that `text` begins with and its match, and what follows that.
fn split_quoted(text: &str) -> Option<(&str, &str)> {
    let quote = text.chars().next().filter(|first| "\"'`".contains(*first))?;
    let inner = text.strip_prefix(quote)?;
    let mut is_escaped = false;
    let end = inner.find(|character| {
        let is_end = character == quote && !is_escaped;
        is_escaped = character == '\\' && !is_escaped;
        is_end
    })?;
    Some((inner.split_at(end).0, inner.split_at(end + 1).1))
}

/// Resolves the backslash escapes that env files and HCL share. Any other backslash stays.
pub(super) fn unescape(text: &str) -> String {
    let mut unescaped = String::with_capacity(text.len());
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        let escaped = characters.next_if(|next| character == '\\' && "nrt\\\"'`$".contains(*next));
        unescaped.push(match escaped {
            Some('n') => '\n',
            Some('r') => '\r',
            Some('t') => '\t',
            other => other.unwrap_or(character),
        });
    }
    unescaped
}

pub(super) fn read_netrc(text: &str, fields: &mut Fields) {
    let mut rest = text.trim_start();
    let mut name = None;
    while let Some(word) = rest.split_whitespace().next() {
        let mut after = rest.split_at(word.len()).1;
        if let Some(name) = name.take() {
            let quoted = split_quoted(rest);
            after = quoted.map_or(after, |(_, after)| after);
            fields.value(&name, quoted.map_or_else(|| word.into(), |(value, _)| unescape(value)));
        } else if word.starts_with('#') {
            let comment = rest.lines().next().unwrap_or_default();
            after = rest.split_at(comment.len()).1;
            fields.remark(&comment.replace("password ", "password="));
        } else {
            match word {
                "machine" => name = Some(Name::default().child("host")),
                "login" => name = Some(Name::default().child("user")),
                "password" | "account" => name = Some(Name::default().child("password")),
                "default" => {}
                _ => fields.unparsed(word),
            }
        }
        rest = after.trim_start();
    }
}

pub(super) fn read_pgpass(text: &str, fields: &mut Fields) {
    let name = Name::default().child("password");
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        match line.splitn(5, ':').nth(4) {
            Some(password) => fields.value(&name, password.replace("\\:", ":").replace("\\\\", "\\")),
            None if line.starts_with('#') => fields.remark(line),
            None => fields.unparsed(line),
        }
    }
}

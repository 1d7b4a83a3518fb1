//! Globs in the dialect of JavaScript's minimatch, with hidden files included.

use regex::{Regex, RegexBuilder, escape};

use crate::base::failure::{Code, Failure, Outcome};

const MAX_EXPANSIONS: usize = 1024;
const MAX_GLOB_BYTES: usize = 4096;
/// For all the globs of one call: the text that brace expansion handles, and the text of their regexes.
const MAX_EXPANDED_BYTES: usize = 512 << 10;
const MAX_REGEX_BYTES: usize = 128 << 10;
/// What a regex counts for beyond its text.
const REGEX_OVERHEAD: usize = 16;
const MAX_COMPILED_BYTES: usize = 4 << 20;
const MAX_CACHE_BYTES: usize = 64 << 10;
/// A regex may nest only so deep.
const MAX_PRUNED_DEPTH: usize = 32;
const TOO_COSTLY: &str = "the call's globs are too long, or have too many wildcards or alternatives. \
                          Split them over several calls";

type Translate = fn(&str) -> Result<String, &'static str>;

pub(crate) struct Glob {
    regex: Regex,
    negated: bool,
}

/// What the globs of one call have cost so far.
#[derive(Default)]
pub(crate) struct GlobBudget {
    expanded_bytes: usize,
    regex_bytes: usize,
}

impl GlobBudget {
    pub(crate) fn compile(&mut self, pattern: &str) -> Outcome<Glob> {
        let bare = pattern.trim_start_matches('!');
        let regex = self.expand(bare).and_then(|paths| self.regex_of(&paths, translate));
        Ok(Glob {
            regex: regex.map_err(|problem| bad_glob(pattern, problem))?,
            negated: (pattern.len() - bare.len()) % 2 == 1,
        })
    }

    /// A glob as coding tools read it: a bare name matches at any depth, and a final slash stands for all in that folder.
    /// The second result matches the folders that can hold a match.
    pub(super) fn compile_for_walk(&mut self, pattern: &str) -> Outcome<(Glob, Glob)> {
        let mut compile = || {
            let paths = Vec::from_iter(self.expand(pattern)?.iter().map(|path| from_start(path)));
            Ok([self.regex_of(&paths, translate)?, self.regex_of(&paths, translate_way)?])
        };
        let regexes = compile().map_err(|problem| bad_glob(pattern, problem))?;
        Ok(regexes.map(|regex| Glob { regex, negated: false }).into())
    }

    fn regex_of(&mut self, paths: &[String], translate: Translate) -> Result<Regex, &'static str> {
        let regexes: Result<Vec<_>, _> = paths.iter().map(|path| translate(path)).collect();
        let text = regexes?.join("|");
        self.regex_bytes += text.len() + REGEX_OVERHEAD;
        if self.regex_bytes > MAX_REGEX_BYTES {
            return Err(TOO_COSTLY);
        }
        RegexBuilder::new(&format!("(?s)^(?:{text})$"))
            .size_limit(MAX_COMPILED_BYTES)
            .dfa_size_limit(MAX_CACHE_BYTES)
            .build()
            .map_err(|error| match error {
                regex::Error::CompiledTooBig(_) => TOO_COSTLY,
                _ => "a [range] or a (group) is malformed",
            })
    }

    /// Expands `{a,b}` and `{1..3}`. Other braces stand for themselves.
    fn expand(&mut self, pattern: &str) -> Result<Vec<String>, &'static str> {
        let mut pending = vec![pattern.to_owned()];
        let mut done = Vec::new();
        while let Some(pattern) = pending.pop() {
            self.expanded_bytes += pattern.len();
            if pattern.len() > MAX_GLOB_BYTES
                || pending.len() + done.len() >= MAX_EXPANSIONS
                || self.expanded_bytes > MAX_EXPANDED_BYTES
            {
                return Err(TOO_COSTLY);
            }
            match innermost_choice(&pattern) {
                Some(expanded) => pending.extend(expanded),
                None => done.push(pattern),
            }
        }
        Ok(done)
    }
}

impl Glob {
    pub(crate) fn matches(&self, path: &str) -> bool {
        self.regex.is_match(path) != self.negated
    }
}

fn bad_glob(pattern: &str, problem: &str) -> Failure {
    Code::Validation.because("bad_glob", format!("Cannot use the glob '{pattern:.200}': {problem}."))
}

/// Rewrites a glob of [`GlobBudget::compile_for_walk`] for whole paths below the start of the walk.
fn from_start(glob: &str) -> String {
    let is_bare = !glob.trim_end_matches('/').contains('/') && glob != "./";
    let start = if is_bare { "**/" } else { "" };
    let end = if glob.ends_with('/') { "**" } else { "" };
    format!("{start}{}{end}", glob.trim_start_matches("./").trim_start_matches('/'))
}

/// The regex for the folders on the way to what `path` matches.
fn translate_way(path: &str) -> Result<String, &'static str> {
    let names = Vec::from_iter(path.split('/').filter(|name| !name.is_empty()));
    let any_depth = names.iter().position(|name| *name == "**");
    let folders = any_depth.unwrap_or(names.len().saturating_sub(1));
    let is_open_ended = any_depth.is_some() || folders > MAX_PRUNED_DEPTH;
    let mut regex = String::from(if is_open_ended { ".+" } else { "" });
    for name in names.iter().take(folders.min(MAX_PRUNED_DEPTH)).rev() {
        regex = format!("{}(?:/{regex})?", translate_name(name)?);
    }
    Ok(regex)
}

fn innermost_choice(pattern: &str) -> Option<Vec<String>> {
    let mut open = Vec::new();
    let mut characters = pattern.char_indices();
    while let Some((at, character)) = characters.next() {
        match character {
            '\\' => drop(characters.next()),
            '{' => open.push(at),
            '}' => {
                let Some(start) = open.pop() else { continue };
                if let Some(choices) = choices(&pattern[start + 1..at]) {
                    return Some(
                        choices
                            .iter()
                            .map(|choice| [&pattern[..start], choice, &pattern[at + 1..]].concat())
                            .collect(),
                    );
                }
            }
            _ => {}
        }
    }
    None
}

fn choices(inside: &str) -> Option<Vec<String>> {
    if inside.contains(',') {
        return Some(inside.split(',').map(Into::into).collect());
    }
    let (from, to) = inside.split_once("..")?;
    if let (Ok(a), Ok(b)) = (from.parse::<u64>(), to.parse::<u64>()) {
        let is_padded = [from, to].iter().any(|end| end.len() > 1 && end.starts_with('0'));
        let width = if is_padded { from.len().max(to.len()) } else { 0 };
        return Some(
            (a.min(b)..=a.max(b))
                .take(MAX_EXPANSIONS + 1)
                .map(|n| format!("{n:0width$}"))
                .collect(),
        );
    }
    let letter = |end: &str| end.parse().ok().filter(char::is_ascii_alphabetic);
    let a = letter(from)?;
    let b = letter(to)?;
    Some((a.min(b)..=a.max(b)).map(Into::into).collect())
}

fn translate(path: &str) -> Result<String, &'static str> {
    let mut regex = String::new();
    let mut names = path.split('/').peekable();
    while let Some(name) = names.next() {
        match (name, names.peek()) {
            ("**", Some(_)) => regex += "(?:.+/)?",
            ("**", None) => regex += ".+",
            ("", Some(_)) if !regex.is_empty() => {}
            (_, next) => regex += &(translate_name(name)? + next.map_or("", |_| "/")),
        }
    }
    Ok(regex)
}

fn translate_name(mut rest: &str) -> Result<String, &'static str> {
    let mut regex = String::new();
    let mut groups = Vec::new();
    while let Some(character) = rest.chars().next() {
        rest = &rest[character.len_utf8()..];
        let opens_group = rest.starts_with('(') && rest.contains(')');
        match character {
            '!' if opens_group => return Err("!(...) is not supported. Exclude those names instead"),
            '?' | '*' | '+' | '@' if opens_group => {
                groups.push(character);
                rest = &rest[1..];
                regex += "(?:";
            }
            '|' if !groups.is_empty() => regex.push('|'),
            ')' if !groups.is_empty() => {
                regex.push(')');
                regex.extend(groups.pop().filter(|repeat| *repeat != '@'));
            }
            '*' => regex += "[^/]*",
            '?' => regex += "[^/]",
            '[' => {
                let (class, after) = class(rest).unwrap_or_else(|| (escape("["), rest));
                regex += &class;
                rest = after;
            }
            '\\' if !rest.is_empty() => {
                let (literal, after) = rest.split_at(rest.ceil_char_boundary(1));
                regex += &escape(literal);
                rest = after;
            }
            literal => regex += &escape(&literal.to_string()),
        }
    }
    Ok(regex)
}

/// The class whose `[` came just before `text`, and what follows it. `None` if it is never closed.
fn class(text: &str) -> Option<(String, &str)> {
    let negated = text.strip_prefix(['!', '^']);
    let mut members = String::new();
    let mut rest = negated.unwrap_or(text);
    loop {
        if let Some((name, after)) = rest.strip_prefix("[:").and_then(|named| named.split_once(":]")) {
            members += &format!("[:{name}:]");
            rest = after;
            continue;
        }
        let mut characters = rest.chars();
        match characters.next()? {
            ']' if !members.is_empty() => {
                return Some((
                    format!("[[{}{members}]&&[^/]]", negated.map_or("", |_| "^")),
                    characters.as_str(),
                ));
            }
            '-' => members.push('-'),
            '\\' => members += &escape(&characters.next()?.to_string()),
            member => members += &escape(&member.to_string()),
        }
        rest = characters.as_str();
    }
}

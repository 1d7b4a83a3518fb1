//! The names that the guards close if the file is secret, and the names of examples.
//!
//! The patterns are read from the text of the guards, so that there is one list. A test holds the result to Cedar's.

use std::path::{MAIN_SEPARATOR, Path};
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;

use crate::base::folding::fold;

pub(super) const DEFAULT_POLICY: &str = include_str!("../../../policies/default.cedar");
const EXAMPLE_WORDS: [&str; 4] = ["example", "sample", "template", "dist"];

struct Guards {
    /// A rule applies if all its clauses let it.
    rules: Vec<Vec<Clause>>,
    /// A path that holds none of these texts matches no rule.
    prefilter: Option<AhoCorasick>,
}

/// A `when` or an `unless`.
struct Clause {
    is_unless: bool,
    /// The clause is true if all the tests of one alternative are.
    alternatives: Vec<Vec<Test>>,
}

struct Test {
    pattern: &'static str,
    is_negated: bool,
}

/// Whether the guards close a file at `path` if it is secret. That includes the files in folders that stay shut.
pub(crate) fn has_guarded_name(path: &Path) -> bool {
    static GUARDS: LazyLock<Guards> = LazyLock::new(Guards::read);
    let bytes = path.as_os_str().as_encoded_bytes();
    // Folding would change no more than the letter case of such a path, so most are ruled out without a copy.
    let is_plain = bytes.starts_with(b"/") && bytes.is_ascii();
    let is_ruled_out = |path: &[u8]| GUARDS.prefilter.as_ref().is_some_and(|texts| !texts.is_match(path));
    if is_plain && is_ruled_out(bytes) {
        return false;
    }
    let path = folded_path(path);
    let applies = |rule: &Vec<Clause>| rule.iter().all(|clause| clause.is_true(&path) != clause.is_unless);
    !is_ruled_out(path.as_bytes()) && GUARDS.rules.iter().any(applies)
}

/// Whether the guards pass over `folder`, as they do over what comes with dependencies.
pub(crate) fn is_among_dependencies(folder: &Path) -> bool {
    !has_guarded_name(&folder.join(".env"))
}

/// Whether `path` is an example that env files may be compared with.
pub(crate) fn is_example(path: &Path) -> bool {
    let name = folded_name(path);
    name.split(['.', '-', '_']).any(|word| EXAMPLE_WORDS.contains(&word))
}

/// The names of the examples, in its own folder, that the file at `path` may be compared with.
pub(crate) fn example_names(path: &Path) -> Vec<String> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut names = Vec::from(EXAMPLE_WORDS.map(|word| format!("{name}.{word}")));
    if is_env_name(&fold(&name)) {
        names.extend(EXAMPLE_WORDS.map(|word| format!(".env.{word}")));
        names.extend([".env-example", "env.example", "example.env", "sample.env"].map(String::from));
    }
    names.sort();
    names.dedup();
    // A file that may itself be closed shows nothing.
    names.retain(|name| !has_guarded_name(&path.with_file_name(name)));
    names
}

/// As `resource.folded` spells it, with a leading `/` even if `path` is relative.
pub(super) fn folded_path(path: &Path) -> String {
    let path = path.to_string_lossy().replace(MAIN_SEPARATOR, "/");
    fold(&format!("/{}", path.trim_start_matches('/')))
}

pub(super) fn folded_name(path: &Path) -> String {
    fold(&path.file_name().unwrap_or_default().to_string_lossy())
}

pub(super) fn is_env_name(folded_name: &str) -> bool {
    [".env", ".flaskenv", ".dev.vars", ".renviron"]
        .iter()
        .any(|part| folded_name.contains(part))
}

impl Guards {
    fn read() -> Self {
        let rules = DEFAULT_POLICY.split("\n@id(\"");
        let mut rules: Vec<Vec<Clause>> = rules.filter(|rule| rule.starts_with("secret-")).map(clauses).collect();
        rules.retain(|clauses| !clauses.is_empty());
        let first_clauses = rules.iter().filter_map(|clauses| clauses.first());
        let first_tests = first_clauses.flat_map(|clause| clause.alternatives.iter().filter_map(|tests| tests.first()));
        let texts = first_tests.filter_map(|test| test.pattern.split('*').max_by_key(|text| text.len()));
        Self {
            prefilter: AhoCorasick::builder().ascii_case_insensitive(true).build(texts).ok(),
            rules,
        }
    }
}

/// The clauses of `rule` that test the path.
fn clauses(rule: &'static str) -> Vec<Clause> {
    let clause = |text: &'static str| {
        let (keyword, body) = text.rsplit_once(" {")?;
        let alternatives: Vec<Vec<Test>> = body.split("||").map(tests).filter(|tests| !tests.is_empty()).collect();
        (!alternatives.is_empty()).then(|| Clause {
            is_unless: keyword.ends_with("unless"),
            alternatives,
        })
    };
    rule.split('}').filter_map(clause).collect()
}

fn tests(alternative: &'static str) -> Vec<Test> {
    let test = |text: &'static str| {
        let (before, rest) = text.split_once("resource.folded like \"")?;
        Some(Test {
            pattern: rest.split_once('"')?.0,
            is_negated: before.ends_with("!("),
        })
    };
    alternative.split("&&").filter_map(test).collect()
}

impl Clause {
    fn is_true(&self, path: &str) -> bool {
        let passes = |test: &Test| is_like(path, test.pattern) != test.is_negated;
        self.alternatives.iter().any(|tests| tests.iter().all(passes))
    }
}

/// Cedar's `like`, in which `*` matches any text.
pub(super) fn is_like(text: &str, pattern: &str) -> bool {
    let mut parts = pattern.split('*');
    let Some(rest) = text.strip_prefix(parts.next().unwrap_or_default()) else {
        return false;
    };
    let Some(end) = parts.next_back() else {
        return rest.is_empty();
    };
    rest.strip_suffix(end)
        .and_then(|rest| parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1)))
        .is_some()
}

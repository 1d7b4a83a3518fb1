//! Warns of comparisons that are never true, or that match more or less than they seem to.

use clap::ValueEnum;

use super::comparisons::{Comparison, WILDCARD, quote};
use crate::base::caller::Caller;
use crate::policy::finding::Finding;
use crate::policy::parsed::ParsedRule;
use crate::policy::suggest::did_you_mean;
use crate::policy::{Action, Kind, fold};

/// Names that are nearly always folders.
const FOLDERS: [&str; 12] = [
    ".git",
    ".github",
    ".ssh",
    ".aws",
    ".vscode",
    ".venv",
    "node_modules",
    "secrets",
    "src",
    "docs",
    "target",
    "vendor",
];

/// The warning's code, the problem, and the fix.
type Mistake = (&'static str, String, String);

/// One comparison to check, and what is known of its rule.
struct Subject<'a> {
    comparison: &'a Comparison,
    text: &'a str,
    rule: &'a ParsedRule,
    /// The rule tests `kind`, and is not only about folders.
    is_about_files: bool,
    /// The rule applies only to folders. So does a rule on commands, whose `path` is the working folder.
    is_about_folders: bool,
}

/// Warns of the first mistake in each comparison.
pub(super) fn mistakes(rule: &ParsedRule, comparisons: &[Comparison]) -> Vec<Finding> {
    let tests_kind = comparisons.iter().any(|comparison| comparison.attribute == "kind");
    let says = |words: &str| rule.text().split_whitespace().collect::<String>().contains(words);
    let is_about_folders = says(r#"kind=="directory""#)
        || !Action::value_variants()
            .iter()
            .any(|action| action.is_on_entry() && rule.covers(*action));
    let find = |comparison: &Comparison| {
        let subject = Subject {
            comparison,
            text: &comparison.text,
            rule,
            is_about_files: tests_kind && !is_about_folders,
            is_about_folders,
        };
        let checks = [
            Subject::unknown_value,
            Subject::shell_glob,
            Subject::dot_in_extension,
            Subject::slash_in_name,
            Subject::upper_case,
            Subject::leading_slash,
            Subject::open_prefix,
            Subject::final_slash,
            Subject::folder_only,
        ];
        let (code, problem, fix) = checks.iter().find_map(|check| check(&subject))?;
        let literal = comparison.quote(&comparison.text);
        let problem = format!("compares `{}` with {literal}, {problem}", comparison.attribute);
        Some(rule.warn_at(
            rule.span_of_literal(&literal, &comparison.attribute),
            code,
            &problem,
            &fix,
        ))
    };
    comparisons.iter().filter_map(find).collect()
}

impl Subject<'_> {
    fn is(&self, attribute: &str) -> bool {
        self.comparison.attribute == attribute
    }

    /// A mistake whose fix is to write `corrected` in place of the literal.
    fn misspelt(&self, code: &'static str, problem: &str, corrected: &str) -> Mistake {
        (
            code,
            problem.into(),
            format!("write {}", self.comparison.quote(corrected)),
        )
    }

    /// The advice on how to match a folder and everything in it.
    fn whole_folder(&self, folder: &str) -> String {
        let pattern = quote(&format!("{}/{WILDCARD}", folder.trim_end_matches('/')), true);
        format!(
            "for the folder and all in it, write `resource.{} like {pattern}`",
            self.comparison.attribute
        )
    }

    fn unknown_value(&self) -> Option<Mistake> {
        let (code, known) = match self.comparison.attribute.as_str() {
            "kind" => ("unknown-kind", Kind::ALL.map(Kind::name)),
            "transport" => ("unknown-transport", Caller::TRANSPORTS),
            _ => return None,
        };
        let could_match = |value: &&str| {
            if self.text.contains(WILDCARD) {
                self.text.split(WILDCARD).all(|part| value.contains(part))
            } else {
                *value == self.text
            }
        };
        let guess = did_you_mean(self.text, &known)
            .map(|guess| format!("; {guess}"))
            .unwrap_or_default();
        let fix = format!("it is one of \"{}\"{guess}", known.join("\", \""));
        (!known.iter().any(could_match)).then(|| (code, "which it never is".into(), fix))
    }

    fn shell_glob(&self) -> Option<Mistake> {
        if !(self.comparison.is_of_full_path() || ["root", "name", "extension"].iter().any(|name| self.is(name))) {
            return None;
        }
        let alternatives = self.text.split_once('{').and_then(|(_, rest)| rest.split_once('}'));
        let (problem, fix) = if !self.comparison.is_pattern && self.text.contains('*') {
            ("where * stands only for itself", "for a wildcard, use `like`")
        } else if self.text.contains(&format!("{WILDCARD}{WILDCARD}")) {
            (
                "but ** is just *, so /**/ needs a folder between its slashes",
                "write one *, which crosses / too",
            )
        } else if self.text.contains('?') {
            ("where ? stands only for itself", "* is the only wildcard")
        } else if alternatives.is_some_and(|(inside, _)| inside.contains(',')) {
            (
                "where {a,b} stands only for itself",
                "write one comparison for each, joined by ||",
            )
        } else {
            return None;
        };
        Some(("glob", problem.into(), fix.into()))
    }

    fn dot_in_extension(&self) -> Option<Mistake> {
        let (_, last) = self.text.rsplit_once('.').filter(|_| self.is("extension"))?;
        Some(self.misspelt(
            "extension-dot",
            "but that is the last suffix, without a dot",
            &last.to_lowercase(),
        ))
    }

    fn slash_in_name(&self) -> Option<Mistake> {
        let fix = "leave out the /, or compare `path` instead";
        (self.is("name") && self.text.contains('/')).then(|| ("name-slash", "but a name has no /".into(), fix.into()))
    }

    fn upper_case(&self) -> Option<Mistake> {
        let (problem, corrected) = match self.comparison.attribute.as_str() {
            "folded" => ("but that is always case-folded and in NFC", fold(self.text)),
            "extension" => ("but that is always in lower case", self.text.to_lowercase()),
            _ => return None,
        };
        (corrected != self.text).then(|| self.misspelt("upper-case", problem, &corrected))
    }

    fn leading_slash(&self) -> Option<Mistake> {
        if !(self.comparison.is_of_full_path() || self.is("root")) || self.text.starts_with(['/', WILDCARD]) {
            return None;
        }
        let problem = "but that always starts with /";
        Some(if self.is("path") && !self.text.starts_with('~') {
            self.misspelt(
                "leading-slash",
                problem,
                &format!("/{}", self.text.trim_start_matches("./").replace('\\', "/")),
            )
        } else {
            (
                "leading-slash",
                problem.into(),
                "write the whole path, or begin a pattern with */".into(),
            )
        })
    }

    /// `/src*` also matches `/src2`. Endings such as `.env*`, `config.json*` and `test_*` are meant as prefixes.
    fn open_prefix(&self) -> Option<Mistake> {
        let stem = self
            .text
            .strip_suffix(WILDCARD)
            .filter(|_| self.comparison.is_of_full_path() || self.is("root"))?;
        let (_, last) = stem.rsplit_once('/')?;
        let is_plain = !last.contains(WILDCARD) && !last.trim_start_matches('.').contains('.') && last != ".env";
        let problem = format!("which also matches {}", self.comparison.quote(&format!("{stem}2")));
        let fix = if self.is("root") {
            "compare the root with ==".into()
        } else {
            self.whole_folder(stem)
        };
        (is_plain && last.ends_with(char::is_alphanumeric)).then_some(("open-prefix", problem, fix))
    }

    /// A folder's path ends with a slash. The lint reads no disk, so it guesses which names are folders.
    fn final_slash(&self) -> Option<Mistake> {
        if self.is("root") {
            let bare = self.text.strip_suffix('/').filter(|bare| !bare.is_empty())?;
            return Some(self.misspelt("final-slash", "but a root has no final /", bare));
        }
        let (_, last) = self
            .text
            .rsplit_once('/')
            .filter(|_| self.comparison.is_of_full_path())?;
        if last.is_empty() || last.contains(WILDCARD) || self.is_about_files {
            return None;
        }
        // `Makefile` and `LICENSE` are files, but folding hides their capitals.
        let is_spelled_out = !self.text.contains(WILDCARD) && !self.is("folded");
        let is_bare = !last.contains('.') && !last.starts_with(char::is_uppercase);
        let is_folder =
            FOLDERS.contains(&last) || (is_spelled_out && is_bare) || (self.is_about_folders && !last.contains('.'));
        let fix = format!(
            "{}; for a file, add `resource.kind == \"file\"`",
            self.whole_folder(self.text)
        );
        is_folder.then(|| {
            (
                "final-slash",
                "which no folder matches, since a folder's ends with /".into(),
                fix,
            )
        })
    }

    /// A rule that names a folder does not apply to its contents, unless it is a `forbid` of `list`.
    fn folder_only(&self) -> Option<Mistake> {
        let covers = |action| self.rule.covers(action);
        let reaches_below = self.rule.cedar.effect() == cedar_policy::Effect::Forbid && covers(Action::List);
        // If the rule has another pattern, that one probably matches the contents.
        let is_alone = !self.rule.text().contains("like")
            || self.comparison.is_pattern && self.rule.text().matches("like").count() == 1;
        let is_folder = self.comparison.is_of_full_path() && self.text.ends_with('/') && !self.is_about_folders;
        (is_folder
            && is_alone
            && !reaches_below
            && [Action::Read, Action::Write, Action::Reveal].into_iter().any(covers))
        .then(|| {
            (
                "folder-only",
                "which matches the folder but nothing in it".into(),
                self.whole_folder(self.text),
            )
        })
    }
}

//! Comparisons that never hold, or that hold for more or less than they seem to.

use super::comparisons::{ANY, Comparison};
use super::nearest;
use crate::policy::finding::Finding;
use crate::policy::load::Written;
use crate::policy::{Action, fold};

const KINDS: [&str; 3] = ["file", "directory", "symlink"];
const TRANSPORTS: [&str; 3] = ["stdio", "http", "sse"];
/// Names that are folders wherever they lie.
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

/// The warning's code, what is wrong, and what to do.
type Mistake = (&'static str, String, String);

/// One comparison, and what else its rule says.
struct Subject<'a> {
    comparison: &'a Comparison,
    text: &'a str,
    rule: &'a Written,
    /// The rule singles out something other than folders.
    is_about_files: bool,
    /// The rule is for folders only, as every command's `path` is.
    is_about_folders: bool,
}

/// The first mistake in each comparison.
pub(super) fn mistakes(rule: &Written, comparisons: &[Comparison]) -> Vec<Finding> {
    let tests_kind = comparisons.iter().any(|comparison| comparison.attribute == "kind");
    let says = |words: &str| rule.text().split_whitespace().collect::<String>().contains(words);
    let is_about_folders = says(r#"kind=="directory""#)
        || ![
            Action::List,
            Action::Read,
            Action::Create,
            Action::Write,
            Action::Delete,
        ]
        .into_iter()
        .any(|action| rule.covers(action));
    let is_about_files = tests_kind && !is_about_folders;
    let find = |comparison: &Comparison| {
        let subject = Subject {
            comparison,
            text: &comparison.text,
            rule,
            is_about_files,
            is_about_folders,
        };
        let checks = [
            Subject::unknown_value,
            Subject::glob,
            Subject::extension,
            Subject::name,
            Subject::upper_case,
            Subject::start,
            Subject::open_prefix,
            Subject::end,
            Subject::folder_only,
        ];
        let (code, problem, mend) = checks.iter().find_map(|check| check(&subject))?;
        let literal = comparison.quote(&comparison.text);
        let problem = format!("compares `{}` with {literal}, {problem}", comparison.attribute);
        Some(rule.warn(code, rule.find(&literal, &comparison.attribute), &problem, &mend))
    };
    comparisons.iter().filter_map(find).collect()
}

impl Subject<'_> {
    fn is(&self, attribute: &str) -> bool {
        self.comparison.attribute == attribute
    }

    fn write(&self, code: &'static str, problem: &str, mended: &str) -> Mistake {
        (code, problem.into(), format!("write {}", self.comparison.quote(mended)))
    }

    /// Advice to match a folder and all in it.
    fn whole_folder(&self, folder: &str) -> String {
        let pattern = Comparison {
            attribute: String::new(),
            text: String::new(),
            is_pattern: true,
        };
        let pattern = pattern.quote(&format!("{}/{ANY}", folder.trim_end_matches('/')));
        format!(
            "for the folder and all in it, write `resource.{} like {pattern}`",
            self.comparison.attribute
        )
    }

    fn unknown_value(&self) -> Option<Mistake> {
        let (code, known) = match self.comparison.attribute.as_str() {
            "kind" => ("unknown-kind", KINDS),
            "transport" => ("unknown-transport", TRANSPORTS),
            _ => return None,
        };
        let could_match = |value: &&str| {
            if self.text.contains(ANY) {
                self.text.split(ANY).all(|part| value.contains(part))
            } else {
                *value == self.text
            }
        };
        let guess = nearest(self.text, &known)
            .map(|guess| format!("; {guess}"))
            .unwrap_or_default();
        let mend = format!("it is one of \"{}\"{guess}", known.join("\", \""));
        (!known.iter().any(could_match)).then(|| (code, "which it never is".into(), mend))
    }

    fn glob(&self) -> Option<Mistake> {
        if !(self.comparison.is_of_whole_path() || ["root", "name", "extension"].iter().any(|name| self.is(name))) {
            return None;
        }
        let alternatives = self.text.split_once('{').and_then(|(_, rest)| rest.split_once('}'));
        let (problem, mend) = if !self.comparison.is_pattern && self.text.contains('*') {
            ("where * stands only for itself", "for a wildcard, use `like`")
        } else if self.text.contains(&format!("{ANY}{ANY}")) {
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
        Some(("glob", problem.into(), mend.into()))
    }

    fn extension(&self) -> Option<Mistake> {
        let (_, last) = self.text.rsplit_once('.').filter(|_| self.is("extension"))?;
        Some(self.write(
            "extension-dot",
            "but that is the last suffix, without a dot",
            &last.to_lowercase(),
        ))
    }

    fn name(&self) -> Option<Mistake> {
        let mend = "leave out the /, or compare `path` instead";
        (self.is("name") && self.text.contains('/')).then(|| ("name-slash", "but a name has no /".into(), mend.into()))
    }

    fn upper_case(&self) -> Option<Mistake> {
        let (problem, mended) = match self.comparison.attribute.as_str() {
            "folded" => ("but that is always case-folded and in NFC", fold(self.text)),
            "extension" => ("but that is always in lower case", self.text.to_lowercase()),
            _ => return None,
        };
        (mended != self.text).then(|| self.write("upper-case", problem, &mended))
    }

    fn start(&self) -> Option<Mistake> {
        if !(self.comparison.is_of_whole_path() || self.is("root")) || self.text.starts_with(['/', ANY]) {
            return None;
        }
        let problem = "but that always starts with /";
        Some(if self.is("path") && !self.text.starts_with('~') {
            self.write(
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

    /// Endings such as `.env*`, `config.json*` and `test_*` are plainly meant as prefixes.
    fn open_prefix(&self) -> Option<Mistake> {
        let stem = self
            .text
            .strip_suffix(ANY)
            .filter(|_| self.comparison.is_of_whole_path() || self.is("root"))?;
        let (_, last) = stem.rsplit_once('/')?;
        let is_plain = !last.contains(ANY) && !last.trim_start_matches('.').contains('.') && last != ".env";
        let problem = format!("which also matches {}", self.comparison.quote(&format!("{stem}2")));
        let mend = if self.is("root") {
            "compare the root with ==".into()
        } else {
            self.whole_folder(stem)
        };
        (is_plain && last.ends_with(char::is_alphanumeric)).then_some(("open-prefix", problem, mend))
    }

    /// A policy cannot know what is a folder, so this goes by the name and by the rest of the rule.
    fn end(&self) -> Option<Mistake> {
        if self.is("root") {
            let bare = self.text.strip_suffix('/').filter(|bare| !bare.is_empty())?;
            return Some(self.write("final-slash", "but a root has no final /", bare));
        }
        let (_, last) = self
            .text
            .rsplit_once('/')
            .filter(|_| self.comparison.is_of_whole_path())?;
        if last.is_empty() || last.contains(ANY) || self.is_about_files {
            return None;
        }
        // `Makefile` and `LICENSE` are files, but folding hides their capitals.
        let is_spelled_out = !self.text.contains(ANY) && !self.is("folded");
        let is_bare = !last.contains('.') && !last.starts_with(char::is_uppercase);
        let is_folder =
            FOLDERS.contains(&last) || (is_spelled_out && is_bare) || (self.is_about_folders && !last.contains('.'));
        let mend = format!(
            "{}; for a file, add `resource.kind == \"file\"`",
            self.whole_folder(self.text)
        );
        is_folder.then(|| {
            (
                "final-slash",
                "which no folder matches, since a folder's ends with /".into(),
                mend,
            )
        })
    }

    /// Only a `forbid` of `list` reaches below the folder that it names.
    fn folder_only(&self) -> Option<Mistake> {
        let covers = |action| self.rule.covers(action);
        let reaches_below = self.rule.cedar.effect() == cedar_policy::Effect::Forbid && covers(Action::List);
        // Beside a wider pattern, it is the way into a folder.
        let is_alone = !self.rule.text().contains("like")
            || self.comparison.is_pattern && self.rule.text().matches("like").count() == 1;
        let is_folder = self.comparison.is_of_whole_path() && self.text.ends_with('/') && !self.is_about_folders;
        (is_folder && is_alone && !reaches_below && (covers(Action::Read) || covers(Action::Write))).then(|| {
            (
                "folder-only",
                "which matches the folder but nothing in it".into(),
                self.whole_folder(self.text),
            )
        })
    }
}

//! Random small policies, against brute force by a model that shares no code with fsgate or Cedar.

use std::path::Path;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::Value;
use unicode_normalization::UnicodeNormalization;

use super::Diff;
use crate::harness::Fixture;

/// From worst to best.
const VERDICTS: [&str; 3] = ["deny", "approval", "allow"];

const COMPARED: [&str; 3] = ["list", "read", "reveal"];

#[derive(Clone, Debug)]
enum Condition {
    Like(&'static str, &'static str),
    Approved,
    Secret,
    ForCommand,
    InGroup,
    Overflow,
    Not(Box<Self>),
    And(Box<Self>, Box<Self>),
    Or(Box<Self>, Box<Self>),
}

#[derive(Clone, Debug)]
struct Rule {
    permits: bool,
    actions: &'static [&'static str],
    condition: Condition,
}

#[derive(Clone, Debug)]
struct Request {
    root: String,
    path: String,
    kind: String,
    in_group: bool,
    is_secret: bool,
    for_command: bool,
}

fn condition() -> impl Strategy<Value = Condition> {
    let like = |attribute, patterns: &'static [&'static str]| {
        select(patterns).prop_map(move |pattern| Condition::Like(attribute, pattern))
    };
    let leaf = prop_oneof![
        6 => like("path", &["/a/*", "/a/", "/a/b/*", "*/b", "*/b/*", "/", "*.k", "/*/*", "*/", "*"]),
        3 => like("name", &["a", "b", "*.k", ".*", "A*"]),
        2 => like("extension", &["k", "", "*k"]),
        3 => like("folded", &["*/a/*", "*.k", "*/a*", "/a/*"]),
        1 => like("absolute", &["/a/b*", "*/A"]),
        1 => like("root", &["/", "/a*"]),
        2 => like("kind", &["file", "directory", "symlink"]),
        3 => Just(Condition::Approved),
        4 => Just(Condition::Secret),
        2 => Just(Condition::ForCommand),
        2 => Just(Condition::InGroup),
        1 => Just(Condition::Overflow),
    ];
    leaf.prop_recursive(2, 5, 2, |inner| {
        let pair = (inner.clone(), inner.clone());
        prop_oneof![
            inner.prop_map(|a| Condition::Not(a.into())),
            pair.clone().prop_map(|(a, b)| Condition::And(a.into(), b.into())),
            pair.prop_map(|(a, b)| Condition::Or(a.into(), b.into())),
        ]
    })
}

fn rule(permits: impl Strategy<Value = bool>) -> impl Strategy<Value = Rule> {
    let actions: Vec<&[&str]> = vec![&["list"], &["read"], &["reveal"], &["list", "read"], &COMPARED];
    (permits, select(actions), condition()).prop_map(|(permits, actions, condition)| Rule {
        permits,
        actions,
        condition,
    })
}

impl Condition {
    fn text(&self) -> String {
        match self {
            Self::Like(attribute, pattern) if pattern.contains('*') => format!("resource.{attribute} like {pattern:?}"),
            Self::Like(attribute, text) => format!("resource.{attribute} == {text:?}"),
            Self::Approved => "context.approved".into(),
            Self::Secret => "resource.secret".into(),
            Self::ForCommand => "context.for_command".into(),
            Self::InGroup => "principal in Group::\"g\"".into(),
            Self::Overflow => "9223372036854775807 + 1 > 0".into(),
            Self::Not(a) => format!("!({})", a.text()),
            Self::And(a, b) => format!("({} && {})", a.text(), b.text()),
            Self::Or(a, b) => format!("({} || {})", a.text(), b.text()),
        }
    }

    /// `None` is an error.
    fn holds(&self, request: &Request, action: &str, approved: bool) -> Option<bool> {
        let holds = |condition: &Self| condition.holds(request, action, approved);
        Some(match self {
            Self::Like(attribute, pattern) => like(pattern.as_bytes(), request.attribute(attribute).as_bytes()),
            Self::Approved => approved,
            Self::Secret => request.is_secret,
            Self::ForCommand => request.for_command && action == "read",
            Self::InGroup => request.in_group,
            Self::Overflow => return None,
            Self::Not(a) => !holds(a)?,
            Self::And(a, b) => holds(a)? && holds(b)?,
            Self::Or(a, b) => holds(a)? || holds(b)?,
        })
    }
}

fn like(pattern: &[u8], text: &[u8]) -> bool {
    match pattern {
        [] => text.is_empty(),
        [b'*', rest @ ..] => (0..=text.len()).any(|skip| like(rest, &text[skip..])),
        [first, rest @ ..] => text.first() == Some(first) && like(rest, &text[1..]),
    }
}

impl Request {
    fn attribute(&self, name: &str) -> String {
        let absolute = format!("{}{}", self.root.trim_end_matches('/'), self.path);
        let text = |part: Option<&std::ffi::OsStr>| part.unwrap_or_default().to_str().unwrap().to_owned();
        match name {
            "root" => self.root.clone(),
            "path" => self.path.clone(),
            "kind" => self.kind.clone(),
            "name" => text(Path::new(&absolute).file_name()),
            "extension" if self.kind == "directory" => String::new(),
            "extension" => text(Path::new(&absolute).extension()).to_lowercase(),
            "folded" => absolute.to_lowercase().nfc().collect(),
            _ => absolute,
        }
    }

    /// An index into `VERDICTS`, and whether a rule spoke against it.
    fn decided(&self, policy: &[Rule], action: &str) -> (usize, bool) {
        let ask = |approved| -> Option<(bool, bool)> {
            let (mut permitted, mut forbidden) = (false, false);
            for rule in policy.iter().filter(|rule| rule.actions.contains(&action)) {
                *if rule.permits { &mut permitted } else { &mut forbidden } |=
                    rule.condition.holds(self, action, approved)?;
            }
            Some((permitted && !forbidden, forbidden))
        };
        match (ask(false), ask(true)) {
            (Some((true, _)), _) => (2, false),
            (Some((_, forbidden)), Some((true, _))) => (1, forbidden),
            (Some(_), Some((_, forbidden))) => (0, forbidden),
            _ => (0, true),
        }
    }

    fn verdict(&self, policy: &[Rule], action: &str) -> usize {
        let ends = self.path.trim_end_matches('/').match_indices('/').skip(1);
        let folders = ends.map(|(end, _)| Self {
            path: self.path[..=end].into(),
            kind: "directory".into(),
            is_secret: false,
            ..self.clone()
        });
        let obstacles = folders
            .map(|folder| folder.decided(policy, "list"))
            .filter(|(_, forbidden)| *forbidden);
        let needed = [action, "list"]
            .into_iter()
            .chain((action == "reveal").then_some("read"));
        obstacles
            .chain(needed.map(|action| self.decided(policy, action)))
            .map(|(verdict, _)| verdict)
            .min()
            .unwrap()
    }

    fn of(example: &Value) -> Self {
        let [root, path, kind] =
            ["root", "path", "kind"].map(|field| example["resource"][field].as_str().unwrap().into());
        Self {
            root,
            path,
            kind,
            in_group: example["groups"][0] == "g",
            is_secret: example["resource"]["secret"] == true,
            for_command: example["for_command"] == true,
        }
    }
}

fn every_request() -> Vec<Request> {
    let names = ["a", "b", "A", "c.k", ".k", "c.\u{212a}", "a\u{301}"];
    let mut folders = vec!["/".to_owned(), "/a/b/".into(), "/c/a/".into(), "/b/c/".into()];
    folders.extend(names.map(|name| format!("/{name}/")));
    let mut entries = vec![("/".to_owned(), "directory")];
    for path in folders
        .iter()
        .flat_map(|folder| names.map(|name| format!("{folder}{name}")))
    {
        entries.extend([
            (format!("{path}/"), "directory"),
            (path.clone(), "file"),
            (path, "symlink"),
        ]);
    }
    let callers = [
        ("/", false),
        ("/", true),
        ("/a", false),
        ("/a", true),
        ("/c", false),
        ("/c", true),
    ];
    let requests = entries.iter().flat_map(|(path, kind)| {
        callers.map(|(root, in_group)| Request {
            root: root.into(),
            path: path.clone(),
            kind: (*kind).into(),
            in_group,
            is_secret: false,
            for_command: false,
        })
    });
    let variants = |request: Request| {
        [(false, false), (false, true), (true, false), (true, true)].map(|(is_secret, for_command)| Request {
            is_secret,
            for_command,
            ..request.clone()
        })
    };
    let is_real = |request: &Request| !request.is_secret || request.kind == "file";
    requests.flat_map(variants).filter(is_real).collect()
}

fn text(policy: &[Rule]) -> String {
    let rule = |rule: &Rule| {
        let actions: Vec<_> = rule
            .actions
            .iter()
            .map(|action| format!("Action::{action:?}"))
            .collect();
        let effect = if rule.permits { "permit" } else { "forbid" };
        format!(
            "{effect} (principal, action in [{}], resource) when {{ {} }};\n",
            actions.join(", "),
            rule.condition.text()
        )
    };
    policy.iter().map(rule).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: std::env::var("PROPTEST_CASES").map_or(40, |cases| cases.parse().unwrap()),
        rng_seed: RngSeed::Fixed(6),
        max_shrink_iters: 40,
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn proofs_and_examples_agree_with_brute_force(
        permits_all: bool,
        permit in rule(Just(true)),
        shared in prop::collection::vec(rule(any::<bool>()), 0..3),
        own in prop::array::uniform2(prop::collection::vec(rule(any::<bool>()), 0..3)),
    ) {
        let condition = if permits_all { Condition::Like("path", "*") } else { permit.condition };
        let base = [Rule { permits: true, actions: &COMPARED, condition }];
        let [old, new] = own.map(|own| [&base[..], &shared, &own].concat());
        let diff = Diff::in_fixture(&Fixture::new(), &text(&old), &text(&new));
        let requests = every_request();
        for row in diff.rows() {
            let action = row["action"].as_str().unwrap();
            for (direction, looser, stricter) in [("wider", &new, &old), ("narrower", &old, &new)] {
                let differs = |request: &&Request| request.verdict(looser, action) > request.verdict(stricter, action);
                let finding = &row[direction];
                if finding["answer"] == "yes" {
                    let (example, request) = (&finding["example"], Request::of(&finding["example"]));
                    prop_assert!(differs(&&request), "{}", example);
                    prop_assert_eq!(&example["old"]["verdict"], VERDICTS[request.verdict(&old, action)]);
                    prop_assert_eq!(&example["new"]["verdict"], VERDICTS[request.verdict(&new, action)]);
                } else {
                    prop_assert_eq!(&finding["answer"], "no", "{} {}\n{}\n{}", action, finding, text(&old), text(&new));
                    let mut possible = requests.iter().filter(|request| !request.for_command || action == "read");
                    let missed = COMPARED.contains(&action).then(|| possible.find(differs)).flatten();
                    prop_assert!(missed.is_none(), "{} is {} on {:?}\n{}\n{}", action, direction, missed, text(&old), text(&new));
                }
            }
        }
    }
}

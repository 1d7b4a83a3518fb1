use std::path::Path;

use jiff::Timestamp;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::base::caller::Caller;
use crate::policy::classifier::EntryClass;
use crate::policy::{Kind, Source};

const ACTIONS: [Action; 6] = [
    Action::List,
    Action::Read,
    Action::Create,
    Action::Write,
    Action::Delete,
    Action::Reveal,
];

fn compile(text: String) -> Policy {
    Policy::compile(vec![Source {
        name: "test.cedar".into(),
        text,
    }])
    .unwrap()
}

fn test_on_resource() -> impl Strategy<Value = String> {
    let attribute = || prop::sample::select(Entry::ATTRIBUTES.to_vec());
    let text = || prop::sample::select(vec!["/a", "/a/", "a", "b.É", "é", "file", "/w/a", "", "/w", "a*"]);
    prop_oneof![
        8 => (attribute(), r"(\*|\*|/|a|b|\.|É|\\\*|\\n){0,4}").prop_map(|(a, p)| format!(r#"resource.{a} like "{p}""#)),
        2 => (attribute(), text()).prop_map(|(a, t)| format!(r#"resource.{a} == "{t}""#)),
        2 => (attribute(), text()).prop_map(|(a, t)| format!(r#""{t}" != resource["{a}"]"#)),
        2 => (attribute(), text(), text()).prop_map(|(a, t, u)| format!(r#"["{t}", "{u}"].contains(resource.{a})"#)),
        1 => text().prop_map(|t| format!(r#"resource in [Entry::"{t}", Entry::"/w/b"]"#)),
        1 => text().prop_map(|t| format!(r#"Entry::"{t}".kind == "file""#)),
        1 => (attribute(), attribute()).prop_map(|(a, b)| format!("resource.{a} == resource.{b}")),
        1 => attribute().prop_map(|a| format!(r#"{{ r: resource }}.r.{a} like "*a""#)),
        1 => Just("context.approved".to_owned()),
        2 => Just("context.for_command".to_owned()),
        4 => Just("resource.secret".to_owned()),
        4 => Just("resource.inert".to_owned()),
        1 => Just("{ r: resource }.r.secret".to_owned()),
    ]
}

fn rule() -> impl Strategy<Value = String> {
    let effect = prop::sample::select(vec!["permit", "permit", "forbid"]);
    let action = prop::sample::select(vec!["read", "observe", "change", "delete", "reveal"]);
    let scope = prop::sample::select(vec!["resource", "resource is Entry", r#"resource == Entry::"/w/a""#]);
    let join = prop::sample::select(vec!["&&", "||"]);
    (effect, action, scope, test_on_resource(), join, test_on_resource()).prop_map(|(e, a, s, t, j, u)| {
        format!(r#"{e}(principal, action in Action::"{a}", {s}) when {{ {t} {j} !({u}) }};"#)
    })
}

fn entry() -> impl Strategy<Value = Entry> {
    let name = prop::sample::select(vec!["a", "b", "A", "b.É", "a*", ".a", "a\nb", "ab.a"]);
    let kind = prop::sample::select(vec![Kind::File, Kind::Directory, Kind::Symlink]);
    (
        prop::sample::select(vec!["/w", "/"]),
        prop::collection::vec(name, 1..3),
        kind,
        any::<bool>(),
        any::<Option<bool>>(),
    )
        .prop_map(|(root, names, kind, is_secret, inert)| {
            Entry::new(root.as_ref(), &Path::new(root).join(names.join("/")), kind)
                .with_secret(is_secret)
                .with_inert(inert)
        })
}

proptest! {
    #![proptest_config(Config { cases: 96, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_cached_ruling_is_what_cedar_decides(
        rules in prop::collection::vec(rule(), 1..4),
        entries in prop::collection::vec(entry(), 20),
    ) {
        let policy = compile(rules.join("\n"));
        let usual = policy.decision_cache(&Caller::local(), Timestamp::UNIX_EPOCH);
        let caches = [policy.cache_for_command(&usual), usual];
        for (entry, cache) in entries.iter().zip(caches.iter().cycle()) {
            let decide = policy.decide_entry(cache, entry);
            for action in ACTIONS {
                let ask = |is_secret: bool, is_inert: bool| {
                    let entity = || {
                        entry_entity(entry, is_secret && action != Action::Create, is_inert && action.is_change())
                    };
                    policy.decide_uncached(cache, action, entity)
                };
                let own = ask(entry.is_secret(), entry.is_inert());
                let for_any = |differs: &dyn Fn(bool) -> bool| {
                    entry.kind() == Kind::File && (differs(false) || differs(true))
                };
                let by_content = for_any(&|is_inert| ask(false, is_inert).verdict != ask(true, is_inert).verdict);
                let by_change = for_any(&|is_secret| ask(is_secret, false).verdict != ask(is_secret, true).verdict);
                prop_assert_eq!(&*decide(action), &Ruling { by_content, by_change, ..own });
            }
        }
    }
}

#[test]
fn a_rule_about_time_is_decided_anew_for_each_call() {
    let policy =
        compile(r#"permit(principal, action, resource) when { context.time < datetime("2000-01-01") };"#.into());
    let at = |time: &str| {
        policy
            .decide_tool(&policy.decision_cache(&Caller::local(), time.parse().unwrap()), "t")
            .verdict
    };
    assert_eq!(
        [at("1999-12-31T23:59:59Z"), at("2000-01-01T00:00:00Z")],
        [Verdict::Allow, Verdict::Deny]
    );
}

#[test]
fn the_default_policy_guards_secrets_and_code_but_not_their_look_alikes() {
    use {Action::*, Kind::*, Verdict::*};
    let policy = Policy::compile(Source::read("builtin:default".as_ref()).unwrap()).unwrap();
    let cache = policy.decision_cache(&Caller::local(), Timestamp::UNIX_EPOCH);
    let cases = [
        (Read, ".env", File, Deny),
        (List, ".env", File, Allow),
        (Delete, "app/.ENV.Production", File, Deny),
        (Read, ".env.local.example", File, Allow),
        (Read, ".env/bin/activate", File, Allow),
        (Read, "src/environment.rs", File, Allow),
        (Read, ".ssh/deploy", File, Deny),
        (Read, ".ssh/id_rsa.pub", File, Allow),
        (Read, ".aws/credentials", File, Deny),
        (Read, "tls/server.key", File, Deny),
        (Read, "site-packages/certifi/cacert.pem", File, Allow),
        (Read, "node_modules/x/test/server.key", File, Allow),
        (Create, ".git/hooks/pre-commit", File, Approval),
        (Create, ".git/hooks/pre-commit.sample", File, Allow),
        (Read, ".git/config", File, Allow),
        (Write, ".git/config", File, Approval),
        (Create, "sub/.git", File, Approval),
        (Create, ".git/hooks", Directory, Allow),
        (Create, ".git/hooks", Symlink, Approval),
        (Write, ".git/index", File, Allow),
        (Write, ".zshrc", File, Approval),
        (Create, ".cursor/mcp.json", File, Approval),
        (Create, ".cursor", Symlink, Approval),
    ];
    for (action, path, kind, expected) in cases {
        let entry = Entry::new("/w".as_ref(), &Path::new("/w").join(path), kind).with_secret(true);
        assert_eq!(
            policy.decide_entry(&cache, &entry)(action).verdict,
            expected,
            "{action:?} {path}"
        );
        assert!(matches!(policy.classifier.classify(&entry), EntryClass::TrueTests(_)));
    }
    assert!(!policy.classifier.reads_clock);
}

//! Tells whether a change to a repository's config adds nothing that runs. It lists what may differ, and all else must
//! stay as it was, in its order.
//!
//! Changes add up, so nothing may be removed that could then be added again with another meaning. That is why a remote
//! can be added, but not removed.

use std::collections::{HashMap, HashSet};

use super::config::{Config, Key, Setting};
use super::remote_url::{is_plain_name, is_plain_network_url};

/// Each text is `None` if there is no such file.
pub(super) fn is_inert(old: Option<&[u8]>, new: Option<&[u8]>) -> bool {
    let parse = |text: Option<&[u8]>| Config::parse(text.unwrap_or_default());
    let Some((before, after)) = parse(old).zip(parse(new)) else {
        return false;
    };
    if new.is_none() {
        let mut settings = before.settings.iter();
        return settings.all(|setting| is_changeable(&setting.key) || is_default(setting, true));
    }
    let change = Change {
        old_values: values_by_key(&before),
        new_values: values_by_key(&after),
        old_remotes: remotes(&before).filter_map(|key| key.subsection.as_deref()).collect(),
        remotes_with_url: remotes(&after)
            .filter(|key| key.name == "url")
            .filter_map(|key| key.subsection.as_deref())
            .collect(),
        has_includes: before.value("include", None, "path").is_some()
            || before.settings.iter().any(|setting| setting.key.section == "includeif"),
        is_new_file: old.is_none(),
    };
    let is_fixed = |setting: &&Setting| !is_changeable(&setting.key);
    let kept = after.settings.iter().filter(is_fixed);
    let kept = kept.filter(|setting| !change.may_add(setting));
    kept.eq(before.settings.iter().filter(is_fixed)) && change.sets_only_harmless_values()
}

type Values<'a> = HashMap<&'a Key, Vec<&'a Setting>>;

struct Change<'a> {
    old_values: Values<'a>,
    new_values: Values<'a>,
    /// The remotes that have any setting before the change.
    old_remotes: HashSet<&'a [u8]>,
    /// Those that have a URL after it.
    remotes_with_url: HashSet<&'a [u8]>,
    /// An included file may set what seems to be missing.
    has_includes: bool,
    is_new_file: bool,
}

fn values_by_key(config: &Config) -> Values<'_> {
    let mut values = Values::new();
    for setting in &config.settings {
        values.entry(&setting.key).or_default().push(setting);
    }
    values
}

fn remotes(config: &Config) -> impl Iterator<Item = &Key> {
    let keys = config.settings.iter().map(|setting| &setting.key);
    keys.filter(|key| key.section == "remote")
}

/// The value, if it is text without control characters.
fn text_of(setting: &Setting) -> Option<&str> {
    let text = str::from_utf8(setting.value.as_deref()?).ok()?;
    (!text.contains(char::is_control)).then_some(text)
}

/// Whether the key may be removed, or given any value that [`Change::is_harmless`] accepts.
fn is_changeable(key: &Key) -> bool {
    matches!(
        (key.section.as_str(), key.subsection.is_some(), key.name.as_str()),
        ("user", false, "name" | "email")
            | ("remote", true, "fetch" | "tagopt")
            | ("branch", true, "remote" | "pushremote" | "merge" | "rebase" | "description")
            // Editors and `gh` note these, and git moves or removes them with their branch.
            | ("branch", true, "vscode-merge-base" | "gh-merge-base")
    )
}

/// Whether `git init` writes this. What says how a repository is stored counts only for a whole file.
fn is_default(setting: &Setting, is_whole_file: bool) -> bool {
    let Key { section, name, .. } = &setting.key;
    let Some(value) = text_of(setting).filter(|_| setting.key.subsection.is_none()) else {
        return false;
    };
    match (section.as_str(), name.as_str(), value) {
        ("core", "repositoryformatversion", "0")
        | ("core", "filemode", "true" | "false")
        | ("core", "bare", "false")
        | ("core", "logallrefupdates", "true") => true,
        ("core", "repositoryformatversion", "1")
        | ("core", "symlinks", "false")
        | ("core", "ignorecase", "true")
        | ("core", "precomposeunicode", "true" | "false")
        | ("extensions", "objectformat", "sha1" | "sha256")
        | ("extensions", "refstorage", "files" | "reftable") => is_whole_file,
        _ => false,
    }
}

/// A name that no program takes for an option, and no shell for more than a word.
fn is_plain_ref(name: &str) -> bool {
    let is_plain = |character: char| character.is_alphanumeric() || "/._-+@#=,*".contains(character);
    name.starts_with(char::is_alphanumeric) && name.chars().all(is_plain) && !name.contains("..")
}

impl Change<'_> {
    /// Whether a setting that is not changeable may be added.
    fn may_add(&self, setting: &Setting) -> bool {
        let key = &setting.key;
        let is_first_and_only =
            !self.old_values.contains_key(key) && self.new_values.get(key).is_some_and(|values| values.len() == 1);
        is_first_and_only
            && !self.has_includes
            && (is_default(setting, self.is_new_file) || self.is_new_remote(setting))
    }

    /// Git looks a URL or a path up among the remotes first, so a remote that is named like one would redirect it.
    fn is_new_remote(&self, setting: &Setting) -> bool {
        let key = &setting.key;
        let is_new =
            |remote: &[u8]| str::from_utf8(remote).is_ok_and(is_plain_name) && !self.old_remotes.contains(remote);
        key.section == "remote"
            && key.name == "url"
            && key.subsection.as_deref().is_some_and(is_new)
            && text_of(setting).is_some_and(is_plain_network_url)
    }

    fn sets_only_harmless_values(&self) -> bool {
        let mut changeable = self.new_values.iter().filter(|(key, _)| is_changeable(key));
        changeable.all(|(key, values)| {
            self.old_values.get(*key) == Some(values) || values.iter().all(|setting| self.is_harmless(setting))
        })
    }

    fn is_harmless(&self, setting: &Setting) -> bool {
        let key = &setting.key;
        if key.name == "description" {
            return setting.value.is_some();
        }
        let Some(value) = text_of(setting) else { return false };
        let subsection = key.subsection.as_deref().unwrap_or_default();
        match key.name.as_str() {
            "name" | "email" => true,
            // Git takes any other name for a path or a URL.
            "remote" | "pushremote" => value == "." || self.remotes_with_url.contains(value.as_bytes()),
            "merge" | "vscode-merge-base" | "gh-merge-base" => is_plain_ref(value),
            "rebase" => ["true", "false", "merges"].contains(&value),
            "tagopt" => self.remotes_with_url.contains(subsection) && ["--tags", "--no-tags"].contains(&value),
            "fetch" => self.remotes_with_url.contains(subsection) && self.is_harmless_refspec(subsection, value),
            _ => false,
        }
    }

    /// A fetch may write only the remote's own tracking branches, or the one tag that a clone was made of.
    fn is_harmless_refspec(&self, remote: &[u8], refspec: &str) -> bool {
        let Some((source, target)) = refspec.strip_prefix('+').unwrap_or(refspec).split_once(':') else {
            return false;
        };
        let own = format!("refs/remotes/{}/", String::from_utf8_lossy(remote));
        let is_one_tag = source == target && target.starts_with("refs/tags/") && !target.contains('*');
        is_plain_ref(source) && is_plain_ref(target) && (target.starts_with(&own) || (self.is_new_file && is_one_tag))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INIT: &str = "[core]\nrepositoryformatversion = 0\nfilemode = true\nbare = false\nlogallrefupdates = true\n";
    const ORIGIN: &str = "[remote \"origin\"]\nurl = ../own\nfetch = +refs/heads/*:refs/remotes/origin/*\n";
    const NEW: &str = "[remote \"new\"]\nurl = https://example.com/a\n";

    fn goes(old: &str, new: &str) -> bool {
        is_inert(Some(old.as_bytes()), Some(new.as_bytes()))
    }

    #[test]
    fn only_what_is_listed_may_be_added() {
        let old = format!("{INIT}{ORIGIN}[alias]\nup = !make\n");
        let may_add = |lines: &str| goes(&old, &format!("{old}{lines}"));
        for lines in [
            "# A comment.",
            "[User]\r\n  Name = \"Zoë O'Neil\"\r\nemail=z@example.com",
            "[branch \"fix/ü#1\"]\nremote = origin\nmerge = \"refs/heads/fix/ü#1\"",
            "[branch \"b\"]\nremote = .\nrebase = true",
            &format!("{NEW}fetch = +refs/heads/*:refs/remotes/new/*\n[branch \"b\"]\npushRemote = new"),
        ] {
            assert!(may_add(lines), "{lines}");
        }
        for lines in [
            "down = !make",
            "[core]\nfsmonitor = a",
            "[core]\nworktree = /",
            "[core]\nbare = true",
            "[core]\nbare = false",
            "[core]\nsymlinks = false",
            "[extensions]\nworktreeConfig = true",
            "[include]\npath = a",
            "[url \"ext::a\"]\ninsteadOf = https://",
            "[user]\nsigningKey = a",
            "[user]\nname = a\\nb",
            "[user] name = a\n[core] pager = b",
            "[user]\nname = a # \\\n[core]\npager = b",
            "[remote \"origin\"]\nurl = https://example.com/a",
            "[Remote.Origin]\nurl = https://example.com/a",
            "[remote \"origin\"]\npushurl = https://example.com/a",
            "[remote \"origin\"]\nfetch = +refs/heads/*:refs/heads/*",
            "[remote \"origin\"]\nfetch = refs/tags/a:refs/tags/a",
            "[remote \"origin\"]\nfetch = a:refs/remotes/origin/../../heads/a",
            "[remote]\npushDefault = origin",
            "[remote \"new\"]\nurl = ../a",
            "[remote \"https://example.com/a\"]\nurl = https://example.com/b",
            "[remote \".\"]\nurl = https://example.com/b",
            &format!("{NEW}url = https://example.com/b"),
            &format!("{NEW}uploadpack = a"),
            &format!("{NEW}promisor = true"),
            "[branch \"b\"]\nremote = folder",
            "[branch \"b\"]\nremote = https://example.com/a",
            "[branch \"b\"]\npushRemote = ../a",
            "[branch \"b\"]\nmerge = --upload-pack=a",
            "[branch \"b\"]\nmergeOptions = -s a",
            "[unclosed",
        ] {
            assert!(!may_add(lines), "{lines}");
        }
    }

    #[test]
    fn what_is_there_stays_in_its_order() {
        let old = format!("{INIT}{ORIGIN}");
        assert!(!goes(&old, INIT));
        assert!(!goes(&old, &old.replace("../own", "https://example.com/a")));
        assert!(!goes(&old, &old.replace("bare = false", "bare = true")));
        assert!(!goes("[core]\nbare = true", "[core]\nbare = false"));
        assert!(!goes("[a]\nb = 1\nb = 2", "[a]\nb = 2\nb = 1"));
        assert!(!goes("[a]\nb = 1", "[a]\n[core]\nb = 1"));
        let tracking = "[branch \"b\"]\nremote = ../a\n";
        assert!(goes(&format!("{old}{tracking}"), &old));
        assert!(goes(tracking, &format!("{tracking}{NEW}")));
    }

    #[test]
    fn a_remote_is_not_new_if_it_may_be_set_elsewhere() {
        for old in ["[includeIf \"gitdir:/\"]\npath = a\n", "[remote \"new\"]\nvcs = a\n"] {
            assert!(!goes(old, &format!("{old}{NEW}")), "{old}");
            assert!(goes(old, &format!("{old}[user]\nname = a")), "{old}");
        }
    }

    #[test]
    fn a_file_may_come_with_a_remote_but_not_go_with_one() {
        let clone = format!("{INIT}ignorecase = true\n{NEW}fetch = +refs/tags/v1:refs/tags/v1\n");
        assert!(is_inert(None, Some(clone.as_bytes())));
        assert!(!is_inert(Some(clone.as_bytes()), None));
        assert!(is_inert(Some(INIT.as_bytes()), None));
        assert!(!is_inert(None, Some(b"[core]\nbare = true")));
    }
}

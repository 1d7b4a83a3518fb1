//! Warnings about the policy as a whole, in the gateway that it is for.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use cedar_policy::Effect;
use jiff::Timestamp;

use super::comparisons::{self, ANY};
use super::{is_intended, nearest, principals};
use crate::base::caller::Caller;
use crate::policy::finding::Finding;
use crate::policy::load::Written;
use crate::policy::{Action, DecisionCache, Entry, Kind, Policy, Verdict};

/// Callers and folders to try. A warning needs only one example.
const MAX_TRIED: usize = 32;
const ADD_DEFAULT: &str = "to allow ordinary work, add --policy builtin:default";

/// The names of the tools of every set. `{name}` in one stands for the server's name.
pub(crate) struct ToolNames(pub Vec<String>);

impl ToolNames {
    /// If there is no such tool, what to try instead.
    pub(crate) fn lacks(&self, tool: &str) -> Option<String> {
        let is_it = |known: &String| match known.split_once("{name}") {
            Some((start, end)) => tool.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
            None => known == tool,
        };
        (!self.0.iter().any(is_it)).then(|| {
            let known: Vec<&str> = self.0.iter().map(String::as_str).collect();
            nearest(tool, &known).unwrap_or_else(|| "use a name from tools/list, such as \"fs_write_text\"".into())
        })
    }
}

impl Policy {
    /// `caller` is tried first, then the agents and groups that the rules name. `tokens` are the active ones.
    pub(crate) fn gaps(
        &self,
        roots: &[&Path],
        caller: &Caller,
        tokens: &[Caller],
        tools: impl Fn() -> ToolNames,
    ) -> Vec<Finding> {
        let callers = self.callers(caller);
        let mut findings = Vec::from_iter(roots.iter().find_map(|root| self.readable_env(root, &callers)));
        if self.own_rules().next().is_some() || !self.permits(Action::Call) {
            let tools = tools();
            findings.extend(self.own_rules().flat_map(|rule| unknown_tools(rule, &tools)));
            findings.extend(self.missing_permits(&callers, &tools));
        }
        findings.extend(
            self.own_rules()
                .flat_map(|rule| principals::unknown(rule, caller, tokens)),
        );
        findings.retain(|finding| !is_intended(finding, &self.written));
        findings
    }

    /// Whether there is a tool that the caller may call, if need be with approval.
    pub(crate) fn opens_any_tool(&self, cache: &DecisionCache, tools: &ToolNames) -> bool {
        let named = self
            .own_rules()
            .flat_map(|rule| rule.names("Tool"))
            .filter(|name| tools.lacks(name).is_none());
        tools
            .0
            .iter()
            .cloned()
            .chain(named)
            .any(|name| self.decide_tool(cache, &name).verdict != Verdict::Deny)
    }

    fn own_rules(&self) -> impl Iterator<Item = &Written> {
        self.written.iter().filter(|rule| !rule.source.is_builtin())
    }

    fn permits(&self, action: Action) -> bool {
        self.written
            .iter()
            .any(|rule| rule.cedar.effect() == Effect::Permit && rule.covers(action))
    }

    fn callers(&self, given: &Caller) -> Vec<Caller> {
        let named = |kind| {
            self.own_rules()
                .flat_map(|rule| rule.names(kind))
                .collect::<BTreeSet<_>>()
        };
        let agents = named("Agent");
        let groups = Vec::from_iter(named("Group"));
        let as_agent = |agent: &String| Caller {
            agent: agent.clone(),
            ..given.clone()
        };
        let in_group = |group: &String| Caller {
            groups: vec![group.clone()],
            ..given.clone()
        };
        let in_all = agents.iter().chain([&given.agent]).map(|agent| Caller {
            groups: groups.clone(),
            ..as_agent(agent)
        });
        [given.clone()]
            .into_iter()
            .chain(groups.iter().map(in_group))
            .chain(agents.iter().map(as_agent))
            .chain(in_all)
            .collect()
    }

    fn missing_permits(&self, callers: &[Caller], tools: &ToolNames) -> Vec<Finding> {
        if !self.permits_anything() {
            return vec![Finding::warning(
                "no-permit",
                "this policy has no permit, so it allows nothing",
                ADD_DEFAULT,
            )];
        }
        // A rule on the time or the way in may open tools to a call that is not tried here.
        let depends_on_context = self.own_rules().any(|rule| {
            rule.text()
                .replace("context.approved", "")
                .replace("context.undoable", "")
                .contains("context")
        });
        let opens = |caller| self.opens_any_tool(&self.decision_cache(caller, Timestamp::now()), tools);
        let mut findings = Vec::new();
        if !self.permits(Action::Call) || !(depends_on_context || callers.iter().any(opens)) {
            let mend = r#"add `permit (principal, action == Action::"call", resource);`, and keep forbids about files to `resource is Entry`"#;
            findings.push(Finding::warning(
                "no-call",
                "this policy lets nobody `call` a tool, so it allows nothing",
                mend,
            ));
        }
        if !self.permits(Action::List) {
            let problem = "no rule permits `list`, which every action on an entry and every command needs too";
            findings.push(Finding::warning(
                "no-list",
                problem,
                r#"permit Action::"list", or Action::"observe" in place of Action::"read""#,
            ));
        }
        findings
    }

    /// Looks in the root, and in each folder that a permit names.
    fn readable_env(&self, root: &Path, callers: &[Caller]) -> Option<Finding> {
        let permits = self.own_rules().filter(|rule| rule.cedar.effect() == Effect::Permit);
        let compared = permits
            .filter_map(|rule| rule.cedar.to_json().ok())
            .flat_map(|json| comparisons::of(&json));
        let named = compared
            .filter(|comparison| comparison.is_of_whole_path())
            .filter_map(|comparison| {
                let (folder, _) = comparison.text.split(ANY).next()?.rsplit_once('/')?;
                let folder = if comparison.attribute == "path" {
                    root.join(folder.trim_start_matches('/'))
                } else {
                    folder.into()
                };
                folder.starts_with(root).then_some(folder)
            });
        let folders: BTreeSet<PathBuf> = named.chain([root.to_owned()]).collect();
        callers.iter().take(MAX_TRIED).find_map(|caller| {
            let cache = self.decision_cache(caller, Timestamp::now());
            folders.iter().take(MAX_TRIED).find_map(|folder| {
                let entry = Entry::new(root, &folder.join(".env"), Kind::File);
                let decide = self.decide_entry(&cache, &entry);
                let reading =
                    Some(decide(Action::Read)).filter(|read| read.allows() && decide(Action::List).allows())?;
                let permit = self.as_written(reading.rules.first()?)?;
                let problem = format!("leaves .env readable in {}", folder.display());
                let mend = "the guard secret-env-files is off: keep it on, or forbid these files yourself";
                Some(permit.warn("env-readable", permit.head(), &problem, mend))
            })
        })
    }
}

fn unknown_tools(rule: &Written, tools: &ToolNames) -> Vec<Finding> {
    let warn = |name: String| {
        let problem = format!("names the tool \"{name}\", which does not exist");
        tools
            .lacks(&name)
            .map(|mend| rule.warn("unknown-tool", rule.find(&format!("{name:?}"), "Tool"), &problem, &mend))
    };
    BTreeSet::from_iter(rule.names("Tool"))
        .into_iter()
        .filter_map(warn)
        .collect()
}

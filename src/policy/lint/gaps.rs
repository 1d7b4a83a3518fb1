//! Warns of gaps in a loaded policy: readable `.env` files, unknown tools and principals, and missing permits.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use cedar_policy::Effect;
use jiff::Timestamp;

use super::comparisons::{self, Comparison, WILDCARD};
use super::principals;
use super::rules::is_suppressed;
use crate::base::caller::Caller;
use crate::policy::finding::Finding;
use crate::policy::parsed::ParsedRule;
use crate::policy::source::DEFAULT;
use crate::policy::suggest::did_you_mean;
use crate::policy::{Action, DecisionCache, Entry, Kind, Policy, Verdict};
use crate::secrets::guarded::is_among_dependencies;

/// How many callers, and how many folders, are tried. A warning needs only one example.
const MAX_TRIED: usize = 32;

/// The names of the tools of every set. `{name}` in one stands for the server's name.
pub(crate) struct ToolNames(pub Vec<String>);

impl ToolNames {
    /// Returns a suggestion if `tool` does not exist, and `None` if it does.
    pub(crate) fn hint_if_unknown(&self, tool: &str) -> Option<String> {
        let matches = |known: &String| match known.split_once("{name}") {
            Some((start, end)) => tool.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
            None => known == tool,
        };
        (!self.0.iter().any(matches)).then(|| {
            let known: Vec<&str> = self.0.iter().map(String::as_str).collect();
            did_you_mean(tool, &known).unwrap_or_else(|| "use a name from tools/list, such as \"fs_write_text\"".into())
        })
    }
}

impl Policy {
    /// Tries `caller` first, and then the agents and groups that the rules name. `token_holders` has one caller for
    /// each active token.
    pub(crate) fn gaps(
        &self,
        roots: &[&Path],
        caller: &Caller,
        token_holders: &[Caller],
        tools: impl Fn() -> ToolNames,
    ) -> Vec<Finding> {
        let callers = self.callers_to_try(caller);
        let mut findings = Vec::from_iter(roots.iter().find_map(|root| self.readable_env(root, &callers)));
        if self.operator_rules().next().is_some() || !self.permits(Action::Call) {
            let tools = tools();
            findings.extend(self.operator_rules().flat_map(|rule| unknown_tools(rule, &tools)));
            findings.extend(self.missing_permits(&callers, &tools));
        }
        findings.extend(
            self.operator_rules()
                .flat_map(|rule| principals::unknown(rule, caller, token_holders)),
        );
        findings.retain(|finding| !is_suppressed(finding, &self.rules));
        findings
    }

    /// Whether the caller may call at least one tool, with or without an approval.
    pub(crate) fn opens_any_tool(&self, cache: &DecisionCache, tools: &ToolNames) -> bool {
        let named = self.named_by_operator("Tool");
        tools
            .0
            .iter()
            .chain(named.iter().filter(|name| tools.hint_if_unknown(name).is_none()))
            .any(|name| self.decide_tool(cache, name).verdict != Verdict::Deny)
    }

    /// The rules that are not built in.
    fn operator_rules(&self) -> impl Iterator<Item = &ParsedRule> {
        self.rules.iter().filter(|rule| !rule.source.is_builtin())
    }

    fn named_by_operator(&self, entity_type: &str) -> BTreeSet<String> {
        self.operator_rules()
            .flat_map(|rule| rule.entity_ids(entity_type))
            .collect()
    }

    fn permits(&self, action: Action) -> bool {
        self.rules
            .iter()
            .any(|rule| rule.cedar.effect() == Effect::Permit && rule.covers(action))
    }

    /// Returns `given`, then `given` in each named group, then each named agent, and then all of them in every group.
    fn callers_to_try(&self, given: &Caller) -> Vec<Caller> {
        let agents = self.named_by_operator("Agent");
        let groups = Vec::from_iter(self.named_by_operator("Group"));
        let caller = |agent: &String, groups: &[String]| Caller {
            agent: agent.clone(),
            groups: groups.to_vec(),
            ..given.clone()
        };
        std::iter::once(given.clone())
            .chain(
                groups
                    .iter()
                    .map(|group| caller(&given.agent, std::slice::from_ref(group))),
            )
            .chain(agents.iter().map(|agent| caller(agent, &given.groups)))
            .chain(agents.iter().chain([&given.agent]).map(|agent| caller(agent, &groups)))
            .collect()
    }

    fn missing_permits(&self, callers: &[Caller], tools: &ToolNames) -> Vec<Finding> {
        if !self.has_permit() {
            return vec![Finding::warning(
                "no-permit",
                "this policy has no permit, so it allows nothing",
                "to allow ordinary work, add --policy builtin:default",
            )];
        }
        // A rule on the time, the transport or the address may allow a call that is not tried here.
        let depends_on_context = self.operator_rules().any(|rule| {
            rule.text()
                .replace("context.approved", "")
                .replace("context.undoable", "")
                .replace("context.for_command", "")
                .contains("context")
        });
        let may_call = |caller| self.opens_any_tool(&self.decision_cache(caller, Timestamp::now()), tools);
        let mut findings = Vec::new();
        if !self.permits(Action::Call) || !(depends_on_context || callers.iter().any(may_call)) {
            findings.push(Finding::warning(
                "no-call",
                "this policy lets nobody `call` a tool, so it allows nothing",
                "add `permit (principal, action == Action::\"call\", resource);`, \
                 and keep forbids about files to `resource is Entry`",
            ));
        }
        if !self.permits(Action::List) {
            findings.push(Finding::warning(
                "no-list",
                "no rule permits `list`, which every action on an entry and every command needs too",
                r#"permit Action::"list", or Action::"observe" in place of Action::"read""#,
            ));
        }
        findings
    }

    /// Tries a `.env` file that holds a secret, in the root, and in each folder of the root that a `permit` names.
    fn readable_env(&self, root: &Path, callers: &[Caller]) -> Option<Finding> {
        // The guards as they are built in close it everywhere else, and a start need not ask Cedar about that.
        if self.sources().iter().any(|source| source.text == DEFAULT.1)
            && self.operator_rules().next().is_none()
            && !is_among_dependencies(root)
        {
            return None;
        }
        let folders: BTreeSet<PathBuf> = self
            .operator_rules()
            .filter(|rule| rule.cedar.effect() == Effect::Permit)
            .filter_map(|rule| rule.cedar.to_json().ok())
            .flat_map(|json| comparisons::in_rule(&json))
            .filter_map(|comparison| named_folder(&comparison, root))
            .filter(|folder| folder.starts_with(root))
            .chain([root.to_owned()])
            .collect();
        callers.iter().take(MAX_TRIED).find_map(|caller| {
            let cache = self.decision_cache(caller, Timestamp::now());
            folders.iter().take(MAX_TRIED).find_map(|folder| {
                let entry = Entry::new(root, &folder.join(".env"), Kind::File).with_secret(true);
                let decide = self.decide_entry(&cache, &entry);
                let read = Some(decide(Action::Read)).filter(|read| read.allows() && decide(Action::List).allows())?;
                let fix = if is_among_dependencies(folder) {
                    "in a folder of dependencies the guards only mask secrets: to close such files, forbid them yourself"
                } else {
                    "the guard secret-env-files is off: keep it on, or forbid these files yourself"
                };
                Some(self.cited_rule(read.rules.first()?)?.warn(
                    "env-readable",
                    &format!("leaves .env readable in {}", folder.display()),
                    fix,
                ))
            })
        })
    }
}

/// The deepest folder that a comparison of a path spells out before its first wildcard.
fn named_folder(comparison: &Comparison, root: &Path) -> Option<PathBuf> {
    let (folder, _) = comparison.text.split(WILDCARD).next()?.rsplit_once('/')?;
    match comparison.attribute.as_str() {
        "path" => Some(root.join(folder.trim_start_matches('/'))),
        "absolute" | "folded" => Some(folder.into()),
        _ => None,
    }
}

fn unknown_tools(rule: &ParsedRule, tools: &ToolNames) -> Vec<Finding> {
    rule.entity_ids("Tool")
        .iter()
        .filter_map(|name| {
            let fix = tools.hint_if_unknown(name)?;
            Some(rule.warn_at(
                rule.span_of_literal(&format!("{name:?}"), "Tool"),
                "unknown-tool",
                &format!("names the tool \"{name}\", which does not exist"),
                &fix,
            ))
        })
        .collect()
}

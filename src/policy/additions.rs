//! Adds the guards, and the rules that flags stand for, to the policy that the operator names.
//!
//! The guards are the `forbid` rules of `builtin:default`. They apply to every policy but `builtin:allow-all`.

use std::path::PathBuf;

use cedar_policy::Effect;

use super::Source;
use super::narrowing::VS_CONFIG_GUARD;
use super::source::{ALLOW_ALL, DEFAULT};
use super::suggest::did_you_mean;
use crate::base::failure::Error;

/// The source name of the guards when they are added to a policy other than the default.
const GUARDS: &str = "builtin:guards";
const DEFAULT_PERMIT: &str = "ordinary-work";

#[derive(Clone)]
pub(crate) struct Additions {
    without_guards: Vec<String>,
    /// Files below the top of a root that [`VS_CONFIG_GUARD`] covers too.
    vs_configs: Vec<PathBuf>,
    narrowing: Vec<Source>,
}

/// The ids of the forbids of `builtin:default`.
pub(super) fn guard_ids() -> impl Iterator<Item = &'static str> {
    let ids = DEFAULT
        .1
        .lines()
        .filter_map(|line| line.strip_prefix("@id(\"")?.strip_suffix("\")"));
    ids.filter(|id| *id != DEFAULT_PERMIT)
}

impl Additions {
    pub(crate) fn new(
        without_guards: &[String],
        vs_configs: Vec<PathBuf>,
        narrowing: Vec<Source>,
    ) -> Result<Self, Error> {
        let known: Vec<&str> = guard_ids().collect();
        let without_guards: Vec<String> = without_guards.iter().map(|id| id.trim().to_lowercase()).collect();
        if let Some(unknown) = without_guards.iter().find(|id| !known.contains(&id.as_str())) {
            let guess = did_you_mean(unknown, &known).map_or_else(|| ".".into(), |guess| format!("; {guess}"));
            let known = known.join(", ");
            return Err(Error::new(format!(
                "there is no guard {unknown:?}{guess} --without-guard takes: {known}."
            )));
        }
        Ok(Self {
            without_guards,
            vs_configs,
            narrowing,
        })
    }

    /// Returns the whole policy: the sources that `--policy` names, followed by the additions.
    pub(crate) fn add_to(&self, named: &[Source]) -> Vec<Source> {
        let off = self.guards_off(named);
        let is_on = |rule: &cedar_policy::Policy| rule.annotation("id").is_none_or(|id| !off.contains(&id));
        let without_dropped_guards = |source: &Source| {
            if source.name == DEFAULT.0 && !off.is_empty() {
                source.retain(is_on)
            } else {
                source.clone()
            }
        };
        let mut sources: Vec<Source> = named.iter().map(without_dropped_guards).collect();
        if !holds(named, DEFAULT.0) && !holds(named, ALLOW_ALL.0) {
            let default = Source::builtin((GUARDS, DEFAULT.1));
            sources.push(default.retain(|rule| rule.effect() == Effect::Forbid && is_on(rule)));
        }
        if !off.contains(&VS_CONFIG_GUARD) {
            sources.extend(self.vs_configs.iter().map(|file| Source::guarded_vs_config(file)));
        }
        sources.extend(self.narrowing.iter().cloned());
        sources
    }

    /// The ids of the guards that do not apply. `sources` is what `--policy` names, with or without the additions.
    pub(crate) fn guards_off(&self, sources: &[Source]) -> Vec<&'static str> {
        let has_none = holds(sources, ALLOW_ALL.0) && !holds(sources, DEFAULT.0);
        guard_ids()
            .filter(|id| has_none || self.without_guards.iter().any(|dropped| dropped == id))
            .collect()
    }
}

impl Source {
    /// Whether it is the default policy, or a part of it.
    pub(super) fn holds_guards(&self) -> bool {
        [DEFAULT.0, GUARDS].contains(&self.name.as_str())
    }
}

fn holds(sources: &[Source], name: &str) -> bool {
    sources.iter().any(|source| source.name == name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_guards_are_the_forbids_of_the_default() {
        let mut forbids = Source::builtin(DEFAULT).rules().unwrap();
        forbids.retain(|rule| rule.effect() == Effect::Forbid);
        let ids: Vec<&str> = forbids.iter().map(|rule| rule.annotation("id").unwrap()).collect();
        assert_eq!(ids, guard_ids().collect::<Vec<_>>());
        assert!(ids.contains(&VS_CONFIG_GUARD));
    }
}

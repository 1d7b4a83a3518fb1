//! Masks the secrets in what an agent sent, before it is recorded or shown to an approver. No policy lifts this.
//!
//! File contents never reach the log. What is masked here are arguments, command lines and paths.

use std::borrow::Cow;

use serde_json::Value;

use super::record::{Call, Change, Decision, Traffic};
use crate::policy::{Connection, Resource};
use crate::secrets::Masker;

/// It masks nothing in a dry run or an operator's undo, which record no text of an agent's.
#[derive(Default)]
pub(crate) struct RecordMasker<'a>(Option<Masker<'a>>);

impl<'a> RecordMasker<'a> {
    pub(crate) fn new(masker: Masker<'a>) -> Self {
        Self(Some(masker))
    }

    /// `None` if `text` holds no secret.
    fn changed(&self, text: &str) -> Option<String> {
        match self.0.as_ref()?.mask_agent_text(text) {
            Cow::Owned(masked) => Some(masked),
            Cow::Borrowed(_) => None,
        }
    }

    /// Returns whether it held a secret.
    pub(crate) fn mask(&self, text: &mut String) -> bool {
        self.changed(text).map(|masked| *text = masked).is_some()
    }

    /// Masks every string in `value`, the names of fields too.
    pub(crate) fn mask_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => drop(self.mask(text)),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_json(item)),
            Value::Object(fields) => {
                fields.values_mut().for_each(|field| self.mask_json(field));
                if fields.keys().any(|name| self.changed(name).is_some()) {
                    let masked = |(name, field): (String, Value)| (self.changed(&name).unwrap_or(name), field);
                    *fields = std::mem::take(fields).into_iter().map(masked).collect();
                }
            }
            _ => {}
        }
    }

    pub(crate) fn resource<'r>(&self, resource: &'r Resource) -> Cow<'r, Resource> {
        let mut masked = Cow::Borrowed(resource);
        match resource {
            Resource::Tool { .. } => {}
            Resource::Entry { path, .. } => {
                if let Some(text) = self.changed(path)
                    && let Resource::Entry { path, .. } = masked.to_mut()
                {
                    *path = text;
                }
            }
            Resource::Command(command) => {
                masked = Cow::Owned(Resource::Command(command.with_masks(|text| self.mask(text))));
            }
        }
        masked
    }

    fn decision(&self, decision: &Decision) -> Option<Decision> {
        match (self.resource(&decision.resource), &decision.connection) {
            (Cow::Borrowed(_), None) => None,
            (resource, connection) => Some(Decision {
                resource: resource.into_owned(),
                connection: connection
                    .as_deref()
                    .map(|connection| self.connection(connection).into()),
                ..decision.clone()
            }),
        }
    }

    pub(crate) fn connection(&self, connection: &Connection) -> Connection {
        let mut masked = connection.clone();
        for text in [Some(&mut masked.host), masked.url_path.as_mut()].into_iter().flatten() {
            self.mask(text);
        }
        masked
    }

    pub(super) fn traffic(&self, traffic: Traffic) -> Traffic {
        Traffic {
            connection: self.connection(&traffic.connection),
            ..traffic
        }
    }

    fn change(&self, change: &Change) -> Option<Change> {
        let path = self.changed(&change.path)?;
        Some(Change { path, ..change.clone() })
    }

    /// The arguments must be masked already. The rest is masked only in this copy, since a running call's decisions are
    /// checked again when the policy changes.
    pub(super) fn call<'c>(&self, mut call: Call<'c>) -> Call<'c> {
        replace_some(&mut call.decisions, |decision| self.decision(decision));
        replace_some(&mut call.changes, |change| self.change(change));
        for difference in call.trial.iter_mut().flat_map(|trial| &mut trial.to_mut().differences) {
            if let Some(masked) = self.decision(&difference.decision) {
                difference.decision = masked;
            }
        }
        call
    }
}

/// Copies the list only if an item has a replacement.
fn replace_some<T: Clone>(items: &mut Cow<[T]>, replacement: impl Fn(&T) -> Option<T>) {
    for index in 0..items.len() {
        if let Some(new) = items.get(index).and_then(&replacement)
            && let Some(item) = items.to_mut().get_mut(index)
        {
            *item = new;
        }
    }
}

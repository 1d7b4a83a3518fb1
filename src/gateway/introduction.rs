//! What the server says of itself to a client.

use super::Core;
use crate::base::spelling::Spelled;

const ON_POLICY: &str =
    "A policy decides every call; a refusal names the rule, and no other tool or path gets round it.";

impl Core {
    fn serves_only_notes(&self) -> bool {
        self.catalog.tools().all(|listing| listing.set.name == "markdown")
    }

    pub(crate) fn name(&self) -> &str {
        let notes = &self.executors.settings.markdown;
        if notes.name.is_some() || self.serves_only_notes() {
            notes.server_name()
        } else {
            "fsgate"
        }
    }

    pub(crate) fn instructions(&self) -> String {
        let description = self
            .executors
            .settings
            .markdown
            .description
            .clone()
            .filter(|text| !text.trim().is_empty());
        if self.serves_only_notes() {
            return description
                .unwrap_or_else(|| format!("Markdown notes. List them, then read those that you need. {ON_POLICY}"));
        }
        let roots: Vec<_> = self.workspace.roots().map(|root| root.spelled()).collect();
        format!(
            "{}These tools work in: {}. A relative path starts at the first. {ON_POLICY}",
            description.map(|text| text + "\n\n").unwrap_or_default(),
            roots.join(", ")
        )
    }
}

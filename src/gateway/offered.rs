//! Which tools an agent is shown, and when a reload has changed them. This decides no call: a tool that is not shown is
//! refused by the policy like any other.

use std::path::Path;
use std::sync::Arc;

use futures_util::{Stream, stream};
use jiff::Timestamp;
use parking_lot::Mutex;

use super::Core;
use super::catalog::Listing;
use crate::base::caller::Caller;
use crate::policy::Action::{self, Create, Delete, Execute, List, Read, Write};
use crate::policy::{Policy, Verdict};
use crate::tools::RESOURCES;

/// The tool is of use only if, from each group, some action can be allowed. A tool that is not named here needs the
/// least that its kind can.
fn needs(listing: &Listing) -> &'static [&'static [Action]] {
    let annotations = listing.definition.annotations.as_ref();
    let is_read_only = annotations.is_some_and(|annotations| annotations.read_only_hint == Some(true));
    match &*listing.definition.name {
        _ if listing.set.runs_commands => &[&[Execute]],
        _ if listing.set.name == RESOURCES.name => &[&[Read]],
        "init" | "list_allowed_directories" => &[],
        "fs_read_full_text" | "fs_read_text_range" | "fs_read_binary_chunk" => &[&[Read]],
        "fs_search_files_by_content" | "fs_search_in_files_by_content" | "fs_search_in_file_by_content" => &[&[Read]],
        "fs_view_image" | "fs_ocr_extract_text" | "read_media_file" => &[&[Read]],
        "read_file" | "read_file_binary" | "read_text_file" | "read_multiple_files" => &[&[Read]],
        "fs_create_file" | "fs_create_directory" | "create_directory" => &[&[Create]],
        "fs_write_text" | "fs_write_binary" | "write_file" | "write_file_binary" | "append_file" => &[&[Create, Write]],
        "fs_delete_file" | "fs_delete_directory" => &[&[Delete]],
        "fs_move_file" | "fs_move_directory" | "move_file" => &[&[Delete], &[Create, Write]],
        // A dry run needs no `write`, but it only previews an edit that could never be made.
        "fs_file_replace" | "fs_edit_file" | "edit_file" => &[&[Read], &[Write]],
        "fs_copy_directory" => &[&[Create, Write]],
        "fs_copy_file" | "copy_file" => &[&[Read], &[Create, Write]],
        "fs_image_resize" | "fs_image_crop" | "fs_image_rotate" => &[&[Read], &[Create, Write]],
        _ if is_read_only => &[&[List]],
        _ => &[&[Create, Write, Delete]],
    }
}

impl Core {
    /// The definitions of the tools that `caller` may be able to use, if need be with approval.
    pub(crate) fn tools(&self, caller: &Caller) -> Vec<rmcp::model::Tool> {
        self.offered(&self.in_force().policy, caller, Timestamp::now())
            .map(|listing| listing.definition.clone())
            .collect()
    }

    fn offered(&self, policy: &Policy, caller: &Caller, time: Timestamp) -> impl Iterator<Item = &Listing> {
        let cache = policy.decision_cache(caller, time);
        // The rule of `--read-only-dir` tests paths, so the policy alone does not show that it covers every root.
        let read_only = &self.executors.settings.read_only_dirs;
        let is_read_only = |root: &Path| read_only.iter().any(|folder| root.starts_with(folder));
        let can_change = !self.workspace.roots().all(is_read_only);
        self.catalog.tools().filter(move |listing| {
            let is_possible = |action: &Action| {
                (can_change || !matches!(action, Create | Write | Delete)) && !policy.rules_out(&cache, *action)
            };
            policy.decide_tool(&cache, &listing.definition.name).verdict != Verdict::Deny
                && needs(listing).iter().all(|group| group.iter().any(is_possible))
        })
    }
}

/// Follows the reloads for one client. It costs nothing until there is one.
pub(crate) struct ToolWatch {
    core: Arc<Core>,
    /// The latest policy that the client has been told about, or did not need to be.
    known: Mutex<Arc<Policy>>,
}

impl ToolWatch {
    pub(crate) fn new(core: &Arc<Core>) -> Arc<Self> {
        Arc::new(Self {
            core: Arc::clone(core),
            known: Mutex::new(core.in_force().policy),
        })
    }

    /// Yields whenever the tools of `caller` have changed, also if that was before this call. If there are several such
    /// streams, each change goes to one of them.
    pub(crate) fn changes(self: Arc<Self>, caller: Arc<Caller>) -> impl Stream<Item = ()> {
        stream::unfold((self, caller), |(watch, caller)| async move {
            let mut reloads = watch.core.reloaded.subscribe();
            while !watch.take_change(&caller) {
                reloads.changed().await.ok()?;
            }
            Some(((), (watch, caller)))
        })
    }

    fn take_change(&self, caller: &Caller) -> bool {
        let mut known = self.known.lock();
        let current = self.core.in_force().policy;
        let earlier = std::mem::replace(&mut *known, Arc::clone(&current));
        let now = Timestamp::now();
        let names = |policy| {
            self.core
                .offered(policy, caller, now)
                .map(|listing| &listing.definition.name)
        };
        !Arc::ptr_eq(&earlier, &current) && names(&earlier).ne(names(&current))
    }
}

//! The `reference` tools that walk a folder.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::format;
use crate::base::failure::Outcome;
use crate::base::limits::reply_cost;
use crate::base::spelling::Spelled;
use crate::ops::glob::{Glob, GlobBudget};
use crate::ops::list::{Page, gather};
use crate::tools::arguments::PathOnly;
use crate::workspace::{Access, Found, Selection};

/// Appends a warning to `text` if the page is truncated.
fn with_truncation_warning<T>(mut text: String, page: &Page<T>) -> Value {
    if page.truncated {
        text += "\n\nThis result is incomplete: it reached a limit (--max-walk-entries, --max-walk-depth or \
                 --max-reply-bytes). Ask for a smaller folder, or narrow it with search_files.";
    }
    text.into()
}

fn label(is_directory: bool) -> &'static str {
    if is_directory { "[DIR]" } else { "[FILE]" }
}

pub(super) fn list_directory(access: &Access, args: PathOnly) -> Outcome<Value> {
    let line = |found: &Found| {
        let line = format!("{} {}", label(found.is_directory()), found.name().spelled());
        Ok(Some((reply_cost(&line) + 4, line)))
    };
    let page = gather(
        &mut access.walk(args.path, Selection::all(false))?,
        access.limits,
        |_| true,
        line,
    )?;
    Ok(with_truncation_warning(page.items.join("\n"), &page))
}

struct Row {
    name: String,
    is_directory: bool,
    size: Option<u64>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ListWithSizes<'a> {
    path: &'a str,
    sort_by: SortBy,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum SortBy {
    Name,
    Size,
}

pub(super) fn list_directory_with_sizes(access: &Access, args: ListWithSizes) -> Outcome<Value> {
    let row = |found: &Found| {
        let name = found.name().spelled().into_owned();
        let size = found.entry_info()?.map(|info| info.size);
        Ok(Some((
            reply_cost(&name) + 104,
            Row {
                name,
                is_directory: found.is_directory(),
                size,
            },
        )))
    };
    let mut page = gather(
        &mut access.walk(args.path, Selection::all(false))?,
        access.limits,
        |_| true,
        row,
    )?;
    match args.sort_by {
        SortBy::Size => page.items.sort_by_key(|row| Reverse(row.size)),
        SortBy::Name => page.items.sort_by_cached_key(|row| format::collation_key(&row.name)),
    }
    let mut text = String::new();
    for Row {
        name,
        is_directory,
        size,
    } in &page.items
    {
        let padding = " ".repeat(30_usize.saturating_sub(name.encode_utf16().count()));
        let size = format!("{:>10}", size.map_or("unknown".into(), format::size));
        text += &format!(
            "{} {name}{padding} {}\n",
            label(*is_directory),
            if *is_directory { "" } else { &size }
        );
    }
    let files: Vec<_> = page
        .items
        .iter()
        .filter(|row| !row.is_directory)
        .map(|row| row.size)
        .collect();
    let total = format::size(files.iter().flatten().fold(0, |sum, size| size.saturating_add(sum)));
    let folders = page.items.len() - files.len();
    text += &format!(
        "\nTotal: {} files, {folders} directories\nCombined size: {total}",
        files.len()
    );
    match files.iter().filter(|size| size.is_none()).count() {
        0 => {}
        1 => text += " (excludes 1 file of unknown size)",
        count => text += &format!(" (excludes {count} files of unknown size)"),
    }
    Ok(with_truncation_warning(text, &page))
}

/// Each glob, and whether it is for folders only.
struct Exclusions(Vec<(Glob, bool)>);

impl Exclusions {
    fn new(patterns: &[&str], budget: &mut GlobBudget) -> Outcome<Self> {
        let mut globs = Vec::new();
        for pattern in patterns {
            globs.push((budget.compile(pattern)?, false));
            if let Some(folder) = pattern.strip_suffix("/**") {
                globs.push((budget.compile(folder)?, true));
            } else if !pattern.contains('*') {
                globs.push((budget.compile(&format!("**/{pattern}"))?, false));
                globs.push((budget.compile(&format!("**/{pattern}/**"))?, false));
            }
        }
        Ok(Self(globs))
    }

    fn matches(&self, found: &Found) -> bool {
        let path = relative(found);
        self.0
            .iter()
            .any(|(glob, folders_only)| (!folders_only || found.is_directory()) && glob.matches(&path))
    }
}

fn relative(found: &Found) -> String {
    found.key().spelled().into_owned()
}

/// The warning about folders that could not be read, or nothing if there were none.
fn unreadable_warning(what: &str, missing: &str, folders: &[PathBuf]) -> String {
    let count = match folders.len() {
        0 => return String::new(),
        1 => "1 directory".into(),
        count => format!("{count} directories"),
    };
    let lines: String = folders
        .iter()
        .map(|folder| format!("\n{} (EACCES)", folder.spelled()))
        .collect();
    format!("\n\nThe {what} is incomplete: {count} could not be read, and any {missing} inside are missing:{lines}")
}

#[derive(Default)]
struct Branch {
    is_directory: bool,
    children: BTreeMap<OsString, Branch>,
}

impl Branch {
    fn json(&self, levels: u64) -> Value {
        let entry = |(name, child): (&OsString, &Self)| {
            let kind = if child.is_directory { "directory" } else { "file" };
            let children = (child.is_directory && levels > 1).then(|| ("children", child.json(levels - 1)));
            Value::from_iter(
                [("name", json!(name.spelled())), ("type", json!(kind))]
                    .into_iter()
                    .chain(children),
            )
        };
        self.children.iter().map(entry).collect()
    }
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct DirectoryTree<'a> {
    path: &'a str,
    exclude_patterns: Vec<&'a str>,
    depth: Option<u64>,
}

pub(super) fn directory_tree(access: &Access, args: DirectoryTree) -> Outcome<Value> {
    let exclusions = Exclusions::new(&args.exclude_patterns, &mut GlobBudget::default())?;
    let levels = args.depth.unwrap_or(u64::MAX);
    let enters = |found: &Found| (found.depth() as u64) < levels && !exclusions.matches(found);
    let entry = |found: &Found| {
        // Up to six lines of JSON, each indented by four spaces a level, twice over.
        let lines = if found.is_directory() { 6 } else { 4 };
        let cost = 3 * reply_cost(&found.name().spelled()) / 2 + lines * (8 * found.depth() + 24);
        Ok((!exclusions.matches(found)).then(|| (cost, (found.path(), found.depth(), found.is_directory()))))
    };
    let mut walk = access.walk(args.path, Selection::all(true))?;
    let page = gather(&mut walk, access.limits, enters, entry)?;
    let mut top = Branch::default();
    for (path, depth, is_directory) in &page.items {
        let names = path.iter().skip(path.iter().count() - depth);
        names
            .fold(&mut top, |branch, name| branch.children.entry(name.into()).or_default())
            .is_directory = *is_directory;
    }
    Ok(with_truncation_warning(
        format!(
            "{:#}{}",
            top.json(levels),
            unreadable_warning("tree", "entries", &walk.skipped)
        ),
        &page,
    ))
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SearchFiles<'a> {
    path: &'a str,
    pattern: &'a str,
    exclude_patterns: Vec<&'a str>,
}

pub(super) fn search_files(access: &Access, args: SearchFiles) -> Outcome<Value> {
    let mut budget = GlobBudget::default();
    let glob = budget.compile(args.pattern)?;
    let exclusions = Exclusions::new(&args.exclude_patterns, &mut budget)?;
    let hit = |found: &Found| {
        let is_hit = glob.matches(&relative(found)) && !exclusions.matches(found);
        // A link that leads nowhere, or where the agent may not go, is no result.
        let path = (is_hit && (!found.is_link() || found.entry_info()?.is_some())).then(|| found.path());
        Ok(path.map(|path| (reply_cost(&path.spelled()) + 4, path)))
    };
    let mut walk = access.walk(args.path, Selection::all(true))?;
    let mut page = gather(&mut walk, access.limits, |found| !exclusions.matches(found), hit)?;
    // By components, so that a folder's contents come right after it.
    page.items.sort();
    let lines = Vec::from_iter(page.items.iter().map(|path| path.spelled())).join("\n");
    let text = if lines.is_empty() { "No matches found" } else { &lines };
    Ok(with_truncation_warning(
        format!("{text}{}", unreadable_warning("search", "matches", &walk.skipped)),
        &page,
    ))
}

//! The `fs` tools that list a folder or search in files, a page at a time.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::base::failure::Outcome;
use crate::ops::blocks::Context;
use crate::ops::charset::Charset;
use crate::ops::list::{self, Cursor, Extension, Page};
use crate::ops::scan::Query;
use crate::ops::search::{self, Search};
use crate::workspace::{Access, Selection};

/// The arguments that every walk takes.
#[derive(Deserialize, Serialize)]
struct Walk<'a> {
    recursive: bool,
    file_extension: &'a str,
    respect_gitignore: bool,
    exclude: Option<Vec<String>>,
    cursor: Option<&'a str>,
}

impl Walk<'_> {
    fn selection<'s>(&'s self, cursor: &'s Cursor) -> Selection<'s> {
        Selection {
            recursive: self.recursive,
            respect_gitignore: self.respect_gitignore,
            exclude: self.exclude.as_deref().unwrap_or_default(),
            from: &cursor.key,
        }
    }
}

/// The arguments that every search takes.
#[derive(Deserialize, Serialize)]
struct Term<'a> {
    search_term: &'a str,
    is_regex: bool,
    ignore_case: bool,
    charset: &'a str,
}

impl Term<'_> {
    fn query(&self) -> Outcome<Query> {
        Query::new(
            self.search_term,
            self.is_regex,
            self.ignore_case,
            Charset::named(self.charset)?,
        )
    }
}

fn page(field: &str, page: Page<impl Serialize>) -> Value {
    let mut fields = vec![(field, json!(page.items)), ("truncated", page.truncated.into())];
    fields.extend(page.next.map(|cursor| ("next_cursor", cursor.text().into())));
    fields.extend((page.skipped > 0).then(|| ("skipped", page.skipped.into())));
    Value::from_iter(fields)
}

#[derive(Deserialize, Serialize)]
pub(super) struct ListDirectory<'a> {
    source_dir: &'a str,
    only_files: bool,
    #[serde(flatten)]
    walk: Walk<'a>,
}

pub(super) fn list_directory(access: &Access, args: ListDirectory) -> Outcome<Value> {
    let cursor = Cursor::parse(args.walk.cursor)?;
    let extension = Extension::parse(args.walk.file_extension);
    let walk = access.walk(args.source_dir, args.walk.selection(&cursor))?;
    Ok(page(
        "paths",
        list::paths(walk, args.only_files, &extension, access.limits)?,
    ))
}

#[derive(Deserialize, Serialize)]
pub(super) struct SearchFiles<'a> {
    dir_path: &'a str,
    #[serde(flatten)]
    walk: Walk<'a>,
    #[serde(flatten)]
    term: Term<'a>,
}

impl SearchFiles<'_> {
    fn start<'s>(&'s self, access: &'s Access<'s>, cursor: &'s Cursor) -> Outcome<Search<'s>> {
        Ok(Search {
            query: self.term.query()?,
            walk: access.walk(self.dir_path, self.walk.selection(cursor))?,
            extension: Extension::parse(self.walk.file_extension),
            access,
        })
    }
}

pub(super) fn search_files(access: &Access, args: SearchFiles) -> Outcome<Value> {
    let cursor = Cursor::parse(args.walk.cursor)?;
    Ok(page("paths", args.start(access, &cursor)?.files()?))
}

#[derive(Deserialize, Serialize)]
pub(super) struct SearchInFiles<'a> {
    #[serde(borrow, flatten)]
    files: SearchFiles<'a>,
    #[serde(flatten)]
    context: Context,
    limit: usize,
}

pub(super) fn search_in_files(access: &Access, args: SearchInFiles) -> Outcome<Value> {
    let cursor = Cursor::parse(args.files.walk.cursor)?;
    let search = args.files.start(access, &cursor)?;
    Ok(page("results", search.lines(args.context, args.limit, &cursor)?))
}

#[derive(Deserialize, Serialize)]
pub(super) struct SearchInFile<'a> {
    file_path: &'a str,
    #[serde(flatten)]
    term: Term<'a>,
    #[serde(flatten)]
    context: Context,
}

pub(super) fn search_in_file(access: &Access, args: SearchInFile) -> Outcome<Value> {
    let query = args.term.query()?;
    let file = access.read(args.file_path)?;
    Ok(page("results", search::in_file(file, &query, args.context, access)?))
}

//! The `fs` tools that list a folder or search in files, a page at a time.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::base::failure::Outcome;
use crate::ops::blocks::Context;
use crate::ops::charset::Charset;
use crate::ops::include::Include;
use crate::ops::list::{self, Cursor, Extension, Page};
use crate::ops::scan::Query;
use crate::ops::search::{self, Search};
use crate::workspace::{Access, Filter, Selection, WalkPermit};

/// The arguments that every walk takes.
#[derive(Deserialize, Serialize)]
struct Walk<'a> {
    recursive: bool,
    file_extension: &'a str,
    respect_gitignore: bool,
    include: Option<Vec<String>>,
    exclude: Option<Vec<String>>,
    max_depth: Option<usize>,
    cursor: Option<&'a str>,
}

impl Walk<'_> {
    /// Gives `run` the walk of `folder`, and returns its page as `field`.
    fn page<T: Serialize>(
        &self,
        access: &Access,
        folder: &str,
        field: &str,
        run: impl for<'w> FnOnce(WalkPermit<'w>, &'w Access<'w>, &Cursor) -> Outcome<Page<T>>,
    ) -> Outcome<Value> {
        let cursor = Cursor::parse(self.cursor)?;
        let globs = self.include.as_deref().unwrap_or_default();
        let include = Include::new(globs, folder, access)?;
        let selection = Selection {
            max_depth: if self.recursive {
                self.max_depth.unwrap_or(usize::MAX)
            } else {
                1
            },
            filter: include.as_ref().map(|include| include as &dyn Filter),
            respect_gitignore: self.respect_gitignore,
            exclude: self.exclude.as_deref().unwrap_or_default(),
            from: &cursor.key,
        };
        let mut found = run(access.walk(folder, selection)?, access, &cursor)?;
        if !self.recursive && (self.max_depth > Some(1) || globs.iter().any(|glob| glob.contains('/'))) {
            let note = "Subfolders were left out, because recursive is false.";
            found.note.get_or_insert_with(|| note.into());
        }
        Ok(page(field, found))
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
    fields.extend(page.note.map(|note| ("note", note.into())));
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
    let extension = Extension::parse(args.walk.file_extension);
    args.walk.page(access, args.source_dir, "paths", |walk, access, _| {
        list::paths(walk, args.only_files, &extension, access.limits)
    })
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
    fn page<T: Serialize>(
        &self,
        access: &Access,
        field: &str,
        run: impl FnOnce(Search, &Cursor) -> Outcome<Page<T>>,
    ) -> Outcome<Value> {
        let query = self.term.query()?;
        self.walk.page(access, self.dir_path, field, |walk, access, cursor| {
            let search = Search {
                walk,
                extension: Extension::parse(self.walk.file_extension),
                query,
                access,
            };
            run(search, cursor)
        })
    }
}

pub(super) fn search_files(access: &Access, args: SearchFiles) -> Outcome<Value> {
    args.page(access, "paths", |search, _| search.files())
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
    args.files.page(access, "results", |search, cursor| {
        search.lines(args.context, args.limit, cursor)
    })
}

#[derive(Deserialize, Serialize)]
pub(super) struct SearchInFile<'a> {
    file_path: &'a str,
    #[serde(flatten)]
    term: Term<'a>,
    #[serde(flatten)]
    context: Context,
    cursor: Option<&'a str>,
}

pub(super) fn search_in_file(access: &Access, args: SearchInFile) -> Outcome<Value> {
    let query = args.term.query()?;
    let cursor = Cursor::parse(args.cursor)?;
    let file = access.read(args.file_path)?;
    Ok(page(
        "results",
        search::in_file(file, &query, args.context, &cursor, access)?,
    ))
}

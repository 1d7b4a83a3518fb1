//! Lists and reads the Markdown files in one folder, and nothing else in or outside it.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::path::Path;

use super::charset::Charset;
use super::decode::Decoded;
use super::frontmatter::{self, Frontmatter, line_at};
use super::list::{Cursor, Page};
use super::parallel;
use crate::base::failure::{At, Code, Failure, Outcome, ok_unless_exhausted};
use crate::base::file_uri;
use crate::base::spelling::{Spelled, unspell};
use crate::workspace::{Access, Found, ReadPermit, Selection, normalise};

/// A waiting note keeps its folder open, so it is given a weight that lets only a few wait.
const NOTE_WEIGHT: usize = 64 << 10;

/// Folders in which note-taking and syncing programs keep their settings, and deleted or earlier notes.
const NOT_NOTES: [&str; 9] = [
    ".obsidian*/",
    ".[Tt]rash*/",
    ".git/",
    ".stversions/",
    ".foam/",
    "**/.sync/Archive/",
    "**/logseq/.recycle/",
    "**/logseq/bak/",
    "**/logseq/version-files/",
];

pub(crate) struct Notes<'a> {
    pub access: &'a Access<'a>,
    /// A real path in the roots.
    pub folder: &'a Path,
    /// Top-level keys to drop from frontmatter.
    pub excluded: &'a [String],
}

pub(crate) struct Note {
    /// Relative to the folder.
    pub path: String,
    pub size: u64,
    pub frontmatter: Frontmatter,
}

impl<'a> Notes<'a> {
    /// At most `max_notes` notes in path order, each as the text that `render` makes of it.
    pub(crate) fn list(
        &self,
        from: &Cursor,
        max_notes: usize,
        render: impl Fn(Note) -> String + Sync,
    ) -> Outcome<Page<String>> {
        let not_notes = NOT_NOTES.map(String::from);
        let folder = self.folder.spelled();
        let selection = Selection {
            exclude: &not_notes,
            from: &from.key,
            ..Selection::all(true)
        };
        let mut walk = self.access.walk(&folder, selection)?;
        let wanted = |found: &Outcome<Found>| found.as_ref().map_or(true, |found| is_markdown(found.name().as_ref()));
        let mut page = Page::new(self.access.limits);
        let add = |loaded: Outcome<(Option<String>, Found)>| {
            let (entry, found) = loaded?;
            let Some(entry) = entry else {
                page.skipped += u64::from(found.is_regular_file());
                return Ok(true);
            };
            // It is JSON, and is escaped once more on the wire.
            let cost = entry.len() + entry.bytes().filter(|byte| matches!(byte, b'"' | b'\\')).count() + 1;
            if page.items.len() == max_notes || !page.offer(cost, entry) {
                page.stop_at(&found, 0);
                return Ok(false);
            }
            // A link was read through `Access::read`, which has recorded it already.
            if found.is_regular_file() {
                found.disclose().map(|()| true)
            } else {
                Ok(true)
            }
        };
        let load = |found: Outcome<_>| {
            let loaded = found.and_then(|found| Ok((self.read_head(&found)?.map(&render), found)));
            let length = match &loaded {
                Ok((Some(entry), _)) => entry.len(),
                _ => 0,
            };
            (loaded, NOTE_WEIGHT + length)
        };
        parallel::in_order(walk.by_ref().filter(wanted), || &load, add)?;
        Ok(page.finish(&mut walk))
    }

    /// Reads a note's frontmatter. `None` if the entry cannot be served.
    fn read_head(&self, found: &Found) -> Outcome<Option<Note>> {
        let path = found.key().spelled().into_owned();
        let head = |path, file: ReadPermit| self.note(path, file.size, Decoded::new(file, Charset::default()));
        if !found.is_regular_file() {
            let note = ok_unless_exhausted(self.open(&path))?.and_then(|(path, file)| head(path, file).ok());
            return self.access.control.check().map(|()| note);
        }
        // The folder itself may have been replaced by a link since start-up.
        let inside = |file: ReadPermit| file.path.starts_with(self.folder).then(|| head(path, file)).transpose();
        Ok(found.read(inside)?.flatten())
    }

    /// A note and all its text, less a BOM.
    pub(crate) fn read(&self, asked: &str) -> Outcome<(Note, String)> {
        let (path, file) = self.open(asked)?;
        let size = file.size;
        let max_bytes = self.access.limits.reply_bytes;
        let mut bytes = Vec::new();
        if Decoded::new(file, Charset::default())
            .take(max_bytes as u64)
            .read_to_end(&mut bytes)
            .at(asked)?
            == max_bytes
        {
            let message = format!(
                "'{asked}' is over the limit of {max_bytes} bytes for a reply (--max-reply-bytes). Ask the user to split it."
            );
            return Err(Code::LimitExceeded.because("reply_too_large", message));
        }
        let text = String::from_utf8(bytes).map_err(|error| {
            let line = line_at(error.as_bytes(), error.utf8_error().valid_up_to());
            let message = format!("'{asked}' is not UTF-8 at line {line}. Ask the user to save it as UTF-8.");
            Code::Validation.because("charset_mismatch", message)
        })?;
        Ok((self.note(path, size, text.as_bytes()).at(asked)?, text))
    }

    fn note(&self, path: String, size: u64, text: impl Read) -> io::Result<Note> {
        let mut frontmatter = frontmatter::read(text, self.access.limits.frontmatter_bytes)?;
        if let Ok(Some(fields)) = &mut frontmatter {
            for key in self.excluded {
                fields.shift_remove(key);
            }
        }
        Ok(Note {
            path,
            size,
            frontmatter,
        })
    }

    /// Other roots and other kinds of file may be open to other tools, so both the path as written
    /// and the file that it leads to are checked.
    fn open(&self, asked: &str) -> Outcome<(String, ReadPermit<'a>)> {
        let written = normalise(&self.folder.join(unspell(&*file_uri::to_path(asked)?)));
        let path = self.relative_note_path(&written, asked)?;
        let file = self.access.read(&written.spelled());
        let file = file.map_err(|failure| match failure.reason {
            "outside_roots" => outside(asked),
            "not_found" => Code::Validation.because(
                "not_found",
                format!("'{asked}' was not found. List the notes to see what is there."),
            ),
            _ => failure,
        })?;
        self.relative_note_path(&file.path, asked)?;
        Ok((path, file))
    }

    /// The relative form of `path`, if it can be a note's.
    fn relative_note_path(&self, path: &Path, asked: &str) -> Outcome<String> {
        let relative = path.strip_prefix(self.folder).map_err(|_| outside(asked))?;
        if !is_markdown(relative) {
            let message = format!("'{asked}' is not a .md or .markdown file. Use a path from the list of notes.");
            return Err(Code::Validation.because("not_markdown", message));
        }
        Ok(Vec::from_iter(relative.iter().map(OsStr::spelled)).join("/"))
    }
}

fn outside(asked: &str) -> Failure {
    let message = format!("'{asked}' leads outside the folder of notes. Use a path from the list of notes.");
    Code::Escape.because("outside_roots", message)
}

fn is_markdown(path: &Path) -> bool {
    path.extension().is_some_and(|suffix| {
        ["md", "markdown"]
            .iter()
            .any(|known| suffix.eq_ignore_ascii_case(known))
    })
}

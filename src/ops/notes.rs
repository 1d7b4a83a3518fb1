//! Lists and reads the Markdown files in one folder, and nothing else in or outside it.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::path::Path;

use super::charset::Charset;
use super::decode::Decoded;
use super::frontmatter::{self, Frontmatter, line_at};
use super::list::{Cursor, Page};
use super::parallel;
use crate::base::failure::{At, Code, Failure, Outcome, if_it_is_served};
use crate::workspace::{Access, Found, ReadPermit, Selection, normalise};

/// A waiting note keeps its folder open, so it weighs enough that few can wait.
const NOTE_WEIGHT: usize = 64 << 10;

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
    /// At most `most` notes in path order, each as `render` words it.
    pub(crate) fn list(
        &self,
        from: &Cursor,
        most: usize,
        render: impl Fn(Note) -> String + Sync,
    ) -> Outcome<Page<String>> {
        let folder = self.folder.to_string_lossy();
        let selection = Selection {
            recursive: true,
            respect_gitignore: false,
            exclude: &[],
            from: &from.key,
        };
        let mut walk = self.access.walk(&folder, selection)?;
        let wanted = |found: &Outcome<Found>| found.as_ref().map_or(true, |found| is_markdown(found.name().as_ref()));
        let mut page = Page::new(self.access.limits);
        let mut outcome = Ok(());
        let mut add = |found: Found, entry: Option<String>| {
            let Some(entry) = entry else {
                page.skipped += u64::from(found.is_regular_file());
                return Ok(true);
            };
            // It is JSON, and is escaped once more on the wire.
            let cost = entry.len() + entry.bytes().filter(|byte| matches!(byte, b'"' | b'\\')).count() + 1;
            if page.items.len() == most || !page.offer(entry, cost) {
                page.stop_at(&found, 0);
                return Ok(false);
            }
            // A link's permit is on record already.
            if found.is_regular_file() {
                found.disclose().map(|()| true)
            } else {
                Ok(true)
            }
        };
        let render = &render;
        parallel::in_order(
            walk.by_ref().filter(wanted),
            || {
                move |found| {
                    let entry = found.and_then(|found| Ok((self.look_at(&found)?.map(render), found)));
                    let length = entry
                        .as_ref()
                        .map_or(0, |(entry, _)| entry.as_ref().map_or(0, String::len));
                    (entry, NOTE_WEIGHT + length)
                }
            },
            |entry| {
                entry
                    .and_then(|(entry, found)| add(found, entry))
                    .unwrap_or_else(|failure| {
                        outcome = Err(failure);
                        false
                    })
            },
        );
        outcome.map(|()| page.finish(&mut walk))
    }

    /// `None` for what cannot be served.
    fn look_at(&self, found: &Found) -> Outcome<Option<Note>> {
        let Ok(path) = String::from_utf8(found.key()) else {
            return Ok(None);
        };
        let head = |path, file: ReadPermit| self.note(path, file.size, Decoded::new(file, Charset::default()));
        if !found.is_regular_file() {
            let note = if_it_is_served(self.open(&path))?.and_then(|(path, file)| head(path, file).ok());
            return self.access.control.check().map(|()| note);
        }
        // The folder itself may have given way to a link since the start.
        let inside = |file: ReadPermit| file.path.starts_with(self.folder).then(|| head(path, file)).transpose();
        Ok(found.read(inside)?.flatten())
    }

    /// A note and all its text, less a BOM.
    pub(crate) fn read(&self, asked: &str) -> Outcome<(Note, String)> {
        let (path, file) = self.open(asked)?;
        let size = file.size;
        let most = self.access.limits.reply_bytes;
        let mut bytes = Vec::new();
        if Decoded::new(file, Charset::default())
            .take(most as u64)
            .read_to_end(&mut bytes)
            .at(asked)?
            == most
        {
            let message = format!(
                "'{asked}' is over the limit of {most} bytes for a reply (--max-reply-bytes). Ask the user to split it."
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
        let spelt = normalise(&self.folder.join(asked));
        let path = self.admit(&spelt, asked)?;
        let file = self.access.read(&spelt.to_string_lossy());
        let file = file.map_err(|failure| match failure.reason {
            "outside_roots" => outside(asked),
            "not_found" => Code::Validation.because(
                "not_found",
                format!("'{asked}' was not found. List the notes to see what is there."),
            ),
            _ => failure,
        })?;
        self.admit(&file.path, asked)?;
        Ok((path, file))
    }

    /// The relative form of `path`, if it can be a note's.
    fn admit(&self, path: &Path, asked: &str) -> Outcome<String> {
        let relative = path.strip_prefix(self.folder).map_err(|_| outside(asked))?;
        if !is_markdown(relative) {
            let message = format!("'{asked}' is not a .md or .markdown file. Use a path from the list of notes.");
            return Err(Code::Validation.because("not_markdown", message));
        }
        Ok(Vec::from_iter(relative.iter().map(OsStr::to_string_lossy)).join("/"))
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

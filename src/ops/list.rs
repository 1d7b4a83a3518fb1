//! Lists a folder in pages that fit a reply.

use std::cmp::Reverse;
use std::path::PathBuf;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};

use super::resume::Place;
use crate::base::failure::{Code, Outcome};
use crate::base::limits::{Limits, reply_cost};
use crate::base::spelling::Spelled;
use crate::workspace::{Found, WalkPermit};

/// A complete result that costs less is not worth a look at git's rules.
const MIN_NOTED_COST: usize = 16 << 10;
const MAX_NOTED_FOLDERS: usize = 3;
/// What a note on ignored folders adds to a reply, at most.
const MAX_NOTE_COST: usize = 4096;

/// Where a truncated result continues: at an entry of the walk, and at a line of it. It names only an entry that the
/// agent may list, and a forged one is only ever compared with such entries.
#[derive(Default)]
pub(crate) struct Cursor {
    pub key: Vec<u8>,
    pub(super) place: Place,
}

impl Cursor {
    /// No text, or an empty one, means the start.
    pub(crate) fn parse(text: Option<&str>) -> Outcome<Self> {
        let message =
            "Argument 'cursor' is not the next_cursor of an earlier result. Pass one unchanged, or leave it out.";
        match text {
            None | Some("") => Ok(Self::default()),
            Some(text) => Self::decode(text).ok_or_else(|| Code::Validation.because("bad_cursor", message)),
        }
    }

    fn decode(text: &str) -> Option<Self> {
        let mut parts = text.strip_prefix("c1.")?.splitn(4, '.');
        let line = parts.next()?.parse().ok()?;
        let key = BASE64.decode(parts.next()?).ok()?;
        let place = Place {
            line,
            context_left: parts.next().map_or(Ok(0), str::parse).ok()?,
            bookmark: parts.next().unwrap_or_default().into(),
        };
        Some(Self { key, place })
    }

    pub(crate) fn text(&self) -> String {
        let Place {
            line,
            context_left,
            bookmark,
        } = &self.place;
        let start = format!("c1.{line}.{}", BASE64.encode(&self.key));
        if *context_left == 0 && bookmark.is_empty() {
            return start;
        }
        format!("{start}.{context_left}.{bookmark}")
    }
}

/// The suffix that a file's name must have. `txt`, `.txt`, `*.txt` and `TXT` are the same.
pub(crate) struct Extension(Option<String>);

impl Extension {
    pub(crate) fn parse(text: &str) -> Self {
        let bare = text.trim().trim_start_matches(['*', '.']);
        Self((!bare.is_empty()).then(|| format!(".{}", bare.to_lowercase())))
    }

    pub(super) fn matches(&self, found: &Found) -> bool {
        self.0
            .as_ref()
            .is_none_or(|suffix| found.is_regular_file() && found.name().spelled().to_lowercase().ends_with(suffix))
    }
}

pub(crate) struct Page<T> {
    pub items: Vec<T>,
    pub truncated: bool,
    pub next: Option<Cursor>,
    /// Files and folders that were passed over as binary or unreadable.
    pub skipped: u64,
    /// What the agent could do to get a better result.
    pub note: Option<String>,
    bytes_left: usize,
    /// The cost of the items, by each run of them from one folder.
    folders: Vec<(PathBuf, usize)>,
}

impl<T> Page<T> {
    pub(crate) fn new(limits: &Limits) -> Self {
        Self {
            items: Vec::new(),
            truncated: false,
            next: None,
            skipped: 0,
            note: None,
            bytes_left: limits.reply_room(),
            folders: Vec::new(),
        }
    }

    /// For a tool that takes a cursor, and so need not fill a reply.
    pub(super) fn short(limits: &Limits) -> Self {
        Self {
            bytes_left: limits.page_room(),
            ..Self::new(limits)
        }
    }

    /// Adds the item if its `cost` in reply bytes fits. The first item is always added, so that paging makes progress.
    pub(super) fn offer(&mut self, cost: usize, item: T) -> bool {
        let fits = cost <= self.bytes_left || self.items.is_empty();
        if fits {
            self.bytes_left = self.bytes_left.saturating_sub(cost);
            self.items.push(item);
        }
        fits
    }

    /// The same for an item that comes from `found`.
    pub(super) fn offer_from(&mut self, found: &Found, cost: usize, item: T) -> bool {
        let fits = self.offer(cost, item);
        match self.folders.last_mut() {
            _ if !fits => {}
            Some((folder, sum)) if folder.as_os_str() == found.folder().as_os_str() => *sum += cost,
            _ => self.folders.push((found.folder().into(), cost)),
        }
        fits
    }

    pub(super) fn stop_at(&mut self, found: &Found, line: u64) {
        self.next = Some(Cursor {
            key: found.key(),
            place: Place::at(line),
        });
    }

    pub(super) fn add_note(&mut self, note: &str) {
        self.note = Some(
            self.note
                .take()
                .map_or_else(|| note.into(), |first| format!("{first} {note}")),
        );
    }

    /// Says so if git's rules emptied the page, or would have left out most of it.
    pub(super) fn with_note_on_ignores(mut self, walk: &WalkPermit, limits: &Limits) -> Outcome<Self> {
        if walk.is_start_ignored {
            let note =
                "Git ignores this folder, so only tracked files count. Set respect_gitignore to false for the rest.";
            self.add_note(note);
        }
        let total: usize = self.folders.iter().map(|(_, cost)| cost).sum();
        let has_room = limits.reply_bytes - limits.reply_room() >= MAX_NOTE_COST;
        if !has_room || (!self.truncated && total < MIN_NOTED_COST) {
            return Ok(self);
        }
        let mut ignored = Vec::from_iter(walk.weigh_ignored(&self.folders)?);
        if 2 * ignored.iter().map(|(_, cost)| cost).sum::<usize>() > total {
            ignored.sort_by_key(|(_, cost)| Reverse(*cost));
            let names = ignored.iter().take(MAX_NOTED_FOLDERS);
            self.add_note(&format!(
                "Most of this is from folders that git ignores ({}). Set respect_gitignore to leave them out.",
                Vec::from_iter(names.map(|(folder, _)| format!("{:.80}", folder.spelled()))).join(", ")
            ));
        }
        Ok(self)
    }

    pub(super) fn finish(mut self, walk: &mut WalkPermit) -> Self {
        self.next = self.next.or_else(|| {
            walk.stopped_at.take().map(|key| Cursor {
                key,
                place: Place::default(),
            })
        });
        self.truncated = self.next.is_some() || walk.too_deep;
        self.skipped += walk.skipped.len() as u64;
        self
    }

    /// Adds what `pick` makes of each entry, at the cost that it names, until the page is full.
    /// The walk goes only into the folders that `enters` accepts.
    pub(crate) fn gather(
        &mut self,
        walk: &mut WalkPermit,
        enters: impl Fn(&Found) -> bool,
        pick: impl Fn(&Found) -> Outcome<Option<(usize, T)>>,
    ) -> Outcome<()> {
        while let Some(found) = walk.next().transpose()? {
            if found.is_directory() && !enters(&found) {
                walk.prune(&found);
            }
            if pick(&found)?.is_some_and(|(cost, item)| !self.offer(cost, item)) {
                self.truncated = true;
                break;
            }
        }
        self.truncated |= walk.stopped_at.is_some() || walk.too_deep;
        self.skipped += walk.skipped.len() as u64;
        Ok(())
    }
}

impl Page<String> {
    /// Takes the entry's path, or ends the page at it.
    pub(super) fn offer_path(&mut self, found: &Found) -> bool {
        let path = found.path().spelled().into_owned();
        let fits = self.offer_from(found, reply_cost(&path) + 8, path);
        if !fits {
            self.stop_at(found, 0);
        }
        fits
    }
}

pub(crate) fn paths(
    mut walk: WalkPermit,
    only_files: bool,
    extension: &Extension,
    limits: &Limits,
) -> Outcome<Page<String>> {
    let mut page = Page::short(limits);
    for found in walk.by_ref() {
        let found = found?;
        if (found.is_regular_file() || !only_files) && extension.matches(&found) && !page.offer_path(&found) {
            break;
        }
    }
    page.finish(&mut walk).with_note_on_ignores(&walk, limits)
}

/// One walk's page, by [`Page::gather`].
pub(crate) fn gather<T>(
    walk: &mut WalkPermit,
    limits: &Limits,
    enters: impl Fn(&Found) -> bool,
    pick: impl Fn(&Found) -> Outcome<Option<(usize, T)>>,
) -> Outcome<Page<T>> {
    let mut page = Page::new(limits);
    page.gather(walk, enters, pick).map(|()| page)
}

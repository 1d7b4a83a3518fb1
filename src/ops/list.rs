//! Lists a folder in pages that fit a reply.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};

use crate::base::failure::{Code, Outcome};
use crate::base::limits::{Limits, reply_cost};
use crate::workspace::{Found, WalkPermit};

/// Where a truncated result continues: at an entry of the walk, and at a line of it.
#[derive(Default)]
pub(crate) struct Cursor {
    pub key: Vec<u8>,
    pub line: u64,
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
        let (line, key) = text.strip_prefix("c1.")?.split_once('.')?;
        Some(Self {
            key: BASE64.decode(key).ok()?,
            line: line.parse().ok()?,
        })
    }

    pub(crate) fn text(&self) -> String {
        format!("c1.{}.{}", self.line, BASE64.encode(&self.key))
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
        self.0.as_ref().is_none_or(|suffix| {
            found.is_regular_file() && found.name().to_string_lossy().to_lowercase().ends_with(suffix)
        })
    }
}

pub(crate) struct Page<T> {
    pub items: Vec<T>,
    pub truncated: bool,
    pub next: Option<Cursor>,
    /// Files and folders that were passed over as binary or unreadable.
    pub skipped: u64,
    bytes_left: usize,
}

impl<T> Page<T> {
    pub(crate) fn new(limits: &Limits) -> Self {
        Self {
            items: Vec::new(),
            truncated: false,
            next: None,
            skipped: 0,
            bytes_left: limits.reply_room(),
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

    pub(super) fn stop_at(&mut self, found: &Found, line: u64) {
        self.next = Some(Cursor { key: found.key(), line });
    }

    pub(super) fn finish(mut self, walk: &mut WalkPermit) -> Self {
        self.next = self
            .next
            .or_else(|| walk.stopped_at.take().map(|key| Cursor { key, line: 0 }));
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
        let path = found.path().to_string_lossy().into_owned();
        let fits = self.offer(reply_cost(&path) + 8, path);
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
    let mut page = Page::new(limits);
    for found in walk.by_ref() {
        let found = found?;
        if (found.is_regular_file() || !only_files) && extension.matches(&found) && !page.offer_path(&found) {
            break;
        }
    }
    Ok(page.finish(&mut walk))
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

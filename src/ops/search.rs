//! The three searches: which files match, which lines in a folder, and which lines in a file.

use super::blocks::{Block, Blocks, Context};
use super::list::{Cursor, Extension, Page};
use super::parallel;
use super::scan::{Listener, Query, Scanner};
use crate::base::control::CallControl;
use crate::base::failure::{At, Outcome};
use crate::base::limits::Limits;
use crate::workspace::{Access, Found, ReadPermit, WalkPermit};

/// A search through the files of a walk.
pub(crate) struct Search<'a> {
    pub walk: WalkPermit<'a>,
    pub extension: Extension,
    pub query: Query,
    pub limits: &'a Limits,
    pub control: &'a CallControl,
}

/// What one file adds to a search.
trait Findings: Listener + Send {
    /// Roughly the memory that it holds; 0 if nothing matched.
    fn weight(&self) -> usize;
}

struct AnyMatch(bool);

impl Listener for AnyMatch {
    const NEEDS_LINES: bool = false;

    fn misses(&mut self, _: &[u8], _: bool) -> bool {
        true
    }

    fn line(&mut self, matches: bool, _: &dyn Fn() -> String) -> bool {
        self.0 = matches;
        !matches
    }
}

impl Findings for AnyMatch {
    fn weight(&self) -> usize {
        self.0.into()
    }
}

impl Findings for Blocks {
    fn weight(&self) -> usize {
        self.blocks
            .iter()
            .map(|block| size_of::<Block>() + block.file_path.len() + block.text.len())
            .sum()
    }
}

enum Searched<'a, F> {
    Skipped,
    Nothing,
    Matched(Found<'a>, F),
}

/// A waiting match keeps its folder open, so it weighs enough that few can wait.
const MATCH_WEIGHT: usize = 64 << 10;

impl Search<'_> {
    pub(crate) fn files(self) -> Outcome<Page<String>> {
        self.run(|_| AnyMatch(false), |page, found, _| page.offer_path(found))
    }

    /// At most `most` blocks, beginning at `cursor`.
    pub(crate) fn lines(self, context: Context, most: usize, cursor: &Cursor) -> Outcome<Page<Block>> {
        let room = self.limits.reply_room();
        let listener = |found: &Found| {
            let first_line = if cursor.line > 0 && found.key() == cursor.key {
                cursor.line
            } else {
                0
            };
            Blocks::new(
                found.path().to_string_lossy().into_owned(),
                context,
                first_line,
                most,
                room,
            )
        };
        self.run(listener, |page, found, findings| {
            let mut more_from = findings.more_from;
            for block in findings.blocks {
                let line = block.start_line;
                let cost = block.cost();
                if page.items.len() == most || !page.offer(block, cost) {
                    more_from = Some(line);
                    break;
                }
            }
            more_from.inspect(|&line| page.stop_at(found, line)).is_none()
        })
    }

    fn run<F: Findings, T: Send>(
        mut self,
        listener: impl Fn(&Found) -> F + Sync,
        mut add: impl FnMut(&mut Page<T>, &Found, F) -> bool + Send,
    ) -> Outcome<Page<T>> {
        let query = &self.query;
        let listener = &listener;
        let control = self.control;
        let wanted = |found: &Outcome<Found>| {
            found
                .as_ref()
                .map_or(true, |found| found.is_regular_file() && self.extension.admits(found))
        };
        let worker = || {
            let mut scanner = Scanner::new(query, false, control);
            move |found| {
                let searched = search_one(found, &mut scanner, listener);
                let weight = if let Ok(Searched::Matched(_, findings)) = &searched {
                    MATCH_WEIGHT + findings.weight()
                } else {
                    128
                };
                (searched, weight)
            }
        };
        let mut page = Page::new(self.limits);
        let mut outcome = Ok(());
        parallel::in_order(self.walk.by_ref().filter(wanted), worker, |searched| {
            let going = searched.and_then(|searched| match searched {
                // Even the cursor that names a file tells that it matched.
                Searched::Matched(found, findings) => found.disclose().map(|()| add(&mut page, &found, findings)),
                other => {
                    page.skipped += u64::from(matches!(other, Searched::Skipped));
                    Ok(true)
                }
            });
            going.unwrap_or_else(|failure| {
                outcome = Err(failure);
                false
            })
        });
        outcome.map(|()| page.finish(&mut self.walk))
    }
}

fn search_one<'a, F: Findings>(
    found: Outcome<Found<'a>>,
    scanner: &mut Scanner,
    listener: impl Fn(&Found) -> F,
) -> Outcome<Searched<'a, F>> {
    let found = found?;
    let mut findings = listener(&found);
    Ok(match found.read(|file| scanner.scan(file, &mut findings))? {
        Some(true) if findings.weight() > 0 => Searched::Matched(found, findings),
        Some(true) => Searched::Nothing,
        Some(false) | None => Searched::Skipped,
    })
}

pub(crate) fn in_file(file: ReadPermit, query: &Query, context: Context, access: &Access) -> Outcome<Page<Block>> {
    let limits = access.limits;
    let path = file.path.to_string_lossy().into_owned();
    let mut findings = Blocks::new(path.clone(), context, 0, usize::MAX, limits.reply_room());
    let is_text = Scanner::new(query, true, access.control)
        .scan(file, &mut findings)
        .at(path)?;
    let mut page = Page::new(limits);
    page.items = findings.blocks;
    page.truncated = findings.more_from.is_some();
    page.skipped = u64::from(!is_text);
    Ok(page)
}

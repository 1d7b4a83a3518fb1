//! The three searches: which files match, which lines in a folder, and which lines in a file.

use std::io::Read;

use super::blocks::{Block, Blocks, Context};
use super::list::{Cursor, Extension, Page};
use super::parallel;
use super::resume::{self, Place};
use super::scan::{LineSink, Query, Scanner};
use crate::base::failure::{At, Outcome};
use crate::base::spelling::Spelled;
use crate::workspace::{Access, Found, ReadPermit, WalkPermit};

/// A search through the files of a walk.
pub(crate) struct Search<'a> {
    pub walk: WalkPermit<'a>,
    pub extension: Extension,
    pub query: Query,
    pub access: &'a Access<'a>,
}

/// What one file adds to a search.
trait Findings: LineSink + Send {
    /// Roughly the memory that it holds; 0 if nothing matched.
    fn weight(&self) -> usize;
}

struct AnyMatch(bool);

impl LineSink for AnyMatch {
    const NEEDS_LINES: bool = false;

    fn unmatched_lines(&mut self, _: &[u8], _: bool) -> bool {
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
    /// No match, in a file that does not fit the charset.
    Undecoded,
    Matched(Found<'a>, F),
}

/// A waiting match keeps its folder open, so it is given a weight that lets only a few wait.
const MATCH_WEIGHT: usize = 64 << 10;

impl Search<'_> {
    pub(crate) fn files(self) -> Outcome<Page<String>> {
        self.run(
            &Cursor::default(),
            |_, _| AnyMatch(false),
            |page, found, _| Ok(page.offer_path(found)),
        )
    }

    /// At most `max_blocks` blocks, beginning at `cursor`.
    pub(crate) fn lines(self, context: Context, max_blocks: usize, cursor: &Cursor) -> Outcome<Page<Block>> {
        let limits = self.access.limits;
        let charset = self.query.charset;
        let sink = |found: &Found, from: &Place| {
            Blocks::new(found.path().spelled().into_owned(), context, from, max_blocks, limits)
        };
        self.run(cursor, sink, |page, found, findings| {
            let mut refused = findings.blocks.into_iter().filter_map(|block| {
                let line = block.start_line;
                let fits = page.items.len() < max_blocks && page.offer_from(found, block.cost(), block);
                (!fits).then(|| Place::at(line))
            });
            let Some(mut place) = refused.next().or(findings.more_from) else {
                return Ok(true);
            };
            let from = place_in(found, cursor);
            let bookmark = found.read(|mut file| resume::bookmark(&mut file, charset, &from, place.line))?;
            place.bookmark = bookmark.unwrap_or_default();
            page.next = Some(Cursor {
                key: found.key(),
                place,
            });
            Ok(false)
        })
    }

    fn run<F: Findings, T: Send>(
        mut self,
        cursor: &Cursor,
        sink: impl Fn(&Found, &Place) -> F + Sync,
        mut add: impl FnMut(&mut Page<T>, &Found, F) -> Outcome<bool> + Send,
    ) -> Outcome<Page<T>> {
        let sink = &sink;
        let wanted = |found: &Outcome<Found>| {
            found
                .as_ref()
                .map_or(true, |found| found.is_regular_file() && self.extension.matches(found))
        };
        let for_stored_text = self.query.for_stored_text(|word| self.access.could_overlap_mask(word));
        let worker = || {
            let scanner_for = |query| Scanner::new(query, false, self.access.control);
            let mut scanner = scanner_for(&self.query);
            let mut screen = for_stored_text.as_ref().map(scanner_for);
            move |found| {
                let searched = search_one(found, cursor, screen.as_mut(), &mut scanner, sink);
                let weight = if let Ok(Searched::Matched(_, findings)) = &searched {
                    MATCH_WEIGHT + findings.weight()
                } else {
                    128
                };
                (searched, weight)
            }
        };
        let mut page = Page::short(self.access.limits);
        let mut undecoded = 0;
        let take = |searched: Outcome<Searched<F>>| match searched? {
            // The match is recorded even if it does not fit the page, because the cursor then names the file.
            Searched::Matched(found, findings) => found.disclose().and_then(|()| add(&mut page, &found, findings)),
            other => {
                page.skipped += u64::from(!matches!(other, Searched::Nothing));
                undecoded += u64::from(matches!(other, Searched::Undecoded));
                Ok(true)
            }
        };
        parallel::in_order(self.walk.by_ref().filter(wanted), worker, take)?;
        if undecoded > 0 {
            page.add_note(&format!(
                "{undecoded} of the skipped files are in another charset, and may hold the term. \
                 Search again with 'charset', such as windows-1252."
            ));
        }
        page.finish(&mut self.walk)
            .with_note_on_ignores(&self.walk, self.access.limits)
    }
}

fn place_in(found: &Found, cursor: &Cursor) -> Place {
    if cursor.place.line > 0 && found.key() == cursor.key {
        cursor.place.clone()
    } else {
        Place::default()
    }
}

/// `scanner` gets the masked text of the files that `screen` does not rule out.
fn search_one<'a, F: Findings>(
    found: Outcome<Found<'a>>,
    cursor: &Cursor,
    screen: Option<&mut Scanner>,
    scanner: &mut Scanner,
    sink: impl Fn(&Found, &Place) -> F,
) -> Outcome<Searched<'a, F>> {
    let found = found?;
    let place = place_in(&found, cursor);
    // The screen would read what earlier pages held.
    let screen = screen.filter(|_| place.is_start());
    let mut is_text = true;
    let mut screen_may_have_missed = false;
    let could_match = |stored: &mut dyn Read| {
        let Some(screen) = screen else { return Ok(true) };
        let mut any = AnyMatch(false);
        is_text = screen.scan(stored, &mut any)?;
        screen_may_have_missed = screen.may_have_missed;
        Ok(any.0)
    };
    let search = |mut file| {
        let mut findings = sink(&found, &place);
        Ok(scanner.scan_from(&mut file, &place, &mut findings)?.then_some(findings))
    };
    Ok(match found.read_if(could_match, search)? {
        Some(Some(Some(findings))) if findings.weight() > 0 => Searched::Matched(found, findings),
        Some(Some(Some(_))) if scanner.may_have_missed => Searched::Undecoded,
        Some(Some(Some(_))) => Searched::Nothing,
        Some(None) if screen_may_have_missed => Searched::Undecoded,
        Some(None) if is_text => Searched::Nothing,
        _ => Searched::Skipped,
    })
}

pub(crate) fn in_file(
    mut file: ReadPermit,
    query: &Query,
    context: Context,
    cursor: &Cursor,
    access: &Access,
) -> Outcome<Page<Block>> {
    let path = file.path.spelled().into_owned();
    let mut findings = Blocks::new(path.clone(), context, &cursor.place, usize::MAX, access.limits);
    let is_text = Scanner::new(query, true, access.control)
        .scan_from(&mut file, &cursor.place, &mut findings)
        .at(&path)?;
    let mut page = Page::short(access.limits);
    page.items = findings.blocks;
    page.skipped = u64::from(!is_text);
    if let Some(mut place) = findings.more_from {
        place.bookmark = resume::bookmark(&mut file, query.charset, &cursor.place, place.line).at(&path)?;
        page.truncated = true;
        page.next = Some(Cursor { key: Vec::new(), place });
    }
    Ok(page)
}

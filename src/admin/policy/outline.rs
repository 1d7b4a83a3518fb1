//! Folds a stream of entries into a tree that is short enough to read. It keeps only the lines to print.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::policy::{Kind, Verdict};
use crate::workspace::dry_run::{MASKED, TreeEntry};

/// How many lines with the same marks a folder shows. Further ones are only counted.
const MAX_ALIKE: usize = 12;
const MAX_ALIKE_AT_TOP: usize = 60;

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Mark {
    #[default]
    Inapplicable,
    Always(Verdict),
    Mixed,
}

#[derive(Clone, Default)]
/// One mark for each action on an entry, and the rules or reasons behind those that are not allowed.
pub(crate) struct Rights {
    pub marks: [Mark; 5],
    pub causes: BTreeSet<String>,
}

pub(crate) struct Row {
    pub path: PathBuf,
    pub depth: usize,
    /// `None` if it stands for further entries in the folder at `path`.
    pub kind: Option<Kind>,
    pub rights: Rights,
    /// How many entries are folded into this row, besides the one that it names.
    pub entries: u64,
}

/// An entry whose contents are still coming in.
struct OpenEntry {
    row: Row,
    /// The joined rights of the entry and of all that it holds.
    rights: Rights,
    entries: u64,
    lines: Vec<Row>,
    /// For each set of marks, how many lines had it, and the line for those not shown.
    alike: Vec<(usize, Row)>,
}

pub(crate) struct Outline {
    depth: usize,
    open: Vec<OpenEntry>,
    lines: Vec<Row>,
}

impl Rights {
    fn has_masks(&self) -> bool {
        self.causes.contains(MASKED)
    }

    fn join(&mut self, other: &Self) {
        for (own, &other) in self.marks.iter_mut().zip(&other.marks) {
            *own = match (*own, other) {
                (Mark::Inapplicable, only) | (only, Mark::Inapplicable) => only,
                (own, other) if own == other => own,
                _ => Mark::Mixed,
            };
        }
        self.causes.extend(other.causes.iter().cloned());
    }
}

impl Row {
    pub(crate) fn new(
        TreeEntry {
            path,
            depth,
            kind,
            verdicts,
            listing_error,
        }: TreeEntry,
    ) -> Self {
        let mut rights = Rights::default();
        for (mark, right) in rights.marks.iter_mut().zip(verdicts.into_iter().flatten()) {
            if let Some(right) = right {
                *mark = Mark::Always(right.verdict);
                rights.causes.extend(right.causes);
            }
        }
        rights.causes.extend(listing_error.map(|_| "not_opened".into()));
        Self {
            path,
            depth,
            kind: Some(kind),
            rights,
            entries: 0,
        }
    }
}

impl Outline {
    pub(crate) fn new(depth: usize) -> Self {
        Self {
            depth,
            open: Vec::new(),
            lines: Vec::new(),
        }
    }

    /// Each folder must come just before what it holds.
    pub(crate) fn add(&mut self, row: Row) {
        self.close_down_to(row.depth);
        self.open.push(OpenEntry {
            rights: row.rights.clone(),
            row,
            entries: 0,
            lines: Vec::new(),
            alike: Vec::new(),
        });
    }

    pub(crate) fn finish(mut self) -> Vec<Row> {
        self.close_down_to(0);
        self.lines
    }

    fn close_down_to(&mut self, depth: usize) {
        while let Some(OpenEntry {
            row,
            rights,
            entries,
            lines,
            alike,
        }) = self.open.pop_if(|open| open.row.depth >= depth)
        {
            let varies = rights.marks.contains(&Mark::Mixed) || (rights.has_masks() && entries > 0);
            let is_unfolded = row.depth < self.depth && (row.depth == 0 || varies);
            let mut parent = self.open.last_mut();
            if let Some(parent) = &mut parent {
                parent.rights.join(&rights);
                parent.entries += 1 + entries;
            }
            match parent {
                _ if row.depth > self.depth => {}
                Some(parent) if !is_unfolded => parent.add_line(Row { rights, entries, ..row }),
                None if !is_unfolded => self.lines.push(Row { rights, entries, ..row }),
                parent => {
                    let more = alike.into_iter().map(|(_, more)| more).filter(|more| more.entries > 0);
                    parent
                        .map_or(&mut self.lines, |parent| &mut parent.lines)
                        .extend([row].into_iter().chain(lines).chain(more));
                }
            }
        }
    }
}

impl OpenEntry {
    fn add_line(&mut self, line: Row) {
        let max = if self.row.depth == 0 {
            MAX_ALIKE_AT_TOP
        } else {
            MAX_ALIKE
        };
        match self.alike.iter_mut().find(|(_, more)| {
            more.rights.marks == line.rights.marks && more.rights.has_masks() == line.rights.has_masks()
        }) {
            Some((shown, more)) if *shown == max => {
                more.rights.join(&line.rights);
                more.entries += 1 + line.entries;
                return;
            }
            Some((shown, _)) => *shown += 1,
            None => {
                let rights = Rights {
                    marks: line.rights.marks,
                    causes: line.rights.causes.get(MASKED).cloned().into_iter().collect(),
                };
                self.alike.push((
                    1,
                    Row {
                        path: self.row.path.clone(),
                        depth: line.depth,
                        kind: None,
                        rights,
                        entries: 0,
                    },
                ));
            }
        }
        self.lines.push(line);
    }
}

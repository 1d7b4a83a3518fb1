//! Folds a stream of entries into a tree that is short enough to read. It keeps only the lines to print.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::policy::{Kind, Verdict};
use crate::workspace::preview::Sighting;

/// In one folder, lines with the same marks beyond these are counted instead.
const MAX_ALIKE: usize = 12;
const MAX_ALIKE_AT_TOP: usize = 60;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Mark {
    #[default]
    Inapplicable,
    Always(Verdict),
    Mixed,
}

#[derive(Clone, Default)]
pub(super) struct Rights {
    pub marks: [Mark; 5],
    pub causes: BTreeSet<String>,
}

pub(super) struct Row {
    pub path: PathBuf,
    pub depth: usize,
    /// `None` if it stands for further entries in the folder at `path`.
    pub kind: Option<Kind>,
    pub rights: Rights,
    /// The entries that it stands for, besides any that it names.
    pub entries: u64,
}

/// An entry whose contents are still coming in.
struct Open {
    row: Row,
    /// Of the entry and all in it.
    rights: Rights,
    entries: u64,
    lines: Vec<Row>,
    /// For each set of marks, how many lines had it, and the line for those not shown.
    alike: Vec<(usize, Row)>,
}

pub(super) struct Outline {
    depth: usize,
    open: Vec<Open>,
    lines: Vec<Row>,
}

impl Rights {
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
    pub(super) fn new(
        Sighting {
            path,
            depth,
            kind,
            rights: found,
            unopened,
        }: Sighting,
    ) -> Self {
        let mut rights = Rights::default();
        for (mark, right) in rights.marks.iter_mut().zip(found.into_iter().flatten()) {
            *mark = right
                .as_ref()
                .map_or(Mark::Inapplicable, |right| Mark::Always(right.verdict));
            rights.causes.extend(right.into_iter().flat_map(|right| right.causes));
        }
        rights.causes.extend(unopened.map(|_| "not_opened".into()));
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
    pub(super) fn new(depth: usize) -> Self {
        Self {
            depth,
            open: Vec::new(),
            lines: Vec::new(),
        }
    }

    /// Each folder must come just before what it holds.
    pub(super) fn add(&mut self, row: Row) {
        self.close_down_to(row.depth);
        self.open.push(Open {
            rights: row.rights.clone(),
            row,
            entries: 0,
            lines: Vec::new(),
            alike: Vec::new(),
        });
    }

    pub(super) fn finish(mut self) -> Vec<Row> {
        self.close_down_to(0);
        self.lines
    }

    fn close_down_to(&mut self, depth: usize) {
        while let Some(Open {
            row,
            rights,
            entries,
            lines,
            alike,
        }) = self.open.pop_if(|open| open.row.depth >= depth)
        {
            let is_unfolded = row.depth < self.depth && (row.depth == 0 || rights.marks.contains(&Mark::Mixed));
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

impl Open {
    fn add_line(&mut self, line: Row) {
        let most = if self.row.depth == 0 {
            MAX_ALIKE_AT_TOP
        } else {
            MAX_ALIKE
        };
        match self
            .alike
            .iter_mut()
            .find(|(_, more)| more.rights.marks == line.rights.marks)
        {
            Some((shown, more)) if *shown == most => {
                more.rights.join(&line.rights);
                more.entries += 1 + line.entries;
                return;
            }
            Some((shown, _)) => *shown += 1,
            None => {
                let rights = Rights {
                    marks: line.rights.marks,
                    causes: BTreeSet::new(),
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

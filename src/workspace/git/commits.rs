//! Reads commits as git does, and finds where two of them have branched.

use std::collections::{BinaryHeap, HashMap};
use std::io;

use super::id::Id;
use super::object::Kind;
use super::objects::Objects;

const FROM_ONE: u8 = 1;
const FROM_OTHER: u8 = 2;
/// It is an ancestor of a common ancestor.
const STALE: u8 = 4;

pub(super) struct Commit {
    pub tree: Id,
    pub parents: Vec<Id>,
    /// In seconds. It only orders a search.
    time: u64,
}

impl Commit {
    /// `None` if it is missing or damaged.
    pub(super) fn read(objects: &mut Objects, id: Id) -> io::Result<Option<Self>> {
        Ok(objects.read(&id, Kind::Commit)?.and_then(|bytes| Self::parse(&bytes)))
    }

    /// Only the lines right after the tree's name parents.
    fn parse(bytes: &[u8]) -> Option<Self> {
        let mut lines = bytes.split(|byte| *byte == b'\n').peekable();
        let tree = Id::from_hex(lines.next()?.strip_prefix(b"tree ")?)?;
        let mut parents = Vec::new();
        while let Some(line) = lines.next_if(|line| line.starts_with(b"parent ")) {
            parents.push(Id::from_hex(line.strip_prefix(b"parent ")?)?);
        }
        let seconds = |line: &[u8]| {
            str::from_utf8(line.rsplit(|byte| *byte == b' ').nth(1)?)
                .ok()?
                .parse()
                .ok()
        };
        let time = lines.find(|line| line.starts_with(b"committer ")).and_then(seconds);
        Some(Self {
            tree,
            parents,
            time: time.unwrap_or(0),
        })
    }
}

/// The common ancestors of which none is an ancestor of another.
pub(super) fn merge_bases(objects: &mut Objects, one: Id, other: Id) -> io::Result<Vec<Id>> {
    let found = common_ancestors(objects, one, other)?;
    let mut bases = Vec::new();
    for &base in &found {
        let mut is_older = false;
        for &later in found.iter().filter(|later| **later != base) {
            is_older = is_older || common_ancestors(objects, base, later)?.contains(&base);
        }
        bases.extend((!is_older).then_some(base));
    }
    Ok(bases)
}

/// Every merge base, and maybe some of their ancestors. It goes back from the latest commits, and stops once all that
/// are left lie behind a common one.
fn common_ancestors(objects: &mut Objects, one: Id, other: Id) -> io::Result<Vec<Id>> {
    let mut marks = HashMap::<Id, u8>::new();
    let mut queue = BinaryHeap::new();
    let mut reached = vec![(one, FROM_ONE), (other, FROM_OTHER)];
    let mut found = Vec::new();
    loop {
        for (id, new) in reached.drain(..) {
            let known = marks.entry(id).or_default();
            if *known & new != new {
                *known |= new;
                queue.extend(Commit::read(objects, id)?.map(|commit| (commit.time, id, commit.parents)));
            }
        }
        let marks_of = |id: &Id| marks.get(id).copied().unwrap_or(0);
        let has_fresh = queue.iter().any(|(_, id, _)| marks_of(id) & STALE == 0);
        let Some((_, id, parents)) = queue.pop().filter(|_| has_fresh) else {
            found.retain(|id| marks_of(id) & STALE == 0);
            return Ok(found);
        };
        let mut passed_on = marks_of(&id);
        if passed_on == FROM_ONE | FROM_OTHER {
            found.extend((!found.contains(&id)).then_some(id));
            passed_on |= STALE;
        }
        reached.extend(parents.into_iter().map(|parent| (parent, passed_on)));
    }
}

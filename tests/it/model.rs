//! Random sequences of calls, held to a model of a file tree that fits on a page.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use crate::harness::tree::{Node, Tree};
use crate::harness::{Call, Fixture, Server, call, sha256};

#[derive(Clone, Debug)]
enum Op {
    Create(String, String),
    Write(String, String),
    Append(String, String),
    Replace(String, String, String),
    Delete(String),
    CreateDir(String),
    DeleteDir(String),
    Transfer(Transfer),
    Read(String),
    ReadLines(String, usize, usize),
    Digest(String),
    Exists(String),
    List(String),
    Find(String, String),
}

#[derive(Clone, Debug)]
struct Transfer {
    from: String,
    to: String,
    folder: bool,
    moving: bool,
    overwrite: bool,
}

/// Few names and few letters, so that calls keep running into each other's work.
fn op() -> impl Strategy<Value = Op> {
    let (path, text, term) = ("[ab](/[ab]){0,2}", "[xyé\n]{1,8}", "[xyé]{1,2}");
    let few = || 0..3_usize;
    let transfer = (path, path, any::<[bool; 3]>()).prop_map(|(from, to, [folder, moving, overwrite])| Transfer {
        from,
        to,
        folder,
        moving,
        overwrite,
    });
    prop_oneof![
        2 => (path, text).prop_map(|(path, text)| Op::Create(path, text)),
        2 => (path, text).prop_map(|(path, text)| Op::Write(path, text)),
        2 => (path, text).prop_map(|(path, text)| Op::Append(path, text)),
        2 => (path, "[xyé\n]{1,2}", text).prop_map(|(path, old, new)| Op::Replace(path, old, new)),
        2 => path.prop_map(Op::Delete),
        1 => path.prop_map(Op::CreateDir),
        2 => path.prop_map(Op::DeleteDir),
        10 => transfer.prop_map(Op::Transfer),
        1 => path.prop_map(Op::Read),
        2 => (path, few(), few()).prop_map(|(path, skip, max)| Op::ReadLines(path, skip, max)),
        1 => path.prop_map(Op::Digest),
        1 => path.prop_map(Op::Exists),
        1 => path.prop_map(Op::List),
        2 => (path, term).prop_map(|(path, term)| Op::Find(path, term)),
    ]
}

impl Op {
    fn call(&self) -> Call {
        match self {
            Self::Create(path, text) => call::create(path).with("content", text.as_str()),
            Self::Write(path, text) => call::write(path, text),
            Self::Append(path, text) => call::append(path, text),
            Self::Replace(path, old, new) => call::replace(path, old, new),
            Self::Delete(path) => call::delete(path),
            Self::CreateDir(path) => call::create_dir(path),
            Self::DeleteDir(path) => call::delete_dir(path),
            Self::Transfer(transfer) => {
                let tool = match (transfer.folder, transfer.moving) {
                    (false, false) => call::copy_file,
                    (false, true) => call::move_file,
                    (true, false) => call::copy_dir,
                    (true, true) => call::move_dir,
                };
                tool(&transfer.from, &transfer.to).with("overwrite", transfer.overwrite)
            }
            Self::Read(path) => call::read(path),
            Self::ReadLines(path, skip, max) => call::read_lines(path, *skip as u64, *max as u64),
            Self::Digest(path) => call::digest(path),
            Self::Exists(path) => call::exists(path),
            Self::List(path) => call::list(path),
            Self::Find(path, term) => call::find(path, term),
        }
    }
}

/// Each path's text, or `None` for a folder. A method that returns `None` refuses the call.
#[derive(Clone, Default)]
struct Model(BTreeMap<String, Option<String>>);

fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

fn is_within(path: &str, top: &str) -> bool {
    path == top || path.starts_with(&format!("{top}/"))
}

impl Model {
    fn text(&self, path: &str) -> Option<String> {
        self.0.get(path)?.clone()
    }

    fn below(&self, folder: &str) -> Option<impl Iterator<Item = (&String, &Option<String>)>> {
        require(self.0.get(folder)?.is_none())?;
        Some(
            self.0
                .iter()
                .filter(move |(path, _)| *path != folder && is_within(path, folder)),
        )
    }

    /// Sets an entry and makes its parents, unless one of them is of the other kind.
    fn put(&mut self, path: &str, entry: Option<String>) -> Option<()> {
        if let Some((parent, _)) = path.rsplit_once('/') {
            self.put(parent, None)?;
        }
        let is_file = entry.is_some();
        require(
            self.0
                .insert(path.to_owned(), entry)
                .is_none_or(|old| old.is_some() == is_file),
        )
    }

    fn transfer(
        &mut self,
        Transfer {
            from,
            to,
            folder,
            moving,
            overwrite,
        }: &Transfer,
    ) -> Option<()> {
        require(self.0.get(from)?.is_none() == *folder)?;
        require(!is_within(from, to) && !is_within(to, from))?;
        require(*overwrite || !self.0.contains_key(to))?;
        self.0.retain(|path, _| path == to || !is_within(path, to));
        for (path, entry) in self.0.clone().into_iter().filter(|(path, _)| is_within(path, from)) {
            self.put(&path.replacen(from, to, 1), entry)?;
        }
        self.0.retain(|path, _| !(*moving && is_within(path, from)));
        Some(())
    }

    /// Applies `op`, and gives the fields that its reply must have.
    fn apply(&mut self, op: &Op, fx: &Fixture) -> Option<Value> {
        let done = |()| json!({});
        match op {
            Op::Create(path, _) if self.0.contains_key(path) => None,
            Op::Create(path, text) | Op::Write(path, text) => self.put(path, Some(text.clone())).map(done),
            Op::Append(path, text) => self
                .put(path, Some(self.text(path).unwrap_or_default() + text))
                .map(done),
            Op::Replace(path, old, new) => {
                let text = self.text(path)?;
                self.put(path, Some(text.replace(old, new)))?;
                Some(json!({"count": text.matches(old).count()}))
            }
            Op::Delete(path) => require(self.0.remove(path)?.is_some()).map(done),
            Op::CreateDir(path) => self.put(path, None).map(done),
            Op::DeleteDir(path) => {
                require(self.below(path)?.count() == 0)?;
                self.0.remove(path).map(drop).map(done)
            }
            Op::Transfer(transfer) => self.transfer(transfer).map(done),
            Op::Read(path) => Some(json!({"content": self.text(path)?})),
            Op::ReadLines(path, skip, max) => {
                let text = self.text(path)?;
                let max = if *max == 0 { usize::MAX } else { *max };
                let lines: Vec<_> = text.lines().skip(*skip).take(max).collect();
                Some(json!({"lines_count": lines.len(), "content": lines.join("\n")}))
            }
            Op::Digest(path) => Some(match self.0.get(path)? {
                Some(text) => json!({"size": text.len(), "sha256_digest": sha256(text)}),
                None => json!({"is_directory": true, "sha256_digest": ""}),
            }),
            Op::Exists(path) => Some(json!({"exists": self.0.contains_key(path)})),
            Op::List(path) => {
                let paths: Vec<_> = self.below(path)?.map(|(path, _)| fx.abs(path)).collect();
                Some(json!({"paths": paths}))
            }
            Op::Find(path, term) => {
                let hits = self
                    .below(path)?
                    .filter(|(_, text)| text.as_ref().is_some_and(|text| text.contains(term)));
                Some(json!({"paths": hits.map(|(path, _)| fx.abs(path)).collect::<Vec<_>>()}))
            }
        }
    }

    fn tree(&self) -> Tree {
        let node = |entry: &Option<String>| entry.as_ref().map_or(Node::Dir, Node::file);
        self.0.iter().map(|(path, entry)| (path.clone(), node(entry))).collect()
    }
}

fn run_sequence(fx: &Fixture, server: &mut Server, ops: &[Op]) -> Result<(), TestCaseError> {
    for entry in fs::read_dir(&fx.root).unwrap() {
        let path = entry.unwrap().path();
        fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).unwrap();
    }
    let mut model = Model::default();
    for op in ops {
        // A refused call must change nothing, however far the model got with it.
        let mut next = model.clone();
        match (next.apply(op, fx), server.call(&op.call()).outcome) {
            (Some(expected), Ok(info)) => {
                for (field, value) in expected.as_object().unwrap() {
                    prop_assert_eq!(&info[field], value, "{:?}", op);
                }
                model = next;
            }
            (None, Err(_)) => {}
            (expected, got) => prop_assert!(false, "{op:?}: expected {expected:?}, got {got:?}"),
        }
        prop_assert_eq!(fx.tree(), model.tree(), "after {:?}", op);
    }
    Ok(())
}

#[test]
fn random_sequences_of_calls_agree_with_the_model() {
    let fx = Fixture::new();
    let server = RefCell::new(Server::start(&fx));
    let mut runner = TestRunner::new(Config {
        cases: 96,
        rng_seed: RngSeed::Fixed(0x5eed),
        failure_persistence: None,
        ..Config::default()
    });
    let outcome = runner.run(&vec(op(), 1..50), |ops| {
        run_sequence(&fx, &mut server.borrow_mut(), &ops)
    });
    if let Err(failure) = outcome {
        panic!("{failure}");
    }
}

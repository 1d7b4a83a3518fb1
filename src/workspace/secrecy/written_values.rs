//! Remembers which files a command wrote secret values into, so that later reads of them are masked.
//!
//! No rule would find such a value, it may be too short to mask in every file, and its env file may change. So each
//! file's values are kept with its path, in `written-values.json` in the state folder. A path stays after its file has
//! gone, because an undo or git can bring that back.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use crate::base::any_path::AnyPath;
use crate::base::failure::{At, Code, Error, Failure, Outcome};
use crate::secrets::{KnownValues, Origin};
use crate::trusted::host;

const FILE: &str = "written-values.json";
const LOCK_FILE: &str = "written-values.lock";
const VERSION: u32 = 1;
const MAX_FILES: usize = 10_000;
const MAX_BYTES: usize = 16 << 20;
/// A server looks at the store at most this often. Whoever adds to it waits as long before the files are committed, so
/// no server can read one of them without its values.
const REREAD_AFTER: Duration = Duration::from_millis(50);

type Values = BTreeSet<Vec<u8>>;
type ValuesByPath = BTreeMap<PathBuf, Values>;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    files: Vec<StoredFile>,
}

#[derive(Serialize, Deserialize)]
struct StoredFile {
    path: AnyPath,
    /// In hex.
    values: Vec<String>,
}

/// The default one has no state folder, and holds nothing.
#[derive(Default)]
pub(in crate::trusted) struct WrittenValues {
    state: Option<PathBuf>,
    roots: Vec<PathBuf>,
    latest: RwLock<Snapshot>,
}

/// What the store held for these roots.
#[derive(Default)]
struct Snapshot {
    taken: Option<Instant>,
    /// The store's size and time of change.
    stamp: Option<(u64, std::time::SystemTime)>,
    files: BTreeMap<PathBuf, Searchable>,
    all: Searchable,
}

/// Values whose search is built when it is first needed.
#[derive(Default)]
struct Searchable {
    values: Values,
    search: OnceLock<Arc<KnownValues>>,
}

impl Searchable {
    fn new(values: Values) -> Self {
        Self {
            values,
            search: OnceLock::new(),
        }
    }

    fn search(&self) -> Arc<KnownValues> {
        let build = || Arc::new(KnownValues::all(self.values.iter().cloned()));
        Arc::clone(self.search.get_or_init(build))
    }
}

impl WrittenValues {
    pub(crate) fn new(state: &Path, roots: Vec<PathBuf>) -> Self {
        Self {
            state: Some(state.into()),
            roots,
            latest: RwLock::default(),
        }
    }

    /// A server that started without the store would show the values that it holds.
    pub(crate) fn require_readable(&self) -> Result<(), Error> {
        let Some(state) = &self.state else { return Ok(()) };
        let refreshed = self.refresh(state, &mut self.latest.write());
        refreshed.map_err(|error| Error::new(format!("cannot read {}: {error}", state.join(FILE).display())))
    }

    /// A command can print any file, so its output is masked by the values of all, but for short words.
    pub(crate) fn for_origin(&self, origin: &Origin) -> Option<Arc<KnownValues>> {
        match origin {
            Origin::File(path) => self.with_snapshot(|snapshot| snapshot.files.get(path).map(Searchable::search)),
            Origin::CommandOutput => {
                self.with_snapshot(|snapshot| (!snapshot.files.is_empty()).then(|| snapshot.all.search()))
            }
            // This must take no lock: diagnostics are masked as messages, and one is written while the lock is held.
            Origin::Message => None,
        }
    }

    pub(crate) fn paths(&self) -> Vec<PathBuf> {
        self.with_snapshot(|snapshot| snapshot.files.keys().cloned().collect())
    }

    /// To be called before the file or folder `from` is copied or moved to `to`.
    pub(crate) fn follow(&self, from: &Path, to: &Path) -> Outcome<()> {
        let copy = |(path, file): (&PathBuf, &Searchable)| {
            let within = path.strip_prefix(from).ok()?;
            Some((to.iter().chain(within).collect(), file.values.clone()))
        };
        self.add(self.with_snapshot(|snapshot| snapshot.files.iter().filter_map(copy).collect()))
    }

    /// To be called before the files are committed.
    pub(crate) fn add(&self, files: Vec<(PathBuf, Values)>) -> Outcome<()> {
        let Some(state) = self.state.as_deref().filter(|_| !files.is_empty()) else {
            return Ok(());
        };
        update(state, files).at(format_args!("{FILE} in the state folder"))?;
        std::thread::sleep(REREAD_AFTER);
        Ok(())
    }

    fn with_snapshot<T>(&self, use_it: impl FnOnce(&Snapshot) -> T) -> T {
        let is_recent = |snapshot: &Snapshot| snapshot.taken.is_some_and(|taken| taken.elapsed() < REREAD_AFTER);
        let latest = self.latest.read();
        let Some(state) = self.state.as_deref().filter(|_| !is_recent(&latest)) else {
            return use_it(&latest);
        };
        drop(latest);
        let mut latest = self.latest.write();
        if !is_recent(&latest) {
            let now = Instant::now();
            match self.refresh(state, &mut latest) {
                Ok(()) => latest.taken = Some(now),
                // What was read before stays in force. A damaged store is read again only once it has changed.
                Err(error) => tracing::error!("cannot read {FILE} in the state folder, so values may show: {error}"),
            }
        }
        use_it(&latest)
    }

    fn refresh(&self, state: &Path, snapshot: &mut Snapshot) -> io::Result<()> {
        let stamp = match host::open(&state.join(FILE)).and_then(|file| file.metadata()) {
            Ok(metadata) => Some((metadata.len(), metadata.modified()?)),
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        if stamp == snapshot.stamp {
            return Ok(());
        }
        let read = read(state);
        if read
            .as_ref()
            .err()
            .is_none_or(|error| error.kind() == ErrorKind::InvalidData)
        {
            snapshot.stamp = stamp;
        }
        let mut files = read?;
        files.retain(|path, _| self.roots.iter().any(|root| path.starts_with(root)));
        snapshot.all = Searchable::new(
            files
                .values()
                .flatten()
                .filter(|value| !is_short_word(value))
                .cloned()
                .collect(),
        );
        snapshot.files = files
            .into_iter()
            .map(|(path, values)| (path, Searchable::new(values)))
            .collect();
        Ok(())
    }
}

/// Such as `main` or `postgres`, which output is full of. It is masked only where the command's line names its file.
fn is_short_word(value: &[u8]) -> bool {
    value.len() <= 8 && value.iter().all(u8::is_ascii_alphabetic)
}

fn read(state: &Path) -> io::Result<ValuesByPath> {
    let bytes = match host::read(&state.join(FILE)) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(ValuesByPath::new()),
        read => read?,
    };
    // The parser's own message might quote a value.
    let damaged = || {
        let message = "it is damaged, or is of a later version. The operator must restore or remove it";
        io::Error::new(ErrorKind::InvalidData, message)
    };
    let stored = serde_json::from_slice::<Stored>(&bytes).ok();
    let stored = stored.filter(|stored| stored.version == VERSION).ok_or_else(damaged)?;
    let decode = |file: StoredFile| {
        let values = file.values.iter().map(hex::decode).collect::<Result<_, _>>();
        Ok((file.path.0, values.map_err(|_| damaged())?))
    };
    stored.files.into_iter().map(decode).collect()
}

fn update(state: &Path, added: Vec<(PathBuf, Values)>) -> io::Result<()> {
    let folder = host::private_folder(state)?;
    let lock = host::open_lock_file(&folder, LOCK_FILE)?;
    lock.lock()?;
    let mut files = read(state)?;
    let new_paths: BTreeSet<PathBuf> = added.iter().map(|(path, _)| path.clone()).collect();
    let mut has_grown = false;
    for (path, values) in added {
        let kept = files.entry(path).or_default();
        has_grown |= !values.is_subset(kept);
        kept.extend(values);
    }
    if !has_grown {
        return Ok(());
    }
    let mut bytes = encode(&files)?;
    let is_full = |files: &ValuesByPath, bytes: &[u8]| files.len() > MAX_FILES || bytes.len() > MAX_BYTES;
    if is_full(&files, &bytes) {
        files.retain(|path, _| new_paths.contains(path) || host::exists(path));
        bytes = encode(&files)?;
    }
    if is_full(&files, &bytes) {
        return Err(full().into());
    }
    host::replace(&folder, FILE, &bytes)
}

fn encode(files: &ValuesByPath) -> io::Result<Vec<u8>> {
    let encode = |(path, values): (&PathBuf, &Values)| StoredFile {
        path: AnyPath(path.clone()),
        values: values.iter().map(hex::encode).collect(),
    };
    let stored = Stored {
        version: VERSION,
        files: files.iter().map(encode).collect(),
    };
    Ok(serde_json::to_vec(&stored)?)
}

fn full() -> Failure {
    let message = format!(
        "More than {MAX_FILES} files, or {MAX_BYTES} bytes of values, would have to be masked because they hold values \
         of protected files. Delete such files that are no longer needed, or have the command write fewer."
    );
    Code::LimitExceeded.because("too_many_written_values", message)
}

//! Finds the roots' secret env and credential files, and keeps their values known.
//!
//! The top of the roots is searched at the start, and a call waits for that. The rest is searched by a thread that
//! pauses most of the time. Folders are watched as far as the allowance goes, so that a change there counts for the very
//! next call. For the others, and for disks that report no changes, the thread starts again while calls keep coming.
//!
//! Nothing here may log: the log is masked with these values.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;

use super::Secrecy;
use super::examples::{examples_in, read_to_judge};
use super::known_values::Share;
use super::scan_state::{Top, ValueScan};
use super::stamp::Stamp;
use super::sweep::{FOLDER_COST, Sweep};
use crate::base::digest::sha256;
use crate::base::failure::{if_it_opens, is_exhaustion};
use crate::platform::{EntryWatch, Interest, WatchEvent};
use crate::secrets::{guarded, is_guessable};
use crate::workspace::Workspace;
use crate::workspace::handle::{EntryHandle, Folder};
use crate::workspace::opener::Opener;
use crate::workspace::roots::Root;

/// What a call waits for at most. A folder counts as [`FOLDER_COST`] names.
const MAX_AWAITED_NAMES: usize = 20_000;
const MAX_AWAITED_TIME: Duration = Duration::from_secs(1);
/// The thread pauses after this many names.
const NAMES_BETWEEN_PAUSES: usize = 2000;
/// How many times longer than its work the thread pauses, at first and in a search that has lasted [`LONG_SEARCH`].
const PAUSE_FACTORS: [u32; 2] = [40, 4];
const LONG_SEARCH: Duration = Duration::from_secs(10);
/// How many times longer than a search took the next one is put off.
const REST_FACTOR: u32 = 40;
const MIN_REST: Duration = Duration::from_secs(2);

impl Workspace {
    /// From here on, the values of the roots' secret files are masked.
    pub(crate) fn start_value_scan(&self) {
        self.secrecy.scan.get_or_init(|| ValueScan {
            roots: Arc::clone(&self.roots),
            boundary: Arc::clone(&self.boundary),
            top: Mutex::default(),
            busy_since: Mutex::default(),
            watch: Mutex::default(),
            next_search: Mutex::new(Some(Instant::now() + MIN_REST)),
        });
        let secrecy = Arc::clone(&self.secrecy);
        // Without the thread, the first call does this.
        spawn(move || secrecy.refresh());
    }
}

fn spawn(work: impl FnOnce() + Send + 'static) -> bool {
    std::thread::Builder::new().name("values".into()).spawn(work).is_ok()
}

impl Secrecy {
    /// Takes in what people have changed. Each call begins with this, which is one system call if nothing has.
    pub(crate) fn refresh(self: &Arc<Self>) {
        let Some(scan) = self.scan.get() else { return };
        // A network disk that hangs in one folder must not stop every call.
        let since = scan.busy_since.lock().unwrap_or_else(Instant::now);
        let Some(mut top) = scan.top.try_lock_until(since + 2 * MAX_AWAITED_TIME) else {
            return;
        };
        let is_complete = scan.catch_up(self, &mut top).unwrap_or_else(|_| {
            top.identities.clear();
            true
        });
        *scan.busy_since.lock() = None;
        drop(top);
        let mut next_search = scan.next_search.lock();
        if next_search.is_some_and(|due| !is_complete || due <= Instant::now()) {
            let secrecy = Arc::downgrade(self);
            let sweep = Sweep::new(scan.tops());
            if spawn(move || search_slowly(&secrecy, sweep)) {
                *next_search = None;
            }
        }
    }

    /// Adds the values of the file at `handle`, if it is secret and no agent wrote it. With values of its own choosing, an
    /// agent could probe a masked secret a character at a time.
    fn learn_from(&self, handle: &EntryHandle, share: Share) -> io::Result<()> {
        let now = SystemTime::now();
        let path = &handle.path;
        let Some(metadata) = handle.metadata()? else {
            return Ok(());
        };
        if !metadata.is_file() || metadata.len() > guarded::MAX_JUDGED_BYTES {
            return Ok(());
        }
        let examples = examples_in(&handle.folder, path, Some(&metadata))?;
        let mut stamps = vec![Stamp::of(&metadata)];
        stamps.extend(examples.iter().map(|example| example.stamp));
        let key = self.verdicts.key(("values", path, &stamps));
        if self.verdicts.get(key).is_some() {
            return Ok(());
        }
        let bytes = read_to_judge(handle.open_file()?.0)?.unwrap_or_default();
        // While the histories cannot be read, no agent can write such a file either.
        let histories = if_it_opens(self.authors.load())?.unwrap_or_default();
        let history = histories.get(path);
        if !history.is_some_and(|history| history.is_by_an_agent(&self.version_digest(&sha256(&bytes)))) {
            let mut values = guarded::secret_values(&self.secrets.detector, path, &bytes, &self.trusted(&examples)?);
            values.retain(|value| !is_guessable(value));
            self.values.add(values, share);
        }
        if stamps.iter().all(|stamp| stamp.is_settled_at(now)) {
            self.verdicts.insert(key, true);
        }
        Ok(())
    }
}

impl ValueScan {
    fn tops(&self) -> impl Iterator<Item = PathBuf> {
        self.roots.all_outermost().map(|root| root.path.clone())
    }

    /// Returns false if it left something for the thread.
    fn catch_up(&self, secrecy: &Secrecy, top: &mut Top) -> io::Result<bool> {
        let events = self.watch.lock().as_mut().map(EntryWatch::take_events);
        let is_current = self.roots.iter().map(Root::identity).eq(top.identities.iter().copied())
            && top.expires.is_none_or(|expires| Instant::now() < expires);
        let events = events.unwrap_or_default();
        if is_current && events.is_empty() {
            return Ok(true);
        }
        let started = Instant::now();
        *self.busy_since.lock() = Some(started);
        let mut folders = BTreeSet::new();
        let mut files = BTreeSet::new();
        let mut needs_top = !is_current;
        for event in events {
            match event {
                WatchEvent::File(path) => files.extend(guarded::has_guarded_name(&path).then_some(path)),
                WatchEvent::Folder(path) => drop(folders.insert(path)),
                WatchEvent::Lost => needs_top = true,
                WatchEvent::Opened(_) | WatchEvent::Read(_) => {}
            }
        }
        let mut is_first = false;
        if needs_top {
            is_first = top.identities.is_empty();
            top.identities = self.roots.iter().map(Root::identity).collect();
            folders = self.tops().collect();
            let mut watch = self.watch.lock();
            *watch = watch.take().or_else(|| EntryWatch::new(Interest::Writes));
        }
        let mut opener = Opener::within(&self.roots);
        for path in files.iter().filter(|path| !self.boundary.hides(path)) {
            let learned = opener.entry_handle(path);
            if_it_opens(learned.and_then(|handle| secrecy.learn_from(&handle, Share::Whole)))?;
        }
        let searched = self.search(secrecy, &mut Sweep::new(folders), Share::Whole);
        secrecy.values.publish();
        if self.watch.lock().is_none() {
            top.expires = Some(Instant::now() + started.elapsed() * REST_FACTOR / 2);
            return searched.map(|is_complete| is_complete || !is_first);
        }
        top.expires = None;
        searched
    }

    /// Goes on with `sweep` for as long as a call may wait, or until the thread must pause. Returns whether it is done.
    fn search(&self, secrecy: &Secrecy, sweep: &mut Sweep, share: Share) -> io::Result<bool> {
        let is_awaited = share == Share::Whole;
        let started = Instant::now();
        let mut opener = Opener::within(&self.roots);
        let mut names_left = if is_awaited {
            MAX_AWAITED_NAMES
        } else {
            NAMES_BETWEEN_PAUSES
        };
        while names_left > 0 && started.elapsed() < MAX_AWAITED_TIME {
            let Some(folder) = sweep.next_folder(&mut opener, &self.boundary)? else {
                return Ok(true);
            };
            if guarded::is_among_dependencies(&folder.path) {
                continue;
            }
            // A full watch is still told of the folders that a call waits for, since those may have moved.
            let mut watch = self.watch.lock();
            if let Some(watch) = watch.as_mut().filter(|watch| is_awaited || watch.has_room()) {
                let _ = watch.add(&folder.path);
            }
            drop(watch);
            let max_names = if is_awaited { names_left } else { usize::MAX };
            let names = match search_folder(secrecy, &folder, sweep, share, max_names) {
                Err(error) if is_exhaustion(&error) => return Err(error),
                searched => searched.unwrap_or_default(),
            };
            names_left = names_left.saturating_sub(FOLDER_COST + names);
        }
        Ok(false)
    }
}

/// Returns how many names it read.
fn search_folder(
    secrecy: &Secrecy,
    folder: &Folder,
    sweep: &mut Sweep,
    share: Share,
    max_names: usize,
) -> io::Result<usize> {
    let mut count = 0;
    let mut path = folder.path.clone();
    for entry in folder.entries()?.take(max_names) {
        let (name, file_type) = entry?;
        count += 1;
        if file_type.is_dir() {
            sweep.add(folder, &name);
        } else if file_type.is_file() && is_guarded_in(&mut path, name.as_ref()) {
            if_it_opens(secrecy.learn_from(&folder.entry_handle(name), share))?;
        }
    }
    Ok(count)
}

/// `folder` is only lent as a buffer.
fn is_guarded_in(folder: &mut PathBuf, name: &Path) -> bool {
    folder.push(name);
    let is_guarded = guarded::has_guarded_name(folder);
    folder.pop();
    is_guarded
}

/// The thread's work. It ends early when the gateway has gone.
fn search_slowly(secrecy: &Weak<Secrecy>, mut sweep: Sweep) {
    let began = Instant::now();
    let mut worked = Duration::ZERO;
    // The call that started this is about to do its own work.
    let mut pause = Duration::from_millis(50);
    loop {
        std::thread::sleep(pause);
        let Some(secrecy) = secrecy.upgrade() else { return };
        let Some(scan) = secrecy.scan.get() else { return };
        let resumed = Instant::now();
        let is_done = scan.search(&secrecy, &mut sweep, Share::Half).unwrap_or(true);
        secrecy.values.publish();
        let work = resumed.elapsed();
        worked += work;
        if is_done {
            *scan.next_search.lock() = Some(Instant::now() + MIN_REST.max(worked * REST_FACTOR));
            return;
        }
        let [at_first, later] = PAUSE_FACTORS;
        let factor = if began.elapsed() < LONG_SEARCH { at_first } else { later };
        pause = MIN_REST.min(work * factor);
    }
}

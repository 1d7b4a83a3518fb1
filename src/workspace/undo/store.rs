//! The undo store, in the state folder. `undo/calls` has the journal file of each finished commit, and `undo/files`
//! has the files that it displaced.
//!
//! Each name begins with the second at which it expires, and goes on with the call's id.

use std::ffi::OsString;
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::path::Path;

use cap_fs_ext::MetadataExt;
use cap_std::fs::File;
use jiff::Timestamp;

use crate::platform::{self, Dir};
use crate::trusted::host;
use crate::workspace::Workspace;
use crate::workspace::commit::{Header, Journal, JournalContents};
use crate::workspace::handle::EntryHandle;

const USAGE_FILE: &str = "usage";
const DROPPED_UNTIL_FILE: &str = "dropped-until";

pub(crate) struct Store {
    top: Dir,
    pub(super) calls: Dir,
    pub(super) files: Dir,
}

/// A call that can be undone.
pub(crate) struct KeptCall {
    pub(super) header: Header,
}

impl KeptCall {
    pub(crate) fn id(&self) -> &str {
        &self.header.id
    }

    pub(crate) fn agent(&self) -> &str {
        &self.header.agent
    }

    pub(crate) fn tool(&self) -> &str {
        &self.header.tool
    }

    pub(crate) fn time(&self) -> Timestamp {
        self.header.time
    }

    pub(crate) fn roots(&self) -> impl Iterator<Item = &Path> {
        self.header.roots.iter().map(|root| &*root.0)
    }
}

fn stem(header: &Header) -> String {
    format!("{}.{}", header.expires.unwrap_or_default().as_second() + 1, header.id)
}

pub(super) fn journal_file_name(header: &Header) -> String {
    stem(header) + Journal::SUFFIX
}

/// The name of the file that the change with this index displaced.
pub(super) fn file_name(header: &Header, change: usize) -> String {
    format!("{}.{change}", stem(header))
}

fn is_expired(name: &str) -> bool {
    name.split('.')
        .next()
        .and_then(|second| second.parse::<i64>().ok())
        .is_some_and(|end| end <= Timestamp::now().as_second())
}

/// Turns "not found" into `None`, since another process may evict an entry at any time.
pub(super) fn unless_evicted<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

impl Workspace {
    /// The store is opened for each use, so that an operator may delete the folder at any time.
    pub(crate) fn undo_store(&self) -> io::Result<Store> {
        Store::open(self.state_folder()?)
    }
}

impl Store {
    const FOLDER: &str = "undo";

    /// Runs `work` on the store in `state`. If there is none, this makes none and returns the default.
    pub(in crate::trusted) fn with_existing<T: Default>(
        state: &Path,
        work: impl FnOnce(&Self) -> io::Result<T>,
    ) -> io::Result<T> {
        if host::is_folder(&state.join(Self::FOLDER)) {
            work(&Self::open(state)?)
        } else {
            Ok(T::default())
        }
    }

    fn open(state: &Path) -> io::Result<Self> {
        let open = |name| host::folder_in_state(state, name);
        Ok(Self {
            top: open(Self::FOLDER)?,
            calls: open("undo/calls")?,
            files: open("undo/files")?,
        })
    }

    /// The names in `folder` that have not expired.
    pub(super) fn names(folder: &Dir) -> io::Result<Vec<String>> {
        Self::names_where(folder, |name| !is_expired(name))
    }

    fn names_where(folder: &Dir, is_wanted: impl Fn(&str) -> bool) -> io::Result<Vec<String>> {
        let wanted = |name: OsString| name.into_string().ok().filter(|name| is_wanted(name));
        folder
            .entries()?
            .filter_map(|entry| entry.map(|entry| wanted(entry.file_name())).transpose())
            .collect()
    }

    /// Removes what has expired.
    pub(crate) fn sweep(&self) -> io::Result<()> {
        self.remove(
            &Self::names_where(&self.calls, is_expired)?,
            &Self::names_where(&self.files, is_expired)?,
        )
    }

    pub(super) fn remove(&self, journal_files: &[String], files: &[String]) -> io::Result<()> {
        let mut latest = None;
        for name in journal_files {
            latest = latest.max(self.header(name)?.map(|header| header.time));
        }
        if let Some(time) = latest.filter(|_| latest > self.dropped_until().ok().flatten()) {
            host::replace(&self.top, DROPPED_UNTIL_FILE, time.to_string().as_bytes())?;
        }
        for (folder, names) in [(&self.calls, journal_files), (&self.files, files)] {
            names
                .iter()
                .try_for_each(|name| unless_evicted(folder.remove_file(name)).map(drop))?;
        }
        Ok(())
    }

    /// The time of the latest call that has left the store.
    pub(crate) fn dropped_until(&self) -> io::Result<Option<Timestamp>> {
        Ok(unless_evicted(self.top.read_to_string(DROPPED_UNTIL_FILE))?.and_then(|text| text.parse().ok()))
    }

    /// Reads a kept journal file. It counts as empty if another process has just evicted it.
    pub(super) fn read(&self, name: &str, max_lines: usize) -> io::Result<JournalContents> {
        match unless_evicted(self.calls.open(name))? {
            Some(file) => JournalContents::read(file, max_lines),
            None => Ok(JournalContents::default()),
        }
    }

    /// Reads only the first line of a kept journal file.
    pub(super) fn header(&self, name: &str) -> io::Result<Option<Header>> {
        Ok(self.read(name, 1)?.header)
    }

    fn kept_calls(&self, is_wanted: impl Fn(&str) -> bool) -> io::Result<Vec<KeptCall>> {
        let mut calls = Vec::new();
        for name in Self::names(&self.calls)?
            .into_iter()
            .filter(|name| name.ends_with(Journal::SUFFIX) && is_wanted(name))
        {
            calls.extend(self.header(&name)?.map(|header| KeptCall { header }));
        }
        calls.sort_by_key(KeptCall::time);
        Ok(calls)
    }

    pub(crate) fn call(&self, id: &str) -> io::Result<Option<KeptCall>> {
        let id = id.trim().to_ascii_lowercase();
        Ok(self.kept_calls(|name| name.split('.').nth(1) == Some(&id))?.pop())
    }

    /// Every call whose changes can be undone, oldest first. Work that was set aside is found only by its id.
    pub(crate) fn calls(&self) -> io::Result<Vec<KeptCall>> {
        let mut calls = self.kept_calls(|_| true)?;
        calls.retain(|call| !call.header.is_set_aside);
        Ok(calls)
    }

    pub(crate) fn keep_journal_file(&self, header: &Header, journal: &Dir, name: &str) -> io::Result<()> {
        journal.rename(name, &self.calls, journal_file_name(header))
    }

    pub(crate) fn writer<'a>(&'a self, header: &'a Header) -> StoreWriter<'a> {
        StoreWriter {
            store: self,
            header,
            copies: 0,
            last_copy: None,
        }
    }

    pub(crate) fn device(&self) -> io::Result<u64> {
        Ok(self.files.dir_metadata()?.dev())
    }

    pub(super) fn free_bytes(&self) -> io::Result<u64> {
        platform::free_bytes(&platform::folder_as_file(&self.files)?)
    }

    /// Locks and reads the usage file. It waits while another process holds the lock.
    pub(super) fn usage(&self) -> io::Result<Usage> {
        let mut file = host::open_lock_file(&self.top, USAGE_FILE)?;
        file.lock()?;
        let mut text = [0; 21];
        let bytes = file
            .read_exact(&mut text)
            .ok()
            .and_then(|()| str::from_utf8(&text).ok()?.trim().parse().ok());
        Ok(Usage { file, bytes })
    }
}

/// An upper bound on the store's size, which saves taking an inventory until the limit is near. It holds the lock.
pub(super) struct Usage {
    file: std::fs::File,
    pub bytes: Option<u64>,
}

impl Usage {
    pub(super) fn set(mut self, bytes: u64) -> io::Result<()> {
        self.file.rewind()?;
        self.file.write_all(format!("{bytes:20}\n").as_bytes())
    }
}

/// Moves or copies the displaced files of one commit into the store.
pub(crate) struct StoreWriter<'a> {
    store: &'a Store,
    header: &'a Header,
    copies: usize,
    last_copy: Option<File>,
}

impl StoreWriter<'_> {
    /// For a file that has no name left in the roots or elsewhere.
    pub(crate) fn keep(&mut self, change: usize, handle: &EntryHandle) -> io::Result<()> {
        let name = file_name(self.header, change);
        match handle.folder.dir.rename(&handle.name, &self.store.files, name) {
            Err(error) if error.kind() == ErrorKind::CrossesDevices => self.keep_copy(change, handle),
            renamed => renamed,
        }
    }

    pub(crate) fn keep_copy(&mut self, change: usize, handle: &EntryHandle) -> io::Result<()> {
        let files = &self.store.files;
        let name = file_name(self.header, change);
        // A crash may have left a partial copy.
        unless_evicted(files.remove_file(&name))?;
        let source = handle.open_file()?.0;
        let copy = host::open_shared(files, &name, platform::private_file().write(true))?;
        // On std's files, `io::copy` makes a reflink if the file system can.
        io::copy(&mut source.try_clone()?.into_std(), &mut copy.try_clone()?.into_std())?;
        platform::carry_extended_attributes(&source, &copy)?;
        if !platform::SYNCS_WHOLE_DISKS {
            platform::sync_file(&copy)?;
        }
        self.copies += 1;
        self.last_copy = Some(copy);
        Ok(())
    }

    /// Makes the copies durable. Their originals may be removed only after this has returned.
    pub(crate) fn sync(self) -> io::Result<()> {
        match self.last_copy {
            None => Ok(()),
            Some(only) if self.copies == 1 => {
                platform::sync_file(&only).and_then(|()| platform::sync_folder(&self.store.files))
            }
            Some(_) => platform::sync_disk(&self.store.files),
        }
    }
}

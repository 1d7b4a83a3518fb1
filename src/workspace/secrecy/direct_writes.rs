//! Prepares for a command that writes to the roots itself. No commit then tells what the agent wrote, so the histories
//! must doubt whatever it could have.

use std::io;
use std::path::Path;

use jiff::Timestamp;

use super::authors::{Histories, make_room};
use super::stamp::Stamp;
use crate::base::failure::if_it_opens;
use crate::secrets::guarded;
use crate::workspace::Access;

impl Access<'_> {
    /// From here on, an example that changes is not trusted. And each of the `closed` files stays secret until it is
    /// replaced: the command could write into it, to make a part of it look harmless and have the rest opened.
    pub(in crate::trusted) fn expect_direct_writes(&self, closed: &[&Path]) -> io::Result<()> {
        let authors = &self.workspace.secrecy.authors;
        let lock = authors.lock()?;
        let before = authors.load()?;
        let mut after = Histories::clone(&before);
        let now = Timestamp::now();
        for root in self.outermost_roots() {
            after.entry(root.into()).or_default().lose_track(now);
        }
        for path in closed.iter().filter(|path| guarded::has_guarded_name(path)) {
            if let Some((handle, metadata)) = if_it_opens(self.workspace.find_file(path))?.flatten()
                && self.is_secret_at(&handle)
            {
                after.entry(path.into()).or_default().seal(&metadata);
            }
        }
        if after == *before {
            return Ok(());
        }
        make_room(&mut after, 0)?;
        lock.save(&after)?;
        // File times lag behind the clock by up to a tick.
        std::thread::sleep(Stamp::CLOCK_TICK);
        Ok(())
    }
}

//! A sandbox that is built and waits for its command, and the spare one that is built for each agent's next command.
//!
//! A spare is only a cache. Each command is planned in full, and takes the spare if that has the very same plan.

use std::path::Path;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use cap_std::fs::Metadata;
use parking_lot::Mutex;

use super::child::Helper;
use super::errors::unavailable;
use super::plan::{Confinement, Mount, Plan};
use super::run_dir::{Cleaner, REPLY_TIME, RunDir, STATE};
use super::session::Session;
use super::view::{MaskKind, Mounted, Snapshot};
use crate::base::failure::{At, Outcome};
use crate::platform::Dir;
use crate::workspace::handle::identity;
use crate::workspace::secrecy::Stamp;

const MAX_SPARES: usize = 4;
const MAX_SPARE_AGE: Duration = Duration::from_secs(600);

pub(super) struct ReadySandbox {
    pub helper: Helper,
    /// In the `overlay` tier.
    pub mounted: Option<Mounted>,
    /// Its own /proc, if its way out is the proxy.
    pub proc: Option<Dir>,
    pub sources: Sources,
    pub run_dir: RunDir,
}

/// What a sandbox is built from.
#[derive(Clone)]
pub(super) struct Recipe {
    pub plan: Arc<Plan>,
    /// In the `overlay` tier: the folders in which to watch for opens.
    pub snapshot: Option<Snapshot>,
    pub session: Arc<Session>,
    pub state: Arc<Path>,
    pub cleaner: Arc<Cleaner>,
}

impl Recipe {
    pub(super) fn build(&self) -> Outcome<ReadySandbox> {
        let sources = Sources::of(&self.plan);
        let mut helper = Helper::start()?;
        let run_dir = RunDir::new(&self.state, &self.cleaner).at(STATE)?;
        let needs_loopback = self.snapshot.is_some() && !self.plan.network;
        let network = needs_loopback.then(|| self.session.network()).transpose()?;
        let mut views = helper
            .build(&self.plan, &run_dir.path, network.map(|(loopback, _)| loopback))
            .map_err(|problem| unavailable(&problem))?;
        let proc = views.pop().filter(|_| needs_loopback);
        let mounted = self.snapshot.as_ref().map(|snapshot| Mounted::new(views, snapshot));
        Ok(ReadySandbox {
            helper,
            mounted: mounted.transpose().at(STATE)?,
            proc,
            sources,
            run_dir,
        })
    }

    /// Copies of files would be out of date by the next command, and one that has the network is seldom followed by another.
    /// Only a log of the roots' changes tells how to catch up with them.
    fn is_worth_a_spare(&self) -> bool {
        let holds_copies = |mount: &Mount| match mount {
            Mount::Overlay(overlay) => {
                let mut masks = overlay.masks.iter();
                overlay.copied.is_some() || masks.any(|mask| matches!(mask.kind, MaskKind::Substitute { .. }))
            }
            _ => false,
        };
        let is_logged = self.snapshot.as_ref().is_some_and(Snapshot::is_watched);
        matches!(&self.plan.confinement, Confinement::Overlay(namespace)
            if !self.plan.network && is_logged && !namespace.mounts.iter().any(|(_, mount)| holds_copies(mount)))
    }
}

/// Which of the host's entries a plan's mounts show, and which they cover. A mount stays with its entry, not its path.
#[derive(PartialEq)]
pub(super) struct Sources {
    shown: Vec<Option<(u64, u64)>>,
    covered: Vec<Option<Covered>>,
}

#[derive(PartialEq)]
enum Covered {
    Folder((u64, u64)),
    /// A file that is replaced twice often gets its inode back.
    File(Stamp),
}

impl Sources {
    #[expect(
        clippy::disallowed_methods,
        reason = "this reads only the metadata of what the plan names"
    )]
    pub(super) fn of(plan: &Plan) -> Self {
        let look = |path: &Path| path.symlink_metadata().ok().map(Metadata::from_just_metadata);
        let mut shown = Vec::new();
        let mut covered = Vec::new();
        if let Confinement::Overlay(namespace) = &plan.confinement {
            for (path, mount) in &namespace.mounts {
                match mount {
                    Mount::ReadOnly => shown.push(path),
                    Mount::Kept { folder, .. } => shown.push(folder),
                    Mount::Overlay(overlay) => shown.extend(overlay.middle.iter().chain([&overlay.lower])),
                    Mount::Cover { .. } => covered.push(path),
                    Mount::Link(_) | Mount::File(_) | Mount::Bytes(_) | Mount::Tmpfs => {}
                }
            }
        }
        let as_covered = |entry: Metadata| match entry.is_dir() {
            true => Covered::Folder(identity(&entry)),
            false => Covered::File(Stamp::of(&entry)),
        };
        Self {
            shown: Vec::from_iter(shown.into_iter().map(|path| look(path).as_ref().map(identity))),
            covered: Vec::from_iter(covered.into_iter().map(|path| look(path).map(as_covered))),
        }
    }

    /// Whether something that `earlier` covered has been replaced, which takes its cover away.
    pub(super) fn uncovers_any_of(&self, earlier: &Self) -> bool {
        let mut pairs = self.covered.iter().zip(&earlier.covered);
        pairs.any(|(now, then)| now.is_some() && now != then)
    }
}

struct Spare {
    agent: String,
    plan: Arc<Plan>,
    /// A message here has the thread return its sandbox. Otherwise that ends it.
    wanted: mpsc::Sender<()>,
    thread: JoinHandle<Option<ReadySandbox>>,
}

/// Oldest first.
#[derive(Default)]
pub(super) struct Spares(Mutex<Vec<Spare>>);

impl Spares {
    /// The agent's spare, if it fits `recipe`. If it is still being built, this waits for it.
    pub(super) fn take(&self, agent: &str, recipe: &Recipe) -> Option<ReadySandbox> {
        let is_it = |spare: &mut Spare| spare.agent == agent && spare.plan == recipe.plan;
        let spare = self.0.lock().extract_if(.., is_it).next()?;
        spare.wanted.send(()).ok()?;
        let mut ready = spare.thread.join().ok()??;
        if ready.sources == Sources::of(&recipe.plan) && ready.helper.is_alive() {
            return Some(ready);
        }
        recipe.cleaner.dispose(ready);
        None
    }

    /// Starts building the agent's next sandbox, in place of any that it has.
    pub(super) fn prepare(&self, agent: &str, recipe: Recipe) {
        if !recipe.is_worth_a_spare() {
            return;
        }
        let mut all = self.0.lock();
        let mut outdated = Vec::from_iter(all.extract_if(.., |spare| spare.agent == agent));
        outdated.extend((all.len() >= MAX_SPARES).then(|| all.remove(0)));
        discard(outdated, &recipe.cleaner);

        let plan = Arc::clone(&recipe.plan);
        let (wanted, is_wanted) = mpsc::channel();
        let started = std::thread::Builder::new().name("spare".into()).spawn(move || {
            std::thread::sleep(REPLY_TIME);
            let ready = recipe.build().ok();
            drop(recipe);
            ready.filter(|_| is_wanted.recv_timeout(MAX_SPARE_AGE).is_ok())
        });
        all.extend(started.map(|thread| Spare {
            agent: agent.into(),
            plan,
            wanted,
            thread,
        }));
    }

    pub(super) fn clear(&self, cleaner: &Cleaner) {
        discard(std::mem::take(&mut self.0.lock()), cleaner);
    }
}

fn discard(spares: Vec<Spare>, cleaner: &Cleaner) {
    for Spare { thread, .. } in spares {
        cleaner.run(move || drop(thread.join()));
    }
}

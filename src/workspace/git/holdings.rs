//! Finds the files of one repository that hold closed blobs, and the paths that git must leave alone in its work trees.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::checkout::Scope;
use super::closed::{ClosedHistory, HeldPack, Holdings, SkippedPaths};
use super::context::Context;
use super::copies::closed_copies;
use super::id::{Format, Id};
use super::judgement::{Judge, Judgement};
use super::layout::names_in;
use super::ledger::Role;
use super::outside_blobs::OutsideBlobs;
use super::repository::{Note, Repository};
use super::survey::is_object_subfolder;
use crate::base::failure::if_it_opens;
use crate::workspace::git_index;
use crate::workspace::opener::Opener;

/// The blobs and large files that have lain under closed paths, with those paths.
pub(super) type Suspects = BTreeMap<Id, BTreeSet<PathBuf>>;

pub(super) struct Tracked {
    pub repository: Repository,
    pub judge: Judge,
    outside: OutsideBlobs,
}

impl Tracked {
    pub(super) fn new(git_dir: &Path) -> Self {
        Self {
            repository: Repository::new(git_dir),
            judge: Judge::default(),
            outside: OutsideBlobs::default(),
        }
    }
}

fn exists(opener: &mut Opener, path: &Path) -> io::Result<bool> {
    let found = if_it_opens(opener.entry_handle(path).and_then(|handle| handle.metadata()))?;
    Ok(found.flatten().is_some())
}

fn large_file(repository: &Repository, id: Id, opener: &mut Opener) -> io::Result<Option<PathBuf>> {
    if !repository.layout.has_large_files || id.format() != Format::Sha256 {
        return Ok(None);
    }
    let path = repository.git_dir.join(id.large_file_path());
    Ok(exists(opener, &path)?.then_some(path))
}

/// Records a closed absolute path for each suspect that the repository holds. The blob then stays closed there even if
/// the work tree, the pointer or the other repository that closed it is taken away.
pub(super) fn note_places(context: &Context, repository: &mut Repository, suspects: &Suspects) -> io::Result<()> {
    let mut opener = context.opener();
    let mut notes = Vec::new();
    let ledger = &repository.ledger;
    for (id, places) in suspects {
        let mut noted = ledger
            .paths_of(Role::File, *id)
            .filter(|path| ledger.is_absolute(*path));
        if !noted.any(|path| places.contains(&ledger.path(path)))
            && (repository.holds(*id) || large_file(repository, *id, &mut opener)?.is_some())
        {
            notes.extend(places.first().map(|place| Note::at(Role::File, *id, place)));
        }
    }
    repository.add_notes(context, notes)
}

/// `closed` is what is closed for this call, and `withheld` has the working files and folders that are.
pub(super) fn add(
    history: &mut ClosedHistory,
    context: &Context,
    Tracked {
        repository,
        judge,
        outside,
    }: &mut Tracked,
    closed: &BTreeSet<Id>,
    withheld: &[&(PathBuf, bool)],
) -> io::Result<()> {
    let Some(own) = repository.folders.first() else {
        return Ok(());
    };
    let mut opener = context.opener();
    let outer = context.roots.git_folder_at(&repository.git_dir);
    let checkouts = outer.map_or(&[][..], |outer| &outer.checkouts);
    let mut holdings = Holdings {
        git_dir: repository.git_dir.clone(),
        has_reftable: repository.layout.has_reftable,
        is_guarded: repository.excess.is_some() || history.guarded.iter().any(|id| repository.holds(*id)),
        excess: repository.excess,
        hidden: own.unindexed().cloned().collect(),
        ..Holdings::default()
    };
    let is_unknown = |version| repository.excess.is_some() || repository.damaged_packs.contains(version);
    let unknown_packs = own.packs().iter().filter(|pack| is_unknown(&pack.version));
    holdings.hidden.extend(unknown_packs.map(|pack| pack.path.clone()));
    let mut by_pack = BTreeMap::<Id, Vec<Id>>::new();
    if repository.excess.is_some() {
        holdings
            .hidden
            .extend(own.loose().map(|id| own.path.join(id.loose_path())));
        holdings.hidden.extend(
            repository
                .layout
                .has_large_files
                .then(|| repository.git_dir.join("lfs")),
        );
    }
    for &id in closed.iter().filter(|_| repository.excess.is_none()) {
        holdings.hidden.extend(large_file(repository, id, &mut opener)?);
        holdings.blobs.extend(repository.holds(id).then_some(id));
        history
            .withheld
            .extend(own.has_loose(&id).then(|| own.path.join(id.loose_path())));
        for pack in repository.packs_holding(id) {
            by_pack.entry(pack.version).or_default().push(id);
        }
    }
    if let Some(scope) = Scope::partial_of(checkouts).filter(|_| repository.excess.is_none()) {
        outside.update(context, repository, &scope)?;
        holdings.is_guarded = true;
        holdings.inside = Some(Arc::clone(&outside.inside));
        holdings.outside_blobs = outside.loose(context, repository, own)?;
        holdings.outside_blobs.retain(|blob| !closed.contains(blob));
        holdings.hidden.extend(outside.closed_large_files(context, repository)?);
        let loose = holdings
            .outside_blobs
            .iter()
            .map(|blob| own.path.join(blob.loose_path()));
        history.withheld.extend(loose);
    }
    for pack in own.packs().iter().filter(|pack| !is_unknown(&pack.version)) {
        let (format, outside) = if holdings.is_partial() {
            let packed = outside.in_pack(context, repository, pack)?;
            (packed.as_ref().map(|packed| packed.format), packed)
        } else {
            (holdings.blobs.first().map(Id::format), None)
        };
        holdings.packs.extend(format.map(|format| HeldPack {
            path: pack.path.clone(),
            size: pack.size,
            version: pack.version,
            format,
            blobs: by_pack.remove(&pack.version).unwrap_or_default(),
            outside,
        }));
    }
    if holdings.is_guarded {
        let places = (repository.excess.is_none() && !holdings.is_partial()).then_some(&history.places);
        holdings
            .hidden
            .extend(closed_copies(&mut opener, &repository.git_dir, places)?);
    }
    let foreign = history
        .foreign
        .iter()
        .filter(|path| path.starts_with(&repository.git_dir));
    holdings.hidden.extend(foreign.cloned());
    let packs = holdings.packs.iter();
    let closed_packs = packs.filter(|pack| !pack.blobs.is_empty() || pack.outside.is_some());
    history.withheld.extend(closed_packs.map(|pack| pack.path.clone()));
    history.withheld.extend(holdings.hidden.iter().cloned());

    let absent = absent_paths(context, judge.latest(), closed)?;
    for tree in &repository.layout.work_trees {
        let known = |(path, is_hidden): &(PathBuf, bool)| {
            let within = path.strip_prefix(&tree.path).ok()?.as_os_str().as_encoded_bytes();
            repository
                .ledger
                .find_path(within)
                .map(|_| (within.to_vec(), *is_hidden))
        };
        let skipped: SkippedPaths = withheld.iter().copied().chain(&absent).filter_map(known).collect();
        holdings.work_trees.push((tree.clone(), skipped));
    }
    let are_whole = checkouts.iter().all(|checkout| checkout.scope.is_whole());
    if are_whole && holdings.work_trees.iter().all(|(_, skipped)| skipped.is_empty()) {
        holdings.work_trees.clear();
    }
    if outer.is_some() || holdings.is_guarded || !holdings.hidden.is_empty() || !holdings.work_trees.is_empty() {
        history.repositories.push(holdings);
    }
    Ok(())
}

/// The paths that have held only closed blobs and have no file now, or the hidden folders above them. Git would check
/// out a stand-in there.
fn absent_paths(
    context: &Context,
    judgement: &mut Judgement,
    closed: &BTreeSet<Id>,
) -> io::Result<BTreeSet<(PathBuf, bool)>> {
    let places = judgement.closed.iter().filter(|(id, _)| closed.contains(*id));
    let places: BTreeSet<&PathBuf> = places.flat_map(|(_, places)| places).collect();
    let mut opener = context.opener();
    let mut absent = BTreeSet::new();
    for place in places {
        if let Some(folder) = judgement.folders.hidden_above(context, place) {
            absent.insert((folder.to_owned(), true));
        } else if !judgement.mixed.contains(place) && !exists(&mut opener, place)? {
            absent.insert((place.clone(), false));
        }
    }
    Ok(absent)
}

/// A root that lies inside a repository's store has objects without the trees that say where they lay, so none is open.
pub(super) fn add_cut_off_objects(history: &mut ClosedHistory, context: &Context) -> io::Result<()> {
    for root in context.roots.all_outermost().map(|root| root.path.as_path()) {
        let is_in_objects = root.parent().is_some_and(|parent| parent.ends_with("objects"))
            && root.file_name().is_some_and(is_object_subfolder);
        if !is_in_objects && !root.ancestors().any(|folder| folder.ends_with(".git/lfs")) {
            continue;
        }
        let mut opener = context.opener();
        let mut hidden = Vec::new();
        let mut level = vec![root.to_owned()];
        for _ in 0..4 {
            let entries = level.iter().map(|folder| names_in(&mut opener, folder));
            level = entries.collect::<io::Result<Vec<_>>>()?.concat();
            hidden.extend(level.extract_if(.., |path| git_index::is_object(path)));
        }
        history.withheld.extend(hidden.iter().cloned());
        history.repositories.push(Holdings {
            git_dir: root.into(),
            excess: Some("a root in its store of objects, which leaves out the rest of it"),
            hidden,
            ..Holdings::default()
        });
    }
    Ok(())
}

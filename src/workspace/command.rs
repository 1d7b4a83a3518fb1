//! The permit to run a command. The sandbox needs one to start a process for an agent.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use cap_std::fs::Metadata;

use super::read::require_regular;
use super::resolve::{Located, Lookup};
use super::secrecy::Stamp;
use super::{Access, Attributes, Network};
use crate::approval::CallRequest;
use crate::audit::TrafficLog;
use crate::authz::{Admission, Checks, Proof, Rejection};
use crate::base::control::CallControl;
use crate::base::failure::{At, Code, Failure, Outcome};
use crate::base::file_uri;
use crate::policy::{Action, CommandLine, Connection, Kind, Verdict};
use crate::secrets::{KnownValues, Masker, Origin, misplaced_mask};
use crate::trusted::host;

/// For all the closed files that one command uses. They are held in memory, to be copied and searched for values.
const MAX_USED_BYTES: u64 = 64 << 20;

pub(crate) struct CommandPermit<'a> {
    pub(in crate::trusted) access: &'a Access<'a>,
    pub(in crate::trusted) line: String,
    /// What the policy was told of the line.
    pub(in crate::trusted) decided: CommandLine,
    /// The paths by which the working folder was reached.
    folder_names: Vec<PathBuf>,
    pub(in crate::trusted) working_dir: PathBuf,
    pub(in crate::trusted) network: Network,
    pub(in crate::trusted) used_files: Vec<UsedFile>,
    /// Private, so that only this file can make a permit.
    _proof: Proof,
}

/// A closed file that the command may read, as it was when that was authorized.
pub(in crate::trusted) struct UsedFile {
    pub path: PathBuf,
    /// The links that it was named by.
    pub links: Vec<PathBuf>,
    pub bytes: Vec<u8>,
    /// Those that are not plainly harmless, however short.
    values: Vec<Vec<u8>>,
    stamp: Stamp,
    pub attributes: Attributes,
}

impl<'a> Access<'a> {
    /// `asked` is the working folder, as the agent wrote it. Each of `use_files` is absolute or relative to that.
    pub(crate) fn command(
        &'a self,
        line: &CommandLine,
        asked: &str,
        network: Network,
        use_files: &[&str],
    ) -> Outcome<CommandPermit<'a>> {
        let masks = self.workspace.secrecy.secrets.key.masks_in(line.line.as_bytes());
        if let Some(mask) = masks.into_iter().next() {
            let mask = line.line.get(mask).unwrap_or_default();
            return Err(misplaced_mask(mask, "The command did not run."));
        }
        let use_files: Vec<String> = use_files.iter().map(|file| within(asked, file)).collect();
        let ((folder, closed), proof) = self.authorizer.authorize(|checks| {
            let folder = self.find(checks, asked, &[Kind::Directory])?;
            checks.command(line, &folder.names, asked, network.whole)?;
            self.check_network(checks, line, &folder.names, &network)?;
            Ok((folder, self.check_used_files(checks, &use_files)?))
        })?;
        proof.require(Action::Execute, folder.path())?;
        if network.whole {
            proof.require(Action::Connect, folder.path())?;
        }
        Ok(CommandPermit {
            access: self,
            line: line.line.clone(),
            decided: line.clone(),
            folder_names: folder.names.clone(),
            working_dir: folder.path(),
            network,
            used_files: self.read_used_files(&proof, closed)?,
            _proof: proof,
        })
    }

    /// Whether the agent may call the tool, if need be with approval.
    pub(crate) fn offers_tool(&self, name: &str) -> bool {
        self.authorizer.offers_tool(name)
    }

    /// `used` has the values of the closed files that a command used. `None` if the agent may see every secret that it
    /// could have printed.
    pub(in crate::trusted) fn output_masker(&self, used: &[Arc<KnownValues>]) -> Option<Masker<'a>> {
        let secrecy = &self.workspace.secrecy;
        // A person may have saved a secret while the command ran.
        secrecy.refresh();
        (!used.is_empty() || !self.authorizer.reveals_everything()).then(|| {
            let of_open_files = secrecy.open_values.of_all_files(self.authorizer.agent());
            let known = of_open_files.into_iter().chain(used.iter().cloned());
            known.fold(secrecy.masker(Origin::CommandOutput), Masker::with_known)
        })
    }

    /// Returns those that are closed. Naming any other file changes nothing.
    fn check_used_files<'p>(&self, checks: &Checks, use_files: &'p [String]) -> Outcome<Vec<Located<'p>>> {
        let mut closed = Vec::new();
        let mut total_bytes = 0;
        for asked in use_files {
            let file = self.locate(checks, asked, Lookup::Read, Kind::File)?;
            if file.kind() == Some(Kind::Directory) {
                let message = format!("'{asked}' is a folder. Name each file that the command needs in 'use_files'.");
                return Err(Code::Validation.because("is_a_directory", message));
            }
            file.require_kind(checks, &[Kind::File])?;
            checks.for_command(|checks| self.check_readable(checks, &file))?;
            require_regular(&file)?;
            let allows = |names, kind| self.authorizer.allows(&[Action::List, Action::Read], names, kind);
            let closed_link = |found| self.closed_hard_link(|| file.path(), found);
            let closed_link = file.found.as_ref().map_or(Ok(None), closed_link).at(asked)?;
            if allows(&file.names, Kind::File) && allows(&file.links, Kind::Symlink) && closed_link.is_none() {
                continue;
            }
            total_bytes += file.found.as_ref().map_or(0, Metadata::len);
            if total_bytes > MAX_USED_BYTES {
                return Err(too_much_to_use());
            }
            closed.push(file);
        }
        Ok(closed)
    }

    fn read_used_files(&self, proof: &Proof, closed: Vec<Located>) -> Outcome<Vec<UsedFile>> {
        let mut used_files = Vec::new();
        let mut bytes_left = MAX_USED_BYTES;
        for Located {
            asked,
            handle,
            names,
            links,
            ..
        } in closed
        {
            proof.require(Action::Read, &handle.path)?;
            let (file, metadata) = handle.open_file().at(asked)?;
            self.require_as_judged(proof.judgements_of(&handle.path), &handle, &metadata)
                .at(asked)?;
            let mut bytes = Vec::new();
            self.control
                .reader(file)
                .take(bytes_left + 1)
                .read_to_end(&mut bytes)
                .at(asked)?;
            bytes_left = bytes_left.checked_sub(bytes.len() as u64).ok_or_else(too_much_to_use)?;
            // Each name may say another format.
            let mut values = Vec::new();
            for name in &names {
                values.extend(
                    self.workspace
                        .secrecy
                        .secret_values(&handle.folder, name, &bytes)
                        .at(asked)?,
                );
            }
            used_files.push(UsedFile {
                path: handle.path,
                links,
                bytes,
                values,
                stamp: Stamp::of(&metadata),
                attributes: Attributes::of(&metadata),
            });
        }
        Ok(used_files)
    }
}

/// `file` as a program in `folder` would find it.
fn within(folder: &str, file: &str) -> String {
    let is_absolute = file_uri::to_path(file).map_or(true, |path| host::expand_home(Path::new(&*path)).has_root());
    if folder == "." || is_absolute {
        return file.into();
    }
    Path::new(&*file_uri::to_path(folder).unwrap_or(folder.into()))
        .join(file)
        .to_string_lossy()
        .into_owned()
}

fn too_much_to_use() -> Failure {
    let message = format!(
        "The protected files in 'use_files' have over {MAX_USED_BYTES} bytes together, so the command did not run. \
         Name fewer, or ask the user to run it."
    );
    Code::LimitExceeded.because("too_much_to_use", message)
}

impl UsedFile {
    pub(crate) fn names(&self) -> impl Iterator<Item = &PathBuf> {
        std::iter::once(&self.path).chain(&self.links)
    }

    pub(crate) fn is_unchanged(&self, now: &Metadata) -> bool {
        Stamp::of(now) == self.stamp
    }
}

impl<'a> CommandPermit<'a> {
    pub(crate) fn control(&self) -> &'a CallControl {
        self.access.control
    }

    /// Whether `other` could run in this line's place without approval, and get each connection as easily.
    pub(in crate::trusted) fn would_allow(&self, other: &CommandLine) -> bool {
        let verdict = |action, line| self.access.authorizer.command_verdict(action, line, &self.folder_names);
        verdict(Action::Execute, other) == Verdict::Allow
            && verdict(Action::Connect, other) <= verdict(Action::Connect, &self.decided)
            && !self.access.authorizer.ties_hosts_to_programs()
    }

    /// Decides one connection of the running command, and records its first use of each host beforehand.
    pub(in crate::trusted) fn admit(&self, connection: Connection) -> Result<Admission, Box<Rejection>> {
        let authorizer = self.access.authorizer;
        let admission = authorizer.admit(&self.decided, &self.folder_names, connection)?;
        let recorded = authorizer.recorder().write_connection_intent(admission.traffic());
        recorded.map_err(|failure| admission.failed(failure.reason, failure.message))?;
        Ok(admission)
    }

    pub(in crate::trusted) fn traffic(&self) -> &'a Arc<TrafficLog> {
        &self.access.authorizer.recorder().traffic
    }

    /// Fails once a standing approval has ended by which the command holds a file or the whole network.
    pub(in crate::trusted) fn require_standing_approvals(&self) -> Outcome<()> {
        self.access.authorizer.approvals.require_held()
    }

    /// The real paths of the closed files that the command may read.
    pub(in crate::trusted) fn used_paths(&self) -> impl Iterator<Item = &Path> {
        self.used_files.iter().map(|used| used.path.as_path())
    }

    /// Whether `path` is such a file, or a link that it was named by.
    pub(in crate::trusted) fn uses(&self, path: &Path) -> bool {
        self.used_files
            .iter()
            .flat_map(UsedFile::names)
            .any(|name| name == path)
    }

    /// The secret values in versions of the used files, each of which comes with a path that it has lain at.
    pub(in crate::trusted) fn values_of_versions(&self, versions: &[(PathBuf, Vec<u8>)]) -> Outcome<Vec<Vec<u8>>> {
        let mut values = Vec::new();
        let mut opener = self.access.opener();
        let secrecy = &self.access.workspace.secrecy;
        for (path, bytes) in versions {
            // It is judged beside a used file, as its own folder may have gone.
            let namesake = self.used_paths().find(|used| used.file_name() == path.file_name());
            let beside = namesake.or(self.used_paths().next()).unwrap_or(path);
            let folder = opener.entry_handle(beside).at(beside.display())?.folder;
            values.extend(secrecy.secret_values(&folder, path, bytes).at(beside.display())?);
        }
        Ok(values)
    }

    /// `None` if no closed file is used. `in_history` has the values of the used files' earlier versions.
    pub(in crate::trusted) fn used_values(&self, in_history: Vec<Vec<u8>>) -> Option<Arc<KnownValues>> {
        let values = self.used_files.iter().flat_map(|used| used.values.iter().cloned());
        (!self.used_files.is_empty()).then(|| Arc::new(KnownValues::all(values.chain(in_history))))
    }

    /// Records the command before it starts, so that it shows even if the gateway dies with
    /// it. If it can do what cannot be taken back, the record is synced.
    pub(in crate::trusted) fn record_start(&self, can_be_taken_back: bool) -> Outcome<()> {
        self.access.recorder.write_command_intent(!can_be_taken_back)
    }

    /// The last check before a command starts whose changes go straight to the roots.
    pub(in crate::trusted) fn confirm_direct_changes(&self) -> Outcome<()> {
        self.access.authorizer.confirm(&[])
    }

    pub(in crate::trusted) fn record_exit(&self, returncode: i32) {
        self.access.recorder.set_returncode(returncode);
        self.allow_other_changes();
    }

    /// Until then, an approved command keeps the agent's other calls from changing the files that it runs on.
    pub(in crate::trusted) fn allow_other_changes(&self) {
        if let Some(request) = &self.access.authorizer.approvals.request {
            request.command_ended();
        }
    }

    /// The same for each repeat of this call, and for no other call.
    pub(in crate::trusted) fn call_key(&self) -> Option<&str> {
        self.access.authorizer.approvals.request.as_ref().map(CallRequest::key)
    }

    pub(in crate::trusted) fn has_approved_changes(&self) -> bool {
        !self.access.authorizer.approvals.approved_changes().is_empty()
    }

    /// When a person was shown the command, if it may run only with their approval.
    pub(in crate::trusted) fn approval_requested_at(&self) -> Option<SystemTime> {
        self.access.authorizer.approvals.requested_at()
    }

    pub(in crate::trusted) fn awaits_approval(&self) -> bool {
        self.access.authorizer.approvals.is_pending()
    }

    pub(crate) fn agent(&self) -> &str {
        self.access.authorizer.agent()
    }

    /// Each root as the operator spelled it, and its real path.
    pub(crate) fn roots(&self) -> impl Iterator<Item = (&'a Path, &'a Path)> + use<'a> {
        self.access
            .workspace
            .roots
            .served()
            .map(|root| (root.given.as_path(), root.path.as_path()))
    }

    pub(crate) fn is_in_roots(&self, path: &Path) -> bool {
        self.access.workspace.roots.outermost(path).is_some()
    }

    pub(crate) fn roots_hold_gateway_files(&self) -> bool {
        self.roots()
            .any(|(_, root)| self.access.workspace.boundary.has_own_files_in(root))
    }
}

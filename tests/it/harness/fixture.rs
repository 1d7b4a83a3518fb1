//! Temporary folders, and commands that run the binary on them. Knows nothing of transports.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::LazyLock;

use serde_json::Value;
use tempfile::TempDir;

use super::tree::{self, Tree};

/// The binary that cargo built, unless `GATEWAY_BINARY` names another, such as a packaged one.
pub static BINARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let named = std::env::var_os("GATEWAY_BINARY");
    std::path::absolute(named.unwrap_or(env!("CARGO_BIN_EXE_fsgate").into())).unwrap()
});

/// Sibling folders that vanish on drop. Methods take paths relative to `root`, or absolute ones.
pub struct Fixture {
    /// The canonical parent of the others, and the binary's working folder.
    pub base: PathBuf,
    pub root: PathBuf,
    pub outside: PathBuf,
    pub home: PathBuf,
    pub state: PathBuf,
    _temp: TempDir,
}

impl Fixture {
    pub fn new() -> Self {
        let temp = tempfile::Builder::new().prefix("fsgate-").tempdir().unwrap();
        let base = temp.path().canonicalize().unwrap();
        let [root, outside, home] = ["root", "outside", "home"].map(|name| {
            fs::create_dir(base.join(name)).unwrap();
            base.join(name)
        });
        Self {
            state: base.join("state"),
            base,
            root,
            outside,
            home,
            _temp: temp,
        }
    }

    pub fn with_files(files: &[(&str, &str)]) -> Self {
        let fixture = Self::new();
        for (path, text) in files {
            fixture.write(path, text);
        }
        fixture
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.root.join(path)
    }

    /// The absolute path, as results spell it.
    pub fn abs(&self, path: &str) -> String {
        utf8(&self.path(path)).to_owned()
    }

    pub fn abs_all(&self, paths: &[&str]) -> Vec<String> {
        paths.iter().map(|path| self.abs(path)).collect()
    }

    pub fn mkdir(&self, path: impl AsRef<Path>) {
        fs::create_dir_all(self.path(path)).unwrap();
    }

    /// Writes a file, making its parents, and returns its absolute path.
    pub fn write(&self, path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> String {
        let path = self.path(path);
        self.mkdir(path.parent().unwrap());
        fs::write(&path, bytes).unwrap();
        utf8(&path).to_owned()
    }

    /// Makes a file that takes no space, and minutes to read to its end.
    pub fn endless_file(&self, path: &str) {
        File::create(self.path(path)).unwrap().set_len(1 << 40).unwrap();
    }

    pub fn link(&self, path: impl AsRef<Path>, target: impl AsRef<Path>) {
        let path = self.path(path);
        self.mkdir(path.parent().unwrap());
        symlink(target, path).unwrap();
    }

    #[track_caller]
    pub fn bytes(&self, path: impl AsRef<Path>) -> Vec<u8> {
        fs::read(self.path(path)).unwrap()
    }

    #[track_caller]
    pub fn text(&self, path: impl AsRef<Path>) -> String {
        String::from_utf8(self.bytes(path)).unwrap()
    }

    /// True for a dangling link too.
    pub fn has(&self, path: impl AsRef<Path>) -> bool {
        self.path(path).symlink_metadata().is_ok()
    }

    pub fn mode(&self, path: impl AsRef<Path>) -> u32 {
        self.path(path).metadata().unwrap().permissions().mode() & 0o7777
    }

    pub fn set_mode(&self, path: impl AsRef<Path>, mode: u32) {
        fs::set_permissions(self.path(path), Permissions::from_mode(mode)).unwrap();
    }

    pub fn tree(&self) -> Tree {
        tree::snapshot(&self.root)
    }

    /// The relative path of everything in the root.
    pub fn names(&self) -> Vec<String> {
        self.tree().into_keys().collect()
    }

    /// Writes a policy outside the root, and returns its path.
    pub fn policy(&self, text: &str) -> String {
        self.write(self.base.join("policy.cedar"), text)
    }

    /// The binary with no flags, run through `wrapper`, cut off from the developer's own settings.
    pub fn binary(&self, wrapper: &[&str]) -> Command {
        self.program(&BINARY, wrapper)
    }

    /// The same for a copy of the binary.
    pub fn program(&self, path: &Path, wrapper: &[&str]) -> Command {
        let mut words = wrapper.iter().copied().chain([utf8(path)]);
        let mut command = Command::new(words.next().unwrap());
        command.args(words).current_dir(&self.base);
        for (name, _) in std::env::vars_os() {
            if ["FSGATE_", "GIT_", "XDG_", "CLAUDE_", "CODEX_"]
                .iter()
                .any(|prefix| name.to_string_lossy().starts_with(prefix))
            {
                command.env_remove(name);
            }
        }
        command.env("HOME", &self.home).env("NO_COLOR", "1");
        command
    }

    /// A server command that names no root.
    pub fn rootless(&self, flags: &[&str]) -> Command {
        let mut command = self.binary(&[]);
        command.arg("--state-dir").arg(&self.state).args(flags);
        command
    }

    /// A command that serves the root.
    pub fn command(&self, flags: &[&str]) -> Command {
        self.wrapped(&[], flags)
    }

    /// As [`Self::command`], behind a `wrapper` that must `exec` the rest of its arguments.
    pub fn wrapped(&self, wrapper: &[&str], flags: &[&str]) -> Command {
        let mut command = self.binary(wrapper);
        command.arg("--state-dir").arg(&self.state);
        command.arg("--lock-root").arg(&self.root).args(flags);
        command
    }

    /// Runs a subcommand with this fixture's root and state.
    pub fn run(&self, words: &[&str]) -> Output {
        let (subcommand, flags) = words.split_at(words.iter().take_while(|word| !word.starts_with('-')).count());
        let places = ["--state-dir", utf8(&self.state), "--lock-root", utf8(&self.root)];
        self.binary(&[])
            .args(subcommand)
            .args(places)
            .args(flags)
            .stdin(Stdio::null())
            .output()
            .unwrap()
    }

    /// As [`Self::run`], for the exit code and the JSON that it prints.
    #[track_caller]
    pub fn run_for_json(&self, words: &[&str]) -> (i32, Value) {
        let output = self.run(words);
        let json = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
        (output.status.code().unwrap(), json)
    }

    /// Runs `fsgate audit verify` on this fixture's state.
    pub fn verify(&self, flags: &[&str]) -> Output {
        let mut command = self.binary(&[]);
        command
            .args(["audit", "verify", "--state-dir"])
            .arg(&self.state)
            .args(flags);
        command.output().unwrap()
    }

    /// Signs what killed servers left unsigned, as an operator does after a crash.
    #[track_caller]
    pub fn seal_log(&self) {
        let output = self
            .rootless(&["audit", "seal"])
            .stdin(std::process::Stdio::null())
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
    }

    #[track_caller]
    pub fn assert_log_verifies(&self, flags: &[&str]) {
        let output = self.verify(flags);
        assert!(output.status.success(), "{output:?}");
    }
}

pub fn utf8(path: &Path) -> &str {
    path.to_str().unwrap()
}

/// Runs a command that must refuse to start, and returns what it says.
#[track_caller]
pub fn refused_start(mut command: Command) -> String {
    let output = command.stdin(Stdio::null()).output().unwrap();
    assert_eq!(output.status.code(), Some(2), "{command:?}: {output:?}");
    assert!(output.stdout.is_empty(), "stdout is for the protocol: {output:?}");
    String::from_utf8(output.stderr).unwrap()
}

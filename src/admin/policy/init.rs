//! Writes a policy to start from, with its schema and test cases.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::base::failure::Error;
use crate::policy::SCHEMA;

const STARTER: &str = r#"// Your rules. The guards of builtin:default lie on top of them, so secrets stay
// closed or masked, and files that run as code need approval, whatever you
// permit here. `--without-guard ID` drops one.

@id("ordinary-work")
permit (principal, action, resource);

// A forbid beats every permit:
//
// @id("keep-migrations")
// @reason("A migration that has run must not change. Add a new one.")
// forbid (principal, action in [Action::"write", Action::"delete"], resource is Entry)
// when { resource.path like "/migrations/*" };
//
// A secret in an ordinary file is masked. This closes the whole file instead:
//
// @id("close-secrets")
// @reason("This file holds a secret. Ask the user for what you need from it.")
// forbid (principal, action == Action::"read", resource)
// when { resource.secret };
"#;
const CASES: &str = include_str!("../../../policies/default.cases.toml");
const POLICY_FILE: &str = "policy.cedar";

/// Returns the paths of the policy, the schema and the cases, in that order.
pub(crate) fn init(folder: &Path) -> Result<[PathBuf; 3], Error> {
    let paths = [POLICY_FILE, "fsgate.cedarschema", "policy.cases.toml"].map(|name| folder.join(name));
    if let Some(taken) = paths.iter().find(|path| is_taken(path)) {
        return Err(Error::new(format!(
            "{} exists, so nothing was written. Name another folder.",
            taken.display()
        )));
    }
    let cases = CASES.replace("builtin:default", POLICY_FILE);
    write_all(folder, &paths, &[STARTER, SCHEMA, &cases]).map_err(|error| {
        Error::new(format!(
            "cannot write to {}: {error}. Name a folder that you may write to.",
            folder.display()
        ))
    })?;
    Ok(paths)
}

#[expect(
    clippy::disallowed_methods,
    reason = "the operator names the folder, and a dangling link must count too"
)]
fn is_taken(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// Writes all of the files or none, and never over another.
#[expect(
    clippy::disallowed_methods,
    reason = "the operator names the folder, and its files get ordinary modes, unlike those of `host`"
)]
fn write_all(folder: &Path, paths: &[PathBuf], texts: &[&str]) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let mut created = Vec::new();
    let written = paths.iter().zip(texts).try_for_each(|(path, text)| {
        let mut file = File::create_new(path)?;
        created.push(path);
        file.write_all(text.as_bytes())
    });
    if written.is_err() {
        for path in created {
            let _ = fs::remove_file(path);
        }
    }
    written
}

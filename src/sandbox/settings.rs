//! What the operator chose for commands.

use std::path::PathBuf;

use super::proxy::Credential;
use super::tier::Tier;
use crate::base::failure::Error;

#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub tier: Tier,
    /// Where a command starts unless its call says otherwise.
    pub working_dir: Option<PathBuf>,
    pub readable: Vec<PathBuf>,
    /// Names of further variables to pass on.
    pub variables: Vec<String>,
    /// Each as `--credential` takes it.
    pub credentials: Vec<String>,
    /// Whether commands get a root's repository if that lies outside the roots.
    pub git: bool,
}

impl Settings {
    pub(in crate::trusted) fn read_credentials(&self) -> Result<Vec<Credential>, Error> {
        let mut credentials = Vec::<Credential>::new();
        for text in &self.credentials {
            // What follows the name may be a value that was written there by mistake.
            let name = text.split('=').next().unwrap_or_default();
            let unusable = |problem: &str| Error::new(format!("--credential {name}: {problem}."));
            let credential: Credential = text.parse().map_err(unusable)?;
            credential.require_value().map_err(|problem| unusable(&problem))?;
            if credentials.iter().any(|earlier| earlier.name() == credential.name()) {
                return Err(unusable("it is given twice. List all its hosts in one place"));
            }
            if self.variables.iter().any(|variable| variable == credential.name()) {
                return Err(unusable(
                    "--exec-env would hand its value to every command. Leave that out",
                ));
            }
            credentials.push(credential);
        }
        Ok(credentials)
    }

    pub(in crate::trusted) fn credential_files(&self) -> Vec<PathBuf> {
        let credentials = self.credentials.iter().flat_map(|text| text.parse::<Credential>());
        credentials
            .filter_map(|credential| credential.file().map(Into::into))
            .collect()
    }
}

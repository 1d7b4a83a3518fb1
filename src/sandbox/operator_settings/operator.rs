//! Gathers the operator's settings for one command.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::git::{GitSettings, GitSettingsCache};
use super::sanitizer::Sanitizer;
use super::{copies, files, variables};
use crate::base::failure::{At, Outcome};
use crate::sandbox::tier::Tier;
use crate::sandbox::toolchains::Toolchains;
use crate::workspace::CommandPermit;

#[derive(Default)]
pub(crate) struct OperatorSettings {
    pub git: Arc<GitSettings>,
    /// The command's way out is the gateway's proxy, so these settings name that in place of the operator's own.
    pub is_for_proxy: bool,
    pub variables: Vec<(String, String)>,
    /// The certificates and folders of packages that the settings name.
    pub named_paths: BTreeSet<PathBuf>,
    /// Each file's place in the home, and its filtered text if the operator has such a file.
    files: Vec<(&'static str, Option<String>)>,
}

impl OperatorSettings {
    pub(in crate::trusted::sandbox) fn read(
        permit: &CommandPermit,
        tier: Tier,
        toolchains: &Toolchains,
        git: &GitSettingsCache,
    ) -> Outcome<Self> {
        let is_for_proxy = tier == Tier::Overlay && !permit.network.whole;
        let mut sanitizer = Sanitizer {
            is_for_proxy,
            ..Sanitizer::default()
        };
        let mut settings = Self {
            variables: variables::read(permit.network.whole || tier == Tier::Off, &mut sanitizer),
            is_for_proxy,
            ..Self::default()
        };
        // Without a sandbox, a command has the operator's own home.
        if tier != Tier::Off {
            settings.git = git.get(permit, toolchains).at("git")?;
            settings.files = files::read(permit.access, &mut sanitizer).at("the package managers' settings")?;
        }
        settings.named_paths = &sanitizer.named_paths | &settings.git.named_paths;
        Ok(settings)
    }

    pub(crate) fn git_config(&self) -> String {
        self.git.config.clone() + if self.is_for_proxy { "" } else { &self.git.proxies }
    }

    pub(crate) fn copy_into_home(&self, agent_folder: &Path) -> io::Result<()> {
        copies::refresh(agent_folder, &self.files)
    }
}

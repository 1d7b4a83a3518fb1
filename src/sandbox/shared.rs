//! What all the commands of one gateway share: what was found on the operator's machine, and the caches of its files.

use super::cargo::CargoHome;
use super::operator_settings::GitSettingsCache;
use super::toolchains::Toolchains;
use super::view::{ListingCache, MarkedIndexCache, OutsideMasks};
use crate::base::failure::{At, Code, Outcome};
use crate::workspace::CommandPermit;

pub(super) struct Shared {
    pub outside: OutsideMasks,
    pub toolchains: Toolchains,
    pub git_settings: GitSettingsCache,
    pub cargo: Option<CargoHome>,
    pub listings: ListingCache,
    pub marked_indexes: MarkedIndexCache,
}

impl Shared {
    pub(super) fn new(permit: &CommandPermit) -> Outcome<Self> {
        let toolchains = Toolchains::find(permit.access).at("the PATH")?;
        Ok(Self {
            outside: OutsideMasks::new().map_err(|error| Code::Internal.because("bad_policy", error.to_string()))?,
            git_settings: GitSettingsCache::default(),
            cargo: CargoHome::find(&toolchains, permit.access).at("Cargo's config")?,
            toolchains,
            listings: ListingCache::default(),
            marked_indexes: MarkedIndexCache::default(),
        })
    }
}

//! Finds the operator's settings files for package managers, and filters them.

use std::io;
use std::path::PathBuf;

use super::formats::{self, Filter};
use super::sanitizer::Sanitizer;
use crate::base::failure::if_it_opens;
use crate::sandbox::search_path::is_outside;
use crate::trusted::host::{self, config_home, in_home, named_by};
use crate::workspace::Access;

/// Each file's place in a home, the variables that name another file instead, and its format.
const FILES: [(&str, &[&str], Filter); 11] = [
    (".pip/pip.conf", &[], formats::pip),
    (".config/pip/pip.conf", &["PIP_CONFIG_FILE"], formats::pip),
    (".config/uv/uv.toml", &["UV_CONFIG_FILE"], formats::uv),
    (
        ".npmrc",
        &["npm_config_userconfig", "NPM_CONFIG_USERCONFIG"],
        formats::npm,
    ),
    (".config/pnpm/rc", &[], formats::npm),
    (".yarnrc", &[], formats::yarn_1),
    (".yarnrc.yml", &[], formats::yarn),
    (".config/go/env", &["GOENV"], formats::go),
    (".m2/settings.xml", &[], formats::maven),
    (".config/mise/config.toml", &["MISE_GLOBAL_CONFIG_FILE"], formats::mise),
    (".tool-versions", &[], formats::tool_versions),
];

/// Returns each file's place in the agent's home, and its text if the operator has such a file.
pub(super) fn read(access: &Access, sanitizer: &mut Sanitizer) -> io::Result<Vec<(&'static str, Option<String>)>> {
    let mut files = Vec::new();
    for (place, variables, filter) in FILES {
        // An agent could have a file in a root name any path as its certificates.
        let source = source(place, variables).filter(|source| host::is_file(source) && is_outside(source, access));
        let bytes = source
            .map(|source| if_it_opens(host::read(&source)))
            .transpose()?
            .flatten();
        let text = bytes.map(|bytes| {
            // The tool then fails and quotes this line, where without a file it would turn to the public index.
            filter(&encoding_rs::UTF_8.decode(&bytes).0, sanitizer)
                .unwrap_or_else(|| format!("The user's own {place} is not well formed. Ask them to mend it.\n"))
        });
        files.push((place, text));
    }
    Ok(files)
}

fn source(place: &str, variables: &[&str]) -> Option<PathBuf> {
    let usual = || {
        place
            .strip_prefix(".config/")
            .map_or_else(|| in_home(place), config_home)
    };
    variables.iter().find_map(|variable| named_by(variable)).or_else(usual)
}

//! The gateway's variables that name an index, a proxy or certificates.

use super::keys::{self, Keys};
use super::sanitizer::Sanitizer;

const PROXIES: Keys = Keys("HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY NODE_USE_ENV_PROXY");

/// How a tool's variables begin, and how they may go on.
const BY_PREFIX: [(&str, Keys); 9] = [
    (
        "",
        Keys(
            "SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS NODE_USE_SYSTEM_CA \
             GIT_SSL_CAINFO GIT_SSL_CAPATH COREPACK_NPM_REGISTRY",
        ),
    ),
    ("", keys::GO),
    ("PIP_", keys::PIP),
    ("UV_", keys::UV),
    ("NPM_CONFIG_", keys::NPM),
    ("PNPM_CONFIG_", keys::NPM),
    ("YARN_", keys::YARN),
    ("YARN_", Keys("REGISTRY")),
    (
        "CARGO_",
        Keys(
            "HTTP_PROXY HTTP_CAINFO HTTP_PROXY_CAINFO HTTP_CHECK_REVOKE HTTP_MULTIPLEXING HTTP_TIMEOUT NET_RETRY \
             NET_GIT_FETCH_WITH_CLI REGISTRY_DEFAULT REGISTRIES_CRATES_IO_PROTOCOL",
        ),
    ),
];

/// Only a command that has the whole network can reach the operator's proxy.
pub(super) fn read(has_network: bool, sanitizer: &mut Sanitizer) -> Vec<(String, String)> {
    let mut variables = Vec::new();
    for (name, value) in std::env::vars_os() {
        let Some((name, value)) = name.to_str().zip(value.to_str()) else {
            continue;
        };
        if name == "MAVEN_OPTS" {
            variables.push((name.into(), java_properties(value, sanitizer)));
        } else if is_listed(&name.to_ascii_uppercase()) || (has_network && PROXIES.has(name)) {
            variables.push((name.into(), sanitizer.value(name, value)));
        }
    }
    variables
}

fn is_listed(name: &str) -> bool {
    let has_it = |(prefix, keys): &(&str, Keys)| name.strip_prefix(prefix).is_some_and(|key| keys.has(key));
    BY_PREFIX.iter().any(has_it) || (name.starts_with("CARGO_REGISTRIES_") && name.ends_with("_INDEX"))
}

fn java_properties(options: &str, sanitizer: &mut Sanitizer) -> String {
    let listed: Vec<String> = options
        .split_whitespace()
        .filter_map(|option| option.strip_prefix("-D")?.split_once('='))
        .filter(|(key, _)| keys::JAVA.has(key))
        .map(|(key, value)| format!("-D{key}={}", sanitizer.value(key, value)))
        .collect();
    listed.join(" ")
}

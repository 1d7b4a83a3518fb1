//! The variables and files with which programs find the proxy, trust its authority, and send the stand-ins.

use std::ffi::OsString;
use std::fmt::Write;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::CertificateDer;
use sha1::{Digest, Sha1};

use super::credentials::Source;
use super::gate::Gate;
use super::logins::Login;
use crate::base::failure::Outcome;
use crate::base::hosts::HOST_LOOPBACK;
use crate::sandbox::plan::{Mount, PROXY_PORT};

pub(in crate::trusted::sandbox) const PROXY_ADDRESS: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, PROXY_PORT);
pub(in crate::trusted::sandbox) const NO_PROXY: &str = "localhost,.localhost,127.0.0.1,::1,0.0.0.0";

/// Cargo's would otherwise give way to a proxy in its config. Yarn reads only its own.
const PROXY_VARIABLES: [&str; 7] = [
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "http_proxy",
    "https_proxy",
    "CARGO_HTTP_PROXY",
    "YARN_HTTP_PROXY",
    "YARN_HTTPS_PROXY",
];
/// Each of these wins over the certificates that its program's config names.
const CERTIFICATE_VARIABLES: [&str; 10] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "NODE_EXTRA_CA_CERTS",
    "npm_config_cafile",
    "YARN_HTTPS_CA_FILE_PATH",
    "CARGO_HTTP_CAINFO",
    "AWS_CA_BUNDLE",
];
/// Test runners leave what lies in such a folder out of their coverage.
const NODE_SCRIPT: &str = "node_modules/fsgate-fetch.cjs";
/// Where programs that read no variable find the system's authorities, on Debian, Fedora and SUSE.
pub(in crate::trusted::sandbox) const SYSTEM_BUNDLES: [&str; 3] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
];
const JAVA_VARIABLES: [&str; 2] = ["MAVEN_OPTS", "GRADLE_OPTS"];
/// It guards nothing, but Java wants one.
const KEY_STORE_PASSWORD: &str = "changeit";

#[derive(Default)]
pub(in crate::trusted::sandbox) struct ClientSettings {
    /// They replace any others of these names.
    pub variables: Vec<(String, OsString)>,
    /// Each is added to the end of its variable.
    pub options: Vec<(&'static str, String)>,
    /// By their names in the gateway's folder.
    pub files: Vec<(&'static str, Mount)>,
    pub git_config: String,
    /// The proxy's authority as PEM, if the command is to trust it.
    pub authority: Option<String>,
}

impl ClientSettings {
    /// `folder` is where the command will find the files.
    pub(in crate::trusted::sandbox) fn new(gate: &Gate, folder: &Path) -> Outcome<Self> {
        let mut settings = Self::default();
        let path = |name: &str| folder.join(name).display().to_string();
        settings.set(PROXY_VARIABLES, &format!("http://{PROXY_ADDRESS}"));
        settings.set(["NO_PROXY", "no_proxy"], NO_PROXY);
        settings
            .files
            .push((NODE_SCRIPT, Mount::File(include_str!("fetch.cjs").into())));
        settings
            .options
            .push(("NODE_OPTIONS", format!("--require {}", path(NODE_SCRIPT))));
        // It covers more of Node than the script does, but slows the start of every process.
        if !gate.permit.network.hosts.is_empty() || !gate.logins.0.is_empty() {
            settings.set(["NODE_USE_ENV_PROXY"], "1");
        }
        // From 3.9 on, Maven reads these only if it is told to.
        let mut java = "-Daether.connector.http.useSystemProperties=true".to_owned();
        for scheme in ["http", "https"] {
            let _ = write!(
                java,
                " -D{scheme}.proxyHost={} -D{scheme}.proxyPort={PROXY_PORT}",
                PROXY_ADDRESS.ip()
            );
        }
        if !gate.logins.0.is_empty() {
            let own = gate.proxy.authority()?.certificate();
            settings.authority = Some(as_pem(&[own]));
            let trusted = Vec::from_iter(gate.trust.certificates().iter().chain([own]));
            settings.files.push(("certificates.pem", Mount::File(as_pem(&trusted))));
            settings
                .files
                .push(("certificates.jks", Mount::Bytes(as_key_store(&trusted))));
            settings.set(CERTIFICATE_VARIABLES, &path("certificates.pem"));
            let store = path("certificates.jks");
            for (key, value) in [("", &*store), ("Type", "JKS"), ("Password", KEY_STORE_PASSWORD)] {
                let _ = write!(java, " -Djavax.net.ssl.trustStore{key}={value}");
            }
        }
        settings.options.extend(JAVA_VARIABLES.map(|name| (name, java.clone())));
        for login in &gate.logins.0 {
            match login.credential.source {
                Source::Git => settings.git_config += &git_login(login),
                _ => settings.set([login.credential.name.as_str()], &login.secret.stand_in),
            }
        }
        Ok(settings)
    }

    fn set<const N: usize>(&mut self, names: [&str; N], value: &str) {
        self.variables.extend(names.map(|name| (name.into(), value.into())));
    }
}

/// Has git answer the host with the stand-ins, and reach the host's SSH remotes by HTTPS.
fn git_login(
    Login {
        credential,
        secret,
        user,
    }: &Login,
) -> String {
    let host = credential.name.trim_start_matches("git:");
    let name = credential.hosts.first().map_or(host, |hosts| &hosts.name);
    let user = &user.as_ref().unwrap_or(secret).stand_in;
    let helper = format!(
        "!printf 'username=%s\\\\npassword=%s\\\\n' {user} {} #",
        secret.stand_in
    );
    let schemes = ["https"].into_iter().chain((name == HOST_LOOPBACK).then_some("http"));
    let mut config = String::new();
    for scheme in schemes {
        let _ = writeln!(config, "[credential \"{scheme}://{host}\"]\n\thelper = \"{helper}\"");
    }
    let _ = writeln!(config, "[url \"https://{host}/\"]");
    for user in ["git@", ""] {
        for start in [
            format!("{user}{name}:"),
            format!("ssh://{user}{name}/"),
            format!("ssh://{user}{name}:22/"),
        ] {
            let _ = writeln!(config, "\tinsteadOf = \"{start}\"");
        }
    }
    config
}

fn as_pem(certificates: &[&CertificateDer]) -> String {
    let mut text = String::new();
    for certificate in certificates {
        let lines = Vec::from_iter(certificate.chunks(48).map(|chunk| BASE64_STANDARD.encode(chunk))).join("\n");
        let _ = writeln!(text, "-----BEGIN CERTIFICATE-----\n{lines}\n-----END CERTIFICATE-----");
    }
    text
}

/// Java reads no PEM. This is its JKS format, with an entry of the kind "trusted certificate" for each.
fn as_key_store(certificates: &[&CertificateDer]) -> Vec<u8> {
    const MAGIC: u32 = 0xfeed_feed;
    const VERSION: u32 = 2;
    const TRUSTED_CERTIFICATE: u32 = 2;
    let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
    let mut store = [MAGIC, VERSION, certificates.len() as u32]
        .map(u32::to_be_bytes)
        .concat();
    for (index, certificate) in certificates.iter().enumerate() {
        store.extend(TRUSTED_CERTIFICATE.to_be_bytes());
        store.extend(text(&index.to_string()));
        // When it was added.
        store.extend(0_u64.to_be_bytes());
        store.extend(text("X.509"));
        store.extend((certificate.len() as u32).to_be_bytes());
        store.extend(certificate.as_ref());
    }
    let password = Vec::from_iter(KEY_STORE_PASSWORD.encode_utf16().flat_map(u16::to_be_bytes));
    let digest = Sha1::new()
        .chain_update(password)
        .chain_update("Mighty Aphrodite")
        .chain_update(&store);
    store.extend(digest.finalize());
    store
}

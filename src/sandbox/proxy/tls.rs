//! Certificates: those that the operator trusts, and the throwaway authority with which the proxy opens TLS to the hosts
//! of a credential.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose, SerialNumber,
};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::TlsConnector;

use super::stream::Stream;
use crate::base::digest::random;
use crate::trusted::host;

/// The proxy speaks nothing else once it has opened a connection.
const HTTP_1: &[u8] = b"http/1.1";

/// Its key is never stored, and ends with the gateway's process.
pub(super) struct Authority(CertifiedIssuer<'static, KeyPair>);

fn parameters(names: Vec<String>, title: &str, days: i64) -> Result<CertificateParams, rcgen::Error> {
    let day = |from_now: i64| {
        let time = Timestamp::now().checked_add(SignedDuration::from_hours(24 * from_now));
        let date = Offset::UTC.to_datetime(time.unwrap_or_default());
        rcgen::date_time_ymd(date.year().into(), date.month() as u8, date.day() as u8)
    };
    let mut parameters = CertificateParams::new(names)?;
    parameters.distinguished_name = DistinguishedName::new();
    parameters.distinguished_name.push(DnType::CommonName, title);
    parameters.serial_number = Some(SerialNumber::from_slice(&random::<16>()));
    parameters.not_before = day(-1);
    parameters.not_after = day(days);
    // Python rejects a certificate without it.
    parameters.use_authority_key_identifier_extension = true;
    Ok(parameters)
}

impl Authority {
    pub(super) fn new() -> Result<Self, rcgen::Error> {
        let mut parameters = parameters(Vec::new(), "fsgate sandbox authority", 10 * 365)?;
        parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        CertifiedIssuer::self_signed(parameters, KeyPair::generate()?).map(Self)
    }

    pub(super) fn certificate(&self) -> &CertificateDer<'static> {
        self.0.der()
    }

    /// What the proxy shows a command in place of `name`.
    pub(super) fn config_for(&self, name: &str) -> Result<Arc<ServerConfig>, Box<dyn std::error::Error + Send + Sync>> {
        let mut parameters = parameters(vec![name.into()], "fsgate proxy", 30)?;
        parameters.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = KeyPair::generate()?;
        let certificate = parameters.signed_by(&key, &self.0)?;
        let mut config = ServerConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate.into()], PrivatePkcs8KeyDer::from(key).into())?;
        config.alpn_protocols = vec![HTTP_1.into()];
        Ok(config.into())
    }
}

/// The system's authorities, and those that the operator's settings name. They are read only if a command needs them.
pub(in crate::trusted::sandbox) struct Trust {
    files: Vec<PathBuf>,
    certificates: OnceLock<Vec<CertificateDer<'static>>>,
    config: OnceLock<Result<Arc<ClientConfig>, rustls::Error>>,
}

impl Trust {
    /// Those of `files` that hold no certificate are passed over.
    pub(in crate::trusted::sandbox) fn new(files: Vec<PathBuf>) -> Self {
        Self {
            files,
            certificates: OnceLock::new(),
            config: OnceLock::new(),
        }
    }

    pub(super) fn certificates(&self) -> &[CertificateDer<'static>] {
        self.certificates.get_or_init(|| {
            let mut all = rustls_native_certs::load_native_certs().certs;
            for text in self
                .files
                .iter()
                .filter(|file| host::is_file(file))
                .flat_map(|file| host::read(file))
            {
                all.extend(CertificateDer::pem_slice_iter(&text).flatten());
            }
            all.sort_by(|a, b| a.as_ref().cmp(b));
            all.dedup();
            all
        })
    }

    /// Fails unless the other end proves to be `name`.
    pub(super) async fn connect(&self, name: &str, stream: Stream) -> io::Result<Stream> {
        let config = self.config.get_or_init(|| {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(self.certificates().iter().cloned());
            let builder = ClientConfig::builder_with_provider(default_provider().into());
            let builder = builder.with_safe_default_protocol_versions()?;
            let mut config = builder.with_root_certificates(roots).with_no_client_auth();
            config.alpn_protocols = vec![HTTP_1.into()];
            Ok(config.into())
        });
        let connector = TlsConnector::from(config.clone().map_err(io::Error::other)?);
        let name = ServerName::try_from(name.to_owned()).map_err(io::Error::other)?;
        Ok(Box::new(connector.connect(name, stream).await?))
    }
}

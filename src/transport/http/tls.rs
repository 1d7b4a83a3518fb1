//! The server's certificate and key. It reads the two files that the operator names, and takes them up when they change.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::RwLock;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

use crate::authz::Boundary;
use crate::base::failure::Error;
use crate::trusted::host;

/// The files are read and compared, which works through any swap of links and on any file system.
const READ_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub(crate) struct TlsFiles {
    pub cert: PathBuf,
    pub key: PathBuf,
}

/// What the two files hold.
#[derive(Clone, PartialEq)]
struct Pem {
    cert: String,
    key: String,
}

pub(super) struct Tls {
    files: TlsFiles,
    at_start: Pem,
    acceptor: RwLock<TlsAcceptor>,
}

impl Tls {
    pub(super) fn load(files: &TlsFiles) -> Result<Arc<Self>, Error> {
        let pem = files.read().map_err(Error::new)?;
        Ok(Arc::new(Self {
            acceptor: RwLock::new(files.acceptor(&pem).map_err(Error::new)?),
            files: files.clone(),
            at_start: pem,
        }))
    }

    pub(super) fn acceptor(&self) -> TlsAcceptor {
        self.acceptor.read().clone()
    }

    /// Follows the files for as long as `self` lives. A thread does it, so that a disk that hangs holds up nothing else.
    pub(super) fn follow_files(self: &Arc<Self>, boundary: Arc<Boundary>) -> Result<(), Error> {
        // A pipe can be read only once.
        if !host::is_file(&self.files.cert) || !host::is_file(&self.files.key) {
            return Ok(());
        }
        let this = Arc::downgrade(self);
        let mut handled = Ok(self.at_start.clone());
        let mut previous = handled.clone();
        let follow = move || {
            while let Some(tls) = this.upgrade() {
                let found = tls.files.read();
                // A renewal writes two files, so they must read the same twice before they count.
                if found == previous && found != handled {
                    match found.clone().and_then(|pem| tls.take_up(&pem, &boundary)) {
                        Ok(()) => tracing::info!("new connections get the certificate in {}", tls.files.cert.display()),
                        Err(problem) => tracing::warn!("{problem} The previous certificate stays in use."),
                    }
                    handled = found.clone();
                }
                previous = found;
                thread::sleep(READ_INTERVAL);
            }
        };
        match thread::Builder::new().name("tls-files".into()).spawn(follow) {
            Ok(_) => Ok(()),
            Err(error) => Err(Error::new(format!("cannot start to watch the TLS files: {error}"))),
        }
    }

    fn take_up(&self, pem: &Pem, boundary: &Boundary) -> Result<(), String> {
        require_hidden(&self.files.cert, boundary)?;
        require_hidden(&self.files.key, boundary)?;
        let acceptor = self.files.acceptor(pem)?;
        *self.acceptor.write() = acceptor;
        Ok(())
    }
}

/// Agents are kept from the paths that the files had at the start. A link may since lead to one that they can read or write.
fn require_hidden(file: &Path, boundary: &Boundary) -> Result<(), String> {
    let real = host::real_path(file).map_err(|error| format!("cannot find {}: {error}.", file.display()))?;
    if boundary.roots().iter().any(|root| real.starts_with(root)) && !boundary.hides(&real) {
        return Err(format!(
            "{} now leads to {}, which agents can reach. Keep the TLS files outside the roots.",
            file.display(),
            real.display()
        ));
    }
    Ok(())
}

impl TlsFiles {
    fn read(&self) -> Result<Pem, String> {
        let read = |flag, file| host::read_text(file).map_err(|error| unusable(flag, file, &error));
        Ok(Pem {
            cert: read("--tls-cert", &self.cert)?,
            key: read("--tls-key", &self.key)?,
        })
    }

    fn acceptor(&self, pem: &Pem) -> Result<TlsAcceptor, String> {
        let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.cert.as_bytes()).collect();
        let chain = chain.ok().filter(|chain| !chain.is_empty());
        let problem = "it holds no certificate, or a broken one";
        let chain = chain.ok_or_else(|| unusable("--tls-cert", &self.cert, &problem))?;
        // The parser's own message may quote a line of the key.
        let key = PrivateKeyDer::from_pem_slice(pem.key.as_bytes());
        let key = key.map_err(|_| unusable("--tls-key", &self.key, &"it holds no private key"))?;
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let mut config = rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|config| config.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|error| format!("--tls-cert and --tls-key do not make a pair: {error}."))?;
        config.alpn_protocols = vec![b"http/1.1".into()];
        Ok(Arc::new(config).into())
    }
}

fn unusable(flag: &str, file: &Path, problem: &dyn std::fmt::Display) -> String {
    format!(
        "cannot use {flag} {}: {problem}. It takes an unencrypted PEM file.",
        file.display()
    )
}

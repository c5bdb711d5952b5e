//! TLS for the gateway's ports, and towards its peers.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, ServerConfig, SignatureScheme};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::base::expand_home;
use crate::base::tls::provider;
use crate::deploy::{Stamp, TlsFiles};
use crate::host::probe::stamps;

type OwnCertificates = Arc<Mutex<Vec<CertificateDer<'static>>>>;
type Stamped = ([Option<Stamp>; 2], TlsAcceptor);

#[derive(Default)]
pub struct Tls {
    acceptors: RefCell<BTreeMap<TlsFiles, Stamped>>,
    own: OwnCertificates,
    connector: OnceCell<Result<TlsConnector, Error>>,
}

impl Tls {
    /// A renewed certificate is used at once. While only one of the two files is new, the old pair stays.
    pub fn acceptor(&self, files: &TlsFiles, home: &str) -> Result<TlsAcceptor, String> {
        let paths = [&files.certificate, &files.key].map(|path| PathBuf::from(expand_home(path, home)));
        let stamps = paths.each_ref().map(|path| stamps::of_file(path));
        let mut acceptors = self.acceptors.borrow_mut();
        if acceptors.get(files).is_none_or(|(loaded, _)| *loaded != stamps) {
            match self.load(&paths) {
                Ok(acceptor) => drop(acceptors.insert(files.clone(), (stamps, acceptor))),
                Err(error) if !acceptors.contains_key(files) => return Err(format!("{error:#}")),
                Err(_) => {}
            }
        }
        Ok(acceptors[files].1.clone())
    }

    fn load(&self, [certificate, key]: &[PathBuf; 2]) -> Result<TlsAcceptor> {
        let chain: Vec<_> = CertificateDer::pem_file_iter(certificate)
            .and_then(Iterator::collect)
            .with_context(|| format!("{} is not a certificate in PEM", certificate.display()))?;
        let secret = PrivateKeyDer::from_pem_file(key)
            .with_context(|| format!("{} is not a private key in PEM", key.display()))?;
        self.own.lock().unwrap_or_else(PoisonError::into_inner).extend(chain.iter().cloned());
        let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
        let config = builder.with_no_client_auth().with_single_cert(chain, secret);
        let mismatch = || format!("{} and {} are not a certificate and its key", certificate.display(), key.display());
        Ok(Arc::new(config.with_context(mismatch)?).into())
    }

    pub fn connector(&self) -> Result<TlsConnector, Error> {
        let make = || {
            let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
            let verifier = builder.dangerous().with_custom_certificate_verifier(Arc::new(Verifier(self.own.clone())));
            Ok(Arc::new(verifier.with_no_client_auth()).into())
        };
        self.connector.get_or_init(make).clone()
    }
}

/// Trusts the very certificates that this gateway serves, since a fleet often shares one that it signed itself; and
/// what those or the host's own authorities have signed.
#[derive(Debug)]
struct Verifier(OwnCertificates);

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        static SYSTEM: std::sync::OnceLock<RootCertStore> = std::sync::OnceLock::new();
        let own = self.0.lock().unwrap_or_else(PoisonError::into_inner).clone();
        if own.contains(certificate) {
            return Ok(ServerCertVerified::assertion());
        }
        let load = || {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            roots
        };
        let mut roots = SYSTEM.get_or_init(load).clone();
        roots.add_parsable_certificates(own);
        let usual = WebPkiServerVerifier::builder_with_provider(roots.into(), provider()).build();
        usual.map_err(|error| Error::General(error.to_string()))?.verify_server_cert(
            certificate,
            intermediates,
            name,
            ocsp,
            now,
        )
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &provider().signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &provider().signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        provider().signature_verification_algorithms.supported_schemes()
    }
}

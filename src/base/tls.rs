//! The cryptography behind HTTPS.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use ureq::tls::{Certificate, RootCerts, TlsConfig, TlsConfigBuilder};

#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, and keeps the binary that every supervisor maps small"
)]
pub fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

pub fn config() -> TlsConfigBuilder {
    TlsConfig::builder().unversioned_rustls_crypto_provider(provider())
}

/// The system's authorities, which `SSL_CERT_FILE` and `SSL_CERT_DIR` replace; Mozilla's where it has none.
pub fn trusted() -> RootCerts {
    let found = rustls_native_certs::load_native_certs().certs;
    let certificates: Vec<_> = found.iter().map(|der| Certificate::from_der(der).to_owned()).collect();
    if certificates.is_empty() { RootCerts::WebPki } else { RootCerts::new_with_certs(&certificates) }
}

/// As hexadecimal digits.
pub fn random_key() -> anyhow::Result<String> {
    let mut key = [0; 24];
    provider().secure_random.fill(&mut key).map_err(|_| anyhow::anyhow!("the kernel gives no random bytes"))?;
    Ok(hex::encode(key))
}

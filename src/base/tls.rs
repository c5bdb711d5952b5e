//! The cryptography behind HTTPS.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use ureq::tls::{TlsConfig, TlsConfigBuilder};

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

//! The calling end of TLS, to agents and to others' servers alike.

use std::io;
use std::sync::{Arc, LazyLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

use super::PROVIDER;
use super::pem::{self, blame};

static MACHINE_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(roots)
});

/// Which servers a caller believes.
#[derive(Debug, Clone, Copy)]
pub enum Trust<'a> {
    /// Those that this machine does.
    Machine,
    /// Those vouched for by the authorities in this PEM text.
    Authorities(&'a [u8]),
    Anyone,
}

/// `own` is the caller's certificate chain and key, in PEM.
pub fn client_config(trust: Trust<'_>, own: Option<(&[u8], &[u8])>) -> io::Result<ClientConfig> {
    let builder = ClientConfig::builder_with_provider(PROVIDER.clone());
    let builder = builder.with_safe_default_protocol_versions().map_err(io::Error::other)?;
    let builder = match trust {
        Trust::Machine => builder.with_root_certificates(MACHINE_ROOTS.clone()),
        Trust::Authorities(text) => builder.with_root_certificates(pem::authorities(text)?),
        Trust::Anyone => builder.dangerous().with_custom_certificate_verifier(Arc::new(TrustAnyone)),
    };
    match own {
        Some((chain, key)) => {
            builder.with_client_auth_cert(pem::chain(chain)?, pem::key(key)?).map_err(blame(pem::PAIR))
        }
        None => Ok(builder.with_no_client_auth()),
    }
}

#[derive(Debug)]
struct TrustAnyone;

type Checked<T> = Result<T, rustls::Error>;

impl ServerCertVerifier for TrustAnyone {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Checked<ServerCertVerified> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        PROVIDER.signature_verification_algorithms.supported_schemes()
    }
}

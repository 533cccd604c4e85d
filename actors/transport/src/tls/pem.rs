//! Certificates and keys, from their text.

use std::io;

use rustls::RootCertStore;
use rustls::pki_types::pem::{Error, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

pub const PAIR: &str = "the certificate with that key";
pub const AUTHORITY: &str = "the authority's certificate";

pub fn chain(text: &[u8]) -> io::Result<Vec<CertificateDer<'static>>> {
    certificates(text).map_err(blame("the certificate"))
}

pub fn key(text: &[u8]) -> io::Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_slice(without_bom(text)).map_err(blame("the key"))
}

pub fn authorities(text: &[u8]) -> io::Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    for authority in certificates(text).map_err(blame(AUTHORITY))? {
        roots.add(authority).map_err(blame(AUTHORITY))?;
    }
    Ok(roots)
}

pub fn blame<E: std::fmt::Display>(what: &'static str) -> impl Fn(E) -> io::Error {
    move |error| io::Error::new(io::ErrorKind::InvalidData, format!("cannot use {what}: {error}"))
}

fn certificates(text: &[u8]) -> Result<Vec<CertificateDer<'static>>, Error> {
    let all: Vec<_> = CertificateDer::pem_slice_iter(without_bom(text)).collect::<Result<_, _>>()?;
    if all.is_empty() { Err(Error::NoItemsFound) } else { Ok(all) }
}

fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

//! Making an authority, and having it sign certificates.

use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, GeneralSubtree, IsCa,
    Issuer, KeyPair, KeyUsagePurpose, NameConstraints,
};

use crate::files::write_new;

/// A certificate and its key.
pub struct Pair {
    pub certificate: String,
    key: KeyPair,
}

pub fn authority(owner: Owner, name: &str, days: u16, domains: Option<Vec<String>>) -> Result<Pair> {
    let (mut params, key) = (params(name, Vec::new(), days)?, KeyPair::generate()?);
    owner.add_to(&mut params.distinguished_name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign, KeyUsagePurpose::DigitalSignature];
    params.name_constraints = domains.map(|domains| NameConstraints {
        permitted_subtrees: domains.into_iter().map(GeneralSubtree::DnsName).collect(),
        excluded_subtrees: Vec::new(),
    });
    Ok(Pair { certificate: params.self_signed(&key)?.pem(), key })
}

impl Pair {
    pub fn read(certificate: &Path, key: &Path) -> Result<Self> {
        let read = |file: &Path| fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()));
        let key = KeyPair::from_pem(&read(key)?).with_context(|| format!("{} holds no key", key.display()))?;
        Ok(Self { certificate: read(certificate)?, key })
    }

    /// Has this authority sign a certificate for a `server`, a `client` or the `cli`.
    pub fn issue(&self, role: &str, region: &str, more: impl IntoIterator<Item = String>, days: u16) -> Result<Self> {
        let name = format!("{role}.{region}.nomad");
        let names = [name.as_str(), "localhost", "127.0.0.1"].map(str::to_owned).into_iter().chain(more);
        let (mut params, key) = (params(&name, names.collect(), days)?, KeyPair::generate()?);
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        params.extended_key_usages.extend((role != "cli").then_some(ExtendedKeyUsagePurpose::ServerAuth));
        let issuer = Issuer::from_ca_cert_pem(&self.certificate, &self.key).context("cannot use the authority")?;
        Ok(Self { certificate: params.signed_by(&key, &issuer)?.pem(), key })
    }

    /// Writes `STEM.pem` and `STEM-key.pem`, which only its owner can read. Neither may exist.
    pub fn save(&self, folder: &Path, stem: &str) -> Result<()> {
        let (certificate, key) = (folder.join(format!("{stem}.pem")), folder.join(format!("{stem}-key.pem")));
        if let Some(file) = [&certificate, &key].into_iter().find(|file| file.exists()) {
            bail!("{} exists already: move it away to make a new one", file.display());
        }
        write_new(&key, &self.key.serialize_pem(), 0o600)?;
        write_new(&certificate, &self.certificate, 0o644)
    }
}

fn params(common_name: &str, names: Vec<String>, days: u16) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(names)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    // A little before now, for machines whose clocks are behind.
    params.not_before = (SystemTime::now() - Duration::from_mins(5)).into();
    params.not_after = (SystemTime::now() + Duration::from_hours(24) * days.into()).into();
    Ok(params)
}

#[derive(Default, clap::Args)]
pub struct Owner {
    /// Its owner's country
    #[arg(long)]
    country: Option<String>,
    /// Its owner's state or province
    #[arg(long)]
    province: Option<String>,
    /// Its owner's town
    #[arg(long)]
    locality: Option<String>,
    /// Its owner's street
    #[arg(long)]
    street_address: Option<String>,
    /// Its owner's postal code
    #[arg(long)]
    postal_code: Option<String>,
    /// Its owner's name
    #[arg(long)]
    organization: Option<String>,
    /// Its owner's department
    #[arg(long)]
    organizational_unit: Option<String>,
}

impl Owner {
    fn add_to(self, name: &mut DistinguishedName) {
        let parts = [
            (DnType::CountryName, self.country),
            (DnType::StateOrProvinceName, self.province),
            (DnType::LocalityName, self.locality),
            (DnType::from_oid(&[2, 5, 4, 9]), self.street_address),
            (DnType::from_oid(&[2, 5, 4, 17]), self.postal_code),
            (DnType::OrganizationName, self.organization),
            (DnType::OrganizationalUnitName, self.organizational_unit),
        ];
        parts.into_iter().filter_map(|(kind, text)| Some((kind, text?))).for_each(|(kind, text)| name.push(kind, text));
    }
}

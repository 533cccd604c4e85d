//! `tls ca info` and `tls cert info`.

use std::net::IpAddr;
use std::path::Path;

use anyhow::{Context, Result};
use x509_parser::extensions::GeneralName;

use crate::files::read_bytes;
use crate::show::{self, Table};

pub fn print(file: &Path) -> Result<()> {
    let bad = || format!("{} holds no certificate in PEM form", file.display());
    let pem = x509_parser::pem::parse_x509_pem(&read_bytes(file)?).ok().with_context(bad)?.1;
    let certificate = pem.parse_x509().ok().with_context(bad)?;
    let issuer = certificate.issuer().iter_common_name().find_map(|name| name.as_str().ok());
    let expiry = troupe_model::Timestamp(certificate.validity().not_after.timestamp().saturating_mul(1_000_000_000));
    let mut table = Table::new(["Serial Number".to_owned(), certificate.serial.to_string()]);
    let mut row = |label: &str, text: String| table.row([label.to_owned(), text]);
    row("Issuer CN", issuer.unwrap_or_default().to_owned());
    row("Common Name", certificate.subject().to_string());
    row("Expiry Date", show::time(Some(expiry)));
    if certificate.is_ca() {
        let permitted = certificate.name_constraints()?.and_then(|it| it.value.permitted_subtrees.as_ref());
        row("Permitted DNS Domains", list(permitted.into_iter().flatten().map(|it| &it.base), domain));
    } else {
        let names = certificate.subject_alternative_name()?.map_or(&[][..], |it| &it.value.general_names);
        row("DNS Names", list(names.iter(), domain));
        row("IP Addresses", list(names.iter(), address));
    }
    println!("{table}");
    Ok(())
}

fn list<'a>(names: impl Iterator<Item = &'a GeneralName<'a>>, pick: fn(&GeneralName) -> Option<String>) -> String {
    format!("[{}]", names.filter_map(pick).collect::<Vec<_>>().join(" "))
}

fn domain(name: &GeneralName) -> Option<String> {
    if let GeneralName::DNSName(name) = name { Some(name.to_string()) } else { None }
}

fn address(name: &GeneralName) -> Option<String> {
    let GeneralName::IPAddress(bytes) = *name else { return None };
    let address = <[u8; 4]>::try_from(bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(bytes).map(IpAddr::from));
    Some(address.ok()?.to_string())
}

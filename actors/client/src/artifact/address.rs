//! What an artifact's `source` and `options` ask for.

use std::collections::BTreeMap;

use url::Url;

use crate::folders::archive::{Compression, FORMATS, Format};

#[derive(Debug, PartialEq)]
pub struct Address {
    pub origin: Origin,
    /// What follows `//` in the source: the part of an archive or repository that is wanted.
    pub part: String,
}

#[derive(Debug, PartialEq)]
pub enum Origin {
    Http { url: Url, name: String, format: Format, checksum: Option<String> },
    Git { remote: String, reference: Option<String>, depth: Option<String>, ssh_key: Option<String> },
}

/// Options may also stand in the source's query. Those that mean nothing here are left there, for the server.
pub fn parse(source: &str, mut options: BTreeMap<String, String>) -> Result<Address, String> {
    let (forced, rest) =
        source.split_once("::").filter(|(way, _)| way.chars().all(char::is_alphanumeric)).unwrap_or(("", source));
    let (location, query) = rest.split_once('?').unwrap_or((rest, ""));
    let after_scheme = location.find("://").map_or(0, |place| place + 3);
    let (location, part) = match location[after_scheme..].split_once("//") {
        Some((before, part)) => (&location[..after_scheme + before.len()], part.trim_matches('/').to_owned()),
        None => (location, String::new()),
    };
    // Pairs stay as they are written, since a server may have signed them.
    let mut pairs: Vec<&str> = query.split('&').filter(|pair| !pair.is_empty()).collect();
    let mut take = |name: &str| {
        let written = pairs.extract_if(.., |pair| pair.split('=').next() == Some(name)).last();
        let written = written.and_then(|pair| url::form_urlencoded::parse(pair.as_bytes()).next());
        options.remove(name).or(written.map(|(_, value)| value.into_owned()))
    };

    let is_hosted = ["github.com/", "gitlab.com/", "bitbucket.org/"].iter().any(|host| location.starts_with(host));
    if forced == "git" || (forced.is_empty() && (is_hosted || location.starts_with("git@"))) {
        let remote = if is_hosted { format!("https://{location}") } else { location.to_owned() };
        let origin = Origin::Git { remote, reference: take("ref"), depth: take("depth"), ssh_key: take("sshkey") };
        return match options.keys().map(String::as_str).chain(pairs).next() {
            Some(other) => Err(format!("git does not take the option {:?}", other.split('=').next().unwrap_or(other))),
            None => Ok(Address { origin, part }),
        };
    }
    let is_web = |url: &Url| ["", "http", "https"].contains(&forced) && ["http", "https"].contains(&url.scheme());
    let mut url = Url::parse(location).ok().filter(is_web).ok_or("artifacts come over HTTP, HTTPS and git only")?;
    let last_part = url.path().rsplit('/').next().unwrap_or_default();
    let name =
        take("filename").unwrap_or_else(|| percent_encoding::percent_decode_str(last_part).decode_utf8_lossy().into());
    let (name, format) = match take("archive").as_deref() {
        Some("false" | "0") => (name, Format::Single(Compression::None)),
        None | Some("true" | "1" | "") => by_ending(name),
        Some(kind) => match FORMATS.iter().find(|(ending, _)| *ending == kind) {
            Some((_, format)) => (name, *format),
            None => return Err(format!("archive = {kind:?} is no known format")),
        },
    };
    let checksum = take("checksum");
    url.set_query(Some(pairs.join("&")).filter(|query| !query.is_empty()).as_deref());
    for (name, value) in options {
        url.query_pairs_mut().append_pair(&name, &value);
    }
    Ok(Address { origin: Origin::Http { url, name, format, checksum }, part })
}

/// The format that a name tells, and the name without that.
fn by_ending(name: String) -> (String, Format) {
    let known =
        FORMATS.iter().find_map(|(ending, format)| Some((name.strip_suffix(ending)?.strip_suffix('.')?, *format)));
    known.map_or_else(|| (name.clone(), Format::Single(Compression::None)), |(stem, format)| (stem.to_owned(), format))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn described(source: &str) -> String {
        match parse(source, BTreeMap::new()) {
            Ok(Address { origin: Origin::Http { url, name, format, checksum }, part }) => {
                format!("{url} {name} {format:?} {checksum:?} {part}")
            }
            Ok(Address { origin: Origin::Git { remote, reference, .. }, part }) => {
                format!("git {remote} {reference:?} {part}")
            }
            Err(why) => why,
        }
    }

    #[test]
    fn a_source_says_where_what_and_how() {
        for (source, meaning) in [
            ("https://h/a%20b.txt?sig=a%2Fb+c", "https://h/a%20b.txt?sig=a%2Fb+c a b.txt Single(None) None "),
            ("http://[::1]/a.tar.gz//bin?checksum=md5:00", "http://[::1]/a.tar.gz a Tar(Gzip) Some(\"md5:00\") bin"),
            ("http://h/a.zip?archive=false", "http://h/a.zip a.zip Single(None) None "),
            ("http://h/get?archive=zip", "http://h/get get Zip None "),
            ("git::https://h/r.git//docs?ref=v1", "git https://h/r.git Some(\"v1\") docs"),
            ("github.com/o/r", "git https://github.com/o/r None "),
            ("git@h:o/r.git", "git git@h:o/r.git None "),
            ("git::https://h/r?checksum=1", "git does not take the option \"checksum\""),
            ("s3::https://h/a", "artifacts come over HTTP, HTTPS and git only"),
            ("file:///etc/passwd", "artifacts come over HTTP, HTTPS and git only"),
        ] {
            assert_eq!(described(source), meaning);
        }
    }
}

//! An artifact's `checksum` option.

use std::io::{self, BufRead, BufReader, Read};

use aws_lc_rs::digest::{self, Context};
use md5::{Digest, Md5};

/// Checks against `TYPE:HEX` or bare `HEX`, whose length tells the type. This blocks.
pub fn verify(file: impl Read, wanted: &str) -> io::Result<()> {
    let (kind, wanted) = wanted.split_once(':').unwrap_or(("", wanted));
    let algorithm = match (kind, wanted.len()) {
        ("md5" | "", 32) => None,
        ("sha1" | "", 40) => Some(&digest::SHA1_FOR_LEGACY_USE_ONLY),
        ("sha256" | "", 64) => Some(&digest::SHA256),
        ("sha512" | "", 128) => Some(&digest::SHA512),
        _ => return Err(io::Error::other("the checksum must be md5:, sha1:, sha256: or sha512: and all its digits")),
    };
    let (mut file, mut md5, mut other) =
        (BufReader::with_capacity(64 << 10, file), Md5::new(), algorithm.map(Context::new));
    while let bytes @ [_, ..] = file.fill_buf()? {
        other.as_mut().map_or_else(|| md5.update(bytes), |other| other.update(bytes));
        let length = bytes.len();
        file.consume(length);
    }
    let sum = other.map_or_else(|| md5.finalize().to_vec(), |other| other.finish().as_ref().to_vec());
    let found: String = sum.iter().map(|byte| format!("{byte:02x}")).collect();
    if !found.eq_ignore_ascii_case(wanted) {
        return Err(io::Error::other(format!("the checksum is {found}, and not {wanted}")));
    }
    Ok(())
}

/// Finds a file's sum in a list as `sha256sum` or BSD's tools write it. A lone sum is anyone's.
pub fn find<'a>(list: &'a str, name: &str) -> Option<&'a str> {
    let is_named = |written: &str| written.trim_matches(['*', '(', ')']).rsplit('/').next() == Some(name);
    list.lines().find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [sum] => Some(sum),
        [sum, written] | [_, written, "=", sum] if is_named(written) => Some(sum),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sum_is_checked_by_its_type_or_its_length() {
        let check = |wanted: &str| verify(&b""[..], wanted).is_ok();
        let (md5, sha1) = ("d41d8cd98f00b204e9800998ecf8427e", "DA39A3EE5E6B4B0D3255BFEF95601890AFD80709");
        assert!(check(md5) && check(&format!("sha1:{sha1}")));
        assert!(!check(&md5.replace('d', "e")) && !check(&format!("sha256:{sha1}")) && !check(""));
        assert_eq!(find("11  other\n22 *./app\n", "app"), Some("22"));
        assert_eq!(find("MD5 (app) = 33", "app"), Some("33"));
    }
}

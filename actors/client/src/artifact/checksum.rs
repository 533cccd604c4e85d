//! An artifact's `checksum` option.

use std::io::{self, BufRead, BufReader, Read};

use aws_lc_rs::digest::{self, Algorithm, Context};
use data_encoding::HEXLOWER;
use md5::{Digest, Md5};

/// Checks against `TYPE:HEX` or bare `HEX`, whose length tells the type. This blocks.
pub fn verify(file: impl Read, wanted: &str) -> io::Result<()> {
    let (kind, wanted) = wanted.split_once(':').unwrap_or(("", wanted));
    let sum = match (kind, wanted.len()) {
        ("md5" | "", 32) => md5(file)?,
        ("sha1" | "", 40) => sha(file, &digest::SHA1_FOR_LEGACY_USE_ONLY)?,
        ("sha256" | "", 64) => sha(file, &digest::SHA256)?,
        ("sha512" | "", 128) => sha(file, &digest::SHA512)?,
        _ => return Err(io::Error::other("the checksum must be md5:, sha1:, sha256: or sha512: and all its digits")),
    };
    let found = HEXLOWER.encode(&sum);
    if !found.eq_ignore_ascii_case(wanted) {
        return Err(io::Error::other(format!("the checksum is {found}, and not {wanted}")));
    }
    Ok(())
}

fn md5(file: impl Read) -> io::Result<Vec<u8>> {
    let mut sum = Md5::new();
    read_through(file, |bytes| sum.update(bytes))?;
    Ok(sum.finalize().to_vec())
}

fn sha(file: impl Read, algorithm: &'static Algorithm) -> io::Result<Vec<u8>> {
    let mut sum = Context::new(algorithm);
    read_through(file, |bytes| sum.update(bytes))?;
    Ok(sum.finish().as_ref().to_vec())
}

fn read_through(file: impl Read, mut take: impl FnMut(&[u8])) -> io::Result<()> {
    let mut file = BufReader::with_capacity(64 << 10, file);
    while let bytes @ [_, ..] = file.fill_buf()? {
        take(bytes);
        let length = bytes.len();
        file.consume(length);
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

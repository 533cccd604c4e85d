//! Password hashes and a cipher.

use aws_lc_rs::cipher::{
    AES_256, DecryptionContext, EncryptionContext, PaddedBlockDecryptingKey, PaddedBlockEncryptingKey, UnboundCipherKey,
};
use aws_lc_rs::error::Unspecified;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::{Call, Function, ok};
use crate::exec::Outcome;

const BCRYPT_COST: u32 = 10;

/// A hash is slow by design: it takes about as long as this many steps.
const BCRYPT_STEPS: usize = 1_000_000;
const CIPHER_STEPS: usize = 50;

pub const ALL: &[Function] = &[
    Function("sprig_bcrypt", 1..=1, |call| ok(bcrypt(call)?)),
    Function("sprig_htpasswd", 2..=2, |call| match call.text(0)? {
        user if user.contains(':') => Err("a user's name may not hold a colon".to_owned()),
        user => ok(format!("{user}:{}", bcrypt(call)?)),
    }),
    Function("sprig_encryptAES", 2..=2, |call| cipher(call, encrypt, "the text cannot be encrypted")),
    Function("sprig_decryptAES", 2..=2, |call| cipher(call, decrypt, "this is no text encrypted with that password")),
];

fn random_block(call: &mut Call) -> [u8; 16] {
    std::array::from_fn(|_| call.run.world.random() as u8)
}

/// Of the last argument.
fn bcrypt(call: &mut Call) -> Outcome<String> {
    let password = call.text(call.last())?;
    if password.len() > 72 {
        return Err("a password may have at most 72 bytes".to_owned());
    }
    call.run.spend(BCRYPT_STEPS)?;
    let hash = bcrypt::hash_with_salt(password, BCRYPT_COST, random_block(call)).map_err(|why| why.to_string())?;
    Ok(hash.format_for_version(bcrypt::Version::TwoA))
}

type Direction = fn(&mut Call, UnboundCipherKey, &str) -> Result<String, Unspecified>;

/// Sprig's key is the password itself, cut or filled with zeros to 32 bytes. An empty text stays empty.
fn cipher(call: &mut Call, direction: Direction, failure: &str) -> Outcome {
    let (password, text) = (call.text(0)?.as_bytes(), call.text(1)?);
    if text.is_empty() {
        return ok("");
    }
    call.run.spend(CIPHER_STEPS)?;
    let key: [u8; 32] = std::array::from_fn(|place| password.get(place).copied().unwrap_or(0));
    ok(UnboundCipherKey::new(&AES_256, &key).and_then(|key| direction(call, key, text)).map_err(|_| failure)?)
}

fn encrypt(call: &mut Call, key: UnboundCipherKey, text: &str) -> Result<String, Unspecified> {
    let (start, mut bytes) = (random_block(call), text.as_bytes().to_vec());
    PaddedBlockEncryptingKey::cbc_pkcs7(key)?.less_safe_encrypt(&mut bytes, EncryptionContext::Iv128(start.into()))?;
    Ok(BASE64_STANDARD.encode([&start[..], &bytes].concat()))
}

fn decrypt(_: &mut Call, key: UnboundCipherKey, text: &str) -> Result<String, Unspecified> {
    let mut bytes = BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).map_err(|_| Unspecified)?;
    let (start, rest) = bytes.split_first_chunk_mut::<16>().filter(|(_, rest)| !rest.is_empty()).ok_or(Unspecified)?;
    let plain = PaddedBlockDecryptingKey::cbc_pkcs7(key)?.decrypt(rest, DecryptionContext::Iv128((*start).into()))?;
    String::from_utf8(plain.to_vec()).map_err(|_| Unspecified)
}

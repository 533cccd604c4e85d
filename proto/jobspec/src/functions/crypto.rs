use aws_lc_rs::digest::{self, Algorithm};
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{KeyPair, Pkcs1PrivateDecryptingKey, PrivateDecryptingKey};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use data_encoding::HEXLOWER;
use md5::{Digest, Md5};
use uuid::Uuid;

use super::{Call, Function, Outcome, describe};
use crate::value::Value;

pub(super) const FUNCTIONS: &[Function] = &[
    Function("bcrypt", 1..=2, bcrypt),
    Function("md5", 1..=1, |call| Ok(hex(&Md5::digest(call.text(0)?.as_bytes())))),
    Function("rsadecrypt", 2..=2, rsadecrypt),
    Function("sha1", 1..=1, |call| hash(call, &digest::SHA1_FOR_LEGACY_USE_ONLY)),
    Function("sha256", 1..=1, |call| hash(call, &digest::SHA256)),
    Function("sha512", 1..=1, |call| hash(call, &digest::SHA512)),
    Function("uuidv4", 0..=0, |_| Ok(Uuid::new_v4().to_string().into())),
    Function("uuidv5", 2..=2, uuidv5),
];

fn hex(bytes: &[u8]) -> Value {
    HEXLOWER.encode(bytes).into()
}

fn hash(call: &Call<'_>, algorithm: &'static Algorithm) -> Outcome {
    Ok(hex(digest::digest(algorithm, call.text(0)?.as_bytes()).as_ref()))
}

fn bcrypt(call: &Call<'_>) -> Outcome {
    let cost = if call.args.len() == 2 { call.size(1)? } else { 10 };
    if cost > 14 {
        return Err("a cost above 14 takes too long".into());
    }
    call.budget.spend(4096 << cost)?;
    let hashed = bcrypt::hash_with_result(call.text(0)?.as_bytes(), cost as u32).map_err(describe)?;
    Ok(hashed.format_for_version(bcrypt::Version::TwoA).into())
}

fn rsadecrypt(call: &Call<'_>) -> Outcome {
    call.budget.spend(1 << 20)?;
    let secret = STANDARD.decode(call.text(0)?.trim()).map_err(describe)?;
    let pem: String = call.text(1)?.lines().map(str::trim).filter(|line| !line.starts_with('-')).collect();
    let key =
        STANDARD.decode(pem).ok().and_then(|der| rsa_key(&der)).ok_or("the key is not an RSA private key in PEM")?;
    let mut buffer = vec![0; key.min_output_size()];
    let plain = key.decrypt(&secret, &mut buffer).map_err(|_| "the key does not decrypt the text")?;
    str::from_utf8(plain).map(Value::from).map_err(describe)
}

/// Reads PKCS #1 or PKCS #8.
fn rsa_key(der: &[u8]) -> Option<Pkcs1PrivateDecryptingKey> {
    let pkcs8 = KeyPair::from_der(der).or_else(|_| KeyPair::from_pkcs8(der)).ok()?.as_der().ok()?;
    Pkcs1PrivateDecryptingKey::new(PrivateDecryptingKey::from_pkcs8(pkcs8.as_ref()).ok()?).ok()
}

fn uuidv5(call: &Call<'_>) -> Outcome {
    let namespace = match &*call.text(0)? {
        "dns" => Uuid::NAMESPACE_DNS,
        "url" => Uuid::NAMESPACE_URL,
        "oid" => Uuid::NAMESPACE_OID,
        "x500" => Uuid::NAMESPACE_X500,
        other => other.parse().map_err(|_| format!("{other:?} is not dns, url, oid, x500 or a UUID"))?,
    };
    let sum = digest::digest(
        &digest::SHA1_FOR_LEGACY_USE_ONLY,
        &[&namespace.as_bytes()[..], call.text(1)?.as_bytes()].concat(),
    );
    let bytes = *sum.as_ref().first_chunk().expect("the sum is longer than a UUID");
    Ok(uuid::Builder::from_sha1_bytes(bytes).into_uuid().to_string().into())
}

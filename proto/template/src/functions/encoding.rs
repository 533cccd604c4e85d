//! Encodings, hashes and random text.

use aws_lc_rs::digest::{self, Algorithm, SHA1_FOR_LEGACY_USE_ONLY, SHA256, SHA512};
use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::GeneralPurpose;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE};
use data_encoding::{BASE32, HEXLOWER};
use md5::{Digest, Md5};
use troupe_model::go::html_safe;
use troupe_model::{AllocId, Id};

use super::{Call, Function, ok};
use crate::exec::Outcome;
use crate::formats::{from_json, from_yaml, to_json, to_pretty_json, to_toml, to_yaml};
use crate::value::{Entries, Value};

const DIGITS: &str = "0123456789";
const LETTERS: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

pub const ALL: &[Function] = &[
    Function("base64Encode sprig_b64enc", 1..=1, |call| ok(BASE64_STANDARD.encode(call.text(0)?))),
    Function("base64URLEncode", 1..=1, |call| ok(BASE64_URL_SAFE.encode(call.text(0)?))),
    Function("base64Decode sprig_b64dec", 1..=1, |call| decode(call, &BASE64_STANDARD)),
    Function("base64URLDecode", 1..=1, |call| decode(call, &BASE64_URL_SAFE)),
    Function("sprig_b32enc", 1..=1, |call| ok(BASE32.encode(call.text(0)?.as_bytes()))),
    Function("sprig_b32dec", 1..=1, |call| {
        as_text(BASE32.decode(call.text(0)?.replace(['\r', '\n'], "").as_bytes()).map_err(|why| why.to_string())?)
    }),
    Function("sprig_adler32sum", 1..=1, |call| ok(adler2::adler32_slice(call.text(0)?.as_bytes()).to_string())),
    Function("md5sum", 1..=1, |call| hex(&Md5::digest(call.text(0)?.as_bytes()))),
    Function("sprig_sha1sum", 1..=1, |call| hash(call, &SHA1_FOR_LEGACY_USE_ONLY)),
    Function("sha256Hex sprig_sha256sum", 1..=1, |call| hash(call, &SHA256)),
    Function("sprig_sha512sum", 1..=1, |call| hash(call, &SHA512)),
    Function("hmacSHA256Hex", 2..=2, |call| {
        hex(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, call.text(1)?.as_bytes()), call.text(0)?.as_bytes()).as_ref())
    }),
    Function("toJSON sprig_toJson sprig_mustToJson", 1..=1, |call| ok(html_safe(to_json(&call.args[0])))),
    Function("toJSONPretty sprig_toPrettyJson sprig_mustToPrettyJson", 1..=1, |call| {
        ok(html_safe(to_pretty_json(&call.args[0])))
    }),
    Function("toUnescapedJSON sprig_toRawJson sprig_mustToRawJson", 1..=1, |call| ok(to_json(&call.args[0]))),
    Function("toUnescapedJSONPretty", 1..=1, |call| ok(to_pretty_json(&call.args[0]))),
    Function("toYAML", 1..=1, |call| ok(to_yaml(&call.args[0]))),
    Function("toTOML", 1..=1, |call| ok(to_toml(&call.map(0)?.borrow()))),
    Function("parseJSON", 1..=1, |call| parse(call, from_json)),
    Function("parseYAML", 1..=1, |call| parse(call, from_yaml)),
    Function("sprig_mustFromJson", 1..=1, |call| parse(call, from_json)),
    Function("sprig_fromJson", 1..=1, |call| parse(call, |text| Ok(from_json(text).unwrap_or_default()))),
    Function("sprig_randAlpha", 1..=1, |call| random_text(call, LETTERS)),
    Function("sprig_randNumeric", 1..=1, |call| random_text(call, DIGITS)),
    Function("sprig_randAlphaNum", 1..=1, |call| random_text(call, &[LETTERS, DIGITS].concat())),
    Function("sprig_randAscii", 1..=1, |call| random_text(call, &(' '..='~').collect::<String>())),
    Function("sprig_randBytes", 1..=1, |call| {
        call.run.afford_text(call.count(0)?)?;
        ok(BASE64_STANDARD.encode((0..call.count(0)?).map(|_| call.run.world.random() as u8).collect::<Vec<_>>()))
    }),
    Function("sprig_shuffle", 1..=1, |call| {
        call.run.spend(call.text(0)?.len())?;
        let mut letters: Vec<_> = call.text(0)?.chars().collect();
        for place in 1..letters.len() {
            letters.swap(place, (call.run.world.random() % (place as u64 + 1)) as usize);
        }
        ok(String::from_iter(letters))
    }),
    Function("sprig_uuidv4", 0..=0, |call| {
        let bits = u128::from(call.run.world.random()) << 64 | u128::from(call.run.world.random());
        let (version, variant) = (0x4 << 76, 0x2 << 62);
        ok(AllocId::from_bits(bits & !(0xf << 76 | 0x3 << 62) | version | variant).to_string())
    }),
];

fn hex(bytes: &[u8]) -> Outcome {
    ok(HEXLOWER.encode(bytes))
}

fn hash(call: &Call, algorithm: &'static Algorithm) -> Outcome {
    hex(digest::digest(algorithm, call.text(0)?.as_bytes()).as_ref())
}

fn decode(call: &Call, alphabet: &GeneralPurpose) -> Outcome {
    as_text(alphabet.decode(call.text(0)?.replace(['\r', '\n'], "")).map_err(|why| why.to_string())?)
}

fn as_text(bytes: Vec<u8>) -> Outcome {
    String::from_utf8(bytes)
        .map(Value::from)
        .map_err(|_| "the result is not UTF-8, and a template holds only text".to_owned())
}

/// An empty text is an empty map.
fn parse(call: &mut Call, read: fn(&str) -> Outcome) -> Outcome {
    let value = if call.text(0)?.is_empty() { Entries::new().into() } else { read(call.text(0)?)? };
    call.run.weigh(&value).map(|()| value)
}

fn random_text(call: &mut Call, alphabet: &str) -> Outcome {
    call.run.afford_text(call.count(0)?)?;
    let pick = |random: u64| char::from(alphabet.as_bytes()[(random % alphabet.len() as u64) as usize]);
    ok((0..call.count(0)?).map(|_| pick(call.run.world.random())).collect::<String>())
}

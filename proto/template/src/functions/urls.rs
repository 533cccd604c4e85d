//! URLs as Go reads them: a relative one is allowed, and no port, slash or dot is added or dropped.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::{Call, Function, ok};
use crate::exec::Outcome;
use crate::value::Value;

/// What is escaped in each part.
const USER: &AsciiSet = &except(NON_ALPHANUMERIC, b"-_.~$&+,;=");
const HOST: &AsciiSet = &except(USER, b"!'()*:[]<>\"");
const PATH: &AsciiSet = &except(USER, b"/:@");
const FRAGMENT: &AsciiSet = &except(PATH, b"?!()*");

pub const ALL: &[Function] = &[Function("sprig_urlParse", 1..=1, parse), Function("sprig_urlJoin", 1..=1, join)];

const fn except(set: &AsciiSet, kept: &[u8]) -> AsciiSet {
    match kept {
        [] => set.union(AsciiSet::EMPTY),
        [first, rest @ ..] => except(set, rest).remove(*first),
    }
}

/// Its errors do not quote the URL, which may hold a password.
fn parse(call: &mut Call) -> Outcome {
    let url = call.text(0)?;
    call.run.afford_text(url.len().saturating_mul(3))?;
    let (url, fragment) = url.split_once('#').unwrap_or((url, ""));
    if url.contains(|it: char| it.is_ascii_control()) {
        return Err("the URL holds a control character".to_owned());
    }
    let (url, query) = url.split_once('?').unwrap_or((url, ""));
    let (scheme, rest) = match url.split_once(':').filter(|(scheme, _)| !scheme.contains('/')) {
        Some((scheme, _)) if !is_scheme(scheme) => return Err("the URL has no scheme before its colon".to_owned()),
        found => found.unwrap_or(("", url)),
    };
    let (opaque, rest) = if scheme.is_empty() || rest.starts_with('/') { ("", rest) } else { (rest, "") };
    let (authority, path) = match rest.strip_prefix("//") {
        Some(rest) if !(scheme.is_empty() && rest.starts_with('/')) => {
            rest.split_at(rest.find('/').unwrap_or(rest.len()))
        }
        _ => ("", rest),
    };
    let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
    let parts = [
        ("scheme", scheme.to_ascii_lowercase()),
        ("userinfo", user_info(user)?),
        ("host", unescape(host)?),
        ("hostname", unescape(host_name(host).ok_or("the URL's host or port is not valid")?)?),
        ("path", unescape(path)?),
        ("opaque", opaque.to_owned()),
        ("query", query.to_owned()),
        ("fragment", unescape(fragment)?),
    ];
    Ok(parts.into_iter().map(|(name, part)| (name.to_owned(), part.into())).collect())
}

fn join(call: &mut Call) -> Outcome {
    let parts = call.map(0)?;
    let part = |name: &str| match parts.borrow().get(name).map(Value::face) {
        None => Ok(String::new()),
        Some(Value::Text(text)) => Ok(text.to_string()),
        Some(other) => Err(format!("{name} must be a string, and is a {}", other.kind())),
    };
    let marked =
        |before, part: &str, after| if part.is_empty() { String::new() } else { [before, part, after].concat() };
    let (scheme, host, path) = (part("scheme")?, part("host")?, escape(&part("path")?, PATH));
    let authority = marked("", &user_info(&part("userinfo")?)?, "@") + &escape(&host, HOST);
    let middle = match part("opaque")? {
        opaque if !opaque.is_empty() => opaque,
        _ if !host.is_empty() && !path.starts_with('/') => format!("//{authority}{}", marked("/", &path, "")),
        _ if !scheme.is_empty() || !authority.is_empty() => marked("//", &(authority + &path), ""),
        // Else its start would be read as a scheme.
        _ if path.split('/').next().is_some_and(|first| first.contains(':')) => format!("./{path}"),
        _ => path,
    };
    let (query, fragment) = (part("query")?, escape(&part("fragment")?, FRAGMENT));
    ok([marked("", &scheme, ":"), middle, marked("?", &query, ""), marked("#", &fragment, "")].concat())
}

fn is_scheme(text: &str) -> bool {
    text.starts_with(|it: char| it.is_ascii_alphabetic())
        && text.chars().all(|it| it.is_ascii_alphanumeric() || "+-.".contains(it))
}

/// Without port and brackets.
fn host_name(host: &str) -> Option<&str> {
    let (name, port) = host.rsplit_once(':').filter(|(_, port)| !port.contains(']')).unwrap_or((host, ""));
    let is_valid = port.bytes().all(|it| it.is_ascii_digit()) && !name.contains([' ', '\\', '^', '`', '{', '|', '}']);
    name.strip_prefix('[').map_or(Some(name), |inner| inner.strip_suffix(']')).filter(|_| is_valid)
}

/// The name and the password, each escaped.
fn user_info(text: &str) -> Outcome<String> {
    let parts = text.splitn(2, ':').map(|part| Ok(escape(&unescape(part)?, USER)));
    Ok(parts.collect::<Outcome<Vec<_>>>()?.join(":"))
}

fn escape(text: &str, set: &'static AsciiSet) -> String {
    utf8_percent_encode(text, set).to_string()
}

fn unescape(text: &str) -> Outcome<String> {
    let is_code = |after: &str| after.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    let plain = percent_decode_str(text).decode_utf8().ok().filter(|_| text.split('%').skip(1).all(is_code));
    plain.map(String::from).ok_or_else(|| "the URL has a % that escapes no text".to_owned())
}

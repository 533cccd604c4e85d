//! The `NAME=value` lines of a template with `env = true`.

/// A value is bare, in single quotes (taken as it is), in double quotes (with JSON's escapes), or a run of those.
pub fn parse_env_file(text: &str) -> Result<Vec<(String, String)>, String> {
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..);
    let entries = lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
    // The line itself is never quoted in an error: it may hold a secret.
    entries.map(|(line, number)| entry(line).map_err(|why| format!("line {number} {why}"))).collect()
}

fn entry(line: &str) -> Result<(String, String), &'static str> {
    let (name, value) = line.split_once('=').ok_or("has no =")?;
    let name = name.strip_prefix("export ").unwrap_or(name).trim();
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "_./-".contains(letter);
    if name.is_empty() || !name.chars().all(is_allowed) {
        return Err("does not begin with a variable's name");
    }
    Ok((name.to_owned(), unquote(value.trim_start())?))
}

fn unquote(mut rest: &str) -> Result<String, &'static str> {
    let mut value = String::new();
    loop {
        let (bare, quoted) = rest.split_at(rest.find(['"', '\'', '#']).unwrap_or(rest.len()));
        rest = match quoted.chars().next() {
            Some('\'') => {
                let (inside, after) = quoted[1..].split_once('\'').ok_or("has a ' that is not closed")?;
                value.extend([bare, inside]);
                after
            }
            Some('"') => {
                let end = quoted_length(quoted).ok_or("has a \" that is not closed")?;
                let inside: Result<String, _> = serde_json::from_str(&quoted[..end].replace('\t', "\\t"));
                value.extend([bare, &inside.map_err(|_| "has an escape that JSON lacks")?]);
                &quoted[end..]
            }
            _ => return Ok(value + bare.trim_end()),
        };
    }
}

/// Of the string in double quotes that `text` begins with, the quotes included.
fn quoted_length(text: &str) -> Option<usize> {
    let mut letters = text.char_indices().skip(1);
    loop {
        match letters.next()? {
            (place, '"') => return Some(place + 1),
            (_, '\\') => _ = letters.next(),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_may_be_bare_or_quoted() {
        for (line, value) in [
            ("A=two words # a remark", "two words"),
            ("\u{feff}export A = x=y\r\n", "x=y"),
            (r"A='no\nescape # here'", r"no\nescape # here"),
            (r#"A="a\t\"b\" \\" # c"#, "a\t\"b\" \\"),
            (r#"A=x'y'"\u00e9""#, "xyé"),
            ("# first\n\nA=", ""),
        ] {
            assert_eq!(parse_env_file(line), Ok(vec![("A".to_owned(), value.to_owned())]), "{line}");
        }
        for bad in ["hush", "=hush", "A B=hush", "A='hush", "A=\"hush\\\"", "A=\"\\hush\""] {
            let why = parse_env_file(&format!("\n{bad}")).unwrap_err();
            assert!(why.starts_with("line 2 ") && !why.contains("hush"), "{why}");
        }
    }
}

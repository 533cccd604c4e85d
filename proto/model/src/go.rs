//! Ways of Go's standard library that show through in the functions of job files and templates.

/// The shortest spelling of a path, without looking at the disk.
pub fn clean_path(path: &str) -> String {
    let (root, mut parts) = (if path.starts_with('/') { "/" } else { "" }, Vec::new());
    for part in path.split('/').filter(|part| !["", "."].contains(part)) {
        match part {
            ".." if parts.pop_if(|last| *last != "..").is_some() || !root.is_empty() => {}
            _ => parts.push(part),
        }
    }
    if root.is_empty() && parts.is_empty() { ".".to_owned() } else { root.to_owned() + &parts.join("/") }
}

pub fn dir_name(path: &str) -> String {
    clean_path(path.trim_end_matches(|letter| letter != '/'))
}

pub fn base_name(path: &str) -> &str {
    path.rsplit('/').find(|part| !part.is_empty()).unwrap_or(if path.is_empty() { "." } else { "/" })
}

/// Makes JSON safe inside HTML, as Go does unless it is told not to.
pub fn html_safe(json: String) -> String {
    let escape = |text: String, letter: char| text.replace(letter, &format!("\\u{:04x}", u32::from(letter)));
    ['<', '>', '&', '\u{2028}', '\u{2029}'].into_iter().fold(json, escape)
}

#[test]
fn a_path_is_taken_apart_without_a_look_at_the_disk() {
    for (path, clean, dir, base) in [
        ("", ".", ".", "."),
        ("/", "/", "/", "/"),
        ("/../a//b/", "/a/b", "/a/b", "b"),
        ("../a/./../b", "../b", "..", "b"),
    ] {
        assert_eq!((&*clean_path(path), &*dir_name(path), base_name(path)), (clean, dir, base), "{path}");
    }
}

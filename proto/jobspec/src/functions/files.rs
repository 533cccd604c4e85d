use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use globset::GlobBuilder;
use troupe_model::go::{base_name, clean_path, dir_name};
use walkdir::WalkDir;

use super::{Call, Function, Outcome, describe};
use crate::limits::{MAX_FILE_SIZE, STEP};
use crate::value::Value;

pub(super) const FUNCTIONS: &[Function] = &[
    Function("abspath", 1..=1, |call| {
        folder(call)?;
        Ok(shown(&clean(&std::path::absolute(Path::new(".").join(&*call.text(0)?)).map_err(describe)?)))
    }),
    Function("basename", 1..=1, |call| Ok(base_name(&call.text(0)?).into())),
    Function("dirname", 1..=1, |call| Ok(dir_name(&call.text(0)?).into())),
    Function("file", 1..=1, |call| {
        String::from_utf8(read(call)?).map(Value::from).map_err(|_| "the file is not UTF-8 text; use filebase64".into())
    }),
    Function("filebase64", 1..=1, |call| Ok(STANDARD.encode(read(call)?).into())),
    Function("fileexists", 1..=1, |call| Ok(resolve(call)?.is_file().into())),
    Function("fileset", 2..=2, fileset),
    Function("pathexpand", 1..=1, |call| Ok(shown(&expand_home(call)?))),
];

/// Everything that tells of this machine asks here first.
fn folder<'a>(call: &Call<'a>) -> Result<&'a Path, String> {
    call.folder.ok_or("the file system is out of reach when the server parses a job".into())
}

fn expand_home(call: &Call<'_>) -> Result<PathBuf, String> {
    folder(call)?;
    let path = PathBuf::from(&*call.text(0)?);
    match path.strip_prefix("~") {
        Ok(rest) => Ok(clean(&std::env::home_dir().ok_or("there is no home folder")?.join(rest))),
        Err(_) => Ok(path),
    }
}

fn resolve(call: &Call<'_>) -> Result<PathBuf, String> {
    Ok(folder(call)?.join(expand_home(call)?))
}

fn read(call: &Call<'_>) -> Result<Vec<u8>, String> {
    let path = resolve(call)?;
    let mut bytes = Vec::new();
    File::open(&path)
        .and_then(|file| file.take(MAX_FILE_SIZE as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    if bytes.len() > MAX_FILE_SIZE {
        return Err(format!("{} is larger than the limit of {} MiB", path.display(), MAX_FILE_SIZE >> 20));
    }
    Ok(bytes)
}

fn fileset(call: &Call<'_>) -> Outcome {
    let (top, pattern) = (resolve(call)?.join("."), clean_path(&call.text(1)?));
    let glob = GlobBuilder::new(&pattern).literal_separator(true).build().map_err(describe)?.compile_matcher();
    // The walk starts below the pattern's fixed folders, and goes no deeper than the pattern can match.
    let fixed = &pattern[..pattern.find(['*', '?', '[', '{']).unwrap_or(pattern.len())];
    let (start, rest) = pattern.split_at(fixed.rfind('/').map_or(0, |slash| slash + 1));
    let depth = if rest.contains("**") { usize::MAX } else { rest.split('/').count() };
    let mut found = Vec::new();
    for entry in WalkDir::new(top.join(start)).max_depth(depth).follow_links(true) {
        call.budget.spend(16 * STEP)?;
        let entry = match entry {
            Err(error) if error.io_error().is_some_and(|it| it.kind() == std::io::ErrorKind::NotFound) => continue,
            entry => entry.map_err(describe)?,
        };
        let path = entry.path().strip_prefix(&top).unwrap_or(entry.path());
        if entry.file_type().is_file() && glob.is_match(path) {
            found.push(shown(path));
        }
    }
    Ok(Value::set(found))
}

fn clean(path: &Path) -> PathBuf {
    clean_path(&path.to_string_lossy()).into()
}

fn shown(path: &Path) -> Value {
    path.to_string_lossy().into()
}

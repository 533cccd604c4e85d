//! An allocation's files and logs. They are read only as fast as the caller takes them.

use std::io::{self, Read, Seek, SeekFrom};
use std::time::Duration;

use actix_web::HttpResponse;
use actix_web::http::header::{ContentType, X_CONTENT_TYPE_OPTIONS};
use actix_web::web::Bytes;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures_util::future::{LocalBoxFuture, ready};
use futures_util::{FutureExt, Stream, stream};
use serde_json::{Value, json};
use tokio::time::Instant;
use tokio_util::io::ReaderStream;
use troupe_client::folders::{AllocFiles, Chunk, FileInfo, FileReader};

use super::status_of;
use crate::error::{ApiError, Reply};
use crate::request::Request;

/// A follower looks again soon after there was output, and ever less often while there is none.
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// An empty frame at this pace keeps proxies from closing a quiet stream.
const HEARTBEAT: Duration = Duration::from_secs(1);

/// Does something with the file that `?path=` names.
fn with_path<T>(request: &Request, act: impl FnOnce(&AllocFiles, &str) -> io::Result<T>) -> Result<T, ApiError> {
    let (files, path) = (request.client()?.files(request.id()?)?, request.param("path").unwrap_or("/"));
    act(&files, path).map_err(|why| ApiError::new(status_of(&why), format!("{path}: {why}")))
}

fn describe(file: &FileInfo, content_type: &str) -> Value {
    json!({
        "Name": file.name, "IsDir": file.is_dir, "Size": file.size, "FileMode": mode_text(file.mode),
        "ModTime": file.modified.rfc3339(), "ContentType": content_type,
    })
}

/// As Go writes it, such as `dtrwxrwxrwx`.
fn mode_text(mode: u32) -> String {
    let kind = match mode & 0o170000 {
        0o040000 => "d",
        0o120000 => "L",
        0o010000 => "p",
        0o140000 => "S",
        0o060000 => "D",
        0o020000 => "Dc",
        _ => "",
    };
    let special = [(0o4000, 'u'), (0o2000, 'g'), (0o1000, 't')].into_iter().filter(|(bit, _)| mode & bit != 0);
    let marks: String = kind.chars().chain(special.map(|(_, letter)| letter)).collect();
    let rights =
        "rwxrwxrwx".chars().zip(0..).map(|(letter, place)| if mode & (0o400 >> place) != 0 { letter } else { '-' });
    format!("{marks:->1}{}", rights.collect::<String>())
}

pub async fn list(request: Request) -> Reply {
    request.reply(&with_path(&request, AllocFiles::list)?.iter().map(|file| describe(file, "")).collect::<Vec<_>>())
}

pub async fn stat(request: Request) -> Reply {
    request.reply(&with_path(&request, |files, path| {
        let mut start = Vec::new();
        let is_read = files.open(path).and_then(|file| file.take(512).read_to_end(&mut start)).is_ok();
        let kind =
            if is_read && !start.contains(&0) { "text/plain; charset=utf-8" } else { "application/octet-stream" };
        Ok(describe(&files.stat(path)?, kind))
    })?)
}

pub async fn read(request: Request) -> Reply {
    let offset = request.parsed("offset")?.unwrap_or(0);
    let limit = request.parsed::<i64>("limit")?.and_then(|limit| u64::try_from(limit).ok()).filter(|limit| *limit > 0);
    let file = with_path(&request, |files, path| {
        let mut file = files.open(path)?;
        file.seek(SeekFrom::Start(offset)).map(|_| file)
    })?;
    let part = tokio::io::AsyncReadExt::take(tokio::fs::File::from_std(file), limit.unwrap_or(u64::MAX));
    Ok(as_text(ReaderStream::with_capacity(part, 64 << 10)))
}

/// What a migrating disk takes along. The length tells the caller whether all of it came.
pub async fn snapshot(request: Request) -> Reply {
    let file = request.client()?.pack_data(request.id()?).await?;
    let length = file.metadata().map_err(ApiError::internal)?.len();
    let body = ReaderStream::with_capacity(tokio::fs::File::from_std(file), 256 << 10);
    Ok(HttpResponse::Ok().content_type("application/x-tar").no_chunking(length).streaming(body))
}

/// Whatever a task wrote, no browser may take it for a page.
fn as_text(body: impl Stream<Item = io::Result<Bytes>> + 'static) -> HttpResponse {
    let mut response = HttpResponse::Ok();
    response.insert_header(ContentType::plaintext()).insert_header((X_CONTENT_TYPE_OPTIONS, "nosniff")).streaming(body)
}

/// `?offset=`, and whether it counts back from the end.
fn start(request: &Request) -> Result<(u64, bool), ApiError> {
    let from_end = match request.param("origin") {
        None | Some("start") => false,
        Some("end") => true,
        Some(other) => return Err(ApiError::bad_request(format!("origin must be start or end, not {other:?}"))),
    };
    Ok((request.parsed("offset")?.unwrap_or(0), from_end))
}

pub async fn follow(request: Request) -> Reply {
    let (offset, from_end) = start(&request)?;
    let mut reader = with_path(&request, |files, path| {
        let file = files.open(path)?;
        let size = file.metadata()?.len();
        Ok(FileReader::new(
            path.to_owned(),
            file,
            if from_end { size.saturating_sub(offset) } else { offset.min(size) },
        ))
    })?;
    let follows = request.param("follow").is_none() || request.flag("follow")?;
    respond(&request, follows, move || reader.read())
}

pub async fn logs(request: Request) -> Reply {
    let task = request.param("task").ok_or_else(|| ApiError::bad_request("must provide task name"))?;
    let kind = request.param("type").filter(|kind| ["stdout", "stderr"].contains(kind));
    let kind = kind.ok_or_else(|| ApiError::bad_request("must provide log type (stdout/stderr)"))?;
    let (offset, from_end) = start(&request)?;
    let mut reader = request.client()?.logs(request.id()?, task, kind).await?;
    reader.seek(offset, from_end).map_err(|why| ApiError::new(status_of(&why), why))?;
    respond(&request, request.flag("follow")?, move || reader.read())
}

fn respond(request: &Request, follows: bool, read: impl FnMut() -> io::Result<Option<Chunk>> + 'static) -> Reply {
    let (is_plain, ended) = (request.flag("plain")?, request.client()?.ended(request.id()?));
    let tail = Tail {
        read,
        is_plain,
        more_may_come: Some(if follows { ended.boxed_local() } else { ready(()).boxed_local() }),
    };
    let body = stream::try_unfold(tail, async |mut tail| Ok(tail.next().await?.map(|bytes| (bytes, tail))));
    Ok(if is_plain { as_text(body) } else { HttpResponse::Ok().insert_header(ContentType::json()).streaming(body) })
}

struct Tail<R> {
    read: R,
    /// Bare bytes, and not JSON frames.
    is_plain: bool,
    /// Until this ends.
    more_may_come: Option<LocalBoxFuture<'static, ()>>,
}

impl<R: FnMut() -> io::Result<Option<Chunk>>> Tail<R> {
    async fn next(&mut self) -> io::Result<Option<Bytes>> {
        let (began, mut pause) = (Instant::now(), FIRST_PAUSE);
        // A long file and a quick reader must not keep this thread from its other connections.
        tokio::task::coop::consume_budget().await;
        loop {
            match ((self.read)()?, &mut self.more_may_come) {
                (Some(Chunk { bytes, .. }), _) if self.is_plain => return Ok(Some(bytes.into())),
                (Some(Chunk { file, end, bytes }), _) => {
                    let (file, data) = (Value::from(file), BASE64_STANDARD.encode(bytes));
                    return Ok(Some(format!(r#"{{"Data":"{data}","File":{file},"Offset":{end}}}"#).into()));
                }
                (None, None) => return Ok(None),
                (None, Some(_)) if !self.is_plain && began.elapsed() >= HEARTBEAT => return Ok(Some("{}".into())),
                (None, Some(end)) => {
                    if tokio::time::timeout(pause, end).await.is_ok() {
                        self.more_may_come = None;
                    }
                }
            }
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn modes_read_as_go_writes_them() {
        assert_eq!([0o100640, 0o041777, 0o104755].map(super::mode_text), ["-rw-r-----", "dtrwxrwxrwx", "urwxr-xr-x"]);
    }
}

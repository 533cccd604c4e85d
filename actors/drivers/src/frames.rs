//! Messages on the keeper's socket: a length, then the stored encoding. An idle connection holds no buffer.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use troupe_model::Stored;

/// Above what the kernel takes as a program's arguments and environment.
const MAX_BYTES: usize = 16 << 20;

/// It fails only if the other end would refuse the message for its length.
pub fn encode(message: &impl Stored) -> io::Result<Vec<u8>> {
    let body = message.to_bytes();
    let length = within_limit(body.len())? as u32;
    Ok([&length.to_be_bytes(), &body[..]].concat())
}

pub async fn send(to: &mut (impl AsyncWrite + Unpin), message: &impl Stored) -> io::Result<()> {
    to.write_all(&encode(message)?).await
}

/// If this is dropped halfway, the connection is of no further use.
pub async fn receive<T: Stored>(from: &mut (impl AsyncRead + Unpin)) -> io::Result<T> {
    let mut body = vec![0; within_limit(from.read_u32().await? as usize)?];
    from.read_exact(&mut body).await?;
    T::from_bytes(&body).map_err(|cause| io::Error::new(io::ErrorKind::InvalidData, cause))
}

fn within_limit(length: usize) -> io::Result<usize> {
    if length > MAX_BYTES {
        return Err(io::Error::new(io::ErrorKind::InvalidData, format!("a message of {length} bytes is too long")));
    }
    Ok(length)
}

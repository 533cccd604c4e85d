//! Messages on the keeper's socket: a length, then the stored encoding. An idle connection holds no buffer.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use troupe_model::Stored;

/// Above what the kernel takes as a program's arguments and environment.
const MAX_BYTES: u32 = 16 << 20;

pub async fn send(to: &mut (impl AsyncWrite + Unpin), message: &impl Stored) -> io::Result<()> {
    let body = message.to_bytes();
    to.write_all(&[&(body.len() as u32).to_be_bytes(), &body[..]].concat()).await
}

/// If this is dropped halfway, the connection is of no further use.
pub async fn receive<T: Stored>(from: &mut (impl AsyncRead + Unpin)) -> io::Result<T> {
    let length = from.read_u32().await?;
    if length > MAX_BYTES {
        return Err(io::Error::new(io::ErrorKind::InvalidData, format!("a message of {length} bytes is too long")));
    }
    let mut body = vec![0; length as usize];
    from.read_exact(&mut body).await?;
    T::from_bytes(&body).map_err(|cause| io::Error::new(io::ErrorKind::InvalidData, cause))
}

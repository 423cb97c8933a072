//! A body with its compression undone.

use std::io::{self, ErrorKind, Read};
use std::ops::Deref;

use brotli_decompressor::Decompressor;
use flate2::bufread::{DeflateDecoder, GzDecoder, ZlibDecoder};

use super::body::stated_length;
use super::head::tokens;
use super::response::Response;
use crate::worker::{Bytes, Spool};

/// As in curl.
const MOST_CODINGS: usize = 5;
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

pub struct Content<'a> {
    pub bytes: Plain<'a>,
    /// Whether there was more, past the limit or in a body that is truncated.
    pub is_cut: bool,
}

pub enum Plain<'a> {
    AsSent(&'a [u8]),
    Decoded(Bytes),
}

impl Deref for Plain<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::AsSent(bytes) => bytes,
            Self::Decoded(bytes) => bytes,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Undecodable {
    #[error("its compression is broken: {0}")]
    Broken(io::Error),
    #[error(transparent)]
    Spool(crate::Error),
}

#[derive(Clone, Copy)]
enum Coding {
    Gzip,
    Deflate,
    Brotli,
    Zstd,
}

impl Response {
    /// At most `limit` bytes. No layer of compression is undone further than that either.
    pub fn content(&self, limit: usize) -> Result<Content<'_>, Undecodable> {
        let names = tokens(&self.headers, "content-encoding");
        let names = names.chain(tokens(&self.headers, "transfer-encoding"));
        let codings: Vec<_> = names.filter_map(Coding::named).collect();
        if codings.len() > MOST_CODINGS {
            return Err(Undecodable::Broken(io::Error::other("it has more than five layers")));
        }
        // Some servers never end the compressed stream. Only HTTP can tell that from a cut.
        let is_whole = self.was_chunked || stated_length(&self.headers).is_some();
        let (mut bytes, mut is_cut) = (Plain::AsSent(&self.body), self.is_truncated);
        for coding in codings.into_iter().rev() {
            if bytes.is_empty() {
                break;
            }
            let mut decoded = self.body.spool();
            if let Err(error) = coding.undo(&bytes, limit.saturating_add(1), &mut decoded) {
                let lacks_end = error.kind() == ErrorKind::UnexpectedEof && decoded.len() > 0;
                if !(is_cut || is_whole && lacks_end) {
                    return Err(Undecodable::Broken(error));
                }
            }
            is_cut |= decoded.len() > limit;
            bytes = Plain::Decoded(decoded.finish(limit).map_err(Undecodable::Spool)?);
        }
        is_cut |= bytes.len() > limit;
        if let Plain::AsSent(bytes) = &mut bytes {
            *bytes = &bytes[..bytes.len().min(limit)];
        }
        Ok(Content { bytes, is_cut })
    }
}

impl Coding {
    /// Browsers pass over what they do not know, such as the name of a character set.
    fn named(name: &[u8]) -> Option<Self> {
        match &name.to_ascii_lowercase()[..] {
            b"gzip" | b"x-gzip" => Some(Self::Gzip),
            b"deflate" => Some(Self::Deflate),
            b"br" => Some(Self::Brotli),
            b"zstd" => Some(Self::Zstd),
            _ => None,
        }
    }

    /// Fills `output` up to `limit` bytes. After an error it holds what came before.
    fn undo(self, mut input: &[u8], limit: usize, output: &mut Spool) -> io::Result<()> {
        let mut drain = |decoder: &mut dyn Read| {
            io::copy(&mut decoder.take((limit - output.len()) as u64), output)?;
            Ok(output.len() < limit)
        };
        // Servers mix up deflate's three wrappings, so the first bytes decide.
        let has_room: io::Result<bool> = match (self, input) {
            (Self::Gzip | Self::Deflate, _) if input.starts_with(GZIP_MAGIC) => {
                // Whatever follows the last member is padding.
                while input.starts_with(GZIP_MAGIC) && drain(&mut GzDecoder::new(&mut input))? {}
                return Ok(());
            }
            (Self::Gzip | Self::Deflate, &[method, flags, ..])
                if method & 0x0f == 8 && u16::from_be_bytes([method, flags]) % 31 == 0 =>
            {
                drain(&mut ZlibDecoder::new(input))
            }
            (Self::Gzip, _) => Err(io::Error::other("it is not gzip, though its header says so")),
            (Self::Deflate, _) => drain(&mut DeflateDecoder::new(input)),
            // This extension is not for HTTP, and the decoder would fill a gibibyte for it.
            (Self::Brotli, [0x11, ..]) => Err(io::Error::other("its window is too large")),
            (Self::Brotli, _) => drain(&mut Decompressor::new(input.chain(TooFar), 8192)),
            (Self::Zstd, _) => drain(&mut zstd::Decoder::with_buffer(input)?),
        };
        has_room.map(drop)
    }
}

/// Follows the input of a decoder that would not tell a missing end from damage.
struct TooFar;

impl Read for TooFar {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(ErrorKind::UnexpectedEof.into())
    }
}

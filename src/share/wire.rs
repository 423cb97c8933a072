//! Messages on a stream: each is its length in eight bytes, and then that many bytes of bincode.

use std::io::{self, BufReader, ErrorKind, Read, Write};

use bincode::serde::{borrow_decode_from_slice, encode_into_std_write};
use serde::{Deserialize, Serialize};

use crate::model::BATCH_LIMIT_BYTES;

const LENGTH_BYTES: usize = size_of::<u64>();
pub const REQUEST_LIMIT_BYTES: usize = BATCH_LIMIT_BYTES;
pub const GREETING_LIMIT_BYTES: usize = 1024;

/// Numbers have a fixed width, so no message takes much more memory than its own size.
const ENCODING: bincode::config::Configuration<
    bincode::config::LittleEndian,
    bincode::config::Fixint,
> = bincode::config::legacy();

/// A message, with its length before it.
pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut bytes = vec![0; LENGTH_BYTES];
    let length =
        encode_into_std_write(message, &mut bytes, ENCODING).expect("a Vec takes any bytes");
    bytes[..LENGTH_BYTES].copy_from_slice(&(length as u64).to_le_bytes());
    bytes
}

/// `None` unless what follows the length starts with such a message.
pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Option<T> {
    let body = bytes.get(LENGTH_BYTES..)?;
    // With no limit, bincode allocates all that a length inside the message claims, and the process
    // aborts. Only a reply, such as one with many large entries, can be longer than this limit.
    let decoded = match body.len() <= REQUEST_LIMIT_BYTES {
        true => borrow_decode_from_slice(body, ENCODING.with_limit::<REQUEST_LIMIT_BYTES>()),
        false => borrow_decode_from_slice(body, ENCODING),
    };
    decoded.ok().map(|(message, _)| message)
}

/// One side of a connection. The two sides take turns: a request, and then its reply.
pub struct Channel<S>(BufReader<S>);

impl<S: Read + Write> Channel<S> {
    pub fn new(stream: S) -> Self {
        Self(BufReader::new(stream))
    }

    pub fn stream(&self) -> &S {
        self.0.get_ref()
    }

    pub fn into_stream(self) -> S {
        self.0.into_inner()
    }

    pub fn send(&mut self, message: &[u8]) -> io::Result<()> {
        self.0.get_mut().write_all(message)
    }

    /// Memory is taken as the bytes come, and not on the word of the length.
    pub fn receive(&mut self, limit_bytes: usize) -> io::Result<Vec<u8>> {
        let mut prefix = [0; LENGTH_BYTES];
        self.0.read_exact(&mut prefix)?;
        let length = u64::from_le_bytes(prefix);
        if length > limit_bytes as u64 {
            return Err(ErrorKind::InvalidData.into());
        }
        let mut message = Vec::with_capacity(LENGTH_BYTES + length.min(1 << 20) as usize);
        message.extend(prefix);
        match self.0.by_ref().take(length).read_to_end(&mut message)? as u64 == length {
            true => Ok(message),
            false => Err(ErrorKind::UnexpectedEof.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_bytes::{ByteBuf, Bytes};

    use super::*;

    #[test]
    fn a_false_length_inside_a_message_is_refused() {
        let message = encode(&(1_u64 << 60));
        assert_eq!(decode::<String>(&message), None);
        assert_eq!(decode::<ByteBuf>(&message), None);
        assert_eq!(decode::<Vec<u64>>(&message), None);
    }

    #[test]
    fn a_sound_message_is_read_on_either_side_of_the_limit() {
        for length in [REQUEST_LIMIT_BYTES, REQUEST_LIMIT_BYTES + 1] {
            let mut message = vec![0; LENGTH_BYTES + length];
            let inner = length - LENGTH_BYTES;
            message[LENGTH_BYTES..][..LENGTH_BYTES].copy_from_slice(&(inner as u64).to_le_bytes());
            assert_eq!(decode::<&Bytes>(&message).map(|bytes| bytes.len()), Some(inner));
        }
    }
}

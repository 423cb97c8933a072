//! UTF-16 in, UTF-8 out.

use std::collections::VecDeque;
use std::io::{self, BufRead, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding};

/// Decodes a stream. A broken character becomes a NUL, which makes its line invalid. The readers
/// of `encoding_rs_io` give a replacement character instead, which would silently change the key.
pub(super) struct Utf16Reader<R> {
    source: R,
    decoder: Decoder,
    decoded: VecDeque<u8>,
    ended: bool,
}

impl<R: BufRead> Utf16Reader<R> {
    pub fn new(source: R, encoding: &'static Encoding) -> Self {
        let decoder = encoding.new_decoder_without_bom_handling();
        Self { source, decoder, decoded: VecDeque::new(), ended: false }
    }
}

impl<R: BufRead> Read for Utf16Reader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.decoded.is_empty() && !self.ended {
            let input = self.source.fill_buf()?;
            self.ended = input.is_empty();
            // Two bytes become at most three, and a few may be left from the last input.
            let mut text = String::with_capacity(2 * input.len() + 8);
            let (result, read) =
                self.decoder.decode_to_string_without_replacement(input, &mut text, self.ended);
            if let DecoderResult::Malformed(..) = result {
                text.push('\0');
            }
            self.source.consume(read);
            self.decoded = text.into_bytes().into();
        }
        self.decoded.read(buffer)
    }
}

//! Gzip as `zcat` reads it.

use std::io::{self, BufRead, Read};
use std::mem;

use flate2::bufread::GzDecoder;

/// Decodes one member after another. Unlike `flate2`'s own reader, it skips the zeros with which
/// tapes, `tar` and `dd` pad a member to a whole block.
pub(super) struct GzipReader<'a>(GzDecoder<Box<dyn BufRead + 'a>>);

impl<'a> GzipReader<'a> {
    pub fn new(source: impl BufRead + 'a) -> Self {
        Self(GzDecoder::new(Box::new(source)))
    }
}

impl Read for GzipReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.0.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            let source = self.0.get_mut();
            let rest = source.fill_buf()?;
            match rest.iter().take_while(|&&byte| byte == 0).count() {
                0 if rest.is_empty() => return Ok(0),
                0 => self.0 = GzDecoder::new(mem::replace(source, Box::new(io::empty()))),
                zeros => source.consume(zeros),
            }
        }
    }
}

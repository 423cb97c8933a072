//! A gzip member, which holds one record.

use std::cell::RefCell;
use std::io::Write;

use flate2::Compression;
use flate2::write::DeflateEncoder;
use libdeflater::{CompressionLvl, Compressor};

use crate::Result;
use crate::worker::{Bytes, Spool};

/// Higher levels make a crawl of a fast site much slower, and its files little smaller.
const LEVEL: u8 = 1;
/// Where zlib does about as much.
const STREAMING_LEVEL: u32 = 2;
/// libdeflate is twice as fast as zlib, but needs its input and its output whole in memory.
const MOST_UNSTREAMED_BYTES: usize = 1 << 20;
const SAMPLES: usize = 16;
const SAMPLE_BYTES: usize = 4 << 10;
/// Deflate, no time, an unknown system, and an extra field of 12 bytes.
const HEADER: &[u8] = b"\x1f\x8b\x08\x04\0\0\0\0\0\xff\x0c\0";
/// Begins the extra field of a gzip header that has a member's length, packed and unpacked. wget
/// writes it too. With it, a reader of heads can pass over the bodies.
pub const SKIP_LENGTHS: &[u8] = b"sl\x08\0";

/// Making these anew would cost a small page more than its compression does.
struct Workshop {
    compressor: Compressor,
    input: Vec<u8>,
    output: Vec<u8>,
}

impl Workshop {
    fn deflate<'a>(&mut self, parts: impl Iterator<Item = &'a [u8]>) -> &[u8] {
        let Self { compressor, input, output } = self;
        input.clear();
        parts.for_each(|part| input.extend_from_slice(part));
        output.resize(compressor.deflate_compress_bound(input.len()).max(output.len()), 0);
        let length = compressor.deflate_compress(input, output).expect("its bound is enough");
        &output[..length]
    }
}

thread_local! {
    static WORKSHOP: RefCell<Workshop> = RefCell::new(Workshop {
        compressor: Compressor::new(CompressionLvl::new(LEVEL.into()).expect("it is a level")),
        input: Vec::new(),
        output: Vec::new(),
    });
}

pub fn pack(parts: &[&[u8]], mut member: Spool) -> Result<Bytes> {
    let length: usize = parts.iter().map(|part| part.len()).sum();
    member.append(&[HEADER, SKIP_LENGTHS, &[0; 8]].concat());
    let mut checksum = crc32fast::Hasher::new();
    parts.iter().for_each(|part| checksum.update(part));
    let trailer = [checksum.finalize(), length as u32].map(u32::to_le_bytes);
    if length <= MOST_UNSTREAMED_BYTES {
        WORKSHOP.with_borrow_mut(|workshop| {
            let packed = workshop.deflate(parts.iter().copied());
            member.buffer.reserve_exact(packed.len() + size_of_val(&trailer));
            member.append(packed);
        });
    } else {
        let body = parts.iter().max_by_key(|part| part.len()).expect("it is not empty");
        let level = if compresses(body) { STREAMING_LEVEL } else { 0 };
        let mut encoder = DeflateEncoder::new(&mut member, Compression::new(level));
        let written = parts.iter().try_for_each(|part| encoder.write_all(part));
        written.and_then(|()| encoder.finish()).expect("a spool takes every write");
    }
    member.append(trailer.as_flattened());
    let lengths = [member.len(), length].map(|it| u32::try_from(it).unwrap_or(0).to_le_bytes());
    member.overwrite(HEADER.len() + SKIP_LENGTHS.len(), lengths.as_flattened());
    member.finish(usize::MAX)
}

/// Most large files are compressed already, and deflate is at its slowest on those.
fn compresses(body: &[u8]) -> bool {
    let samples = body.chunks_exact(body.len() / SAMPLES).map(|part| &part[..SAMPLE_BYTES]);
    let packed = WORKSHOP.with_borrow_mut(|workshop| workshop.deflate(samples).len());
    packed < SAMPLES * SAMPLE_BYTES / 50 * 49
}

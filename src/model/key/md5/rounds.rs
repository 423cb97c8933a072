//! MD5's compression function (RFC 1321), on a vector of independent messages.
//!
//! Everything is inlined, so that it is compiled with the caller's instruction set.

use fearless_simd::prelude::*;

/// Each step needs the result of the one before, so one vector leaves most of the CPU idle.
/// Three fill it, and their states still fit in sixteen registers.
pub(super) const VECTORS: usize = 3;

/// The most messages in flight: [`VECTORS`] of 512 bits.
pub(super) const MAX_WIDTH: usize = VECTORS * 16;

/// One 32-bit word of every message in flight.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct Row(pub [u32; MAX_WIDTH]);

pub(super) const INITIAL_STATE: [u32; 4] = [0x6745_2301, 0xefcd_ab89, 0x98ba_dcfe, 0x1032_5476];

/// 2^32 times the absolute sine of each step's number, counted from 1.
#[rustfmt::skip]
static SINES: [u32; 64] = [
    0xd76aa478, 0xe8c7b756, 0x242070db, 0xc1bdceee, 0xf57c0faf, 0x4787c62a, 0xa8304613, 0xfd469501,
    0x698098d8, 0x8b44f7af, 0xffff5bb1, 0x895cd7be, 0x6b901122, 0xfd987193, 0xa679438e, 0x49b40821,
    0xf61e2562, 0xc040b340, 0x265e5a51, 0xe9b6c7aa, 0xd62f105d, 0x02441453, 0xd8a1e681, 0xe7d3fbc8,
    0x21e1cde6, 0xc33707d6, 0xf4d50d87, 0x455a14ed, 0xa9e3e905, 0xfcefa3f8, 0x676f02d9, 0x8d2a4c8a,
    0xfffa3942, 0x8771f681, 0x6d9d6122, 0xfde5380c, 0xa4beea44, 0x4bdecfa9, 0xf6bb4b60, 0xbebfbc70,
    0x289b7ec6, 0xeaa127fa, 0xd4ef3085, 0x04881d05, 0xd9d4d039, 0xe6db99e5, 0x1fa27cf8, 0xc4ac5665,
    0xf4292244, 0x432aff97, 0xab9423a7, 0xfc93a039, 0x655b59c3, 0x8f0ccc92, 0xffeff47d, 0x85845dd1,
    0x6fa87e4f, 0xfe2ce6e0, 0xa3014314, 0x4e0811a1, 0xf7537e82, 0xbd3af235, 0x2ad7d2bb, 0xeb86d391,
];

type Vectors<S> = [<S as Simd>::u32s; VECTORS];

/// Runs the 64 steps on one block of every message. The caller adds the result to `state`.
#[inline(always)]
pub(super) fn mix<S: Simd>(simd: S, state: &[Row; 4], block: &[Row; 16]) -> [Vectors<S>; 4] {
    // Were the sines known, the compiler would add each one last, on the critical path.
    let steps = Steps { simd, block, sines: std::hint::black_box(&SINES) };
    let [a, b, c, d] = state;
    let mut mixed = [load(simd, a), load(simd, b), load(simd, c), load(simd, d)];
    steps.round::<0>(&mut mixed, [7, 12, 17, 22]);
    steps.round::<1>(&mut mixed, [5, 9, 14, 20]);
    steps.round::<2>(&mut mixed, [4, 11, 16, 23]);
    steps.round::<3>(&mut mixed, [6, 10, 15, 21]);
    mixed
}

#[inline(always)]
pub(super) fn load<S: Simd>(simd: S, row: &Row) -> Vectors<S> {
    let mut vectors = [S::u32s::splat(simd, 0); VECTORS];
    for (vector, words) in vectors.iter_mut().zip(row.0.chunks_exact(S::u32s::LEN)) {
        *vector = S::u32s::from_slice(simd, words);
    }
    vectors
}

struct Steps<'a, S> {
    simd: S,
    block: &'a [Row; 16],
    sines: &'a [u32; 64],
}

impl<S: Simd> Steps<'_, S> {
    #[inline(always)]
    fn round<const ROUND: usize>(&self, state: &mut [Vectors<S>; 4], rotations: [u32; 4]) {
        // The compiler would not unroll a loop this long, and would compute each word's place.
        self.four_steps::<ROUND>(state, 0, rotations);
        self.four_steps::<ROUND>(state, 4, rotations);
        self.four_steps::<ROUND>(state, 8, rotations);
        self.four_steps::<ROUND>(state, 12, rotations);
    }

    #[inline(always)]
    fn four_steps<const ROUND: usize>(
        &self,
        [a, b, c, d]: &mut [Vectors<S>; 4],
        first: usize,
        rotations: [u32; 4],
    ) {
        self.step::<ROUND>(a, [b, c, d], first, rotations[0]);
        self.step::<ROUND>(d, [a, b, c], first + 1, rotations[1]);
        self.step::<ROUND>(c, [d, a, b], first + 2, rotations[2]);
        self.step::<ROUND>(b, [c, d, a], first + 3, rotations[3]);
    }

    #[inline(always)]
    fn step<const ROUND: usize>(
        &self,
        a: &mut Vectors<S>,
        [b, c, d]: [&Vectors<S>; 3],
        step: usize,
        rotation: u32,
    ) {
        let word = [step, 5 * step + 1, 3 * step + 5, 7 * step][ROUND] % 16;
        let words = load(self.simd, &self.block[word]);
        let sine = self.sines[16 * ROUND + step];
        for i in 0..VECTORS {
            let (b, c, d) = (b[i], c[i], d[i]);
            // `b` is the last to be ready, so each form uses it as late as it can.
            let early = words[i] + sine + a[i];
            let sum = match ROUND {
                0 => early + (d ^ (b & (c ^ d))),
                1 => early + (c & !d) + (b & d),
                2 => early + (b ^ (c ^ d)),
                _ => early + (c ^ (b | !d)),
            };
            a[i] = b + ((sum << rotation) | (sum >> (32 - rotation)));
        }
    }
}

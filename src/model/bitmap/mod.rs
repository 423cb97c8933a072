//! Bitmaps in memory, and the arithmetic that sizes them. Nothing here does I/O.

mod int;
mod md5;
mod sizing;
#[cfg(test)]
mod tests;

pub use self::int::IntBitmap;
pub use self::md5::Md5Bitmap;
pub(crate) use self::sizing::words_for;

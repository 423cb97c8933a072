//! The in-memory bitmaps.

use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use seenlog::Digest;

use crate::errors::{invalid, to_python};
use crate::key::Key;

/// A set of 32-bit integers, one bit each. Values wrap at the bitmap's size.
#[pyclass(module = "seenlog")]
pub struct IntBitmap(seenlog::IntBitmap);

#[pymethods]
impl IntBitmap {
    #[new]
    #[pyo3(signature = (words=8))]
    fn new(words: i64) -> PyResult<Self> {
        seenlog::IntBitmap::new(size(words)?).map(Self).map_err(to_python)
    }

    /// Adds a value, and returns whether its bit was clear.
    fn add(&mut self, value: u32) -> bool {
        self.0.insert(value)
    }

    fn __contains__(&self, value: u32) -> bool {
        self.0.contains(value)
    }

    /// The bit that stands for a value.
    fn position(&self, value: u32) -> u32 {
        self.0.position(value)
    }

    /// One 32-bit word.
    fn word(&self, index: i64) -> PyResult<u32> {
        self.0.word(self::index(index)?).map_err(out_of_range)
    }

    #[getter]
    fn words(&self) -> usize {
        self.0.words()
    }

    /// The share of bits that are set.
    fn fill(&self) -> f64 {
        self.0.fill()
    }

    /// The chance that a random value is taken for one that was added.
    fn false_positive_rate(&self) -> f64 {
        self.0.false_positive_rate()
    }
}

/// A Bloom filter of four bitmaps, one for each 32-bit lane of a key's MD5 digest.
#[pyclass(module = "seenlog")]
pub struct Md5Bitmap(seenlog::Md5Bitmap);

#[pymethods]
impl Md5Bitmap {
    #[new]
    #[pyo3(signature = (words=8))]
    fn new(words: i64) -> PyResult<Self> {
        seenlog::Md5Bitmap::new(size(words)?).map(Self).map_err(to_python)
    }

    /// The smallest filter that holds `capacity` keys at the given error rate.
    #[staticmethod]
    #[pyo3(signature = (capacity, error_rate=0.01))]
    fn with_capacity(capacity: u64, error_rate: f64) -> PyResult<Self> {
        seenlog::Md5Bitmap::with_capacity(capacity, error_rate).map(Self).map_err(to_python)
    }

    /// Adds a key, and returns whether any of its bits was clear.
    fn add(&mut self, key: Key) -> bool {
        self.0.insert(key)
    }

    fn __contains__(&self, key: Key) -> bool {
        self.0.contains(key)
    }

    /// The bit that stands for a key in each lane.
    fn positions(&self, key: Key) -> (u32, u32, u32, u32) {
        self.0.positions(Digest::of(key)).into()
    }

    /// One 32-bit word of one lane.
    fn word(&self, lane: i64, index: i64) -> PyResult<u32> {
        let lane = self.0.lane(self::index(lane)?).map_err(out_of_range)?;
        lane.word(self::index(index)?).map_err(out_of_range)
    }

    #[getter]
    fn words(&self) -> usize {
        self.0.words()
    }

    /// The share of bits that are set.
    fn fill(&self) -> f64 {
        self.0.fill()
    }

    /// The chance that a new key is taken for one that was added.
    fn false_positive_rate(&self) -> f64 {
        self.0.false_positive_rate()
    }
}

fn size(words: i64) -> PyResult<usize> {
    usize::try_from(words).map_err(|_| invalid("size", format!("{words} words")))
}

fn index(index: i64) -> PyResult<usize> {
    usize::try_from(index).map_err(|_| PyIndexError::new_err(format!("no index {index}")))
}

fn out_of_range(error: seenlog::Error) -> PyErr {
    PyIndexError::new_err(error.to_string())
}

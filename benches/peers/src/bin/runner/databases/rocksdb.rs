//! The system's RocksDB, through its C interface. The `rocksdb` crate would compile a copy of its
//! own, for a long time, unless the environment told it not to.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_void};
use std::path::Path;
use std::ptr;

use anyhow::{Result, bail};

use super::{CACHE_BYTES, KeyValueStore};

type Handle = *mut c_void;
type ErrorSlot = *mut *mut c_char;

#[link(name = "rocksdb")]
unsafe extern "C" {
    safe fn rocksdb_options_create() -> Handle;
    safe fn rocksdb_readoptions_create() -> Handle;
    safe fn rocksdb_writeoptions_create() -> Handle;
    safe fn rocksdb_writebatch_create() -> Handle;
    fn rocksdb_get_options_from_string(
        base: Handle,
        text: *const c_char,
        into: Handle,
        error: ErrorSlot,
    );
    fn rocksdb_writeoptions_set_sync(options: Handle, sync: u8);
    fn rocksdb_open(options: Handle, path: *const c_char, error: ErrorSlot) -> Handle;
    fn rocksdb_get_pinned(
        db: Handle,
        options: Handle,
        key: *const u8,
        len: usize,
        error: ErrorSlot,
    ) -> Handle;
    fn rocksdb_writebatch_put(
        batch: Handle,
        key: *const u8,
        len: usize,
        value: *const u8,
        value_len: usize,
    );
    fn rocksdb_writebatch_clear(batch: Handle);
    fn rocksdb_write(db: Handle, options: Handle, batch: Handle, error: ErrorSlot);
    fn rocksdb_pinnableslice_destroy(value: Handle);
    fn rocksdb_close(db: Handle);
}

/// A process opens one, so the options and the batch are left for its exit to free.
pub struct RocksDb {
    db: Handle,
    read_options: Handle,
    write_options: Handle,
    batch: Handle,
}

impl RocksDb {
    pub fn create(folder: &Path) -> Result<Self> {
        let path = CString::new(folder.as_os_str().as_encoded_bytes())?;
        let tuning = CString::new(format!(
            "create_if_missing=true; compression=kNoCompression; max_background_jobs=2;\
             memtable_whole_key_filtering=true; memtable_prefix_bloom_size_ratio=0.05;\
             block_based_table_factory={{block_cache={CACHE_BYTES};\
             filter_policy=bloomfilter:10:false; data_block_index_type=kDataBlockBinaryAndHash}}"
        ))?;
        let (defaults, options) = (rocksdb_options_create(), rocksdb_options_create());
        let write_options = rocksdb_writeoptions_create();
        // SAFETY: the handles are fresh, and the strings end with NUL and outlive the calls.
        let db = unsafe {
            rocksdb_writeoptions_set_sync(write_options, 1);
            check(|error| {
                rocksdb_get_options_from_string(defaults, tuning.as_ptr(), options, error)
            })?;
            check(|error| rocksdb_open(options, path.as_ptr(), error))?
        };
        let (read_options, batch) = (rocksdb_readoptions_create(), rocksdb_writebatch_create());
        Ok(Self { db, read_options, write_options, batch })
    }
}

impl KeyValueStore for RocksDb {
    fn contains(&self, digest: &[u8; 16]) -> Result<bool> {
        // SAFETY: the handles live as long as `self`, and a value found is ours to destroy.
        unsafe {
            let value = check(|error| {
                rocksdb_get_pinned(self.db, self.read_options, digest.as_ptr(), digest.len(), error)
            })?;
            if !value.is_null() {
                rocksdb_pinnableslice_destroy(value);
            }
            Ok(!value.is_null())
        }
    }

    fn write(&self, digests: &[[u8; 16]]) -> Result<()> {
        // SAFETY: the handles live as long as `self`, which is not `Sync`; the batch copies keys.
        unsafe {
            rocksdb_writebatch_clear(self.batch);
            for digest in digests {
                rocksdb_writebatch_put(self.batch, digest.as_ptr(), digest.len(), b"".as_ptr(), 0);
            }
            check(|error| rocksdb_write(self.db, self.write_options, self.batch, error))
        }
    }
}

impl Drop for RocksDb {
    fn drop(&mut self) {
        // SAFETY: the database is open, and is not used again.
        unsafe { rocksdb_close(self.db) }
    }
}

/// # Safety
/// `call` must leave the slot null, or point it at a string that ends with NUL.
unsafe fn check<T>(call: impl FnOnce(ErrorSlot) -> T) -> Result<T> {
    let mut error = ptr::null_mut();
    let result = call(&raw mut error);
    if !error.is_null() {
        // SAFETY: the caller promises a string.
        bail!("RocksDB: {}", unsafe { CStr::from_ptr(error) }.to_string_lossy());
    }
    Ok(result)
}

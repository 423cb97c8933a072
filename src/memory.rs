//! Large zeroed tables, and hints to the processor and the allocator.
#![allow(unsafe_code)]

use std::alloc::{Layout, handle_alloc_error};
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::{io, slice};

use bytemuck::Pod;
use memmap2::MmapMut;

/// Below this, a mapping of its own costs more than it saves.
const SMALLEST_MAP_BYTES: usize = 64 << 10;

/// Starts loading the cache line that holds `item`, without waiting for it. It goes to the
/// second-level cache, which can have more loads under way than the first.
#[inline(always)]
pub(crate) fn prefetch<T>(item: &T) {
    let address = std::ptr::from_ref(item);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has SSE, and a prefetch neither faults nor changes memory.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch neither faults nor changes memory, the stack or the flags.
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}

/// Asks the allocator to keep about this much of what is freed, for the buffers of the next batch.
///
/// glibc hands free memory back once it is twice the largest block that was ever freed (see
/// `mallopt(3)`). A batch frees many small buffers, so each would fault its pages in anew.
pub(crate) fn keep_freed(bytes: usize) {
    drop(std::hint::black_box(Vec::<u8>::with_capacity(bytes / 2)));
}

/// Asks the allocator to give its free pages back. glibc has a heap for each thread, and each keeps
/// the most that it ever held, which in a wide crawl comes to a third of the process.
#[cfg(any(feature = "cli", feature = "crawl"))]
pub(crate) fn release_freed() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: any thread may call it at any time, and it touches no memory that is in use.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// A slice that starts as zeros, and whose allocation can fail without ending the process.
///
/// A large one is an anonymous mapping: it takes RAM only as it is written, and gives all of it
/// back when dropped. Linux is asked for huge pages, since random probes otherwise miss the TLB
/// as well as the cache; one write can then make 2 MiB resident.
pub(crate) struct Zeroed<T: Pod> {
    /// Points into `_owner`, so that indexing need not ask which kind that is.
    start: NonNull<T>,
    len: usize,
    _owner: Owner<T>,
}

#[expect(dead_code, reason = "held only to be dropped")]
enum Owner<T> {
    Heap(Vec<T>),
    Map(MmapMut),
}

// SAFETY: `start` is the only way to memory that this value owns, as in a `Box<[T]>`.
unsafe impl<T: Pod + Send> Send for Zeroed<T> {}
// SAFETY: as for `Send`; a shared reference allows only reads.
unsafe impl<T: Pod + Sync> Sync for Zeroed<T> {}

impl<T: Pod> Zeroed<T> {
    pub(crate) fn new(len: usize) -> io::Result<Self> {
        let bytes = Layout::array::<T>(len).map_err(|_| io::ErrorKind::OutOfMemory)?.size();
        if bytes < SMALLEST_MAP_BYTES {
            let mut items = Vec::new();
            items.try_reserve_exact(len)?;
            items.resize(len, T::zeroed());
            let start = NonNull::from(items.as_mut_slice()).cast();
            return Ok(Self { start, len, _owner: Owner::Heap(items) });
        }
        let mut map = MmapMut::map_anon(bytes)?;
        // Only advice: a kernel without huge pages refuses it, and the map works as well.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        let start = NonNull::from(bytemuck::cast_slice_mut::<u8, T>(&mut map)).cast();
        Ok(Self { start, len, _owner: Owner::Map(map) })
    }

    /// Ends the process for want of memory, as a `Vec` does.
    pub(crate) fn or_abort(len: usize) -> Self {
        let layout = Layout::array::<T>(len).expect("the size is one that a slice can have");
        Self::new(len).unwrap_or_else(|_| handle_alloc_error(layout))
    }

    /// Writes to every page of a slice that is still all zeros.
    pub(crate) fn fault_in(&mut self) {
        let items_per_page = 4096 / size_of::<T>();
        self.iter_mut().step_by(items_per_page).for_each(|item| *item = T::zeroed());
    }
}

impl<T: Pod> Deref for Zeroed<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: `start` came from a slice of `len` items, which its owner never moves.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl<T: Pod> DerefMut for Zeroed<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and `&mut self` excludes every other reference.
        unsafe { slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl<T: Pod> Clone for Zeroed<T> {
    fn clone(&self) -> Self {
        let mut copy = Self::or_abort(self.len);
        copy.copy_from_slice(self);
        copy
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slices_of_every_size_start_as_zeros_and_keep_writes() {
        for len in [0, 1, 8191, 8192, 1 << 20] {
            let mut items = Zeroed::<u64>::new(len).unwrap();
            assert_eq!(*items, vec![0; len]);
            items.iter_mut().zip(1..).for_each(|(item, value)| *item = value);
            assert!(items.clone().iter().copied().eq(1..=len as u64));
        }
    }

    #[test]
    fn an_impossible_size_is_an_error() {
        assert!(Zeroed::<u64>::new(usize::MAX).is_err());
        assert!(Zeroed::<u8>::new(isize::MAX as usize).is_err());
    }
}

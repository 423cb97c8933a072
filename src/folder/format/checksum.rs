/// The checksum of one part of one file of one store, so that bytes from elsewhere never pass.
#[derive(Clone, Copy, Debug)]
pub struct Checksum(u32);

impl Checksum {
    /// For the file of this number in this store.
    pub fn for_file(store_id: u128, number: u64) -> Self {
        Self(crc32fast::hash(&[&store_id.to_le_bytes()[..], &number.to_le_bytes()].concat()))
    }

    /// The CRC-32 of the store's id, the file's number, the offset and the bytes.
    pub fn at(self, offset: u64, bytes: &[u8]) -> u32 {
        let mut sum = crc32fast::Hasher::new_with_initial(self.0);
        sum.update(&offset.to_le_bytes());
        sum.update(bytes);
        sum.finalize()
    }
}

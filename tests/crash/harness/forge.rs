//! Files that no writer would write, with checksums that pass: the way to the checks behind them.

use std::path::{Path, PathBuf};

use seenlog::internals::{Checksum, FileName, FrameHeader, Kind, Manifest, SimDisk, Version};

use super::scenario::STORE;

const PREAMBLE_BYTES: usize = 16;
const SUM_BYTES: usize = 4;
const PAGE_BYTES: usize = 4096;

pub fn path_of(name: &FileName) -> PathBuf {
    Path::new(STORE).join(name.to_string())
}

pub fn name_of(path: &Path) -> FileName {
    FileName::parse(path.file_name().unwrap()).expect("a name of the store's")
}

pub fn read(disk: &SimDisk, name: &FileName) -> Vec<u8> {
    disk.files().remove(&path_of(name)).expect("the file exists")
}

pub fn edit(disk: &SimDisk, name: &FileName, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = read(disk, name);
    change(&mut bytes);
    disk.put_file(&path_of(name), bytes).unwrap();
}

fn envelope(magic: &[u8], value: &[u8]) -> Vec<u8> {
    let length = (value.len() as u32).to_le_bytes();
    let mut bytes = [magic, &(Version::LATEST as u32).to_le_bytes(), &length, value].concat();
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

/// The value in the envelope that `bytes` start with.
fn value_of(bytes: &[u8]) -> &[u8] {
    let length = u32::from_le_bytes(bytes[12..PREAMBLE_BYTES].try_into().unwrap());
    &bytes[PREAMBLE_BYTES..][..length as usize]
}

/// Changes the value in the envelope that a manifest or a journal starts with.
pub fn edit_header(disk: &SimDisk, name: &FileName, change: impl FnOnce(&mut Vec<u8>)) {
    edit(disk, name, |bytes| {
        let mut value = value_of(bytes).to_vec();
        let end = PREAMBLE_BYTES + value.len() + SUM_BYTES;
        change(&mut value);
        *bytes = [&envelope(&bytes[..8], &value), &bytes[end..]].concat();
    });
}

pub fn decode_manifest(disk: &SimDisk) -> Option<Manifest> {
    Manifest::decode(&read(disk, &FileName::Manifest), Path::new(STORE)).ok()
}

pub fn manifest(disk: &SimDisk) -> Manifest {
    decode_manifest(disk).expect("the manifest is sound")
}

pub fn edit_manifest(disk: &SimDisk, change: impl FnOnce(&mut Manifest)) {
    let mut manifest = manifest(disk);
    change(&mut manifest);
    edit(disk, &FileName::Manifest, |bytes| *bytes = manifest.encode());
}

/// The newest file of a kind.
pub fn newest(disk: &SimDisk, kind: Kind) -> FileName {
    let is_of_kind = |name: &FileName| matches!(name, FileName::Numbered(k, _) if *k == kind);
    manifest(disk).names().filter(is_of_kind).last().expect("there is such a file")
}

/// A frame with any payload, as it would stand at `offset` of the newest journal.
pub fn frame(manifest: &Manifest, offset: usize, synced_to: usize, payload: &[u8]) -> Vec<u8> {
    let journal = manifest.journals.last().expect("there is a journal");
    let (checksum, offset) = (Checksum::for_file(manifest.store_id, journal.number), offset as u64);
    let header = FrameHeader {
        payload_bytes: payload.len() as u32,
        payload_sum: checksum.at(offset, payload),
        synced_to: synced_to as u64,
    };
    [&header.encode(checksum, offset), payload].concat()
}

/// The payload of a record that stamps digests.
pub fn mark(stamp: u64, digests: &[[u8; 16]]) -> Vec<u8> {
    let count = (digests.len() as u32).to_le_bytes();
    [&[1][..], &stamp.to_le_bytes(), &count, digests.as_flattened()].concat()
}

/// A sealed file without its checksums.
pub struct Sealed {
    pub body: Vec<u8>,
    pub store_id: u128,
    pub number: u64,
    /// What the footer gives as the body's length, if not the truth.
    pub claimed_body_bytes: Option<u64>,
    /// The rest of the footer, which depends on the kind of file.
    pub contents: Vec<u8>,
}

/// Changes a sealed file, and has the manifest agree to its new size.
pub fn edit_sealed(disk: &SimDisk, name: &FileName, change: impl FnOnce(&mut Sealed)) {
    let FileName::Numbered(kind, file_number) = *name else { panic!("{name} is not sealed") };
    let (config, mut size) = (bincode::config::standard(), 0);
    edit(disk, name, |bytes| {
        let (rest, trailer) = bytes.split_last_chunk().unwrap();
        let footer = value_of(&rest[rest.len() - u32::from_le_bytes(*trailer) as usize..]);
        let ((store_id, number, body_bytes), used): ((u128, u64, usize), _) =
            bincode::decode_from_slice(footer, config).unwrap();
        let (body, contents) = (bytes[..body_bytes].to_vec(), footer[used..].to_vec());
        let mut file = Sealed { body, store_id, number, claimed_body_bytes: None, contents };
        change(&mut file);

        let checksum = Checksum::for_file(store_id, number);
        let pages = file.body.chunks(PAGE_BYTES).zip((0..).step_by(PAGE_BYTES));
        let sums = pages.flat_map(|(page, offset)| checksum.at(offset, page).to_le_bytes());
        let body_bytes = file.claimed_body_bytes.unwrap_or(file.body.len() as u64);
        let fields = bincode::encode_to_vec((file.store_id, file.number, body_bytes), config);
        let footer = envelope(kind.magic(), &[fields.unwrap(), file.contents].concat());
        let trailer = (footer.len() as u32).to_le_bytes().to_vec();
        *bytes = [file.body.clone(), sums.collect(), footer, trailer].concat();
        size = bytes.len() as u64;
    });
    edit_manifest(
        disk,
        |Manifest {
             snapshots, bitmaps, runs, ledger, catalog, histories, dictionaries, ..
         }| {
            let files = snapshots
                .iter_mut()
                .chain(bitmaps)
                .chain(runs)
                .chain(ledger)
                .chain(catalog)
                .chain(histories)
                .chain(dictionaries);
            files.filter(|file| file.number == file_number).for_each(|file| file.bytes = size);
        },
    );
}

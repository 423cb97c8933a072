//! An entry as a server holds it: a place, a count of crashes, a note and a body.

use bincode::config::standard;
use memchr::memmem;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::settings::FleetSettings;
use crate::model::{Fields, List, Reader, TAGGED, clip_name, is_poisonous, referrer, tag_of};
use crate::{Digest, Entry, Order};

pub(super) const PARKED_FOR_CRASHES: &str = "its worker died or fell silent five times in a row";

/// As in `queue.lua`.
const EXCUSED: u8 = 128;

pub(super) const HOST_BYTES: usize = 8;
/// A host and a priority.
const STEM_BYTES: usize = 12;
pub(super) const PLACE_BYTES: usize = 19;
const LAST_NUMBER: u64 = (1 << 48) - 1;

/// A host as the servers know it. All its entries are in one shard, beside its record.
#[derive(Clone, Copy)]
pub(super) struct HostId {
    pub shard: usize,
    pub bytes: [u8; HOST_BYTES],
}

impl HostId {
    /// Hosts whose ids collide would share a record, so ids are drawn under the fleet's own seed.
    pub fn of(settings: &FleetSettings, name: &[u8]) -> Self {
        let name = clip_name(name);
        let shard = (xxh3_64(name) % settings.geometry.shards as u64) as usize;
        Self { shard, bytes: xxh3_64_with_seed(name, settings.id).to_be_bytes() }
    }

    /// The start of the places of one priority. Higher priorities sort first.
    pub fn stem(&self, priority: i32) -> [u8; STEM_BYTES] {
        let mut stem = [0; STEM_BYTES];
        stem[..HOST_BYTES].copy_from_slice(&self.bytes);
        stem[HOST_BYTES..].copy_from_slice(&rank_of(priority).to_be_bytes());
        stem
    }
}

/// A priority as a place has it.
pub(super) fn rank_of(priority: i32) -> u32 {
    i32::MAX.abs_diff(priority)
}

/// The name of an entry: its host, its priority, and its turn. The turn is a push number of the
/// shard that marked its key, and then that shard's own number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Place {
    pub shard: usize,
    pub bytes: [u8; PLACE_BYTES],
}

impl Place {
    pub fn new(settings: &FleetSettings, host: &[u8], priority: i32, id: u64) -> Self {
        let (host, shards) = (HostId::of(settings, host), settings.geometry.shards as u64);
        let turn = (flip_if_lifo(settings, id / shards) << 8) | (id % shards);
        let mut bytes = [0; PLACE_BYTES];
        bytes[..STEM_BYTES].copy_from_slice(&host.stem(priority));
        bytes[STEM_BYTES..].copy_from_slice(&turn.to_be_bytes()[1..]);
        Self { shard: host.shard, bytes }
    }

    /// What stays the same when the entry's priority is changed.
    pub fn lasting_name(&self) -> Vec<u8> {
        [&self.bytes[..HOST_BYTES], &self.bytes[STEM_BYTES..]].concat()
    }

    fn priority(&self) -> i32 {
        i32::MAX.wrapping_sub_unsigned(big_endian(&self.bytes[HOST_BYTES..STEM_BYTES]) as u32)
    }

    fn id(&self, settings: &FleetSettings) -> u64 {
        let turn = big_endian(&self.bytes[STEM_BYTES..]);
        flip_if_lifo(settings, turn >> 8) * settings.geometry.shards as u64 + (turn & 0xff)
    }
}

pub(super) fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// Turns a push number into what sorts in lease order, and back.
pub(super) fn flip_if_lifo(settings: &FleetSettings, value: u64) -> u64 {
    let value = value & LAST_NUMBER;
    if settings.chosen.order == Order::Lifo { LAST_NUMBER - value } else { value }
}

/// Bits of a body's first byte. Each says that something is there, in this order, before the URL.
const HAS_DIGEST: u8 = 1;
/// The interval before a revisit, and then the id or the visit's tag, whichever its turn does not give.
const IS_REVISIT: u8 = 2;
/// A group's start and length within the URL, as for a registered domain.
const GROUP_IN_URL: u8 = 4;
/// A group's length. The group follows the URL.
const GROUP_AFTER_URL: u8 = 8;
/// The two bits above those choose a start that the URL is kept without.
const URL_STARTS: [&[u8]; 4] = [b"", b"http://", b"https://", b"https://www."];
const IS_EXEMPT: u8 = 64;
/// How much of the referrer is the URL's own start, and the length of the rest, which follows the group.
const HAS_VIA: u8 = 128;

/// The part of an entry that the servers only keep. It leaves out what can be worked out from the
/// URL, but a failed entry or a revisit has its digest, by which the server finds it.
pub(super) fn body(fields: &Fields<'_>, list: List) -> Vec<u8> {
    let start = URL_STARTS.iter().rposition(|start| fields.url.starts_with(start)).unwrap_or(0);
    let (url, mut after_url) = (&fields.url[URL_STARTS[start].len()..], &[][..]);
    let mut body = Vec::with_capacity(32 + url.len() + fields.payload.len());
    body.push((start as u8) << 4 | if fields.is_exempt { IS_EXEMPT } else { 0 });
    let is_indexed = list == List::Failed || list == List::Revisits && fields.interval_ms > 0;
    if is_indexed || fields.digest != Digest::of(fields.url) {
        body[0] |= HAS_DIGEST;
        body.extend(fields.digest.to_bytes());
    }
    let mut add = |bit, numbers: &[u64]| {
        body[0] |= bit;
        for number in numbers {
            bincode::encode_into_std_write(number, &mut body, standard())
                .expect("a Vec takes any bytes");
        }
    };
    if fields.visit > 0 {
        add(IS_REVISIT, &[fields.interval_ms, fields.visit]);
    } else if fields.interval_ms > 0 || list == List::Revisits {
        add(IS_REVISIT, &[fields.interval_ms, fields.id]);
    }
    if let Some(group) = fields.group {
        match memmem::find(fields.url, group) {
            Some(at) => add(GROUP_IN_URL, &[at as u64, group.len() as u64]),
            None => {
                add(GROUP_AFTER_URL, &[group.len() as u64]);
                after_url = group;
            }
        }
    }
    let shared = fields.via.iter().zip(fields.url).take_while(|(one, other)| one == other).count();
    let via = &fields.via[shared..];
    if !fields.via.is_empty() {
        add(HAS_VIA, &[shared as u64, via.len() as u64]);
    }
    add(0, &[fields.depth.into(), url.len() as u64]);
    [url, after_url, via, fields.payload].iter().for_each(|text| body.extend_from_slice(text));
    body
}

/// The entry with this body, whose other fields are those of `rest`.
pub(super) fn parse_body(fleet_id: u64, body: &[u8], rest: Fields<'_>) -> Option<Entry> {
    let (&bits, mut body) = body.split_first()?;
    let has = |bit| bits & bit != 0;
    let digest = if has(HAS_DIGEST) { Some(body.split_off(..16)?.try_into().ok()?) } else { None };
    let mut number = |is_there: bool| match is_there {
        true => bincode::decode_from_std_read::<u64, _, _>(&mut body, standard()).ok(),
        false => Some(0),
    };
    let (interval_ms, id_or_tag) = (number(has(IS_REVISIT))?, number(has(IS_REVISIT))?);
    let group_start = number(has(GROUP_IN_URL))? as usize;
    let group_bytes = number(has(GROUP_IN_URL | GROUP_AFTER_URL))? as usize;
    let (shared, via_bytes) = (number(has(HAS_VIA))? as usize, number(has(HAS_VIA))? as usize);
    let (depth, url_bytes) = (number(true)?.try_into().ok()?, number(true)? as usize);

    let start = URL_STARTS.get(usize::from((bits & !(IS_EXEMPT | HAS_VIA)) >> 4))?;
    let url = &[*start, body.split_off(..url_bytes)?].concat();
    let group = match (has(GROUP_IN_URL), has(GROUP_AFTER_URL)) {
        (true, _) => Some(url.get(group_start..)?.get(..group_bytes)?),
        (_, true) => Some(body.split_off(..group_bytes)?),
        _ => None,
    };
    let via = &[url.get(..shared)?, body.split_off(..via_bytes)?].concat();
    let digest = digest.map_or_else(|| Digest::of(url), Digest::from_bytes);
    let (id, visit) = match id_or_tag {
        TAGGED.. => (rest.id, id_or_tag),
        _ if !has(IS_REVISIT) => (rest.id, 0),
        // A first visit that was put off.
        id if id == rest.id && interval_ms == 0 => (id, 0),
        // Each revisit gets a new turn, and keeps it through retries.
        id => (id, tag_of([fleet_id, rest.id])),
    };
    Some(Entry::from_fields(&Fields {
        id,
        visit,
        is_exempt: has(IS_EXEMPT),
        depth,
        interval_ms,
        digest,
        url,
        group,
        via: referrer(via),
        payload: body,
        ..rest
    }))
}

/// How often an entry has failed, and why it last did. Empty if it never has.
pub(super) fn note(attempts: u32, reason: &str) -> String {
    if attempts == 0 && reason.is_empty() { String::new() } else { format!("{attempts} {reason}") }
}

/// The attempts and the reason.
pub(super) fn parse_note(note: &[u8], crashes: u32) -> Option<(u32, &str)> {
    let note = if note.is_empty() { "0 " } else { str::from_utf8(note).ok()? };
    let (attempts, reason) = note.split_once(' ')?;
    Some((attempts.parse().ok()?, if is_poisonous(crashes) { PARKED_FOR_CRASHES } else { reason }))
}

impl List {
    /// This list, or else all of them.
    pub(super) fn or_all(list: Option<Self>) -> Vec<Self> {
        list.map_or(vec![Self::Revisits, Self::Pending, Self::Failed], |list| vec![list])
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Failed => "failed",
            Self::Revisits => "revisits",
        }
    }

    /// The state in which an entry travels to its shard.
    pub(super) fn letter(self) -> &'static str {
        &self.name()[..1]
    }
}

/// What `row_of` in `queue.lua` returns: the entry, and the time at which it is due.
pub(super) type RawRow = (Vec<u8>, u64);

pub(super) struct Row {
    pub place: Place,
    pub entry: Entry,
    pub crashes: u32,
    /// Whether its last worker vanished, be it to blame or not.
    pub was_lost: bool,
}

impl Row {
    /// `None` if the row is not one that seenlog wrote.
    pub fn decode(settings: &FleetSettings, shard: usize, (entry, due_ms): RawRow) -> Option<Self> {
        let mut reader = Reader::new(&entry);
        let (place, crashes) = (Place { shard, bytes: reader.array()? }, reader.u8()?);
        let note_bytes = usize::from(u16::from_be_bytes(reader.array()?));
        let (note, body) = entry[PLACE_BYTES + 3..].split_at_checked(note_bytes)?;
        Self::assemble(settings, place, crashes, due_ms, note, body)
    }

    pub fn assemble(
        settings: &FleetSettings,
        place: Place,
        crashes: u8,
        not_before_ms: u64,
        note: &[u8],
        body: &[u8],
    ) -> Option<Self> {
        let (was_lost, crashes) = (crashes > 0, u32::from(crashes % EXCUSED));
        let (attempts, reason) = parse_note(note, crashes)?;
        let (id, priority) = (place.id(settings), place.priority());
        let fields = Fields { id, priority, attempts, not_before_ms, reason, ..Fields::default() };
        Some(Self { place, entry: parse_body(settings.id, body, fields)?, crashes, was_lost })
    }

    /// The body of its entry with these fields, which read back with the id and the visit that it has.
    pub fn body_with(&self, settings: &FleetSettings, fields: Fields) -> Vec<u8> {
        if fields.visit == tag_of([settings.id, self.place.id(settings)]) {
            body(&Fields { visit: 0, ..fields }, List::Revisits)
        } else {
            body(&fields, List::Pending)
        }
    }

    pub fn due_ms(&self) -> u64 {
        self.entry.fields().not_before_ms
    }
}

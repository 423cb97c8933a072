//! A block of events, in which each leaves out what it shares with the last of its state.
//!
//! An event begins with its state and a mask of the fields that differ. Then each such number has
//! its step, and each such text how much of the old one's start and end stays, and what lies between.

use super::event::{Event, state_of};
use crate::model::key::Digest;
use crate::model::{Fields, REASON_LIMIT_BYTES, Reader, UrlState, referrer};

pub const BLOCK_EVENTS: u64 = 64;

const NUMBERS: usize = 7;
const TEXTS: usize = 8;
/// Places among the texts. Those that differ most often come first, so that most masks are short.
const URL: usize = 0;
const VIA: usize = 1;
/// In a mask: the referrer is given as a change of this event's URL, as suits one of another host
/// than the last.
const VIA_FROM_URL: u64 = 1 << (TEXTS + NUMBERS);

/// The last event of one state.
#[derive(Clone, Default)]
struct Last {
    numbers: [u64; NUMBERS],
    texts: [Vec<u8>; TEXTS],
}

/// What a block's events so far have left for the next.
#[derive(Clone, Default)]
pub struct Coder([Last; UrlState::NAMES.len()]);

impl Coder {
    pub fn begin_block(&mut self) {
        for last in &mut self.0 {
            last.numbers = [0; NUMBERS];
            last.texts.iter_mut().for_each(Vec::clear);
        }
    }

    pub fn encode(&mut self, event: &Event, out: &mut Vec<u8>) {
        let (entry, last) = (&event.entry, &mut self.0[event.state as usize]);
        let (digest, group) = (entry.digest.to_bytes(), entry.group.unwrap_or_default());
        let key = if entry.is_keyed_by_url { &[][..] } else { &digest };
        let reason = entry.reason.as_bytes();
        let texts =
            [entry.url, entry.via, event.result, entry.payload, event.links, reason, group, key];
        let flags = u64::from(entry.is_exempt)
            | u64::from(entry.group.is_some()) << 1
            | u64::from(event.is_payload_lost) << 2;
        let numbers = [
            event.serial,
            event.time_ms,
            entry.depth.into(),
            entry.attempts.into(),
            entry.priority as u64,
            entry.not_before_ms,
            flags,
        ];

        // Written out, since most of the texts are empty and a loop would cost more than they do.
        let differs = |place: usize| {
            let (old, new) = (&last.texts[place], texts[place]);
            u64::from(old.len() != new.len() || (!new.is_empty() && old != new)) << place
        };
        let mut mask = differs(0) | differs(1) | differs(2) | differs(3);
        mask |= differs(4) | differs(5) | differs(6) | differs(7);
        for (place, number) in numbers.iter().enumerate() {
            mask |= u64::from(*number != last.numbers[place]) << (TEXTS + place);
        }
        if mask >> VIA & 1 == 1
            && shared_start(entry.url, entry.via) > shared_start(&last.texts[VIA], entry.via)
        {
            mask |= VIA_FROM_URL;
            entry.url.clone_into(&mut last.texts[VIA]);
        }

        put_number(mask << 3 | event.state as u64, out);
        for place in set_bits(mask % VIA_FROM_URL) {
            if let Some(place) = place.checked_sub(TEXTS) {
                let step = numbers[place].wrapping_sub(last.numbers[place]) as i64;
                put_number((step << 1 ^ step >> 63) as u64, out);
                continue;
            }
            let (old, new) = (&mut last.texts[place], texts[place]);
            let start = shared_start(old, new);
            let end = shared_end(&old[start..], &new[start..]);
            let middle = &new[start..new.len() - end];
            put_number(start as u64, out);
            put_number(end as u64, out);
            put_number(middle.len() as u64, out);
            out.extend_from_slice(middle);
            old.truncate(start);
            old.extend_from_slice(&new[start..]);
        }
        last.numbers = numbers;
    }

    /// Takes an event off the front of a block. [`Self::last`] then has it.
    pub fn decode(&mut self, block: &mut Reader) -> Option<UrlState> {
        let head = take_number(block)?;
        let (state, mask) = (state_of(head % 8)?, head >> 3);
        let Last { numbers, texts } = &mut self.0[state as usize];
        for place in set_bits(mask % VIA_FROM_URL) {
            if let Some(place) = place.checked_sub(TEXTS) {
                let step = take_number(block)?;
                numbers[place] = numbers[place].wrapping_add(step >> 1 ^ (step & 1).wrapping_neg());
                continue;
            }
            if place == VIA && mask & VIA_FROM_URL != 0 {
                let [url, via] = texts.get_disjoint_mut([URL, VIA]).ok()?;
                via.clone_from(url);
            }
            let mut length = || usize::try_from(take_number(block)?).ok();
            let (text, start, end, middle) = (&mut texts[place], length()?, length()?, length()?);
            let (old_end, middle) = (text.len().checked_sub(end)?, block.bytes(middle)?);
            if start > old_end {
                return None;
            }
            let (length, new_end) = (start + middle.len() + end, start + middle.len());
            text.resize(text.len().max(length), 0);
            if end > 0 && old_end != new_end {
                text.copy_within(old_end..old_end + end, new_end);
            }
            text[start..new_end].copy_from_slice(middle);
            text.truncate(length);
        }
        Some(state)
    }

    #[inline(always)]
    pub fn last(&self, state: UrlState) -> Event<'_> {
        let Last { numbers, texts } = &self.0[state as usize];
        let [serial, time_ms, depth, attempts, priority, not_before_ms, flags] = *numbers;
        let [url, via, result, payload, links, reason, group, key] = texts;
        let digest = key.first_chunk().copied().map(Digest::from_bytes);
        let entry = Fields {
            digest: digest.unwrap_or_default(),
            is_keyed_by_url: digest.is_none(),
            url,
            // A row has room for no more, and a forged block may have any length.
            via: referrer(via),
            payload,
            reason: match reason.len().min(REASON_LIMIT_BYTES) {
                0 => "",
                length => str::from_utf8(&reason[..length]).unwrap_or_default(),
            },
            depth: depth as u32,
            attempts: attempts as u32,
            priority: priority as i32,
            not_before_ms,
            is_exempt: flags & 1 != 0,
            group: (flags & 2 != 0).then_some(group),
            ..Fields::default()
        };
        Event { state, time_ms, serial, entry, is_payload_lost: flags & 4 != 0, result, links }
    }
}

fn set_bits(mask: u64) -> impl Iterator<Item = usize> {
    let without_lowest = |&rest: &u64| Some(rest & rest.wrapping_sub(1));
    let rests = std::iter::successors(Some(mask), without_lowest);
    rests.take_while(|&rest| rest != 0).map(|rest| rest.trailing_zeros() as usize)
}

#[inline]
fn shared_start(old: &[u8], new: &[u8]) -> usize {
    let mut start = 0;
    for (old, new) in old.as_chunks().0.iter().zip(new.as_chunks().0) {
        match u64::from_le_bytes(*old) ^ u64::from_le_bytes(*new) {
            0 => start += 8,
            bits => return start + bits.trailing_zeros() as usize / 8,
        }
    }
    start + old[start..].iter().zip(&new[start..]).take_while(|(old, new)| old == new).count()
}

#[inline]
fn shared_end(old: &[u8], new: &[u8]) -> usize {
    let mut end = 0;
    for (old, new) in old.as_rchunks().1.iter().rev().zip(new.as_rchunks().1.iter().rev()) {
        match u64::from_le_bytes(*old) ^ u64::from_le_bytes(*new) {
            0 => end += 8,
            bits => return end + bits.leading_zeros() as usize / 8,
        }
    }
    let rests = old.iter().rev().zip(new.iter().rev()).skip(end);
    end + rests.take_while(|(old, new)| old == new).count()
}

/// Seven bits a byte, lowest first.
#[inline]
fn put_number(mut number: u64, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

#[inline(always)]
fn take_number(block: &mut Reader) -> Option<u64> {
    let mut number = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = block.u8()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_come_back_whatever_they_share() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut writer, mut reader) = (Coder::default(), Coder::default());
        for _ in 0..20_000 {
            let mut text = || -> Vec<_> {
                (0..random.usize(..3) * random.usize(..12)).map(|_| random.u8(97..99)).collect()
            };
            let [url, via, result, payload, links, reason, group] = [(); 7].map(|()| text());
            let mut number = || random.u64(..) >> random.u32(..64) & random.u64(..2).wrapping_neg();
            let is_keyed_by_url = number() == 0;
            let entry = Fields {
                digest: if is_keyed_by_url { Digest::default() } else { Digest::of(&url) },
                is_keyed_by_url,
                url: &url,
                via: &via,
                payload: &payload,
                reason: str::from_utf8(&reason).unwrap(),
                depth: number() as u32,
                attempts: number() as u32,
                priority: number() as i32,
                not_before_ms: number(),
                is_exempt: number() == 0,
                group: (number() == 0).then_some(&group),
                ..Fields::default()
            };
            let event = Event {
                state: if number() == 0 { UrlState::Done } else { UrlState::Refused },
                time_ms: number(),
                serial: number(),
                entry,
                is_payload_lost: number() == 0,
                result: &result,
                links: &links,
            };
            let mut bytes = Vec::new();
            writer.encode(&event, &mut bytes);
            let mut block = Reader::new(&bytes);
            let state = reader.decode(&mut block).unwrap();
            assert_eq!(format!("{:?}", reader.last(state)), format!("{event:?}"));
            assert!(block.is_empty());
        }
    }
}

//! Putting any number of hosts in order, through temporary files once they are many.

use std::cmp::Reverse;
use std::io::{self, BufReader, BufWriter, Seek};

use bincode::config::standard;
use bincode::serde::{decode_from_std_read, encode_into_std_write};

use crate::error::{Error, Result};
use crate::model::{Entries, Host};

/// They take about 25 MiB.
const HOSTS_IN_MEMORY: usize = 1 << 17;

/// Most pending first, and then by name. All are read before it returns.
pub fn in_listing_order(hosts: impl Iterator<Item = Result<Host>>) -> Result<Entries<Host>> {
    sort(hosts, HOSTS_IN_MEMORY)
}

fn sort(hosts: impl Iterator<Item = Result<Host>>, in_memory: usize) -> Result<Entries<Host>> {
    let (mut parts, mut part) = (Vec::new(), Vec::new());
    for host in hosts {
        if part.len() == in_memory {
            sort_part(&mut part);
            parts.push(spill(&part).map_err(|error| failure("write", error))?);
            part.clear();
        }
        part.push(host?);
    }
    sort_part(&mut part);
    parts.push(Entries::new(part.into_iter().map(Ok)));
    Ok(merge(parts))
}

fn standing(host: &Host) -> (Reverse<u64>, &str) {
    (Reverse(host.pending), &host.name)
}

fn sort_part(hosts: &mut [Host]) {
    // A host is large and its name lies elsewhere, so most comparisons go by a short key.
    let short_key = |host: &Host| {
        let mut prefix = [0; size_of::<u128>()];
        prefix.iter_mut().zip(host.name.bytes()).for_each(|(cell, byte)| *cell = byte);
        (Reverse(host.pending), u128::from_be_bytes(prefix))
    };
    hosts.sort_by_cached_key(short_key);
    for alike in hosts.chunk_by_mut(|a, b| short_key(a) == short_key(b)) {
        alike.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    }
}

fn spill(hosts: &[Host]) -> io::Result<Entries<Host>> {
    let mut file = BufWriter::new(tempfile::tempfile()?);
    for host in hosts {
        encode_into_std_write(host, &mut file, standard()).map_err(io::Error::other)?;
    }
    file.rewind()?;
    let mut file = BufReader::new(file.into_inner()?);
    Ok(Entries::new((0..hosts.len()).map(move |_| {
        decode_from_std_read(&mut file, standard())
            .map_err(|it| failure("read", io::Error::other(it)))
    })))
}

fn failure(action: &'static str, error: io::Error) -> Error {
    Error::io(action, std::env::temp_dir(), error)
}

fn merge(mut parts: Vec<Entries<Host>>) -> Entries<Host> {
    if parts.len() == 1 {
        return parts.remove(0);
    }
    let later = parts.split_off(parts.len() / 2);
    let [mut one, mut other] = [parts, later].map(|half| merge(half).peekable());
    Entries::new(std::iter::from_fn(move || match (one.peek(), other.peek()) {
        (Some(Ok(ours)), Some(Ok(theirs))) if standing(theirs) < standing(ours) => other.next(),
        (None, _) | (_, Some(Err(_))) => other.next(),
        _ => one.next(),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_come_in_the_same_order_however_few_fit_in_memory() {
        let mut random = fastrand::Rng::with_seed(1);
        let host = |number| Host {
            name: format!("{}{number}", ["", "a name with a long start "][random.usize(..2)]),
            pending: random.u64(..4),
            last_error: random.bool().then(|| "it failed".into()),
            ..Host::default()
        };
        let hosts: Vec<_> = (0..100).map(host).collect();
        let mut expected = hosts.clone();
        expected.sort_by(|a, b| b.pending.cmp(&a.pending).then(a.name.cmp(&b.name)));
        for in_memory in [1, 7, 50, 100] {
            let sorted = sort(hosts.iter().cloned().map(Ok), in_memory).unwrap();
            assert_eq!(sorted.collect::<Result<Vec<_>>>().unwrap(), expected);
        }
    }
}

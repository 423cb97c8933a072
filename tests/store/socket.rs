//! The writer's socket, as other programs may treat it.

use std::fs::{self, Permissions};
use std::io::Write;
use std::net::Shutdown;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;

use seenlog::internals::sample_messages;
use seenlog::{Completion, Options, OutputFile, Push, Store};

use crate::intercept::{YES, intercept, receive};
use crate::{push_all, ready, scratch, share, urls, wait_until};

fn greeted(path: &Path) -> UnixStream {
    let mut stream = UnixStream::connect(path.join("SOCKET")).unwrap();
    stream.write_all(&sample_messages()[0]).unwrap();
    receive(&mut stream).unwrap();
    stream
}

#[test]
fn it_is_found_under_a_path_of_any_length_and_gone_once_the_store_is_closed() {
    let (_guard, path) = scratch();
    let path = path.join("deep".repeat(50)).join("deeper".repeat(40));
    let writer = Store::open(&path).unwrap();
    push_all(&share(&path, Options::new()), &["a"]);
    assert!(writer.contains("a").unwrap() && path.join("SOCKET").exists());
    writer.close().unwrap();
    assert!(!path.join("SOCKET").exists());
}

#[test]
fn only_those_who_may_write_to_the_store_may_connect() {
    let (_guard, path) = scratch();
    Store::open(&path).unwrap();
    for (folder, lock, expected) in
        [(0o755, 0o644, 0o600), (0o775, 0o664, 0o620), (0o755, 0o666, 0o600), (0o777, 0o666, 0o622)]
    {
        fs::set_permissions(&path, Permissions::from_mode(folder)).unwrap();
        fs::set_permissions(path.join("LOCK"), Permissions::from_mode(lock)).unwrap();
        let _writer = Store::open(&path).unwrap();
        assert_eq!(path.join("SOCKET").metadata().unwrap().permissions().mode() & 0o777, expected);
    }
}

#[test]
fn a_writer_that_can_make_no_socket_goes_on() {
    let (_guard, path) = scratch();
    Store::open(&path).unwrap();
    fs::create_dir(path.join("SOCKET")).unwrap();
    assert!(Store::open(&path).unwrap().insert("a").unwrap());
}

#[test]
fn clients_that_stall_or_talk_nonsense_hold_nobody_up() {
    let (_guard, path) = scratch();
    let writer = Store::open(&path).unwrap();
    let silent = UnixStream::connect(path.join("SOCKET")).unwrap();
    let mut halfway = greeted(&path);
    halfway.write_all(&sample_messages()[1][..20]).unwrap();
    // It asks for more than the socket holds, and reads none of it.
    writer.set_value("large", vec![0; 1 << 20]).unwrap();
    let mut deaf = greeted(&path);
    deaf.write_all(&sample_messages()[20].repeat(10)).unwrap();

    let mut random = fastrand::Rng::with_seed(1);
    let noise = Vec::from_iter((0..100).map(|_| random.u8(..)));
    let too_long = u64::MAX.to_le_bytes();
    let unknown = [&4u64.to_le_bytes()[..], &[0xff; 4]].concat();
    for nonsense in [&noise, &too_long[..], &unknown] {
        for mut stream in [UnixStream::connect(path.join("SOCKET")).unwrap(), greeted(&path)] {
            stream.write_all(nonsense).unwrap();
            assert!(receive(&mut stream).is_err(), "the connection is closed");
        }
    }

    let client = share(&path, Options::new());
    client.set_value("v", b"1").unwrap();
    assert!(writer.push("a").unwrap());
    drop(client);
    writer.close().unwrap();
    drop((silent, halfway, deaf));
    assert!(seenlog::verify(&path).unwrap().damage.is_empty());
}

#[test]
fn the_leases_of_a_client_that_dies_are_pending_again() {
    let (_guard, path) = scratch();
    let writer = Store::open(&path).unwrap();
    push_all(&writer, &urls(0..3));
    let mut client = greeted(&path);
    client.write_all(&sample_messages()[2]).unwrap();
    receive(&mut client).unwrap();
    assert_eq!(writer.stats().unwrap().leased, 3);
    drop(client);
    wait_until(|| writer.stats().unwrap().pending == 3);
}

#[test]
fn values_that_a_dead_client_left_in_the_socket_are_not_set() {
    let (_guard, path) = scratch();
    let writer = Store::open(&path).unwrap();
    push_all(&writer, &urls(0..3));
    let (mut client, messages) = (greeted(&path), sample_messages());
    client.write_all(&messages[2]).unwrap();
    receive(&mut client).unwrap();
    // The request is whole, and nobody is left to hear that it has begun.
    client.shutdown(Shutdown::Read).unwrap();
    client.write_all(&messages[1]).unwrap();
    wait_until(|| writer.stats().unwrap().leased == 0);
    assert_eq!((writer.value("v").unwrap(), writer.stats().unwrap().done), (None, 0));
}

#[test]
fn a_late_batch_whose_values_are_set_already_strands_no_lease() {
    let (_guard, path) = scratch();
    let writer = Store::open(&path).unwrap();
    push_all(&writer, &["a"]);
    writer.set_value("v", "1").unwrap();
    // The last sets that value, and needs both the client's lease and one that it never had.
    let messages = sample_messages();
    writer.serve_bytes(&[0, 2, 17].map(|index| &messages[index][..]).concat());
    let stats = writer.stats().unwrap();
    assert_eq!((stats.pending, stats.leased, stats.done), (1, 0, 0));
}

#[test]
fn a_lost_reply_repeats_work_and_swallows_no_url() {
    let (_guard, path) = scratch();
    let (writer, loses) = (Store::open(&path).unwrap(), Arc::new(AtomicBool::new(false)));
    let is_armed = loses.clone();
    // Twelve bytes or fewer are a watcher's echo, or the word that a change has begun.
    intercept(&path, move |reply| reply.len() <= 12 || !is_armed.swap(false, SeqCst));
    let client = share(&path, Options::new());
    let with_a_loss = |call: &dyn Fn()| {
        // The watcher's own calls must be over, or one of those might meet the loss.
        wait_until(|| client.stats().is_ok());
        thread::sleep(std::time::Duration::from_millis(300));
        loses.store(true, SeqCst);
        call();
        assert!(!loses.load(SeqCst));
    };

    let digests = client.digests(&[b"a", b"b", b"a"]);
    with_a_loss(&|| assert_eq!(client.insert_digests(&digests).unwrap(), [true, true, false]));
    with_a_loss(&|| push_all(&client, &["page"]));
    assert_eq!(writer.stats().unwrap().pending, 1);
    with_a_loss(&|| {
        let leases = client.lease_within(1, std::time::Duration::MAX).unwrap().unwrap();
        assert_eq!(leases[0].url(), b"page");
    });
    let leases = std::sync::Mutex::new(ready(&client, 1));
    with_a_loss(&|| {
        let lease = leases.lock().unwrap().remove(0);
        client.complete(lease, &[Push::new("link")]).unwrap();
    });
    let stats = writer.stats().unwrap();
    assert_eq!((stats.done, stats.pending, stats.leased), (1, 1, 0));
}

#[test]
fn lines_are_taken_back_if_their_lease_is_lost_while_they_are_written() {
    let (_guard, path) = scratch();
    let (writer, is_armed) = (Arc::new(Store::open(&path).unwrap()), AtomicBool::new(true));
    writer.push("a").unwrap();
    let meddler = writer.clone();
    intercept(&path, move |reply| {
        if *reply == YES && is_armed.swap(false, SeqCst) {
            meddler.drop_matching(|_| true).unwrap();
            meddler.push(Push::new("a").force(true)).unwrap();
        }
        true
    });
    let (client, out) = (share(&path, Options::new()), path.with_extension("out"));
    let output = OutputFile::open(&client, &out).unwrap();
    for (line, is_in_time) in [("late\n", false), ("in time\n", true)] {
        let lease = ready(&client, 1).remove(0);
        let saved = output.complete(&client, lease, Completion::new(), line.as_bytes());
        assert_eq!(saved.unwrap(), is_in_time);
    }
    assert_eq!(fs::read_to_string(out).unwrap(), "in time\n");
}

#[test]
fn lines_stay_if_only_the_reply_to_their_completion_is_lost() {
    let (_guard, path) = scratch();
    let (writer, yeses) = (Store::open(&path).unwrap(), AtomicUsize::new(0));
    writer.push("a").unwrap();
    // The first is for the look at the lease.
    intercept(&path, move |reply| *reply != YES || yeses.fetch_add(1, SeqCst) != 1);
    let (client, out) = (share(&path, Options::new()), path.with_extension("out"));
    let output = OutputFile::open(&client, &out).unwrap();
    let lease = ready(&client, 1).remove(0);
    assert!(output.complete(&client, lease, Completion::new(), b"a\n").unwrap());
    assert_eq!(
        (fs::read_to_string(out).unwrap().as_str(), writer.stats().unwrap().done),
        ("a\n", 1)
    );
}

#[test]
fn each_side_refuses_another_version_of_the_protocol() {
    let (_guard, path) = scratch();
    let _writer = Store::open(&path).unwrap();
    let (mut stream, mut greeting) =
        (UnixStream::connect(path.join("SOCKET")).unwrap(), sample_messages().remove(0));
    greeting[16] = 99;
    stream.write_all(&greeting).unwrap();
    assert_eq!(receive(&mut stream).unwrap()[8..], *b"seenlogW\x03\0\0\0");
    assert!(receive(&mut stream).is_err());

    intercept(&path, |reply| {
        reply[16] = 99;
        true
    });
    let refusal = Options::new().shared(true).open(&path).err().unwrap().to_string();
    assert!(refusal.contains("version 99") && refusal.contains("the same release"), "{refusal}");
}

#[test]
fn a_batch_of_marks_that_names_a_lease_does_not_strand_it() {
    let (_guard, path) = scratch();
    let writer = Store::open(&path).unwrap();
    push_all(&writer, &urls(0..3));
    let (mut client, messages) = (greeted(&path), sample_messages());
    client.write_all(&messages[2]).unwrap();
    receive(&mut client).unwrap();

    // A failure of one lease, whose batch starts at this byte, and gets marks with no digests.
    let (head, batch) = messages[6].split_at(8 + 4 + 8 + 8);
    let forged = [&head[8..], &[1], &[0; 4 + 8], &batch[1..]].concat();
    client.write_all(&[&(forged.len() as u64).to_le_bytes()[..], &forged].concat()).unwrap();
    assert!(receive(&mut client).unwrap().escape_ascii().to_string().contains("do not match"));
    drop(client);
    wait_until(|| writer.stats().unwrap().pending == 3);
}

//! Reading, and meddling with, what a writer says to its clients.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::Arc;
use std::{fs, thread};

/// The reply `true`, as to a client that asks whether it still holds a lease.
pub const YES: [u8; 13] = [5, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1];

pub fn receive(stream: &mut UnixStream) -> io::Result<Vec<u8>> {
    let mut message = vec![0; 8];
    stream.read_exact(&mut message)?;
    message.resize(8 + u64::from_le_bytes(message[..].try_into().unwrap()) as usize, 0);
    stream.read_exact(&mut message[8..]).map(|()| message)
}

/// Stands between a writer and its clients, and passes each reply to `edit`, which may drop it.
pub fn intercept(path: &Path, edit: impl Fn(&mut Vec<u8>) -> bool + Send + Sync + 'static) {
    let (socket, hidden) = (path.join("SOCKET"), path.with_extension("socket"));
    fs::rename(&socket, &hidden).unwrap();
    let (listener, edit) = (UnixListener::bind(socket).unwrap(), Arc::new(edit));
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let (Ok(mut writer), edit) = (UnixStream::connect(&hidden), edit.clone()) else {
                return;
            };
            let (mut from, mut to) = (client.try_clone().unwrap(), writer.try_clone().unwrap());
            thread::spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
            thread::spawn(move || {
                while let Ok(mut reply) = receive(&mut writer)
                    && edit(&mut reply)
                    && client.write_all(&reply).is_ok()
                {}
                client.shutdown(Shutdown::Both)
            });
        }
    });
}

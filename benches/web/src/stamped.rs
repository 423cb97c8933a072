//! When the bytes of a connection arrived.
//!
//! This process may have to wait for a core before it reads them, so the kernel notes the time. The
//! age that `TCP_INFO` gives will not do: it counts timer ticks, which a virtual machine can miss.

use std::io::{self, IoSliceMut};
use std::os::fd::AsRawFd;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, SystemTime};

use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg};
use nix::sys::time::TimeSpec;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, Interest, ReadBuf};
use tokio::net::TcpStream;

/// Reads from a socket that has `SO_TIMESTAMPNS` set.
pub struct Stamped<'a> {
    pub socket: &'a TcpStream,
    /// Of the last bytes that were read.
    pub arrival: &'a Mutex<SystemTime>,
}

impl Stamped<'_> {
    fn receive(&self, buffer: &mut [u8]) -> io::Result<usize> {
        let (mut parts, mut control) = ([IoSliceMut::new(buffer)], nix::cmsg_space!(TimeSpec));
        let socket = self.socket.as_raw_fd();
        let message = recvmsg::<()>(socket, &mut parts, Some(&mut control), MsgFlags::empty())?;
        if let Some(ControlMessageOwned::ScmTimestampns(time)) = message.cmsgs()?.next() {
            *self.arrival.lock() = SystemTime::UNIX_EPOCH + Duration::from(time);
        }
        Ok(message.bytes)
    }
}

impl AsyncRead for Stamped<'_> {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        loop {
            ready!(self.socket.poll_read_ready(context))?;
            match self
                .socket
                .try_io(Interest::READABLE, || self.receive(buffer.initialize_unfilled()))
            {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                read => return Poll::Ready(read.map(|bytes| buffer.advance(bytes))),
            }
        }
    }
}

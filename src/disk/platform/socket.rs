//! The local socket of a store's writer. On Windows it is a named pipe.

pub use system::{Listener, Stream, connect, most_connections, set_patience};

#[cfg(unix)]
mod system {
    use std::fs::{self, Permissions};
    use std::io;
    use std::net::Shutdown;
    use std::os::fd::{AsRawFd, OwnedFd};
    use std::os::unix::fs::{self as unix_fs, MetadataExt, PermissionsExt};
    use std::os::unix::net::{UnixListener, UnixStream};
    use std::path::{Path, PathBuf};
    use std::time::Duration;

    use rustix::event::{PollFd, PollFlags, poll};
    use rustix::process::{Resource, getrlimit};
    use socket2::{Domain, SockAddr, SockRef, Socket, Type};

    use crate::disk::platform::file::identify;
    use crate::disk::platform::uninherited::Uninherited;

    /// Clients queue up while the writer recovers.
    const BACKLOG: i32 = 1024;
    const GROUP_BITS: u32 = 0o070;

    /// How long a connection may wait for room in the backlog, which fills up at a stopped writer.
    const CONNECT_PATIENCE: Duration = Duration::from_secs(1);

    pub type Stream = Uninherited<UnixStream>;

    pub struct Listener {
        socket: Uninherited<UnixListener>,
        path: PathBuf,
        file: (u64, u64),
        /// Whether an earlier writer left its socket, as one that is killed does.
        pub follows_a_kill: bool,
    }

    impl Listener {
        /// Only those who may write to `guard`, a file beside `path`, can connect.
        pub fn bind(path: &Path, guard: &Path) -> io::Result<Self> {
            let follows_a_kill = fs::remove_file(path).is_ok();
            let socket = new_socket::<UnixListener>()?;
            socket.set_nonblocking(true)?;
            with_short_path(path, |path| SockRef::from(&*socket).bind(&SockAddr::unix(path)?))?;
            // Nobody can connect before `listen`, so the umask's rights never apply.
            let listening = copy_right_to_write(guard, path)
                .and_then(|()| SockRef::from(&*socket).listen(BACKLOG));
            let identified = listening.and_then(|()| identify(path));
            let (_, file) = identified.inspect_err(|_| drop(fs::remove_file(path)))?;
            Ok(Self { socket, path: path.to_owned(), file, follows_a_kill })
        }

        pub fn accept(&self) -> io::Result<Stream> {
            // Waiting and accepting are two steps, since nobody can fork during the second.
            poll(&mut [PollFd::new(&*self.socket, PollFlags::IN)], None)?;
            let stream = Uninherited::open(|| Ok(self.socket.accept()?.0))?;
            // Outside Linux it has the listener's mode.
            stream.set_nonblocking(false).map(|()| stream)
        }

        /// Makes a waiting [`Self::accept`] return, and takes the socket out of the folder. Returns
        /// false if the wait could not be ended.
        pub fn close(&self) -> bool {
            // The folder may be another store's by now.
            let is_ours = identify(&self.path).is_ok_and(|(_, found)| found == self.file);
            // Only Linux wakes a listener that is shut down.
            let is_woken = SockRef::from(&*self.socket).shutdown(Shutdown::Both).is_ok()
                && cfg!(target_os = "linux")
                || is_ours && connect(&self.path).is_ok();
            if is_ours {
                let _ = fs::remove_file(&self.path);
            }
            is_woken
        }
    }

    /// Connecting takes the right to write to the socket. Writing to a store takes that right on
    /// its lock and on its folder.
    fn copy_right_to_write(guard: &Path, socket: &Path) -> io::Result<()> {
        let folder = fs::metadata(guard.parent().unwrap_or(guard))?;
        let guard = fs::metadata(guard)?;
        let writers = guard.mode() & folder.mode() & 0o022;
        // Only root can give the socket away, and only a member can give it to a group.
        let _ = unix_fs::chown(socket, Some(guard.uid()), None);
        let is_one_group =
            guard.gid() == folder.gid() && unix_fs::chown(socket, None, Some(guard.gid())).is_ok();
        let writers = if is_one_group { writers } else { writers & !GROUP_BITS };
        fs::set_permissions(socket, Permissions::from_mode(0o600 | writers))
    }

    pub fn connect(path: &Path) -> io::Result<Stream> {
        let stream = new_socket::<UnixStream>()?;
        stream.set_write_timeout(Some(CONNECT_PATIENCE))?;
        with_short_path(path, |path| SockRef::from(&*stream).connect(&SockAddr::unix(path)?))?;
        Ok(stream)
    }

    fn new_socket<T: From<OwnedFd> + AsRawFd>() -> io::Result<Uninherited<T>> {
        Uninherited::open(|| {
            Ok(OwnedFd::from(Socket::new(Domain::UNIX, Type::STREAM, None)?).into())
        })
    }

    /// A socket's address holds about a hundred bytes, so a deep folder is reached by a short cut.
    fn with_short_path<T>(path: &Path, call: impl Fn(&Path) -> io::Result<T>) -> io::Result<T> {
        let (Err(_), Some(folder), Some(name)) =
            (SockAddr::unix(path), path.parent(), path.file_name())
        else {
            return call(path);
        };
        if cfg!(target_os = "linux") {
            let folder = fs::File::open(folder)?;
            return call(&Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name));
        }
        // TMPDIR may be as deep as the store.
        let private = tempfile::tempdir_in("/tmp")?;
        let link = private.path().join("store");
        unix_fs::symlink(folder, &link)?;
        call(&link.join(name))
    }

    /// How long a read or a write may wait. `None` is for ever.
    pub fn set_patience(stream: &Stream, patience: Option<Duration>) -> io::Result<()> {
        stream.set_read_timeout(patience)?;
        stream.set_write_timeout(patience)
    }

    /// Clients may take half of the writer's descriptors, and no more.
    pub fn most_connections() -> usize {
        (getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 2).min(4096) as usize
    }
}

#[cfg(windows)]
mod system {
    use std::io;
    use std::path::{Path, PathBuf};
    use std::time::Duration;

    pub use interprocess::local_socket::Stream;
    use interprocess::local_socket::traits::{Listener as _, Stream as _};
    use interprocess::local_socket::{self, GenericNamespaced, ListenerOptions, Name, ToNsName};
    use xxhash_rust::xxh3::xxh3_128;

    pub struct Listener {
        pipe: local_socket::Listener,
        path: PathBuf,
        /// A pipe leaves no trace, so any writer may follow one that was killed.
        pub follows_a_kill: bool,
    }

    impl Listener {
        /// The system lets only the writer's user and administrators write to the pipe.
        pub fn bind(path: &Path, _guard: &Path) -> io::Result<Self> {
            let pipe = ListenerOptions::new().name(pipe_name(path)?).create_sync()?;
            Ok(Self { pipe, path: path.to_owned(), follows_a_kill: true })
        }

        pub fn accept(&self) -> io::Result<Stream> {
            self.pipe.accept()
        }

        pub fn close(&self) -> bool {
            connect(&self.path).is_ok()
        }
    }

    pub fn connect(path: &Path) -> io::Result<Stream> {
        Stream::connect(pipe_name(path)?)
    }

    fn pipe_name(path: &Path) -> io::Result<Name<'static>> {
        let folder = path.parent().unwrap_or(path).canonicalize()?;
        let hash = xxh3_128(folder.as_os_str().as_encoded_bytes());
        format!("seenlog-{hash:032x}").to_ns_name::<GenericNamespaced>()
    }

    /// A named pipe has no time-outs.
    pub fn set_patience(_: &Stream, _: Option<Duration>) -> io::Result<()> {
        Ok(())
    }

    pub fn most_connections() -> usize {
        4096
    }
}

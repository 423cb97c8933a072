//! Who may read and write a file. On Windows a file inherits that from its folder.

pub use imp::*;

#[cfg(unix)]
mod imp {
    use std::fs::{self, File, Metadata, OpenOptions, Permissions};
    use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
    use std::path::Path;

    const GROUP: u32 = 0o070;
    const OTHERS: u32 = 0o007;

    #[derive(Clone, Copy)]
    pub struct Rights {
        owner: u32,
        group: u32,
        mode: u32,
    }

    pub fn make_private(options: &mut OpenOptions) {
        options.mode(0o600);
    }

    impl Rights {
        pub fn of(path: &Path) -> Option<Self> {
            fs::metadata(path).ok().map(Self::from)
        }

        /// For a folder's first file: what the umask gave it, but no more than the folder gives. A
        /// group that may write to the folder may write to the file, whatever the umask says.
        pub fn for_first(file: &File, folder: &Path) -> Option<Self> {
            let (own, folder) = (file.metadata().ok()?.mode(), Self::of(folder)?);
            let shared = if folder.mode & 0o020 != 0 { 0o060 } else { 0 };
            Some(Self { mode: (own & folder.mode & 0o666) | shared, ..folder })
        }

        /// Without those who cannot enter this folder.
        pub fn behind(self, folder: Self) -> Self {
            let kept_out = [GROUP, OTHERS].into_iter().filter(|who| folder.mode & who & 0o111 == 0);
            Self { mode: self.mode & !kept_out.sum::<u32>(), ..self }
        }

        /// Does what it may: only root can give a file away, and some file systems have no rights.
        pub fn give_to(self, file: &File) {
            let Ok(metadata) = file.metadata() else { return };
            let mut mode = self.mode | if metadata.is_dir() { 0o700 } else { 0o600 };
            let own = Self::from(metadata);
            if own.group != self.group && fchown(file, None, Some(self.group)).is_err() {
                // Another group must not get what was meant for this one.
                mode &= !GROUP | ((mode & OTHERS) << 3);
            }
            if own.mode != mode {
                let _ = file.set_permissions(Permissions::from_mode(mode));
            }
            if own.owner != self.owner {
                let _ = fchown(file, Some(self.owner), None);
            }
        }

        /// As [`Self::give_to`]. A link is not followed, since someone else may have put it there.
        pub fn give_to_path(self, path: &Path) {
            let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
            if let Ok(file) = OpenOptions::new().read(true).custom_flags(flags).open(path) {
                self.give_to(&file);
            }
        }
    }

    impl From<Metadata> for Rights {
        fn from(metadata: Metadata) -> Self {
            // A file never gets a set-id bit, which root would then be giving away.
            let known = if metadata.is_dir() { 0o3777 } else { 0o777 };
            Self { owner: metadata.uid(), group: metadata.gid(), mode: metadata.mode() & known }
        }
    }
}

#[cfg(windows)]
mod imp {
    use std::fs::{File, OpenOptions};
    use std::path::Path;

    #[derive(Clone, Copy)]
    pub struct Rights;

    pub fn make_private(_options: &mut OpenOptions) {}

    impl Rights {
        pub fn of(_path: &Path) -> Option<Self> {
            None
        }

        pub fn for_first(_file: &File, _folder: &Path) -> Option<Self> {
            None
        }

        pub fn behind(self, _folder: Self) -> Self {
            self
        }

        pub fn give_to(self, _file: &File) {}

        pub fn give_to_path(self, _path: &Path) {}
    }
}

"""What seenlog raises. The extension module looks these classes up by name."""


class Error(Exception):
    """The base of every seenlog error."""

    answers: list[bool] | tuple[()] = ()
    """The failed call's answers for its first keys, which may be marked. Send the rest again."""


class LockedError(Error):
    """Another writer has the store open."""

    pid: int | None = None
    """The writer's process id, where it could be read."""


class DamagedError(Error):
    """A file is missing, or holds bytes that no crash explains. Nothing was changed."""

    path: str
    offset: int


class NotFoundError(Error, FileNotFoundError):
    """There is no store at the path, and none was to be created."""


class MismatchError(Error, ValueError):
    """An option contradicts what the store was created with."""

    setting: str
    stored: str
    requested: str


class InvalidError(Error, ValueError):
    """An argument has an impossible value, or the path holds something other than a store."""


class TooLargeError(InvalidError):
    """An input is past a stated limit. None of the call's keys was recorded."""


class OverfullError(Error):
    """A bitmap store would call far more new keys seen than was asked for. See `overfill`."""


class UnsupportedError(Error):
    """The store does not offer this: it is read-only, of another kind, or of a newer format."""


class StorageError(Error, OSError):
    """The operating system refused a call, as on a full disk."""


class ReplacedError(StorageError):
    """The store's folder was deleted, moved or replaced while it was open for writing."""

    path: str


class OutputError(Error):
    """An output file is not the one that the store remembers, or another writer has it open."""


class FleetError(Error, ConnectionError):
    """A fleet's server could not be reached, or refused a request."""


class ClosedError(Error, ValueError):
    """The store was used after `close`."""


class ForkedError(Error, RuntimeError):
    """The store was opened by the parent of this forked process."""

from asyncio import Future
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from os import PathLike
from typing import Final, Generic, Literal, TypeAlias, TypedDict, TypeVar, final, type_check_only

from typing_extensions import Unpack, disjoint_base

from seenlog._completed import Completed

__all__ = [
    "AdaptiveRevisit",
    "Appender",
    "Entry",
    "Fingerprint",
    "IntBitmap",
    "Lease",
    "Md5Bitmap",
    "OutputFile",
    "Push",
    "Store",
    "__version__",
    "import_store",
    "is_fleet",
    "run_command",
]

_T = TypeVar("_T")
_Key: TypeAlias = str | bytes | bytearray
_Seconds: TypeAlias = float | timedelta
_State: TypeAlias = Literal[
    "new", "seen", "pending", "leased", "done", "failed", "refused", "dropped"
]
_Rule: TypeAlias = (
    tuple[Literal["block", "allow"], str]
    | tuple[Literal["max-depth", "max-length", "max-segments", "max-repeats"], int]
)

__version__: str

def run_command(arguments: Sequence[str]) -> int: ...
def is_fleet(location: str | PathLike[str]) -> bool: ...
def import_store(
    path: str | PathLike[str],
    file: str | PathLike[str],
    *,
    capacity: int | None = None,
    memory: int | None = None,
) -> Added: ...

@type_check_only
class Added(TypedDict):
    keys: int
    pending: int
    failed: int

@type_check_only
class Stats(TypedDict):
    mode: Literal["exact", "bitmap"]
    keys: int
    disk_bytes: int
    false_positive_rate: float
    pending: int
    leased: int
    failed: int
    done: int
    hosts: int
    held: int
    revisits: int
    next_revisit: float | None
    duplicates: int
    retries: int
    rests: int
    capacity: int | None
    error_rate: float | None
    key_scheme: str
    normalization: str | None
    expire_after: float | None
    order: Literal["fifo", "lifo"]
    group_by: Literal["host", "domain"]
    snapshots: int
    journal_bytes: int
    bitmap_bytes: int
    dropped_bytes: int

@type_check_only
class Host(TypedDict):
    host: str
    pending: int
    leased: int
    done: int
    failed: int
    state: Literal["ready", "full", "resting", "paused", "at-quota", "down"]
    until: float | None
    outage: float | None
    delay: float | None
    per_host: int | None
    quota: int | None
    last_error: str | None

@type_check_only
class Status(TypedDict):
    url: str
    state: _State
    time: float | None
    depth: int | None
    attempts: int
    via: str | None
    reason: str | None
    result: bytes | None
    links: list[bytes]

@type_check_only
class SavedPage(TypedDict):
    status: int
    type: str | None
    location: str | None
    content: bytes
    is_truncated: bool

@type_check_only
class Pattern(TypedDict):
    name: str
    host: str
    example: str
    done: int
    new: int
    pending: int
    held: int
    yield_share: float
    cap: int | None
    is_first: bool
    is_released: bool
    rule: _Rule | None

@final
class Store:
    def __new__(
        cls,
        path: str | PathLike[str],
        *,
        mode: Literal["exact", "bitmap"] | None = None,
        capacity: int | None = None,
        error_rate: float | None = None,
        overfill: bool = False,
        normalize: bool = False,
        sort_query: bool = False,
        keep_routes: bool = False,
        strip_sessions: bool = False,
        strip_tracking: bool = False,
        strip_params: Sequence[str] = (),
        key_scheme: str | None = None,
        expire_after: _Seconds | None = None,
        order: Literal["fifo", "lifo"] | None = None,
        group_by: Literal["host", "domain"] | None = None,
        history: bool | None = None,
        memory: int | None = None,
        durability: Literal["sync", "process"] = "sync",
        create: bool = True,
        read_only: bool = False,
        shared: bool = False,
        listen: bool = True,
        per_host: int | None = None,
        host_delay: _Seconds | None = None,
        rest_after_failures: int | None = None,
        max_outage: _Seconds = 600,
        max_attempts: int = 3,
        backoff: _Seconds = 1,
        lease_timeout: _Seconds = 600,
        least_busy_first: bool = False,
    ) -> Store: ...
    @staticmethod
    def _open_async(
        path: str | PathLike[str], options: Mapping[str, object], wake: Callable[..., object]
    ) -> Store: ...
    location: Final[str]
    def add(self, url: _Key) -> bool: ...
    def add_many(self, urls: Iterable[_Key]) -> list[bool]: ...
    def __contains__(self, url: _Key, /) -> bool: ...
    def _contains(self, url: _Key) -> bool: ...
    def contains_many(self, urls: Iterable[_Key]) -> list[bool]: ...
    def forget(self, url: _Key) -> bool: ...
    def forget_many(self, urls: Iterable[_Key]) -> list[bool]: ...
    def __len__(self) -> int: ...
    def stats(self) -> Stats: ...
    def prometheus(self) -> str: ...
    def push(self, url: _Key, **options: Unpack[PushOptions]) -> bool: ...
    def push_many(self, urls: Iterable[_Key | Push]) -> list[bool]: ...
    def leases(self, *, follow: bool = False) -> Iterator[Lease]: ...
    def lease(self, *, wait: _Seconds | None = None) -> Lease | None: ...
    def lease_many(self, count: int, *, wait: _Seconds | None = None) -> list[Lease]: ...
    def _lease_once(self, follow: bool) -> list[Lease] | None: ...
    def is_drained(self) -> bool: ...
    def complete(
        self,
        lease: Lease,
        links: Iterable[_Key | Push] | None = None,
        **options: Unpack[CompleteOptions],
    ) -> Completed: ...
    def _replace(
        self,
        lease: Lease,
        links: Iterable[_Key | Push] | None = None,
        **options: Unpack[CompleteOptions],
    ) -> list[bool]: ...
    def fail(self, lease: Lease, reason: str = "") -> bool: ...
    def park(self, lease: Lease, reason: str = "") -> bool: ...
    def unreachable(self, lease: Lease, reason: str = "") -> bool: ...
    def defer(self, lease: Lease, delay: _Seconds) -> bool: ...
    def throttle(self, lease: Lease, delay: _Seconds) -> bool: ...
    def release(self, lease: Lease) -> None: ...
    def renew(self, lease: Lease) -> bool: ...
    def pending(self) -> Iterator[Entry]: ...
    def failed(self) -> Iterator[Entry]: ...
    def revisits(self) -> Iterator[Entry]: ...
    def _read_some(self, items: Iterator[_T]) -> list[_T]: ...
    def retry_failed(self, glob: _Key | None = None) -> int: ...
    def _retry_for(self, reason: str) -> int: ...
    def host(self, name: _Key) -> Host: ...
    def set_host(
        self,
        name: _Key,
        *,
        delay: _Seconds | None = None,
        per_host: int | None = None,
        quota: int | None = None,
        paused: bool | None = None,
        pause_for: _Seconds | None = None,
        reset: bool = False,
    ) -> Host: ...
    def hosts(self) -> Iterator[Host]: ...
    def rules(self) -> dict[_Rule, int]: ...
    def change_rules(
        self, *, add: Iterable[_Rule] | None = None, remove: Iterable[_Rule] | None = None
    ) -> None: ...
    def status(self, url: _Key) -> Status: ...
    def history(
        self,
        glob: _Key | None = None,
        *,
        state: _State | None = None,
        since: float | datetime | None = None,
    ) -> Iterator[Status]: ...
    def push_again(
        self,
        state: Literal["done", "dropped", "refused"],
        glob: _Key | None = None,
        *,
        matches: Callable[[Status], object] | None = None,
    ) -> int: ...
    def set_priority(self, url: _Key, priority: int) -> bool: ...
    def digest(self, url: _Key) -> bytes: ...
    def saved_page(
        self, url: str, folder: str | PathLike[str] | None = None
    ) -> SavedPage | None: ...
    def patterns(self) -> list[Pattern]: ...
    def set_pattern(
        self,
        name: str,
        *,
        release: bool = False,
        cap: int | None = None,
        first: bool = False,
        reset: bool = False,
    ) -> None: ...
    def export(self, file: str | PathLike[str]) -> None: ...
    def refusing_rule(self, url: _Key, depth: int = 0) -> _Rule | None: ...
    def value(self, name: str) -> bytes | None: ...
    def values(self, prefix: str = "") -> dict[str, bytes]: ...
    def set_value(self, name: str, value: bytes) -> None: ...
    def remove_value(self, name: str) -> None: ...
    def sync(self) -> None: ...
    def compact(self) -> None: ...
    def close(self) -> None: ...
    def __enter__(self) -> Store: ...
    def __exit__(self, *_exception: object) -> None: ...

@type_check_only
class Pending(Generic[_T]):
    def poll(self, future: Future[None]) -> tuple[_T] | None: ...
    def cancel(self) -> None: ...

@type_check_only
class PushOptions(TypedDict, total=False):
    priority: int
    payload: bytes | None
    key: _Key | None
    group: _Key | None
    force: bool
    depth: int | None
    after: _Seconds | None
    via: _Key | None
    pinned: bool

@type_check_only
class CompleteOptions(TypedDict, total=False):
    revisit: _Seconds | AdaptiveRevisit | None
    payload: bytes | None
    values: Mapping[str, bytes] | None
    result: bytes | None
    refused: Mapping[str, Iterable[_Key | Push]] | None
    keep_links: bool
    text: str | None
    fingerprint: Fingerprint | None

@final
class Fingerprint:
    def __new__(
        cls,
        url: _Key,
        content: _Key,
        *,
        media: Iterable[_Key] | None = None,
        unwanted: bool = False,
    ) -> Fingerprint: ...
    digest: Final[int]

@final
class Push:
    def __new__(cls, url: _Key, **options: Unpack[PushOptions]) -> Push: ...

@final
class AdaptiveRevisit:
    def __new__(cls, *, changed: bool, least: _Seconds, most: _Seconds) -> AdaptiveRevisit: ...

@disjoint_base
class Entry:
    id: Final[int]
    visit_id: Final[str]
    url: Final[str]
    url_bytes: Final[bytes]
    digest: Final[bytes]
    group: Final[str]
    priority: Final[int]
    depth: Final[int]
    via: Final[str | None]
    payload: Final[bytes]
    attempts: Final[int]
    reason: Final[str | None]
    not_before: Final[float | None]

@final
class Lease(Entry):
    def __enter__(self) -> Lease: ...
    def __exit__(self, *exception: object) -> None: ...
    async def __aenter__(self) -> Lease: ...
    async def __aexit__(self, *exception: object) -> None: ...

@final
class IntBitmap:
    def __new__(cls, words: int = 8) -> IntBitmap: ...
    words: Final[int]
    def add(self, value: int) -> bool: ...
    def __contains__(self, value: int, /) -> bool: ...
    def position(self, value: int) -> int: ...
    def word(self, index: int) -> int: ...
    def fill(self) -> float: ...
    def false_positive_rate(self) -> float: ...

@final
class Md5Bitmap:
    def __new__(cls, words: int = 8) -> Md5Bitmap: ...
    @staticmethod
    def with_capacity(capacity: int, error_rate: float = 0.01) -> Md5Bitmap: ...
    words: Final[int]
    def add(self, key: _Key) -> bool: ...
    def __contains__(self, key: _Key, /) -> bool: ...
    def positions(self, key: _Key) -> tuple[int, int, int, int]: ...
    def word(self, lane: int, index: int) -> int: ...
    def fill(self) -> float: ...
    def false_positive_rate(self) -> float: ...

@final
class OutputFile:
    def __new__(cls, store: Store, path: str | PathLike[str]) -> OutputFile: ...
    @staticmethod
    def _open(store: Store, path: str | PathLike[str]) -> OutputFile: ...
    def complete(
        self,
        lease: Lease,
        lines: _Key,
        links: Iterable[_Key | Push] | None = None,
        **options: Unpack[CompleteOptions],
    ) -> bool: ...
    def close(self) -> None: ...
    def __enter__(self) -> OutputFile: ...
    def __exit__(self, *_exception: object) -> None: ...

@final
class Appender:
    def __new__(cls, store: Store, path: PathLike[str], syncs: bool) -> Appender: ...
    def length(self) -> int: ...
    def fingerprint(self, length: int) -> int: ...
    def cut(self, length: int, is_ours: bool) -> None: ...
    def append(self, data: bytes) -> None: ...
    def close(self) -> None: ...

"""The keyword arguments that `seenlog.aio.Store` passes on, for type checkers."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Literal, TypedDict

Seconds = float | timedelta


class StoreOptions(TypedDict, total=False):
    mode: Literal["exact", "bitmap"] | None
    capacity: int | None
    error_rate: float | None
    overfill: bool
    normalize: bool
    sort_query: bool
    keep_routes: bool
    strip_sessions: bool
    strip_tracking: bool
    strip_params: Sequence[str]
    key_scheme: str | None
    expire_after: Seconds | None
    order: Literal["fifo", "lifo"] | None
    group_by: Literal["host", "domain"] | None
    memory: int | None
    durability: Literal["sync", "process"]
    create: bool
    read_only: bool
    shared: bool
    listen: bool
    per_host: int | None
    host_delay: Seconds | None
    rest_after_failures: int | None
    max_outage: Seconds
    max_attempts: int
    backoff: Seconds
    lease_timeout: Seconds
    least_busy_first: bool

"""Finds the objects that requests share through `cb_kwargs` or `meta`.

A stored request has a copy of them. So those that share one stay in memory, as under plain Scrapy,
until their callbacks have shown that they only read it.
"""

import pickle
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sized
from enum import Enum
from types import ModuleType

from scrapy import Request, Spider

from seenlog.scrapy._codec import PICKLE_PROTOCOL
from seenlog.scrapy._ticket import Shared, Ticket

_IMMUTABLE = (str, bytes, int, float, type(None), Enum, ModuleType)
_SCRAPYS_OWN = {"redirect_urls", "redirect_reasons", "handle_httpstatus_list"}
_MOST_OBJECTS = 256
_PROOF = 30
# A callback that hands an object on, or finds it empty, says little of what others will do to it.
_WEAK_EVIDENCE, _STRONG_EVIDENCE = 1, 10


class Siblings:
    def __init__(self, spider: Spider) -> None:
        kind = type(spider)
        self._namespaces = [spider, kind, sys.modules.get(kind.__module__, kind)]
        self._changed: set[str] = set()
        self._evidence: Counter[tuple[object, str]] = Counter()

    def mutables_of(self, request: Request) -> Shared:
        found: Shared = {}
        for name, value in (*request.cb_kwargs.items(), *request.meta.items()):
            if isinstance(value, _IMMUTABLE) or name in _SCRAPYS_OWN:
                continue
            waiting = [] if self._is_only_read(request, name) else [value]
            for each in waiting:
                if isinstance(each, _IMMUTABLE) or callable(each) or id(each) in found:
                    continue
                if not isinstance(each, tuple | frozenset):
                    found[id(each)] = (name, each)
                if len(waiting) < _MOST_OBJECTS:
                    waiting += _parts_of(each)[:_MOST_OBJECTS]
        return found

    def keep_shared(self, mutables: list[Shared], parent: Ticket | None) -> None:
        """Leaves of each request's objects those that another, or the spider, has too."""
        holders = Counter(key for objects in mutables for key in objects)
        holders.update(id(value) for space in self._namespaces for value in vars(space).values())
        if parent is not None:
            parent.hands_on = any(key in holders for key in parent.shared)
            holders.update(parent.shared.keys())
        for objects in mutables:
            for key in [key for key in objects if holders[key] == 1]:
                del objects[key]

    def are_only_read(self, ticket: Ticket) -> bool:
        return all(self._is_only_read(ticket.request, name) for name, _ in ticket.shared.values())

    def are_unchanged(self, shared: Shared) -> bool:
        return all(name not in self._changed for name, _ in shared.values())

    def note_dispatch(self, ticket: Ticket) -> None:
        ticket.snapshot = self._snapshot(ticket)

    def note_departure(self, ticket: Ticket) -> None:
        for name, pickled in self._snapshot(ticket).items():
            if pickled is None or pickled != ticket.snapshot.get(name):
                self._changed.add(name)
            elif ticket.response and ticket.response.status < 300 and not ticket.failure:
                objects = [each for its_name, each in ticket.shared.values() if its_name == name]
                is_weak = ticket.hands_on or _is_empty(objects[0])
                evidence = _WEAK_EVIDENCE if is_weak else _STRONG_EVIDENCE
                self._evidence[_callback_of(ticket.request), name] += evidence

    def _is_only_read(self, request: Request, name: str) -> bool:
        return name not in self._changed and self._evidence[_callback_of(request), name] >= _PROOF

    def _snapshot(self, ticket: Ticket) -> dict[str, bytes | None]:
        by_name: dict[str, list[object]] = {}
        for name, each in ticket.shared.values():
            if name not in self._changed:
                by_name.setdefault(name, []).append(each)
        return {name: _pickled(objects) for name, objects in by_name.items()}


def _callback_of(request: Request) -> object:
    return getattr(request.callback, "__name__", None)


def _is_empty(value: object) -> bool:
    return isinstance(value, Sized) and not len(value)


def _parts_of(value: object) -> list[object]:
    if isinstance(value, Mapping):
        return list(value.values())
    if isinstance(value, list | tuple):
        return list(value[:_MOST_OBJECTS])
    return list(getattr(value, "__dict__", {}).values())


def _pickled(objects: Iterable[object]) -> bytes | None:
    try:
        return pickle.dumps(objects, PICKLE_PROTOCOL)
    except Exception:  # Pickling runs the project's own code.
        return None

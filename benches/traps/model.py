"""What the benchmark knows of a site."""

import functools
import random
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

# No request leaves this machine: the name is resolved to a loopback address.
HOST = "site.test"


@dataclass
class Response:
    body: bytes
    status: int = 200
    headers: dict[str, str] = field(default_factory=lambda: {"Content-Type": "text/html"})


@dataclass
class Site:
    answer: Callable[[str], Response]
    # The real page that a path shows, if it shows one.
    identify: Callable[[str], Hashable | None]
    real_pages: int
    seed: str = "/"


NOT_FOUND = Response(b"<h1>Not found</h1>", 404)


@functools.cache
def prose(seed: Hashable, words: int) -> str:
    """Sentences of made-up words, the same for the same seed."""
    chance = random.Random(str(seed))
    syllables = [first + second for first in "bdklmnprst" for second in "aeiou"]
    made = ("".join(chance.choices(syllables, k=chance.randint(1, 3))) for _ in range(words))
    return " ".join(word + "." * (number % 12 == 11) for number, word in enumerate(made))

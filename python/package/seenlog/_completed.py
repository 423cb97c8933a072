"""What `complete` returns."""


class Completed(list[bool]):
    """For each link, whether it was enqueued."""

    # It has no `__init__`, which would run Python code, and so let a signal lose the answers.
    has_new_text: bool | None = None
    """Whether the page's text is new. None with no text, on a fleet, or after a time-out."""

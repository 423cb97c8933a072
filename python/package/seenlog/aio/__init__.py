"""A store for asyncio programs, on a folder, a shared folder or a fleet."""

from seenlog.aio._output import OutputFile
from seenlog.aio._store import Store, import_store

__all__ = ["OutputFile", "Store", "import_store"]

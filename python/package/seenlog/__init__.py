"""A crash-safe seen-set and frontier for long-running crawlers."""

from seenlog._completed import Completed as Completed
from seenlog._native import AdaptiveRevisit as AdaptiveRevisit
from seenlog._native import Entry as Entry
from seenlog._native import Fingerprint as Fingerprint
from seenlog._native import IntBitmap as IntBitmap
from seenlog._native import Lease as Lease
from seenlog._native import Md5Bitmap as Md5Bitmap
from seenlog._native import OutputFile as OutputFile
from seenlog._native import Push as Push
from seenlog._native import Store as Store
from seenlog._native import __version__ as __version__
from seenlog._native import import_store as import_store
from seenlog.errors import *  # noqa: F403

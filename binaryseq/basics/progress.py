"""Progress bars, shown only where somebody is watching."""

import os
import sys
from typing import Any

lazy from tqdm import tqdm

DELAY = 2.0

_wanted = not os.environ.get("TQDM_DISABLE")


def show_progress(enabled: bool = True) -> None:
    """Turn the progress bars of long runs on or off.

    They appear after two seconds, and only on a terminal or in a notebook. They start off if the
    environment variable ``TQDM_DISABLE`` is set.

    Parameters
    ----------
    enabled : bool
        Whether to show them.
    """
    global _wanted
    _wanted = bool(enabled)


def _watched() -> bool:
    stream = sys.stderr
    if stream is None or getattr(stream, "closed", False):
        return False
    return type(stream).__module__.startswith("ipykernel") or getattr(stream, "isatty", bool)()


def progress_bar(description: str, total: int | None = None, unit: str = " data sets") -> Any:
    """Make a progress bar that stays hidden during a short run."""
    hidden = not (_wanted and _watched())
    return tqdm(desc=description, total=total, unit=unit, delay=DELAY, leave=False, disable=hidden)

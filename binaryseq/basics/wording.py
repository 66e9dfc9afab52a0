"""Labels and counts as messages write them."""

from collections.abc import Iterable
from typing import Any


def show(value: Any) -> str:
    """Write a label as the user would type it, without NumPy's wrappers."""
    if isinstance(value, tuple):
        return f"({', '.join(show(part) for part in value)})"
    return repr(str(value)) if isinstance(value, str) else str(value)


def listing(values: Iterable[Any], most: int = 8) -> str:
    """List the first few labels, and count the rest."""
    values = list(values)
    text = ", ".join(show(value) for value in values[:most])
    return text if len(values) <= most else f"{text} and {len(values) - most:,} more"


def counted(count: int, noun: str) -> str:
    """Write ``1 site`` or ``2 sites``."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

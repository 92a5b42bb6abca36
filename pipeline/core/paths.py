"""Expansion of user-supplied paths."""

import os
from pathlib import Path


def expand_home(path: str | Path) -> Path:
    """Expand `~`. Unlike `Path.expanduser`, keep a name such as ~draft if no such user exists."""
    return Path(os.path.expanduser(path))  # noqa: PTH111

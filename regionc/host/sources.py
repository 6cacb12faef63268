"""A digest of the source that this process runs."""

import hashlib
import os
import time
from collections.abc import Iterable
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
_IMPORTED_AT = time.time()


def source_digest(packages: Iterable[str]) -> str | None:
    """Of these packages of regionc. There is none if one has no source, or has been edited since it was imported."""
    digest = hashlib.sha256()
    for package in packages:
        folders = os.walk(_PACKAGE / package)
        paths = [os.path.join(folder, name) for folder, _, names in folders for name in names if name.endswith(".py")]
        if not paths:
            return None
        for path in sorted(paths):
            with open(path, "rb", buffering=0) as file:
                source = file.read()
                if os.fstat(file.fileno()).st_mtime > _IMPORTED_AT:
                    return None
            digest.update(os.fsencode(f"{path.removeprefix(str(_PACKAGE))} {len(source)}\n") + source)
    return digest.hexdigest()

"""Writing a file so that a full disk or a kill leaves the old one whole."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write to, whose file replaces `path` if the block ends without an error.

    The temporary file is hidden, lies beside the target and has its suffix, from which libraries choose a format.
    """
    # Resolved, so that saving through a symbolic link changes the file and keeps the link.
    target = Path(path).resolve()
    temporary = target.with_name(f".partial-{uuid.uuid4().hex[:12]}{Path(path).suffix}")
    try:
        yield temporary
        with temporary.open("r+b") as written:
            os.fsync(written.fileno())
        # The target may be new, and some network drives have no permissions to set.
        with suppress(OSError):
            shutil.copymode(target, temporary)
        temporary.replace(target)
    finally:
        with suppress(OSError):
            temporary.unlink()

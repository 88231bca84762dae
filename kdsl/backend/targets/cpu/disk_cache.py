"""Object code on disk, keyed on the LLVM text it came from and on everything that compiled it.

The cache is only ever an optimisation: an entry that is missing, damaged or unwritable is a miss.
"""

import contextlib
import hashlib
import os
import sys
import threading
from pathlib import Path

FORMAT = b"kdsl object 1\n"
SUFFIX = ".kdsl-object"
MAX_BYTES = 64 << 20
DIGEST_BYTES = hashlib.sha256().digest_size


def folder() -> Path:
    if chosen := os.environ.get("KDSL_CACHE_DIR"):
        return Path(chosen)
    if sys.platform == "darwin":
        return Path(os.path.expanduser("~/Library/Caches/kdsl"))
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "kdsl")


def key(*parts: str) -> str:
    return hashlib.sha256(FORMAT + "\0".join(parts).encode()).hexdigest()


def _header(key: str, code: bytes) -> bytes:
    """The checksum covers the key, so a sound entry under the wrong name is refused too."""
    return FORMAT + hashlib.sha256(key.encode() + code).digest()


def _path(key: str) -> Path:
    """Entries are spread over 16 folders, so that a write need only look through one of them."""
    return folder() / key[0] / (key + SUFFIX)


def read(key: str) -> bytes | None:
    path = _path(key)
    try:
        entry = path.read_bytes()
    except OSError:
        return None
    code = entry[len(FORMAT) + DIGEST_BYTES :]
    if not entry.startswith(_header(key, code)):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # eviction takes the least recently used
    return code


def write(key: str, code: bytes) -> None:
    path = _path(key)
    draft = path.with_name(f"{key}.{os.getpid()}.{threading.get_ident()}{SUFFIX}")
    try:
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(mode=0o700, exist_ok=True)
        draft.write_bytes(_header(key, code) + code)
        draft.replace(path)
        _evict(path.parent, MAX_BYTES // 16)
    except OSError:
        with contextlib.suppress(OSError):
            draft.unlink()


def _evict(shard: Path, room: int) -> None:
    with os.scandir(shard) as found:
        entries = [(entry.stat(), entry.path) for entry in found if entry.name.endswith(SUFFIX)]
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        room -= status.st_size
        if room < 0:
            os.unlink(path)

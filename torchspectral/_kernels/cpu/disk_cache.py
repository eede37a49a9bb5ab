"""numba's disk cache, made safe for kernels that share files and for processes that compile at once."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import IndexDataCacheFile

# numba notices edits only in a kernel's own file, so the files that all kernels use go in the key too.
_SHARED = [Path(__file__).with_name(name).read_bytes() for name in ("jit.py", "lanes.py")]


class _FilePerKey(IndexDataCacheFile):
    """Names each entry after its key. numba numbers them, and two workers then swap each other's signatures."""

    def _name(self, key: Any) -> str:
        digest = hashlib.sha256(repr((key, self._source_stamp, numba.__version__)).encode() + b"".join(_SHARED))
        return self._data_name(int(digest.hexdigest()[:16], 16))

    def save(self, key: Any, data: Any) -> None:
        self._save_data(self._name(key), data)

    def load(self, key: Any) -> Any:
        with suppress(OSError):
            return self._load_data(self._name(key))


def enable(dispatcher: Any) -> None:
    """Cache the kernel, unless no cache folder is writable."""
    with suppress(RuntimeError):
        dispatcher.enable_caching()
        dispatcher._cache._cache_file.__class__ = _FilePerKey

"""The disk cache of compiled code.

Numba's own cache misses edits to functions in other files, and its index file is not safe when many
workers start at once. Here each entry is one file, named by a hash of all that went into it.
"""

import contextlib
import hashlib
import os
import pickle
import sys
import uuid
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

from recoup.numerics.reachable import code_digest

_CHECKSUM_BYTES = 32
_NUMERICS_DIGEST = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
).hexdigest()


def cache_folder() -> Path:
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
    return Path(os.environ.get("RECOUP_CACHE_DIR") or user_cache / "recoup")


class ContentCache(NullCache):  # type: ignore[misc]
    """Stands in for a Numba dispatcher's cache."""

    def __init__(self, function: FunctionType) -> None:
        self._function = function

    def path(self, signature: Any, context: Any) -> Path:
        machine = (sys.version_info[:2], numba.__version__, context.codegen().magic_tuple())
        key = repr((code_digest(self._function), _NUMERICS_DIGEST, str(signature), machine))
        name = "".join(filter(str.isidentifier, self._function.__name__))
        return cache_folder() / f"{name}-{hashlib.sha256(key.encode()).hexdigest()[:32]}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            stored = self.path(signature, context).read_bytes()
        except OSError:
            return None
        checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        context.refresh()
        return CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # it holds addresses of this process
            return
        path = self.path(signature, result.target_context)
        payload = dumps(result._reduce())
        draft = path.with_suffix(f".{uuid.uuid4().hex}")
        # A read-only or full home costs compile time, nothing else.
        with contextlib.suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            try:
                draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)

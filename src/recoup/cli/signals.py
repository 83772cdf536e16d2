"""How a command stops when it is told to."""

import contextlib
import signal
from collections.abc import Iterator


def _handled_by(handler: object, *names: str) -> list[signal.Signals]:
    """An ignored signal stays ignored, as under nohup."""
    present = (getattr(signal, name) for name in names if hasattr(signal, name))
    return [number for number in present if signal.getsignal(number) == handler]


def stop_tidily() -> None:
    """A batch system's warning and a closed terminal end a run as Ctrl-C does."""
    for number in _handled_by(signal.SIG_DFL, "SIGTERM", "SIGHUP"):
        signal.signal(number, signal.default_int_handler)


@contextlib.contextmanager
def stopping_at_once() -> Iterator[None]:
    """For fits in this process. Python's handlers would wait until the compiled sampler returns."""
    numbers = _handled_by(signal.default_int_handler, "SIGINT", "SIGTERM", "SIGHUP")
    for number in numbers:
        signal.signal(number, signal.SIG_DFL)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.default_int_handler)

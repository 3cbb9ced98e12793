"""Ctrl-C and SIGTERM as a request to stop, which the solver's loop looks at between steps."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, Self


class Signals:
    """Within the block, the first signal is only noted. A second Ctrl-C abandons the run."""

    def __init__(self) -> None:
        self.received: int | None = None
        self._when, self._at_once = 0.0, False
        self._before: dict[int, list[Any]] = {}  # blocks may nest

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._before.setdefault(number, []).append(signal.signal(number, self._note))
        return self

    def __exit__(self, *error: object) -> None:
        for number, handlers in self._before.items():
            signal.signal(number, handlers.pop() or signal.SIG_DFL)

    @contextmanager
    def at_once(self) -> Iterator[None]:
        """For long work with nothing to save yet: the first signal abandons it."""
        self._at_once = True
        try:
            yield
        finally:
            self._at_once = False

    def came(self) -> bool:
        return self.received is not None

    def pass_on(self) -> None:
        """Once the work is saved, let a SIGTERM do what it would have done to the caller."""
        if self.received == signal.SIGTERM:
            signal.raise_signal(signal.SIGTERM)

    def _note(self, number: int, frame: FrameType | None) -> None:
        now = time.monotonic()
        if self.received is None:
            self.received, self._when = number, now
            if self._at_once:
                raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)
        elif number == signal.SIGINT and now - self._when > 1:  # launchers repeat one at once
            raise KeyboardInterrupt

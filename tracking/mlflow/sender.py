"""The MLflow process. `process.py` starts it, and writes it JSON lines.

The first line names the store. Each run is then a line that opens it, lines of metrics, and one
that ends it. A question and an ending are answered with the run's id, or with an error.
"""

import gc
import json
import os
import queue
import sys
import threading
import time
from contextlib import closing, suppress
from typing import Any

_SECONDS_BETWEEN_BATCHES = 1

Inbox = queue.SimpleQueue[dict[str, Any] | None]


def serve(inbox: Inbox, alone: threading.Event) -> None:
    # MLflow takes seconds to import, and the caller's lines are taken meanwhile.
    from feint.tracking.mlflow.connection import Connection
    from feint.tracking.mlflow.upload import Upload

    if (first := inbox.get()) is None:
        return
    store = Connection(**first, say=_say, alone=alone)
    while opening := inbox.get():
        with closing(Upload(store, opening)) as run:
            due = 0.0
            while True:
                if time.monotonic() >= due:
                    run.keep_up()
                    due = time.monotonic() + _SECONDS_BETWEEN_BATCHES
                try:
                    message = inbox.get(timeout=_SECONDS_BETWEEN_BATCHES)
                except queue.Empty:
                    continue
                if message is None:
                    run.abandon()
                    return
                if "metrics" in message:
                    run.points.append(message)
                elif "ask" in message:
                    _say(run.answer())
                else:
                    _say(run.answer(ending=message))
                    break


def _say(message: dict[str, Any]) -> None:
    with suppress(BrokenPipeError):  # the command has ended, and the upload goes on
        os.write(1, f"{json.dumps(message)}\n".encode())


def main() -> None:
    gc.set_threshold(500_000)  # or collections take a quarter of the imports' time
    sys.stdout = sys.stderr  # whatever MLflow prints is no answer
    inbox, alone = Inbox(), threading.Event()

    def listen() -> None:
        with suppress(ValueError):  # half a line, from a process that was killed
            for line in sys.stdin:
                inbox.put(json.loads(line))
        inbox.put(None)
        alone.set()

    threading.Thread(target=listen, daemon=True).start()
    try:
        serve(inbox, alone)
    finally:
        os._exit(0)  # the listener may hold stdin's lock, and MLflow's clean-up takes a second


if __name__ == "__main__":
    main()

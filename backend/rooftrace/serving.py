"""`rooftrace serve`: runs one command after another for the plugin, which spares each the start-up."""

import json
import os
import queue
import sys
import threading
from collections.abc import Callable

IDLE_S = 15 * 60


def serve(run: Callable[[list[str]], int]) -> None:
    """Each line of input is a command's arguments, as JSON. `{"exit": code}` ends its output."""
    commands: queue.Queue[str] = queue.Queue()

    def listen() -> None:
        for line in sys.stdin:
            commands.put(line)
        os._exit(0)  # QGIS has gone, perhaps by a crash, and nobody waits for the work.

    threading.Thread(target=listen, daemon=True).start()
    while True:
        try:
            arguments = json.loads(commands.get(timeout=IDLE_S))
        except queue.Empty:
            os._exit(0)
        print(json.dumps({"exit": run(arguments)}), flush=True)

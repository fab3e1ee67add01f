"""Lets a test outside QGIS call the functions of actions.py, one line of JSON each. See `qgis_window.Qgis`."""

import json
import os
import select
import socket
import traceback

import actions
from acting import act, seen, wait


def obey():
    with socket.create_connection(("127.0.0.1", int(os.environ["MAPPER_PORT"]))) as link, link.makefile("rw") as lines:
        while True:
            wait(lambda: select.select([link], [], [], 0)[0], seconds=3600)
            if not (line := lines.readline()):
                return
            name, arguments, keywords = json.loads(line)
            try:
                answer = {"result": getattr(actions, name)(*arguments, **keywords), "crash": seen.pop("crash", None)}
            except Exception:
                answer = {"crash": traceback.format_exc()}
            print(json.dumps(answer, default=str), file=lines, flush=True)


act(obey)

"""Serves one file on loopback as the Hugging Face Hub does, and takes requests as a proxy too."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


@contextmanager
def serving(path):
    """Set `stop_at` to break off there, and `ranges` to False for a server that always starts at the beginning."""
    hub = SimpleNamespace(requests=[], stop_at=None, ranges=True)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            hub.requests.append((self.path, dict(self.headers)))
            start = int(self.headers["Range"].removeprefix("bytes=").strip("-")) if hub.ranges else 0
            self.send_response(206 if hub.ranges else 200)
            self.send_header("Content-Length", str(path.stat().st_size - start))
            self.end_headers()
            with path.open("rb") as file, suppress(ConnectionError):
                self.connection.sendfile(file, start, hub.stop_at and hub.stop_at - start)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        hub.address = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield hub
        finally:
            server.shutdown()

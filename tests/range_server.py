"""Serves the current folder on loopback, with ranges, and prints its port.

It is a process of its own, because rasterio holds the interpreter's lock through some of its requests.
"""

from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote


class Ranges(BaseHTTPRequestHandler):
    def do_GET(self):
        if not (file := Path(Path(unquote(self.path.encode("latin-1"))).name)).is_file():
            return self.send_error(404)
        content = file.read_bytes()
        first, last = map(int, self.headers.get("Range", f"0-{len(content)}").removeprefix("bytes=").split("-"))
        part = content[first : last + 1]
        self.send_response(206 if "Range" in self.headers else 200)
        self.send_header("Content-Range", f"bytes {first}-{first + len(part) - 1}/{len(content)}")
        self.send_header("Content-Length", str(len(part)))
        self.send_header("ETag", "1")
        self.end_headers()
        return self.wfile.write(part if self.command == "GET" else b"")

    do_HEAD = do_GET


with ThreadingHTTPServer(("127.0.0.1", 0), Ranges) as server:
    print(server.server_port, flush=True)
    server.serve_forever()

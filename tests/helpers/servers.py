"""HTTP servers for download tests."""

import http.server
import threading
from contextlib import contextmanager


@contextmanager
def run_server(handler):
    """Serve HTTP on loopback, and yield the URL."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()

"""Servers on loopback, for tests and benchmarks."""

import os
import socket
import subprocess
import threading
from contextlib import contextmanager
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

from tests.support.harness import wait_until

NGINX_CONFIG = """
daemon off; pid nginx.pid; error_log stderr;
events {}
http {
    access_log off; gzip on; gzip_min_length 1;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server { listen 127.0.0.1:%d; location / { default_type text/html; return 200 "$request_id $time_iso8601"; } }
}
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as holder:
        return holder.getsockname()[1]


def wait_for_port(port):
    def accepts():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    wait_until(accepts, "the server listens")


def nginx_command(folder, port):
    (folder / "nginx.conf").write_text(NGINX_CONFIG % port)
    return ["/usr/sbin/nginx", "-p", folder, "-e", "stderr", "-c", "nginx.conf"]


def nginx_load(port):
    return ["ab", "-q", "-k", "-c", 8, "-t", 60, "-n", 5000000, "-H", "Accept-Encoding: gzip",
            f"http://127.0.0.1:{port}/"]


@contextmanager
def debuginfod_server(folder):
    """Speaks debuginfod's protocol, which is plain HTTP downloads, from folder/served."""
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder / "served")) as listener:
        threading.Thread(target=listener.serve_forever, args=[0.01]).start()
        listener.requests = requests
        listener.environment = {
            **{name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")},
            "DEBUGINFOD_URLS": f"http://127.0.0.1:{listener.server_port}",
            "DEBUGINFOD_CACHE_PATH": str(folder / "cache"),
        }
        try:
            yield listener
        finally:
            listener.shutdown()


@contextmanager
def postgresql(start, user):
    """A server that listens only on a Unix socket in the user's folder, and the folder of its tools."""
    tools = max(Path("/usr/lib/postgresql").glob("*/bin"))
    quietly = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **user.options}
    subprocess.run([tools / "initdb", "--no-sync", "--no-locale", "data"], check=True, **quietly)
    server = start(tools / "postgres", "-D", "data", "-k", user.folder, "-h", "", "-F", ready=False, **quietly)
    try:
        yield server, tools
    finally:
        # Its children have sessions of their own, and its shared memory would outlive a kill.
        subprocess.run([tools / "pg_ctl", "stop", "-W", "-D", "data", "-m", "immediate"], **quietly)
        server.process.wait()

"""Starts a browser from Debian's packages, and sends it WebDriver's commands.

Debian has no geckodriver, which Selenium would need. Firefox takes the same commands over a socket of its own.
"""

import json
import os
import shutil
import socket
import subprocess
from contextlib import closing, contextmanager
from http.client import HTTPConnection

from tests.support.harness import Target, wait_until
from tests.support.servers import free_port

TIMEOUT_S = 120
# By Firefox's name for each: the method and the path.
COMMANDS = {
    "Navigate": ("POST", "/url"),
    "Back": ("POST", "/back"),
    "Forward": ("POST", "/forward"),
    "Refresh": ("POST", "/refresh"),
    "SwitchToFrame": ("POST", "/frame"),
    "SetWindowRect": ("POST", "/window/rect"),
    "ExecuteAsyncScript": ("POST", "/execute/async"),
    "PerformActions": ("POST", "/actions"),
    "TakeScreenshot": ("GET", "/screenshot"),
    "DeleteSession": ("DELETE", ""),
}
CHROMIUM_OPTIONS = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage",
                    "--disable-component-update", "--disable-smooth-scrolling", "--host-resolver-rules=MAP * ~NOTFOUND"]
FIREFOX_SETTINGS = {"network.dns.disabled": True, "general.smoothScroll": False}


def program(name):
    path = shutil.which(name)
    assert path, f"{name} is not on PATH: run `make setup check`, or `make setup matrix`"
    return path


@contextmanager
def connection_to(command, port, folder):
    """Starts a server that keeps its files in `folder`, and ends it with all its children."""
    settings = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
    server = Target(command, env={**settings, "HOME": str(folder), "TMPDIR": str(folder)}, stdout=subprocess.DEVNULL)

    def connect():
        assert server.process.poll() is None, f"{command} has ended"
        try:
            return socket.create_connection(("127.0.0.1", port), TIMEOUT_S)
        except ConnectionRefusedError:
            return None

    try:
        with wait_until(connect, f"{command} listens", TIMEOUT_S, pause=0.05) as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            yield connection
    finally:
        server.kill()


@contextmanager
def over_http(driver, capabilities, folder):
    port = free_port()

    def request(method, path, parameters):
        with closing(HTTPConnection("127.0.0.1", port, TIMEOUT_S)) as http:
            http.request(method, path, json.dumps(parameters) if method == "POST" else None)
            response = http.getresponse()
            value = json.load(response)["value"]
        assert response.status == 200, f"{value['error']}: {value['message']}"
        return value

    def send(command, **parameters):
        method, path = COMMANDS[command]
        return request(method, f"/session/{session['sessionId']}{path}", parameters)

    with connection_to([*driver, f"--port={port}"], port, folder):
        session = request("POST", "/session", {"capabilities": {"alwaysMatch": capabilities}})
        yield send
        send("DeleteSession")


def chromium(folder):
    options = {"binary": program("chromium"), "args": CHROMIUM_OPTIONS}
    return over_http([program("chromedriver")], {"goog:chromeOptions": options}, folder)


@contextmanager
def webkit(folder):
    """It has no headless mode, so it gets a screen of its own."""
    screen = Target([program("Xvfb"), "-displayfd", 1, "-nolisten", "tcp", "-screen", 0, "1600x1400x24"])
    try:
        driver = ["env", f"DISPLAY=:{screen.read_line()}", program("WebKitWebDriver"), "--host=127.0.0.1"]
        with over_http(driver, {}, folder) as send:
            yield send
    finally:
        screen.process.terminate()
        screen.finish()


@contextmanager
def firefox(folder):
    """Each message is its length, a colon, and JSON."""
    port = free_port()
    settings = {**FIREFOX_SETTINGS, "marionette.port": port}
    (folder / "user.js").write_text("".join(f'user_pref("{name}", {json.dumps(settings[name])});' for name in settings))

    def receive():
        length = b""
        while (byte := replies.read(1)) != b":":
            assert byte, "Firefox has ended"
            length += byte
        return json.loads(replies.read(int(length)))

    def send(command, **parameters):
        message = json.dumps([0, 0, f"WebDriver:{command}", parameters])
        connection.sendall(f"{len(message)}:{message}".encode())
        *_, error, result = receive()
        assert not error, f"{error['error']}: {error['message']}"
        return (result or {}).get("value")

    command = [program("firefox-esr"), "--headless", "--marionette", "--no-remote", "--profile", folder]
    with connection_to(command, port, folder) as connection, connection.makefile("rb") as replies:
        receive()
        send("NewSession")
        yield send


BROWSERS = {"chromium": chromium, "firefox": firefox, "webkit": webkit}

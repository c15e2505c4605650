"""Stores at which the tests' processes meet, and ranks that are threads."""

import contextlib
import os
import shutil
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest


def free_port(host="127.0.0.1"):
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
        probe.bind((host, 0))
        return probe.getsockname()[1]


def wait_until(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.01)


def lack(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


@contextlib.contextmanager
def redis_server(folder, host="127.0.0.1", password="secret", prefix=()):
    """Yields its URL. `prefix` is a command to run it under."""
    if shutil.which("redis-server") is None:
        lack("redis-server")
    port, log = free_port(), folder / "redis.log"
    log.touch()
    options = {"bind": host, "port": port, "requirepass": password, "save": "", "logfile": log}
    words = [word for name, value in options.items() for word in (f"--{name}", str(value))]
    with subprocess.Popen([*prefix, "redis-server", *words], cwd=folder) as server:
        try:
            wait_until(lambda: "Ready to accept" in log.read_text(), "redis-server")
            yield f"redis://:{password}@{host}:{port}"
        finally:
            server.kill()


def together(count, body):
    """Returns body(rank) for each rank, all of which run at once."""
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(body, range(count)))

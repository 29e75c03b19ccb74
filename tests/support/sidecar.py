"""A real daemon in a private home, and a raw client that shares no code with the product's."""

import contextlib
import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from dsh_sidecar.keeper import standby, tree
from tests.support.waiting import until

CLI = [sys.executable, "-m", "dsh_sidecar"]


class RpcError(Exception):
    def __init__(self, error):
        super().__init__(error["message"])
        self.number, self.message, self.data = error["code"], error["message"], error["data"]
        self.code = self.data["code"]


class RawClient:
    """`notifications` collects whatever arrives while a reply is awaited."""

    def __init__(self, path, timeout=120):
        self.socket = socket.socket(socket.AF_UNIX)
        try:
            self.socket.connect(str(path))
        except OSError:
            self.socket.close()
            raise
        self.socket.settimeout(timeout)
        self._lines = self.socket.makefile("rb")
        self._ids = itertools.count(1)
        self._replies = {}
        self.notifications = []

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        self._lines.close()
        self.socket.close()

    def write(self, message):
        self.socket.sendall(json.dumps(message).encode() + b"\n")

    def read(self):
        line = self._lines.readline()
        if not line.endswith(b"\n"):
            raise ConnectionResetError("the daemon closed the connection")
        return json.loads(line)

    def send(self, method, /, **params):
        request_id = next(self._ids)
        self.write({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params})
        return request_id

    def result(self, request_id):
        while request_id not in self._replies:
            message = self.read()
            if "method" in message:
                self.notifications.append(message)
            else:
                self._replies[message["id"]] = message
        reply = self._replies.pop(request_id)
        if "error" in reply:
            raise RpcError(reply["error"])
        return reply["result"]

    def call(self, method, /, **params):
        return self.result(self.send(method, **params))


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {as_toml(each)}" for key, each in value.items()) + "}"
    return json.dumps(value)


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Sidecar:
    def __init__(self):
        # Not under pytest's folder, whose path can be too long for a socket.
        self.root = Path(tempfile.mkdtemp(prefix="sidecar-"))
        self.home = self.root / "home"
        self.state = self.root / "state" / "dsh-sidecar"
        self.socket = self.root / "run" / "dsh-sidecar" / "daemon.sock"
        self.config_file = self.root / "config" / "dsh-sidecar" / "config.toml"
        self.home.mkdir()
        self.env = {
            "PATH": os.environ["PATH"],
            "LANG": "C.UTF-8",
            "HOME": str(self.home),
            "XDG_STATE_HOME": str(self.root / "state"),
            "XDG_CONFIG_HOME": str(self.root / "config"),
            "XDG_RUNTIME_DIR": str(self.root / "run"),
        }
        self._clients = []
        self._children = []

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def configure(self, **settings):
        self.config_file.parent.mkdir(parents=True, exist_ok=True)
        self.config_file.write_text("".join(f"{key} = {as_toml(value)}\n" for key, value in settings.items()))

    @property
    def pid(self):
        """The live daemon's, whoever started it, or None."""
        with contextlib.suppress(OSError, ValueError, psutil.Error):
            pid = int((self.state / "daemon.lock").read_text().split("\n")[0])
            if "dsh_sidecar.server" in psutil.Process(pid).cmdline():
                return pid
        return None

    def spawn(self, command=(sys.executable, "-m", "dsh_sidecar.server")):
        """Starts a daemon without waiting for it."""
        with open(self.root / "daemon.stderr", "ab") as log:
            self._children.append(subprocess.Popen(command, env=self.env, stderr=log, start_new_session=True))
        return self._children[-1]

    def start(self):
        if not self.answers():
            daemon = self.spawn()
            until(lambda: self.answers() or (daemon.poll() is not None and self.pid is None))
            assert self.answers(), self.log()
        return self

    def log(self):
        files = (self.root / "daemon.stderr", self.state / "daemon.log")
        return "".join(file.read_text() for file in files if file.exists())

    def stop(self):
        self._end(signal.SIGTERM)

    def kill(self, *, comes_back=False):
        """Unless it `comes_back`, the standby is told to wait for the test to start the next one."""
        self._end(signal.SIGKILL)
        if not comes_back:
            with contextlib.suppress(OSError), standby.reach(str(self.state)) as link:
                link.sendall(standby.REST + b"\n")

    def reboot(self):
        """Ends every process of ours at once, as a power cut would. The next daemon is not started."""
        self.kill()
        standby.dismiss(str(self.state))
        until(lambda: not self.standby_pids())
        for folder in self.state.glob("runs/*"):
            if not (folder / "result.json").exists():
                until(lambda run_id=folder.name: not tree.signal_run(run_id, signal.SIGKILL))

    def standby_pids(self):
        commands = {each.pid: each.info["cmdline"] or [] for each in psutil.process_iter(["cmdline"])}
        return [
            pid for pid, words in commands.items() if str(self.state) in words and "standby" in str(words)
        ]

    def connect(self):
        self._clients.append(RawClient(self.socket))
        return self._clients[-1]

    def cli(self, *args, env=None, **options):
        command = [*CLI, *map(str, args)]
        options = {"capture_output": True, "text": True, "timeout": 180} | options
        return subprocess.run(command, env=self.env | (env or {}), **options)

    def keeper_pid(self, run_id):
        status = self.state / "runs" / run_id / "status.json"
        until(status.exists)
        return json.loads(status.read_text())["pid"]

    def close(self):
        self.end_processes()
        shutil.rmtree(self.root, ignore_errors=True)

    def end_processes(self):
        for client in self._clients:
            client.close()
        self.reboot()
        for child in self._children:
            child.kill()
            child.wait()

    def answers(self):
        with contextlib.suppress(OSError), RawClient(self.socket) as client:
            return client.call("hello")
        return None

    def _end(self, number):
        if pid := self.pid:
            os.kill(pid, number)
            # The main thread is a zombie before the others have exited and let go of the lock.
            until(lambda: not is_alive(pid) and len(list(Path(f"/proc/{pid}").glob("task/*"))) <= 1)

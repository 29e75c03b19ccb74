"""Each supervisor behind one interface, in a private folder, with its default settings."""

import json
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from xmlrpc.client import ServerProxy

from supervisor.xmlrpc import SupervisorTransport

from tests.bench.peers.workloads import LAST_WORDS
from tests.support.repository import make_repository
from tests.support.runs import Runs
from tests.support.sidecar import Sidecar
from tests.support.waiting import until

BIN = Path(sys.executable).parent
PM2_CLIENT = """
const pm2 = require(process.argv[1]), say = () => console.log()
const job = () => ({ script: process.argv[2], name: 'job', autorestart: false, interpreter: 'none' })
pm2.connect(say)
process.stdin.on('data', () => pm2.start(job(), say)).on('end', () => process.exit())
"""


class Supervisor(ExitStack):
    """Subclasses set `pid`, `status` and `submit` (command lines), and `log` (the running job's output).

    `start` submits through the socket, from a client that is already running.
    """

    start = None

    def __init__(self, job, name):
        super().__init__()
        self.job, self.name = job, name
        self.folder = job.folder / name
        self.folder.mkdir()
        self.env = {"PATH": f"{BIN}:/usr/bin:/bin", "HOME": str(self.folder), "LANG": "C.UTF-8"}

    def run(self, argv):
        return subprocess.run(argv, env=self.env, cwd=self.folder, capture_output=True, text=True).stdout

    def serve(self, argv):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        daemon = self.enter_context(subprocess.Popen(argv, env=self.env, cwd=self.folder, **quiet))
        self.callback(daemon.terminate)
        self.pid = daemon.pid

    def workers(self):
        """The processes that handle the running job's output."""
        return [self.pid]

    def has_taken_all(self):
        return any(LAST_WORDS.encode() in _tail(log) for log in self.folder.glob(self.log))

    def settle(self):
        """Waits for the job to end, and readies the supervisor for the next."""
        until(self.is_idle)
        for log in self.folder.glob(self.log):
            log.write_bytes(b"")


def _tail(path):
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 500))
        return file.read()


class Ours(Supervisor):
    def __init__(self, job, name="dsh-sidecar", daemon=None):
        super().__init__(job, name)
        self.sidecar = self.enter_context(Sidecar())
        if daemon:
            self.sidecar.spawn(daemon)
            until(self.sidecar.answers)
        self.sidecar.start()
        self.runs = Runs(self.sidecar, make_repository(self.folder / "repo"), None)
        self.env, self.pid = self.sidecar.env, self.sidecar.pid
        self.status = [BIN / "dsh-sidecar", "status"]
        self.submit = [
            BIN / "dsh-sidecar",
            "run",
            "Go",
            "--detach",
            "--command",
            job.path,
            "--cwd",
            self.runs.repo,
        ]

    def start(self, **params):
        return self.runs.call(
            "run.start", **{"goal": "Go", "cwd": str(self.runs.repo), "command": str(self.job.path)} | params
        )

    def queue(self, **params):
        return self.start(origin={"background": True}, **params)

    def finished(self, **params):
        """A run whose work awaits review."""
        run = self.runs.wait(self.queue(**params)["runId"])
        assert run["outcome"]["commits"], run["outcome"]["text"]
        return run["runId"]

    def cli(self, *args):
        done = subprocess.run(
            [BIN / "dsh-sidecar", *args], env=self.env, cwd=self.runs.repo, capture_output=True
        )
        assert done.returncode == 0, done.stderr

    def live(self):
        return self.runs.call("run.list", state="live", brief=True, limit=1000)["runs"]

    def workers(self):
        return [self.pid, *(self.sidecar.keeper_pid(run["runId"]) for run in self.live())]

    def has_taken_all(self):
        # Asking costs the daemon time, so it is asked only once the keeper is done.
        return self._is_saved() and self.live()[0]["activity"] == LAST_WORDS

    def _is_saved(self):
        folders = [wake.parent for wake in self.sidecar.state.glob("runs/*/wake")]
        return any(LAST_WORDS.encode() in _tail(folder / "stream.jsonl") for folder in folders)

    def settle(self):
        until(lambda: not self.live())


class Supervisord(Supervisor):
    log = "job.log"

    def __init__(self, job):
        super().__init__(job, "supervisord")
        config = self.folder / "supervisord.conf"
        config.write_text(
            f"[supervisord]\nnodaemon=true\nchildlogdir={self.folder}\n"
            f"[unix_http_server]\nfile={self.folder}/socket\n[supervisorctl]\nserverurl=unix://{self.folder}/socket\n"
            "[rpcinterface:supervisor]\n"
            "supervisor.rpcinterface_factory=supervisor.rpcinterface:make_main_rpcinterface\n"
            f"[program:job]\ncommand={job.path}\nautostart=false\nautorestart=false\nstartsecs=0\n"
            f"stdout_logfile={self.folder}/job.log\nstdout_logfile_maxbytes=0\n"
        )
        self.serve([BIN / "supervisord", "-c", config])
        self.status = [BIN / "supervisorctl", "-c", config, "status"]
        self.submit = [BIN / "supervisorctl", "-c", config, "start", "job"]
        until(self.is_idle)

    def start(self):
        transport = SupervisorTransport(serverurl=f"unix://{self.folder}/socket")
        ServerProxy("http://supervisord", transport).supervisor.startProcess("job")

    def is_idle(self):
        return any(state in self.run(self.status) for state in ("STOPPED", "EXITED"))


class Pm2(Supervisor):
    log = "logs/job-out.log"

    def __init__(self, job, program):
        super().__init__(job, "pm2")
        self.program = program
        self.env |= {
            "PM2_HOME": str(self.folder),
            "PM2_DISCRETE_MODE": "true",
            "PM2_DISABLE_VERSION_CHECK": "true",
        }
        self.run([program, "ping"])
        self.callback(self.run, [program, "kill"])
        self.pid = int((self.folder / "pm2.pid").read_text())
        self.status = [program, "status"]
        self.submit = [
            program,
            "start",
            job.path,
            "--name",
            "job",
            "--no-autorestart",
            "--interpreter",
            "none",
        ]
        library = Path(program).resolve().parents[1]
        self.client = self.enter_context(
            subprocess.Popen(
                [BIN / "node", "-e", PM2_CLIENT, library, job.path],
                env=self.env,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
        )
        self.client.stdout.readline()

    def start(self):
        self.client.stdin.write(b"\n")
        self.client.stdout.readline()

    def is_idle(self):
        return all(
            job["pm2_env"]["status"] == "stopped" for job in json.loads(self.run([self.program, "jlist"]))
        )

    def settle(self):
        super().settle()
        self.run([self.program, "delete", "all"])


class Pueue(Supervisor):
    log = "data/pueue/task_logs/*.log"

    def __init__(self, job, program):
        super().__init__(job, "pueue")
        self.env |= {"XDG_RUNTIME_DIR": str(self.folder), "XDG_DATA_HOME": f"{self.folder}/data"}
        self.serve([Path(program).with_name("pueued")])
        self.status = [program, "status"]
        self.submit = [program, "add", job.path]
        until(lambda: self.run(self.status))

    def is_idle(self):
        return all(
            "Done" in task["status"]
            for task in json.loads(self.run([*self.status, "--json"]))["tasks"].values()
        )

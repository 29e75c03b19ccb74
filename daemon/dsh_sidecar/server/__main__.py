"""The daemon's process. With `--on-demand` it logs to a file, and tells its starter how the start went.

That report is on stdout: `ready`, or an error's code and message, and then end-of-file.
"""

import contextlib
import gc
import logging
import os
import resource
import signal
import sys

from dsh_sidecar.keeper import tree
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.server.logs import start_logging
from dsh_sidecar.server.no_tls import leave_out_tls

log = logging.getLogger(__name__)

# Starting again cannot help with these, and the unit does not restart on their exit code.
_PERMANENT = ("CONFIG_INVALID", "FILE_INVALID", "STORE_TOO_NEW")
_HARMFUL_LIMITS = (resource.RLIMIT_CPU, resource.RLIMIT_AS, resource.RLIMIT_DATA, resource.RLIMIT_FSIZE)
_WANTED_DESCRIPTORS = 16384


def main() -> int:
    leave_out_tls()
    import anyio

    from dsh_sidecar.server.daemon import serve
    from dsh_sidecar.server.listener import turn_away_waiting
    from dsh_sidecar.server.systemd import inherited_listener

    is_on_demand = "--on-demand" in sys.argv
    inherited = inherited_listener()
    _shed_inheritance()
    os.chdir("/")
    # The router's arrays are small, so a pool of threads would only cost memory.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    start_logging(to_file=is_on_demand)

    # What was imported lives forever, so the collector's pauses need not cover it.
    gc.freeze()

    def report(text: str) -> None:
        if is_on_demand:
            with contextlib.suppress(BrokenPipeError):  # The starter may have been interrupted.
                os.write(1, os.fsencode(text))
            for fd in (1, 2):
                os.dup2(0, fd)

    try:
        anyio.run(
            serve,
            inherited and inherited.dup(),
            lambda: report("ready"),
            backend_options={"use_uvloop": True},
        )
    except Exception as raised:
        error = _first_cause(raised)
        if not isinstance(error, SidecarError):
            log.exception("daemon.crashed")
            raise
        log.error("daemon.refused", extra={"code": error.code, "cause": error.message})
        report(f"{error.code}\n{error.message}")
        if inherited and error.code in _PERMANENT:
            turn_away_waiting(inherited, error)
        return 2 if error.code in _PERMANENT else 1
    return 0


def _shed_inheritance() -> None:
    """Whoever needs the daemon first starts it, and that may be any shell, or an agent of one of its runs."""
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    os.umask(0o022)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    limits = dict.fromkeys(_HARMFUL_LIMITS, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    limits[resource.RLIMIT_NOFILE] = max(soft, _WANTED_DESCRIPTORS), max(hard, _WANTED_DESCRIPTORS)
    tree.take_limits(limits, nice=0)
    tree.leave_any_run()


def _first_cause(error: BaseException) -> BaseException:
    return _first_cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


if __name__ == "__main__":
    sys.exit(main())

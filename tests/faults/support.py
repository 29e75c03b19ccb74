"""A stand-in for baro that costs little, and waits for the test."""

import json

from tests.support.waiting import until

_SOURCE = """
import subprocess
subprocess.run(
    "git checkout -q -b baro/goal && echo work > work-$$.txt && git add . && "
    "git -c user.name=Agent -c user.email=agent@example.invalid commit -q -m Work",
    shell=True,
    check=True,
)
{first}
with open({starts!r}, "a") as starts:
    print(json.dumps(dict(pid=os.getpid(), env=dict(os.environ))), file=starts)
while not os.path.exists({gate!r}):
    time.sleep(0.02)
{then}
"""


class Gated:
    """A baro that commits a file, runs `first`, waits until it is released, and then runs `then`."""

    def __init__(self, runs, then="emit(**DONE)", first=""):
        self._starts = runs.repo.parent / f"starts-{id(self)}"
        self._gate = self._starts.with_suffix(".open")
        self._starts.touch()
        self.command = runs.program(
            _SOURCE.format(first=first, starts=str(self._starts), gate=str(self._gate), then=then)
        )

    def starts(self):
        return [json.loads(line) for line in self._starts.read_text().split("\n")[:-1]]

    def wait_for_start(self):
        return until(self.starts)[0]

    def release(self):
        self._gate.touch()

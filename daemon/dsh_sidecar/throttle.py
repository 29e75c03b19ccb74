"""The pace of everything that the daemon tells a watcher: at most once a second."""

import anyio

_INTERVAL_S = 1.0


class Throttle:
    """One reader's pace. What changes while it rests is read together, so the newest state wins."""

    def __init__(self, *, has_just_read: bool = False) -> None:
        self._must_rest = has_just_read

    async def wait(self, changed: anyio.Event) -> None:
        """Returns once `changed` is set and the reader has rested since its last turn."""
        if self._must_rest:
            await anyio.sleep(_INTERVAL_S)
        await changed.wait()
        self._must_rest = True

"""Goals and flags that baro would take, and then not run as asked."""

import pytest

from dsh_sidecar.baro.command import checked_goal, flags
from dsh_sidecar.protocol.errors import SidecarError


@pytest.mark.parametrize("longest", ["x" * 120_000, "😀" * 60_000], ids=["letters", "surrogate pairs"])
def test_a_goal_that_baro_would_cut_is_refused(longest):
    assert checked_goal(longest) == longest
    with pytest.raises(SidecarError, match="120,001 characters, and the limit here is 120,000"):
        checked_goal(longest + "x")


@pytest.mark.parametrize("flag", ["--resume", "--continue", "--base=main", "--detach", "--help"])
def test_a_flag_that_would_run_something_else_is_refused(flag):
    with pytest.raises(SidecarError, match=f"Remove {flag.partition('=')[0]} from `args`"):
        flags([flag], cwd="/repo", local_only=True)

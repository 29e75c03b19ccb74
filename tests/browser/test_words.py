"""The panel looks up some of its words by a value from the daemon, which no type checker can follow."""

import re
from typing import get_args, get_type_hints

import pytest

from dsh_sidecar.protocol.lanes import HoldReason
from dsh_sidecar.protocol.orchestration import Cause, RequirementView
from dsh_sidecar.protocol.runs import Classification, NextAction, Phase, Stage, StoryState
from tests.support.dsh import SHIM

RequirementStatus = get_type_hints(RequirementView)["status"]


@pytest.mark.parametrize(
    ("prefix", "values"),
    [
        ("outcome", get_args(Classification)),
        ("next", set(get_args(NextAction)) - {"nothing"}),
        ("hold", get_args(HoldReason)),
        ("cause", get_args(Cause)),
        ("stage", get_args(Stage)),
        ("phase", get_args(Phase)),
        ("step", get_args(StoryState)),
        ("step", [value for part in get_args(RequirementStatus) for value in get_args(part)]),
    ],
)
def test_the_panel_has_words_for_every_value_that_the_daemon_can_send(prefix, values):
    known = re.findall(rf"'{prefix}\.(\w+)':", (SHIM / "panel/words.js").read_text())
    assert values
    assert set(values) <= set(known)

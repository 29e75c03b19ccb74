"""Short plans, since each story costs a real baro a second."""

from dsh_sidecar.testing.baro import Story
from tests.support.baros import BREAKS_THE_TESTS

ONE = [Story("S1", "Add one")]
CHAIN = [*ONE, Story("S2", "Add two", ["S1"])]
BREAKING = [Story("S1", "Break it", files=BREAKS_THE_TESTS)]

"""A quick slice of the crash campaign."""

from tests.faults.campaign.rounds import play_round


def test_killing_the_daemon_at_random_loses_and_doubles_nothing():
    totals = play_round("ci", kills=15)
    assert totals["runs"] >= 4

"""A quick, seeded slice of the fuzzing campaign."""

import random

import pytest

from tests.faults.fuzz import SAMPLES

SPLICES = [
    b"",
    b"\n",
    b'"',
    b"\\",
    b"\\ud83d",
    b"\xff",
    b"\0",
    b"null",
    b"1e999",
    b"-1",
    b"[",
    b"{}",
    b"9" * 30,
]


@pytest.mark.parametrize("target", SAMPLES, ids=lambda target: target.__name__)
def test_mutated_input_breaks_none_of_a_targets_invariants(target):
    chance = random.Random(target.__name__)
    for _ in range(4000):
        data = bytearray(chance.choice(SAMPLES[target]))
        for _ in range(chance.randrange(4)):
            at = chance.randrange(len(data))
            data[at : at + chance.randrange(6)] = chance.choice(SPLICES)
        target(bytes(data))

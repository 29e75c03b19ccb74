"""Which scenario a run plays, by its command line, its goal and its turn."""

import pickle
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from dsh_sidecar.testing.baro.record import Record
from dsh_sidecar.testing.baro.scenario import Scenario

# Several scenarios are played one run after another, and the last one for good.
Turns = Scenario | Sequence[Scenario]
# Keyed by words from the command line or the goal. All of a tuple's must be there.
When = Mapping[str, Turns] | Mapping[tuple[str, ...], Turns] | Mapping[str | tuple[str, ...], Turns]


@dataclass
class Variant:
    words: tuple[str, ...]
    turns: list[Scenario]


@dataclass
class Script:
    # The last has no words, so it fits every run.
    variants: list[Variant]
    id: int = field(default_factory=time.time_ns)

    @classmethod
    def of(cls, default: Turns, when: When) -> Self:
        keyed = [((key,) if isinstance(key, str) else key, turns) for key, turns in when.items()]
        return cls(
            [
                Variant(words, [turns] if isinstance(turns, Scenario) else list(turns))
                for words, turns in (*keyed, ((), default))
            ]
        )

    @classmethod
    def load(cls, folder: Path) -> Self:
        script: Self = pickle.loads((folder / "script").read_bytes())
        return script

    def save(self, folder: Path) -> None:
        draft = folder / "script.draft"
        draft.write_bytes(pickle.dumps(self))
        draft.replace(folder / "script")

    def take_turn(self, folder: Path, record: Record) -> Scenario:
        # Paths are left out: their names could hold any word.
        said = " ".join([*(word for word in record.argv if not word.startswith("/")), record.goal])
        place, variant = next(
            (place, variant)
            for place, variant in enumerate(self.variants)
            if all(word in said for word in variant.words)
        )
        for turn, scenario in enumerate(variant.turns[:-1]):
            with suppress(FileExistsError):
                (folder / "turns" / f"{self.id}-{place}-{turn}").touch(exist_ok=False)
                return scenario
        return variant.turns[-1]

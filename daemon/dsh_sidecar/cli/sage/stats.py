import time

from dsh_sidecar.cli.options import Json
from dsh_sidecar.cli.output import print_json, print_table
from dsh_sidecar.cli.sage import amounts
from dsh_sidecar.cli.sage.inputs import ConfigFile, Learner, read_object
from dsh_sidecar.client.connection import call_as_written
from dsh_sidecar.protocol.routing import SAGE_STATS
from dsh_sidecar.protocol.sage import AgentStats
from dsh_sidecar.text import duration, plain

_HEADER = ["AGENT", "SKILL", "DECLARED", "LEARNED", "OUTCOMES", "COST (QUOTED)", "TIME (QUOTED)"]


def command(config: ConfigFile = None, learner: Learner = "default", as_json: Json = False) -> None:
    """Show each agent's declared skills beside what was learned.

    Cost and time are for a whole task. With --config, agents that have no outcomes yet are shown too.

    Example: dsh-sidecar sage stats
    """
    stats = call_as_written(
        SAGE_STATS, {"learner": learner, "config": read_object(config) if config else None}
    )
    if as_json:
        print_json(stats)
        return
    if stats.agents:
        print_table(
            _HEADER,
            [row for agent in stats.agents for row in _rows(agent)],
            optional=["TIME (QUOTED)", "COST (QUOTED)"],
        )
        print(plain(f"\nLearner {learner}, revision {stats.revision}."))
    else:
        print("Nothing has been learned yet. Every baro run teaches, and so does `dsh-sidecar sage report`.")
    if others := [name for name in stats.learners if name != learner]:
        print(plain(f"Other learners: {', '.join(others)}."))
    for rest in stats.resting:
        left, cause = duration(rest.until - time.time() * 1000), rest.cause.replace("_", " ")
        print(plain(f"{rest.agent_id} is avoided for another {left} ({cause})."))


def _rows(agent: AgentStats) -> list[list[str]]:
    """An agent's name, cost and time stand on its first row only."""
    skills = [
        [
            skill.skill,
            "-" if skill.declared is None else f"{skill.declared:.2f}",
            f"{skill.learned:.2f} ± {skill.uncertainty:.2f}",
            f"{skill.outcomes:,.0f}",
        ]
        for skill in agent.skills
    ]
    first, *rest = skills or [["-", "-", "-", "0"]]
    spending = ["-", "-"]
    if agent.cost is not None:
        spending = [
            f"{amounts.cost(agent.cost)} ({amounts.cost(agent.quoted_cost)})",
            f"{amounts.time(agent.latency_ms)} ({amounts.time(agent.quoted_latency_ms)})",
        ]
    return [[agent.agent_id, *first, *spending], *(["", *skill, "", ""] for skill in rest)]

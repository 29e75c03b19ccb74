from typing import Any

from dsh_sidecar.cli import describe
from dsh_sidecar.cli.options import Json, RunId
from dsh_sidecar.cli.orchestration import orchestration_instead, print_orchestration
from dsh_sidecar.cli.output import print_json
from dsh_sidecar.client.connection import call
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.text import plain


def command(run_id: RunId, as_json: Json = False) -> None:
    """Show a run or an orchestration in full.

    Example: dsh-sidecar show 3fa9
    """
    try:
        run = call("run.get", {"runId": run_id})
    except SidecarError as error:
        print_orchestration(orchestration_instead(error, "sage.get", run_id), as_json=as_json)
        return
    if as_json:
        print_json(run)
    else:
        print(plain("\n\n".join("\n".join(section) for section in _sections(run) if section)))


def _sections(run: dict[str, Any]) -> list[list[str]]:
    facts = {
        "Run": run["runId"],
        "Goal": run["label"],
        "Directory": run["cwd"],
        "State": describe.standing(run),
        "Lane": run["origin"].get("lane"),
        "Stories": describe.story_count(run),
        "Time": describe.elapsed(run),
        "Cost": describe.dollars(run["usage"]["costUsd"]),
        "Activity": None if run["outcome"] else run["activity"],
        "Stream": run["streamPath"],
        "baro's log": run["baroLogPath"],
    }
    stories = run["stories"]
    return [
        [f"{name:<12}{value}" for name, value in facts.items() if value not in (None, "", "-")],
        [
            f"{describe.STORY_MARKS[story['state']]} {story['id']}  {story['title']}"
            f"  ({': '.join(filter(None, [story['state'], describe.story_detail(story, stories)]))})"
            for story in stories
        ],
        [describe.milestone_line(milestone) for milestone in run["milestones"]],
        [run["outcome"]["text"]] if run["outcome"] else describe.notices(run),
    ]

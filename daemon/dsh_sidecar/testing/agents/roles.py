"""What a model answers in each of baro's roles, whichever agent carries the words.

baro says which role a call is for only in its prompt, so each is known by a phrase of that.
"""

import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from dsh_sidecar.testing.agents import planning_tool
from dsh_sidecar.testing.agents.run import Run
from dsh_sidecar.testing.baro import work
from dsh_sidecar.testing.baro.git import GitError, ask_git
from dsh_sidecar.testing.baro.scenario import Story
from dsh_sidecar.testing.baro.verification import detect_commands

_CRITERION = "The work that the goal asks for is there"
# In a story's description, from where it reaches the prompt of the story's agent.
_STORY_MARK = "Scripted story number "


class ProviderError(Exception):
    """The call fails, in the provider's words."""

    def __init__(self, words: str, *, is_limit: bool = False) -> None:
        super().__init__(words)
        self.is_limit = is_limit


@dataclass
class Said:
    text: str


@dataclass
class Ran:
    command: str
    output: str


def respond(run: Run, prompt: str) -> Iterator[Said | Ran]:
    """One turn's steps. The last is the answer."""
    for phrase, role in _ROLES.items():
        if phrase in prompt:
            yield Said(json.dumps(role(run, prompt)))
            return
    if mark := re.search(rf"{_STORY_MARK}(\d+)", prompt):
        yield from _work_on(run, run.stories[int(mark[1])])
    elif repair := re.search(r"GREM-\w+", os.getcwd()):
        yield from _work_on(run, Story(repair[0], "Repair what the goal's review rejected"))
    else:
        yield Said(json.dumps({"message": "Noted.", "messages": [], "questions": []}))


def _work_on(run: Run, story: Story) -> Iterator[Said | Ran]:
    tree, files = Path.cwd(), work.files_of(story, run.record)
    with run.editing() as record:
        record.worktrees = str(next(path for path in tree.parents if "baro-worktrees" in path.parent.name))
    says = story.says or f"Working on: {story.title}"
    yield from (Said(f"{says} [{count + 1}]") for count in range(run.scenario.burst))
    if story is run.stories[0]:
        yield from (Said(f"{e.name}={os.environ.get(e.name, '')[: e.keep]}") for e in run.scenario.echo)
    if not story.failure:
        work.write_files(tree, files)
    if story.shell:
        yield Ran(story.shell, work.run_command(tree, story.shell)[1])
    yield Said(says)
    run.pass_through(story.id)
    if story.failure:
        raise ProviderError(story.failure, is_limit=bool(story.limit))
    try:
        work.commit(tree, story)
    except GitError as error:
        yield Ran("git commit", str(error))
    else:
        with run.editing() as record:
            record.stories_done.append(story.id)
            record.files.extend(files)
        yield Ran("git commit", "Committed.")
    yield Said(f"Finished: {story.title}")


def _field(prompt: str, label: str) -> str:
    return str(re.findall(rf"^{label}: *(\S+)", prompt, re.MULTILINE)[0])


def _reply_to(prompt: str) -> dict[str, object]:
    ids = {"sessionId": _field(prompt, "SESSION ID"), "requestId": _field(prompt, "REQUEST ID")}
    return {"schemaVersion": 1, **ids}


def _intake(run: Run, prompt: str) -> object:
    is_first = "intake" not in run.record.reached
    run.pass_through("intake")
    if refusal := run.scenario.refusal_at_intake():
        raise ProviderError(refusal)
    if run.scenario.question and is_first:
        questions = [{"id": "q1", "text": run.scenario.question, "reason": "It changes the scope."}]
        reply = {"kind": "clarify", "message": "One thing changes the scope.", "questions": questions}
        return {**_reply_to(prompt), **reply, "goalEnvelope": None}
    with run.editing() as record:
        record.heard.append(prompt)
    envelope = {
        "objective": " ".join(run.record.goal.split())[:500].strip(),
        "acceptanceCriteria": [_CRITERION],
        **{name: [] for name in ("constraints", "nonGoals", "assumptions")},
    }
    reply = {"kind": "ready", "message": "The goal is clear.", "questions": []}
    return {**_reply_to(prompt), **reply, "goalEnvelope": envelope}


def _scout(run: Run, prompt: str) -> object:
    return {
        **_reply_to(prompt),
        "contextRequestId": _field(prompt, "CONTEXT REQUEST ID"),
        "step": int(re.findall(r"STEP: *(\d+)", prompt)[0]),
        "action": "finish",
        "summary": "A small repository.",
        "truncated": False,
        **{name: [] for name in ("facts", "relevantPaths", "unknowns")},
    }


def _architect(run: Run, prompt: str) -> object:
    run.pass_through("architect")
    decision = {
        "title": "One file for each story",
        "context": "The stories are independent.",
        "decision": "Each story writes its own files.",
        "consequences": "They can run side by side.",
    }
    document = {"existingContext": "A small repository.", "decisions": [decision]}
    reply = {"kind": "ready", "message": "The goal fits.", "questions": [], "evidence": []}
    return {"schemaVersion": 1, **reply, "decisionDocument": document}


def _obligations(run: Run, prompt: str) -> object:
    obligation = {
        "adrIds": ["ADR-001"],
        "invariantIds": ["G-A1"],
        "subject": "the stories' files",
        "scenario": "after every merge",
        "expectedOutcome": "they are there",
        "evidence": ["the diff"],
    }
    return {"schemaVersion": 1, "obligations": [obligation]}


def _mode(run: Run, prompt: str) -> object:
    # baro refuses a parallel plan in which no two stories can run side by side.
    is_wide = len({frozenset(story.depends_on) for story in run.stories}) < len(run.stories)
    shape = {"mode": "parallel", "parallelism": 4} if is_wide else {"mode": "sequential", "parallelism": 1}
    return {**shape, "maxStories": len(run.stories), "confidence": 0.9, "reason": "It fits the stories."}


def _planner(run: Run, prompt: str) -> object:
    with run.editing() as record:
        record.branch = ask_git(Path.cwd(), "branch", "--show-current")
    run.pass_through("planning")
    if run.scenario.ending == "planning_failed":
        return "There is no plan."
    obligation = re.findall(r'\[O-001\][^\n"]*', prompt)[:1]
    stories: list[dict[str, object]] = [
        {
            "id": story.id,
            "priority": number + 1,
            "title": story.title,
            "description": f"{_STORY_MARK}{number}. It reads: {', '.join(_inputs_of(run, story))}.",
            "dependsOn": story.depends_on,
            "retries": 0,
            # baro refuses a plan in which no story owns the architect's obligation, word for word.
            "acceptance": ["Its files are written", *(obligation if story is run.stories[-1] else [])],
            "tests": story.tests or detect_commands(Path.cwd())[:1] or ["npm test"],
            "goalInvariantIds": ["G-A1"],
            "model": "standard",
            "writes": list(work.files_of(story, record)),
        }
        for number, story in enumerate(run.stories)
    ]
    planning_tool.publish(sys.argv, stories)
    return {
        "project": "scripted",
        "branchName": "scripted",
        "description": "A script",
        "userStories": stories,
    }


def _inputs_of(run: Run, story: Story) -> list[str]:
    """baro drops a dependency unless the story names a file that the other writes."""
    needed = [other for other in run.stories if other.id in story.depends_on]
    return [name for other in needed for name in work.files_of(other, run.record)] or ["nothing"]


def _surgeon(run: Run, prompt: str) -> object:
    return {
        "action": "abort",
        "reason": "It cannot be repaired.",
        "added": [],
        "removed": [],
        "modifiedDeps": [],
    }


def _critic(run: Run, prompt: str) -> object:
    return {"verdict": "pass", "reasoning": "It meets its criteria.", "violated_criteria": []}


def _goal_review(run: Run, prompt: str) -> object:
    run.pass_through("finalizing")
    verdict = {"contract_open": "inconclusive", "goal_rejected": "fail"}.get(run.scenario.ending, "pass")
    violated = [f"[G-A1] {_CRITERION}"] if verdict == "fail" else []
    groups = [{"root_cause": "The work is wrong.", "violated_criteria": violated}] if violated else []
    reasoning = f"The review's verdict is: {verdict}."
    return {
        "verdict": verdict,
        "reasoning": reasoning,
        "violated_criteria": violated,
        "remediation_groups": groups,
    }


# In order: a prompt may quote the phrase of a later role.
_ROLES: dict[str, Callable[[Run, str], object]] = {
    "You are Baro RepoScout": _scout,
    "You are Baro Conversation": _intake,
    "You compile a bounded part": _obligations,
    "DECISION PHASE": _architect,
    "You are the Surgeon": _surgeon,
    "run-level composition review": _goal_review,
    "You are a strict acceptance-criteria evaluator": _critic,
    "You are Baro Intake": _mode,
    "You are an expert software architect": _planner,
}

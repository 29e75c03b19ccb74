import pytest

from dsh_sidecar.bridge import guards
from dsh_sidecar.protocol.dsh import Audience, Session
from dsh_sidecar.protocol.errors import SidecarError

WEB, EDITOR, HEADLESS = Audience(browser=True), Audience(approver=True), Audience()
FULL = "danger-full-access"


def session(**facts):
    return Session(**{"id": "s", "cwd": "/w", "workspace": "/w", "sandbox": "workspace-write"} | facts)


CHILD = session(is_child=True, approval="never")


def refusal(check, *arguments):
    try:
        check(*arguments)
    except SidecarError as error:
        return error.code
    return None


@pytest.mark.parametrize(
    ("lineage", "code"),
    [
        ([session()], None),
        ([CHILD, CHILD, session()], None),
        ([session(sandbox="read-only")], "READ_ONLY"),
        ([CHILD, CHILD, session(sandbox="read-only")], "READ_ONLY"),
        ([session(planning=True, sandbox=FULL)], "PLAN_MODE"),
        ([CHILD, session(is_child=True, planning=True), session()], "PLAN_MODE"),
        ([session(planning=None)], "MODE_UNKNOWN"),
        ([CHILD, session(sandbox=None)], "MODE_UNKNOWN"),
        ([session(sandbox="a word from a later dsh")], "MODE_UNKNOWN"),
        ([CHILD], "PARENT_GONE"),
    ],
)
def test_every_ancestor_must_be_allowed_to_write(lineage, code):
    assert refusal(guards.check_may_write, lineage) == code


@pytest.mark.parametrize(
    ("lineage", "audience", "asks"),
    [
        ([session()], WEB, True),
        ([session()], EDITOR, True),
        ([session()], HEADLESS, False),
        ([session(sandbox=FULL)], WEB, False),
        ([CHILD, session()], WEB, True),
        ([session(is_child=True, sandbox=FULL), session()], WEB, True),
    ],
)
def test_a_person_is_asked_unless_there_is_none_or_they_gave_full_access(lineage, audience, asks):
    assert guards.needs_approval(lineage, audience) == asks


@pytest.mark.parametrize(
    ("outcome", "audience", "goes_ahead"),
    [
        ("allowed-once", WEB, True),
        ("unavailable", EDITOR, True),
        ("unavailable", WEB, False),
        ("rejected", EDITOR, False),
        ("cancelled", EDITOR, False),
        ("a word from a later dsh", EDITOR, False),
    ],
)
def test_only_a_yes_or_an_empty_room_lets_work_start(outcome, audience, goes_ahead):
    assert (refusal(guards.check_approval, outcome, [session()], audience) is None) == goes_ahead


def test_a_model_cannot_choose_a_directory_outside_the_workspace(tmp_path):
    workspace = tmp_path.resolve() / "work"
    workspace.mkdir()
    (workspace / "link").symlink_to(tmp_path)
    top = session(cwd=str(workspace), workspace=str(workspace))

    assert guards.choose_directory([top], None, "sub") == str(workspace / "sub")
    for escape in ("..", "link", f"{workspace}-2", "/"):
        assert refusal(guards.choose_directory, [top], None, escape) == "OUTSIDE_WORKSPACE"
    wandered = session(is_child=True, cwd="/", workspace="/")
    assert refusal(guards.choose_directory, [wandered, top], None) == "OUTSIDE_WORKSPACE"


def test_the_config_and_full_access_may_name_any_directory():
    assert guards.choose_directory([session()], "../elsewhere", "/ignored") == "/elsewhere"
    assert guards.choose_directory([session(sandbox=FULL)], None, "/elsewhere") == "/elsewhere"
    assert refusal(guards.choose_directory, [session(cwd=None)], None) == "NO_DIRECTORY"

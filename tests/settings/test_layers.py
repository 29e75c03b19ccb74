"""How the file, a repository's table, the caller and a lane are laid over one another."""

import pytest

from dsh_sidecar.settings.layers import flag_value, resolve
from tests.support.repository import git


@pytest.mark.parametrize(
    ("layers", "merged"),
    [
        (["--llm codex --parallel 4", "--llm claude"], "--parallel 4 --llm claude"),
        (["--llm codex", "--quick"], "--llm codex --quick"),
        (["--llm=codex --quick", "--llm claude", "--llm=pi"], "--quick --llm=pi"),
        (["-m opus --quick", "--model sonnet"], "--quick --model sonnet"),
        (["--repo a --repo b", "--quick"], "--repo a --repo b --quick"),
        (["--repo a --repo b", "--repo c"], "--repo c"),
        (["--parallel -1 --quick", "--parallel 2"], "--quick --parallel 2"),
        (["--llm codex", ""], "--llm codex"),
    ],
)
def test_a_later_flag_replaces_the_same_flag_and_leaves_the_others(layers, merged):
    assert resolve([{"args": args.split()} for args in layers]).args == merged.split()


def test_a_flags_value_is_read_in_either_spelling():
    spellings = (["--llm", "pi"], ["--quick", "--llm=pi"], ["--llm"], [])
    assert [flag_value(args, "--llm") for args in spellings] == ["pi", "pi", None, None]


def test_variables_and_pass_env_add_up_and_other_settings_are_replaced():
    settings = resolve(
        [
            {"env": {"A": "1", "B": "1"}, "passEnv": ["X"], "check": "make test", "localOnly": False},
            {"env": {"B": "2"}, "passEnv": ["Y_*"], "check": "", "localOnly": True},
        ]
    )
    assert (settings.env, settings.pass_env) == ({"A": "1", "B": "2"}, ["X", "Y_*"])
    assert (settings.check, settings.pushes) == ("", False)


def test_all_four_layers_reach_baro_from_a_worktree_of_the_repository(runs, tmp_path):
    (runs.sidecar.home / "shop").symlink_to(runs.repo)
    (runs.sidecar.home / "baro").symlink_to(runs.baro.command)
    git(runs.repo, "worktree", "add", "-q", tmp_path / "other")
    runs.sidecar.configure(
        command="~/baro",
        args=["--llm", "codex", "--parallel", "4", "--effort", "low"],
        repos={"~/shop/": {"args": ["--parallel", "2"]}, "/elsewhere": {"args": ["--no-memory"]}},
        lanes={"strong": {"args": ["--llm", "claude"]}},
    )
    run_id = runs.start("Go", command=None, cwd=str(tmp_path / "other"), args=["--quick"])
    assert runs.outcome(run_id)["classification"] == "succeeded"
    flags = " ".join(runs.baro.runs()[0].argv[4:-2])
    assert flags == "--effort low --parallel 2 --quick --llm claude"

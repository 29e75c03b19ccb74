"""The tests that run in a workspace test the workspace, with real pip, uv, npm and pnpm."""

import json
import os
import sys

import pytest

from dsh_sidecar.workspaces import creation
from dsh_sidecar.workspaces.environment import environment_in
from tests.workspaces.project import Project, files_in, wait, write

TOOLS = f"{sys.prefix}/bin:{os.environ['PATH']}"
SOUND, BROKEN = "def main():\n    assert 1 + 1 == 2\n", "def main():\n    assert 1 - 1 == 2\n"
PYPROJECT = """
[project]
name = "shop"
version = "1"
scripts = { shop-test = "shop:main" }
[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"
"""


def install(shop, command, cwd=None, path=TOOLS):
    shop.sh(command, cwd, env=os.environ | {"PATH": path, "UV_PYTHON": sys._base_executable})


def assert_tests_see_the_work(shop, check, file, broken):
    """As under baro 0.91, as under a newer baro, and as our own check runs."""
    before = files_in(shop.top)
    attempt = shop.start()
    env = environment_in(attempt.workspace, shop.env)

    def passes(cwd=attempt.path):
        return shop.sh(check, cwd, env, check=False).returncode == 0

    shop.inside(attempt, f"export PYTHONDONTWRITEBYTECODE=1; {check}")
    write(attempt.path, {file: broken})
    assert not passes()
    wait(creation.check_out, attempt.workspace, attempt.base.commit, shop.env)

    integration = shop.folder / "tmp/baro-worktrees/run-1/__run"
    shop.git("worktree", "add", "-q", "-b", "baro/goal", str(integration), cwd=attempt.path)
    final = shop.commit({file: broken}, integration)
    for folder in (
        *attempt.path.glob(".venv"),
        *attempt.path.glob("node_modules"),
        *attempt.path.glob("*/*/node_modules"),
    ):
        if not (link := integration / folder.relative_to(attempt.path)).exists() and link.parent.exists():
            link.symlink_to(folder)
    assert not passes(integration)

    # The two versions have one size, and are checked out within a second, which fools Python's cache.
    for commit, is_sound in (attempt.base.commit, True), (final, False):
        wait(creation.check_out, attempt.workspace, commit, shop.env)
        assert passes() == is_sound
    assert files_in(shop.top) == before
    return attempt


@pytest.mark.parametrize(
    ("package", "venv", "command"),
    [
        ("src/shop", "shop/.venv", "uv venv -q --seed && .venv/bin/pip install -q --no-compile -e ."),
        ("src/shop", "shop/.venv", "uv sync -q"),
        ("shop", "envs/shop", "uv venv -q ../envs/shop && uv pip install -q -p ../envs/shop -e ."),
    ],
    ids=["pip", "uv", "a virtualenv elsewhere"],
)
def test_an_editable_install_imports_the_workspace(tmp_path, package, venv, command):
    rules = ".venv\n*.egg-info\n__pycache__\nuv.lock\n"
    shop = Project(
        tmp_path, {"pyproject.toml": PYPROJECT, f"{package}/__init__.py": SOUND, ".gitignore": rules}
    )
    install(shop, command)
    shop.env |= {"VIRTUAL_ENV": f"{tmp_path}/{venv}", "PATH": f"{tmp_path}/{venv}/bin:{TOOLS}"}
    check = '. "$VIRTUAL_ENV/bin/activate" && shop-test && python -P -c "import shop; shop.main()"'
    assert_tests_see_the_work(shop, check, f"{package}/__init__.py", BROKEN)


def test_an_editable_install_outside_any_virtualenv_is_overridden(tmp_path):
    shop = Project(tmp_path, {"src/shop/__init__.py": SOUND, ".gitignore": "__pycache__\n"})
    site = shop.sh([sys._base_executable, "-m", "site", "--user-site"]).stdout.decode().strip()
    write(site, {"__editable__.shop-1.pth": f"{shop.top}/src\n"})
    check = f"{sys._base_executable} -B -c 'import shop; shop.main()'"
    shop.sh(check)
    assert_tests_see_the_work(shop, check, "src/shop/__init__.py", BROKEN)


def test_an_install_in_a_storys_tree_does_not_mislead_the_check(tmp_path):
    rules = ".venv\n*.egg-info\n__pycache__\nuv.lock\n"
    shop = Project(
        tmp_path, {"pyproject.toml": PYPROJECT, "src/shop/__init__.py": SOUND, ".gitignore": rules}
    )
    install(shop, "uv venv -q")
    attempt, story = shop.start(), tmp_path / "tmp/baro-worktrees/run-1/S1"
    shop.git("worktree", "add", "-q", str(story), cwd=attempt.path)
    install(shop, f"ln -s {attempt.path}/.venv && uv sync -q", story)
    broken = shop.commit({"src/shop/__init__.py": BROKEN}, attempt.path)
    for commit, code in (broken, 1), (attempt.base.commit, 0):
        wait(creation.check_out, attempt.workspace, commit, shop.env)
        assert shop.inside(attempt, ".venv/bin/shop-test", check=False).returncode == code


@pytest.mark.parametrize("manager", ["npm", "pnpm"])
def test_the_packages_of_a_javascript_workspace_import_the_workspace(tmp_path, manager, pnpm_path):
    uses = {"dependencies": {"sum": "workspace:*" if manager == "pnpm" else "*"}}
    files = {
        "package.json": json.dumps({"name": "shop", "private": True, "workspaces": ["packages/*"]} | uses),
        "pnpm-workspace.yaml": "packages: ['packages/*']\n",
        "packages/sum/package.json": json.dumps(
            {"name": "sum", "version": "1.0.0", "bin": {"sum-test": "cli.js"}}
        ),
        "packages/sum/index.js": "module.exports = (a, b) => a + b\n",
        "packages/sum/cli.js": "#!/usr/bin/env node\nprocess.exit(require('sum')(1, 1) === 2 ? 0 : 1)\n",
        "packages/app/package.json": json.dumps({"name": "app", "version": "1.0.0"} | uses),
        "packages/app/test.js": "process.exit(require('sum')(1, 1) === 2 ? 0 : 1)\n",
        ".gitignore": "node_modules\n",
    }
    shop = Project(tmp_path, files)
    install(shop, f"{manager} install --offline" + " --no-audit" * (manager == "npm"), path=pnpm_path)
    shop.commit({})
    shop.env["PATH"] = f"{shop.top}/node_modules/.bin:{pnpm_path}"
    broken = "module.exports = (a, b) => a - b\n"
    attempt = assert_tests_see_the_work(
        shop, "node packages/app/test.js || sum-test", "packages/sum/index.js", broken
    )
    assert not shop.sh(["grep", "-rl", f"{shop.top}/", "node_modules"], attempt.path, check=False).stdout

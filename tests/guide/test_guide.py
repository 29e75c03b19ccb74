"""docs/guide.md, typed into one shell from top to bottom, in an empty home folder."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from dsh_sidecar.testing.baro import Scenario, Story
from tests.support.baros import BREAKS_THE_TESTS, PACKAGE, commit_files, on_baros
from tests.support.dsh import CHECKOUT
from tests.support.repository import git, make_repository
from tests.support.waiting import until

BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```$", (CHECKOUT / "docs/guide.md").read_text(), re.M | re.S)
# Installing needs a package index. Elsewhere the checkout's own command stands in, and uv's lines are left out.
INSTALLS = bool(os.environ.get("CI"))
SCRIPTS = {"test": "node test.js", "lint": "node --check test.js"}
SHOP = PACKAGE | {
    "package.json": json.dumps({"name": "shop", "scripts": SCRIPTS}),
    "package-lock.json": json.dumps(
        {"name": "shop", "lockfileVersion": 3, "packages": {"": {"name": "shop"}}}
    ),
    ".gitignore": "node_modules/\n",
}


def writes(files, **story):
    return Scenario(stories=[Story("S1", "Write it", files=files, **story)])


AGENTS = {
    "system's setting": writes({"theme-setting.js": "//\n"}),
    "CSV export": writes({"csv.js": "//\n"}),
    "every Monday": writes({"mail.js": "//\n"}),
    "dark theme": writes({"theme.js": "//\n"}),
    "product search": writes({"search.js": "//\n"}),
    "Round tax": [writes(BREAKS_THE_TESTS), writes({"tax.js": "//\n"})],
    "gift cards": [writes({}, limit="You've hit your limit · resets 3am"), writes({"gifts.js": "//\n"})],
    "coupon codes": writes({"coupons.js": "//\n"}),
}


@pytest.fixture
def home(sidecar, any_baro, need):
    """Has what the guide takes for granted: baro, git with an identity, npm, uv, a project and a clone."""
    home, tools = sidecar.home, sidecar.root / "tools"
    tools.mkdir()
    for program in ("node", "npm", "uv", *([] if INSTALLS else ["dsh-sidecar"])):
        (tools / program).symlink_to(need(program))
    for agent in ("claude", "codex"):
        (tools / agent).symlink_to(shutil.which("true"))
    (home / ".gitconfig").write_text("[user]\nname = Reader\nemail = reader@example.invalid\n")
    (home / ".npmrc").write_text("offline=true\naudit=false\nupdate-notifier=false\n")
    commit_files(make_repository(home / "code/shop"), SHOP)
    (home / "code/dsh-sidecar").symlink_to(CHECKOUT)
    del sidecar.env["XDG_CONFIG_HOME"], sidecar.env["XDG_STATE_HOME"]
    sidecar.state = home / ".local/state/dsh-sidecar"
    sidecar.env |= {name: value for name, value in os.environ.items() if re.match("UV_|SSL_", name)} | {
        "PATH": f"{home}/.local/bin:{any_baro.folder}:{tools}:{os.defpath}",
        "UV_PYTHON": os.path.realpath(sys.executable),
        "UV_CACHE_DIR": os.environ.get("UV_CACHE_DIR", str(Path.home() / ".cache/uv")),
        "OPENAI_API_KEY": "sk-guide-4f9a7c21d8e3b6054a1f",
    }
    any_baro.script(Scenario(), when=AGENTS)
    return home


def type_in(shell, block, folder):
    lines = [line for line in block.splitlines(keepends=True) if INSTALLS or not line.startswith("uv ")]
    (folder / "block").write_text("".join(lines))
    print(f"source {folder}/block </dev/null >{folder}/said 2>&1; echo", file=shell.stdin, flush=True)
    has_passed, said = shell.stdout.readline(), (folder / "said").read_text()
    print(block, said, sep="\n")
    assert has_passed, f"A command failed in:\n{block}\n{said}"
    return said


def shape(line):
    """Without the ids, ages, amounts and widths, which differ from run to run."""
    return " ".join(re.sub(r"\b[0-9a-f]{12}\b|\$[\d.]+|\b\d+[smh]\b|(?<= )-(?= )", "", line).split())


@pytest.mark.timeout(900)
@on_baros("0.91", "real")
def test_every_command_of_the_guide_works_as_written(sidecar, home, tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["bash", "-e"], env=sidecar.env, cwd=home, **pipes) as shell:
        said, runs = "", []
        for kind, block in BLOCKS:
            if kind == "text":
                assert set(map(shape, block.splitlines())) <= set(map(shape, said.splitlines()))
                continue
            said = type_in(shell, block, tmp_path)
            if sidecar.answers():
                client = sidecar.connect()
                # The night passes.
                until(lambda client=client: not client.call("run.list", state="live")["runs"], timeout=240)
                runs = client.call("run.list")["runs"]

    shop = home / "code/shop"
    landed = {"csv.js", "mail.js", "theme.js", "theme-setting.js", "tax.js", "gifts.js", "coupons.js"}
    assert {path.name for path in shop.glob("*.js")} == {"test.js", *landed}
    assert git(shop, "status", "--porcelain") == ""
    assert git(shop, "log", "-1", "--format=%s") == "Add coupon codes"
    coupons, gifts, *_ = runs
    assert "npm run lint && npm test" in coupons["outcome"]["text"]
    assert [attempt["providerFault"] for attempt in gifts["attempts"]] == ["rate_limit", None]
    assert all(run["usage"]["inputTokens"] for run in runs)
    assert {attempt["lane"] for attempt in gifts["attempts"]} == {"claude", "codex"}
    assert git(shop, "for-each-ref", "refs/dsh-sidecar") == ""
    assert sidecar.pid is None
    assert not [*home.glob(".dsh/profiles/*/node_modules/dsh-sidecar"), *home.glob(".local/bin/*")]

"""Real dsh, in each supported version, with the plugin installed and a scripted model behind it."""

import fcntl
import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from dsh_sidecar.testing.model import ScriptedModel, dsh_environment

CHECKOUT = Path(__file__).parents[2]
SHIM = CHECKOUT / "plugin_shim"
_WHEELS = {"0.1.2": "0.1.2rc1", "0.1.5": "0.1.5rc1", "0.2.1": "0.2.1rc2"}
_APPS = {"headless": "dsh-headless", "sdk": "dsh-sdk-app", "web": "dsh-web-app"}
VERSIONS = tuple(_WHEELS)
OLDEST, NEWEST = VERSIONS[0], VERSIONS[-1]
PATIENCE_S = 150


@contextmanager
def locked(path):
    """Keeps the other pytest-xdist workers out."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


@dataclass(frozen=True)
class Runtime:
    environment: Path
    folder: Path

    @property
    def dsh(self):
        return self.environment / "bin/dsh"

    @property
    def executable(self):
        found = self.environment.glob("lib/*/site-packages/deepseek_harness_runtime/runtime/deepseek-*")
        return next(path for path in found if not path.name.endswith("-rg"))


def runtime(version):
    """The oldest dsh is a development dependency. The others are installed when first asked for."""
    folder = CHECKOUT / ".cache" / f"dsh-{_WHEELS[version]}"
    if version == OLDEST:
        return Runtime(Path(sys.prefix), folder)
    with locked(folder / "install.lock"):
        if not (folder / "installed").exists():
            _install(version, folder / "venv")
            (folder / "installed").touch()
    return Runtime(folder / "venv", folder)


def _install(version, environment):
    wheel = f"deepseek-harness-runtime-bin=={_WHEELS[version]}"
    for arguments in (
        ["venv", "--clear", "--python", sys.executable, environment],
        ["pip", "install", "--python", environment, wheel],
    ):
        done = subprocess.run([sys.executable, "-m", "uv", *arguments], capture_output=True, text=True)
        if done.returncode:
            give_up = pytest.fail if os.environ.get("CI") else pytest.skip
            give_up(f"dsh {version} could not be installed: {done.stderr}")


class Dsh(ExitStack):
    """One dsh home. Leaving the `with` block ends its processes and its model."""

    def __init__(self, version, sidecar, workspace):
        super().__init__()
        self.version = version
        self.runtime = runtime(version)
        self.sidecar = sidecar
        self.workspace = Path(workspace)
        self.home = Path(sidecar.root) / f"dsh-{version}"
        self.model = self.enter_context(ScriptedModel())
        self.env = {**sidecar.env, **dsh_environment(self.home, self.model.url)}

    def profile(self, name):
        return self.home / "profiles" / name

    def install(self, profile, **config):
        """Puts the plugin in `profile` as `setup` does, and makes `config` the profile's only patch."""
        folder = self.profile(profile)
        plugin = folder / "node_modules/dsh-sidecar"
        shutil.copytree(SHIM, plugin, ignore=shutil.ignore_patterns("node_modules"), dirs_exist_ok=True)
        record = {
            "command": [sys.executable, "-P", "-m", "dsh_sidecar"],
            "socket": str(self.sidecar.socket),
            "env": {name: value for name, value in self.env.items() if name.startswith("XDG_")},
        }
        (plugin / "sidecar.json").write_text(json.dumps(record))
        bundles = ["@deepseek-ai/dsh-base", f"@deepseek-ai/{_APPS[profile]}", "dsh-sidecar"]
        manifest = {
            "name": f"dsh-profile-{profile}",
            "private": True,
            "dependencies": {"dsh-sidecar": json.loads((SHIM / "package.json").read_text())["version"]},
            "dsh": {"profile": {"bundles": bundles}},
        }
        (folder / "package.json").write_text(json.dumps(manifest))
        (folder / "cordis.patch.yml").write_text("")
        self.patch(profile, [{"id": "dsh-sidecar", "config": config}])

    def patch(self, profile, rows):
        with (self.profile(profile) / "cordis.patch.yml").open("a") as file:
            file.writelines(f"- {json.dumps(row, default=str)}\n" for row in rows)

    def stored_panel(self):
        """The panel's document as dsh 0.1 has it in the user's settings file."""
        file = self.home / "settings.yaml"
        return (yaml.safe_load(file.read_text()) or {}).get("baro-dsh", {}) if file.exists() else {}

    def spawn(self, *arguments, program=None):
        """`program` stands in for the `dsh` command, for a runtime that was unpacked."""
        process = subprocess.Popen(
            [*(program or [self.runtime.dsh]), *arguments],
            cwd=self.workspace,
            env=self.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.enter_context(process)
        self.callback(process.kill)
        return process

    def headless(self, prompt):
        process = self.spawn("--profile", "headless", prompt)
        stdout, stderr = process.communicate(timeout=PATIENCE_S)
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def on(*versions):
    """Runs a test on these versions only, through a `dsh` fixture that takes one as its param."""
    return pytest.mark.parametrize("dsh", versions, indirect=True)

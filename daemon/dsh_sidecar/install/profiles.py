"""dsh's profiles: the plugin goes in and out as `dsh plugin` would have it, but without pnpm."""

import json
import os
import shlex
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dsh_sidecar.install.files import remove_folder, replace_text
from dsh_sidecar.install.shim import PLUGIN, copy_shim
from dsh_sidecar.protocol.dsh import SidecarRecord
from dsh_sidecar.protocol.errors import SidecarError
from dsh_sidecar.textfile import read_text

# These register the same tools as we do.
_REPLACED_PLUGINS = ("baro-dsh", "dsh-sage-router")

# What dsh puts in a profile on first use. It does so only while there is no manifest, so we must.
_BASE = "@deepseek-ai/dsh-base"
_STOCK_BUNDLES = {
    "web": [_BASE, "@deepseek-ai/dsh-web-app"],
    "headless": [_BASE, "@deepseek-ai/dsh-headless"],
    "sdk": [_BASE, "@deepseek-ai/dsh-sdk-app"],
    "acp": [_BASE, "@deepseek-ai/dsh-acp-app"],
    "sdk-minimal": ["@deepseek-ai/dsh-sdk-minimal"],
}
_STOCK_FILES = {
    "cordis.patch.yml": "# This profile's own settings: a YAML list of patch rows.\n[]\n",
    "pnpm-workspace.yaml": "packages:\n  - .\n\nnodeLinker: hoisted\nautoInstallPeers: false\n",
}

# The dependency names a folder. Given a version, the next `dsh plugin add` would have pnpm
# fetch whatever the registry holds under our name.
_VENDORED = f"vendor/{PLUGIN}"


def dsh_home() -> Path:
    configured = os.environ.get("DSH_HOME", "")
    return Path(configured if configured.strip() else "~/.dsh").expanduser().absolute()


@dataclass(frozen=True)
class Profile:
    home: Path
    name: str

    def __post_init__(self) -> None:
        if self.name in ("", ".", "..", "node_modules") or "/" in self.name or "\\" in self.name:
            raise SidecarError(
                "INVALID_PARAMS",
                f"{self.name!r} is not a dsh profile name. Give the name that follows `dsh --profile`, "
                "such as web or headless.",
            )

    @property
    def folder(self) -> Path:
        return self.home / "profiles" / self.name

    @property
    def manifest_file(self) -> Path:
        return self.folder / "package.json"

    @property
    def plugin_folder(self) -> Path:
        return self.folder / "node_modules" / PLUGIN

    def loads_plugin(self) -> bool:
        return PLUGIN in _bundles(self.manifest())

    def clashes(self) -> list[str]:
        return [name for name in _bundles(self.manifest()) if name in _REPLACED_PLUGINS]

    def removal_command(self, plugin: str) -> str:
        return shlex.join(["dsh", "plugin", "--profile", self.name, "remove", plugin])

    def manifest(self) -> dict[str, Any]:
        """The profile's package.json, or the one that dsh would create. Raises BAD_PROFILE."""
        if not self.manifest_file.exists():
            return self._stock_manifest()
        try:
            manifest: dict[str, Any] = json.loads(read_text(str(self.manifest_file)))
            if isinstance(_bundles(manifest), list) and isinstance(_dependencies(manifest), dict):
                return manifest
            cause = "`dependencies` must be an object and `dsh.profile.bundles` a list"
        except json.JSONDecodeError as error:
            cause = f"it is not JSON ({error})"
        except AttributeError:
            cause = "it, `dsh` and `dsh.profile` must be JSON objects"
        raise SidecarError(
            "BAD_PROFILE", f"Cannot use {self.manifest_file}: {cause}. Mend that file and try again."
        )

    def install(self, record: SidecarRecord) -> None:
        manifest = self.manifest()
        # The manifest comes last: dsh does not start when it names a plugin that is missing.
        copy_shim(self.folder / _VENDORED, record)
        copy_shim(self.plugin_folder, record)
        if not self.manifest_file.exists():
            for name, text in _STOCK_FILES.items():
                if not (self.folder / name).exists():
                    replace_text(self.folder / name, text)
        _dependencies(manifest)[PLUGIN] = f"file:{_VENDORED}"
        if PLUGIN not in _bundles(manifest):
            _bundles(manifest).append(PLUGIN)
        self._save(manifest)

    def uninstall(self) -> bool:
        """Whether the plugin was there."""
        manifest = self.manifest()
        if PLUGIN not in (*_bundles(manifest), *_dependencies(manifest)):
            return False
        _dependencies(manifest).pop(PLUGIN, None)
        _bundles(manifest)[:] = [name for name in _bundles(manifest) if name != PLUGIN]
        self._save(manifest)
        for folder in (self.plugin_folder, self.folder / _VENDORED):
            remove_folder(folder)
            with suppress(OSError):  # It stays if it holds something of the user's.
                folder.parent.rmdir()
        return True

    def _stock_manifest(self) -> dict[str, Any]:
        if self.name not in _STOCK_BUNDLES:
            known = sorted({*_STOCK_BUNDLES, *(profile.name for profile in profiles_in(self.home))})
            raise SidecarError(
                "INVALID_PARAMS",
                f"dsh has no profile {self.name!r} in {self.folder.parent}. Choose from {', '.join(known)}, "
                "or set DSH_HOME if dsh keeps its files elsewhere.",
            )
        # dsh 0.1 reads patchReload, and takes its absence for "live".
        profile = {
            "bundles": list(_STOCK_BUNDLES[self.name]),
            "patchReload": "live" if self.name == "web" else "startup",
        }
        return {
            "name": f"dsh-profile-{self.name}",
            "private": True,
            "dependencies": {},
            "dsh": {"profile": profile},
        }

    def _save(self, manifest: dict[str, Any]) -> None:
        replace_text(self.manifest_file, json.dumps(manifest, indent=2, ensure_ascii=False) + "\n")


def profiles_in(home: Path) -> list[Profile]:
    names = sorted(path.parent.name for path in home.glob("profiles/*/package.json"))
    return [Profile(home, name) for name in names if name != "node_modules"]


def readable_profiles(home: Path) -> list[Profile]:
    """Without those that dsh could not load either."""
    found = []
    for profile in profiles_in(home):
        with suppress(SidecarError):
            profile.manifest()
            found.append(profile)
    return found


def _bundles(manifest: dict[str, Any]) -> Any:
    return manifest.setdefault("dsh", {}).setdefault("profile", {}).setdefault("bundles", [])


def _dependencies(manifest: dict[str, Any]) -> Any:
    return manifest.setdefault("dependencies", {})

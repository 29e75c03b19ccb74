"""Scripted `claude`, `codex` and `gh` programs, with which a real baro plays a scenario at no cost."""

from dsh_sidecar.testing.agents.control import RealBaro

__all__ = ["RealBaro"]

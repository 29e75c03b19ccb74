"""Regret over time in each world, ours beside the original's."""

import matplotlib.pyplot as plt
import numpy as np

_WINDOW = 25


def draw(path, ours, original):
    """Both map a world's name to its regret at each task."""
    figure, grid = plt.subplots(2, 4, figsize=(11, 5), sharex=True, sharey=True, layout="constrained")
    for axes, name in zip(grid.flat, ours, strict=True):
        for label, curves, colour in (("SAGE 0.2", original, "#c2571a"), ("dsh-sidecar", ours, "#1769aa")):
            means = curves[name].reshape(-1, _WINDOW).mean(1)
            axes.plot((np.arange(len(means)) + 0.5) * _WINDOW, means, color=colour, label=label)
        axes.set_title(name)
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    grid[0, 0].set_ylim(bottom=0)
    grid[0, 0].legend(frameon=False)
    figure.supxlabel("Tasks routed")
    figure.supylabel(f"Mean regret over {_WINDOW} tasks (lower is better)")
    figure.savefig(path, dpi=100)

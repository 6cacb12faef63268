"""The ratios of a run, as a picture."""

import matplotlib.pyplot as plt
import numpy as np


def draw(tables, path):
    """`tables` has, by title, the rows for round shapes and those for odd ones."""
    heights = [len(pair[0]) + 1 for pair in tables.values()]
    ratios = [row.ratio for pair in tables.values() for rows in pair for row in rows]
    limits = min(0.5, min(ratios) / 1.5), max(24, 1.5 * max(ratios))
    size = 7.5, 1 + 0.3 * sum(heights)
    figure, panels = plt.subplots(len(tables), sharex=True, squeeze=False, height_ratios=heights, figsize=size)
    for panel, (title, pair) in zip(panels[:, 0], tables.items(), strict=True):
        places = np.arange(len(pair[0]))
        for rows, shift, label, colour in zip(pair, (-0.2, 0.2), ("round", "odd"), ("#1f6fb2", "#8fbfe4"), strict=True):
            bars = panel.barh(
                places + shift, [row.ratio - 1 for row in rows], 0.4, 1, color=colour, label=f"{label} shapes"
            )
            panel.bar_label(bars, [f"{row.ratio:.2f}×" for row in rows], padding=3, fontsize=7)
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set(xscale="log", xlim=limits, ylim=(len(places) - 0.4, -0.6))
        panel.set_yticks(places, [row.name for row in pair[0]])
        panel.set_title(title, loc="left", fontsize=10, fontweight="bold")
        panel.spines[["top", "right"]].set_visible(False)
    panel.set_xticks([0.5, 1, 2, 4, 8, 16], ["0.5×", "1×", "2×", "4×", "8×", "16×"])
    panel.minorticks_off()
    panel.set_xlabel("the fastest peer's time over regionc's")
    panels[0, 0].legend(frameon=False)
    figure.tight_layout()
    figure.savefig(path, dpi=110)

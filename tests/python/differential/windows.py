"""Random windows for convolutions and pools."""

from dataclasses import dataclass

import numpy as np

from differential.draft import MOST_ELEMENTS, MOST_PRODUCTS


@dataclass
class Window:
    sizes: list
    strides: list
    dilations: list

    @property
    def spans(self):
        return [(size - 1) * dilation + 1 for size, dilation in zip(self.sizes, self.dilations, strict=True)]

    @property
    def cells(self):
        return int(np.prod(self.sizes))

    def fits(self, extents):
        return all(span <= extent for span, extent in zip(self.spans, extents, strict=True))


def random_window(g, rank, dilates=True):
    """Half are the square ones that real networks have, and that get kernels of their own."""
    if g.chance(0.5):
        return Window([g.choice([1, 3, 3, 3, 2, 5])] * rank, [g.choice([1, 1, 2])] * rank, [1] * rank)
    return Window(
        [g.choice([1, 1, 2, 3, 3, 4, 5, 7]) for _ in range(rank)],
        [g.choice([1, 1, 1, 2, 2, 3]) for _ in range(rank)],
        [g.choice([1, 1, 1, 2, 3]) if dilates else 1 for _ in range(rank)],
    )


def random_groups(g, channels):
    return g.choice([1, 1, 1, channels, g.choice(d for d in range(1, channels + 1) if channels % d == 0)])


def random_filters(g, x, channels, window, groups):
    """How many filters each group has, such that the interpreter stays quick."""
    if groups == channels > 1:
        return g.choice([1, 1, 1, 2, 3])
    return g.extent(
        min(MOST_PRODUCTS // (x.size * window.cells + 1), MOST_ELEMENTS * channels // (x.size * groups + 1))
    )

"""A random model while it grows, in any format.

The framework computes each node as it is added, so later steps can look at real values and shapes. It also computes
the node from operands that are off by a little more than rounding. A node whose results then move is ill-conditioned,
and is taken back: what is left must agree within the contract's bound, and bit for bit in integers.
"""

import enum
import itertools
from collections import Counter
from dataclasses import dataclass

import numpy as np

FLOAT_BOUND = 1e-4
HALF_BOUND = 2**-7
NUDGE = 5e-7
HALF_NUDGE = 2**-11
NUDGED_COPIES = 4

# Around the widths of vectors and tiles.
EXTENTS = [1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 8, 9, 11, 12, 13, 15, 16, 16, 17, 23, 24, 25, 31, 32, 33, 48, 49]
EXTENTS += [63, 64, 65, 97, 128, 129, 257]
MOST_ELEMENTS = 40_000
MOST_PRODUCTS = 1_500_000


class UnfitError(Exception):
    """A step does not suit the values at hand, so another is tried."""


def need(condition):
    if not condition:
        raise UnfitError


class Rounding(enum.Enum):
    """What the error of a correct kernel is in proportion to."""

    NONE = enum.auto()
    ELEMENT = enum.auto()
    LARGEST = enum.auto()  # Sums.
    UNIT = enum.auto()  # Functions that frameworks approximate to so many decimal places.


@dataclass(eq=False)
class Value:
    name: str
    runs: list  # For each run of the model, the framework's array and then its nudged copies.
    is_constant: bool = False
    quantization: tuple | None = None  # The scale, the zero point, and for several scales their axis.
    bound: float = FLOAT_BOUND

    @property
    def arrays(self):
        return [copies[0] for copies in self.runs]

    @property
    def dtype(self):
        return self.runs[0][0].dtype.name

    @property
    def rank(self):
        return self.runs[0][0].ndim

    @property
    def shape(self):
        """An extent that changes between runs is a tuple, with a number for each."""
        return [simplest(extents) for extents in zip(*(array.shape for array in self.arrays), strict=True)]

    @property
    def least_shape(self):
        return [int(np.min(extent)) for extent in self.shape]

    @property
    def size(self):
        return max(array.size for array in self.arrays)

    @property
    def is_static(self):
        return not any(map(is_open, self.shape))

    @property
    def is_inexact(self):
        return any(copies[0] is not copies[1] for copies in self.runs)

    @property
    def largest(self):
        return max(np.abs(array, dtype=float).max(initial=0) for array in self.arrays)

    def fixed(self, axis):
        need(not is_open(extent := self.shape[axis]))
        return extent


@dataclass(eq=False)
class Node:
    op: str
    operands: list  # Values, and whatever else the format's builder takes for a constant or for no operand.
    attributes: dict
    results: list

    @property
    def computed_operands(self):
        return [x for x in dict.fromkeys(x for x in self.operands if isinstance(x, Value)) if not x.is_constant]


def is_open(extent):
    return isinstance(extent, tuple)


def is_full(x):
    """Not empty in any run. Frameworks are careless about empty tensors in many operators."""
    return all(x.least_shape)


def simplest(extents):
    return extents[0] if len(set(extents)) == 1 else extents


def elements_in(shape):
    return int(np.prod([np.max(extent) for extent in shape]))


def broadcasts_to(small, large):
    return len(small) <= len(large) and all(a in (1, b) for a, b in zip(small[::-1], large[::-1], strict=False))


class Steps(dict):
    """The ways to grow a graph, each a function of a draft, and how often each is tried."""

    def __call__(self, weight):
        def register(step):
            self[step] = weight
            return step

        return register


class Draft:
    """A format adds its `suffix`, its `steps`, its `dtypes` with their weights, `serialize` and `evaluate`."""

    def __init__(self, random):
        self.random = random
        self.has_open_shapes = self.chance(0.25)
        self.run_count = 2 if self.has_open_shapes or self.chance(0.25) else 1
        self.nodes = []
        self.graphs = []  # The outputs of each.
        self.states = {}  # From an input to the value that it holds in the next run.
        self.pool = []  # The values of the graph that is growing.
        self.steps_taken = Counter()
        self.names = 0

    def serialize(self, nodes, inputs, outputs):
        raise NotImplementedError

    def evaluate(self, node, series):
        """The framework's results for each list of arrays, which stand for the node's computed operands."""
        raise NotImplementedError

    def compile_options(self, inputs, outputs):
        """Keywords of `tk.compile`."""
        return {}

    def chance(self, probability):
        return self.random.random() < probability

    def integer(self, low, high):
        need(low <= high)
        return int(self.random.integers(low, high, endpoint=True))

    def choice(self, items):
        items = list(items)
        need(items)
        return items[self.integer(0, len(items) - 1)]

    def weighted(self, weights):
        shares = np.array(list(weights.values()), float)
        return list(weights)[self.random.choice(len(shares), p=shares / shares.sum())]

    def extent(self, limit):
        return self.choice(extent for extent in EXTENTS if extent <= max(limit, 1))

    def axis(self, x):
        return self.integer(-x.rank, x.rank - 1)

    def axes(self, x):
        """Some of the axes, each once, in any order and with either sign."""
        chosen = self.random.permutation(x.rank)[: min(self.integer(1, x.rank), self.integer(1, 4))]
        return [int(axis) - x.rank * self.chance(0.3) for axis in chosen]

    def random_shape(self, rank):
        room, shape = self.weighted({100: 2, 600: 4, 3000: 5, 8000: 2, 25_000: 1}), [1] * rank
        for turn, axis in enumerate(self.random.permutation(rank)):
            if rank > 3 and axis == 0:
                shape[axis] = self.choice([1, 1, 1, 2, 3])
            else:
                limit = room if turn == rank - 1 else 2.5 * room ** (1 / (rank - turn))
                shape[axis] = max(self.extent(limit) for _ in range(self.integer(1, 3)))
            room //= shape[axis]
        for axis in range(rank):
            if self.has_open_shapes and self.chance(0.35):
                shape[axis] = simplest((shape[axis], self.integer(1, shape[axis] + 3) * self.chance(0.97)))
        return shape

    def factors(self, count, rank):
        """A shape of so many elements."""
        shape = []
        for _ in range(rank - 1):
            shape.append(self.choice(d for d in range(1, min(count, 300) + 1) if count % d == 0))
            count //= shape[-1]
        return [int(extent) for extent in self.random.permutation([*shape, count])]

    def data(self, dtype, shape, scale=1.0):
        if dtype == "bool":
            return np.asarray(self.random.random(shape) < 0.5)
        if np.dtype(dtype).kind == "f":
            return np.asarray(self.random.uniform(-2 * scale, 2 * scale, shape), dtype)
        limits = np.iinfo(dtype)
        low, high = (limits.min, limits.max) if limits.bits < 32 or self.chance(0.1) else (max(limits.min, -20), 20)
        return np.asarray(self.random.integers(low, high, shape, dtype, endpoint=True))

    def positive(self, dtype, shape):
        return np.asarray(self.random.uniform(0.5, 2, shape), dtype)

    def value(self, arrays, **facts):
        self.names += 1
        return Value(f"v{self.names}", [[array] * (1 + NUDGED_COPIES) for array in arrays], **facts)

    def constant(self, array, quantization=None):
        return self.value([np.asarray(array)] * self.run_count, is_constant=True, quantization=quantization)

    def usual_quantization(self, dtype):
        return None

    def input(self, dtype, shape, draw=None, quantization=None):
        need(elements_in(shape) <= MOST_ELEMENTS)
        shapes = [[extent[run] if is_open(extent) else extent for extent in shape] for run in range(self.run_count)]
        arrays = [(draw or self.data)(dtype, each) for each in shapes]
        return self.value(arrays, quantization=quantization or self.usual_quantization(dtype))

    def operand(self, dtype, shape, draw=None, quantization=None, fed=0.15):
        """A constant, or now and then an input."""
        if any(map(is_open, shape)) or self.chance(fed):
            return self.input(dtype, shape, draw, quantization)
        need(elements_in(shape) <= 4 * MOST_ELEMENTS)
        return self.constant((draw or self.data)(dtype, shape), quantization or self.usual_quantization(dtype))

    def weights(self, dtype, shape, depth):
        return self.operand(dtype, shape, lambda dtype, shape: self.data(dtype, shape, depth**-0.5), fed=0.1)

    def pick(self, dtypes=None, ranks=range(7), where=None):
        """A value for the next node to read: mostly the latest, so that there are chains to fuse."""
        fitting = [x for x in self.pool if x.rank in ranks and (dtypes is None or x.dtype in dtypes)]
        fitting = [x for x in fitting if where is None or where(x)]
        need(fitting and (fitting[-1] is self.pool[-1] or self.chance(0.4)))
        return fitting[-1] if self.chance(0.7) else self.choice(fitting)

    def broadcastable_shape(self, shape):
        """One that broadcasts to `shape`."""
        kept = self.choice([0, 0.3, 0.7, 1])
        shape = [extent if self.chance(kept) else 1 for extent in shape]
        return shape[self.integer(0, len(shape)) :] if self.chance(0.4) else shape

    def partner(self, x, dtype=None, may_grow=True):
        """A second operand for an operator that broadcasts."""
        dtype, shape = dtype or x.dtype, x.shape
        others = [y for y in self.pool if y.dtype == dtype and broadcasts_to(y.shape, shape)]
        others += [y for y in self.pool if may_grow and y.dtype == dtype and broadcasts_to(shape, y.shape)]
        others = [y for y in others if y is not x or self.chance(0.1)]
        if others and self.chance(0.6):
            return self.choice(others)
        if self.chance(0.12) and dtype != "bool":  # The numbers that simplifications look for.
            ones = [extent if self.chance(0.2) and not is_open(extent) else 1 for extent in shape]
            number = self.choice([0, 1, 1, 2] + [-1, 0.5, 6] * dtype.startswith("float"))
            array = np.full(ones[self.integer(0, len(ones)) :], number, dtype)
            return self.constant(array, self.usual_quantization(dtype))
        if may_grow and self.chance(0.15):
            shape = [self.extent(5) if extent == 1 else extent for extent in [1] * (x.rank < 4) + shape]
        return self.operand(dtype, self.broadcastable_shape(shape), fed=0.25)

    def parts_to_join(self, x, axis):
        """`x` among others that differ from it only along an axis."""

        def rest(shape):
            return shape[: axis % x.rank] + shape[axis % x.rank + 1 :]

        kind = (x.dtype, x.rank, x.quantization)
        alike = [y for y in self.pool if (y.dtype, y.rank, y.quantization) == kind and rest(y.shape) == rest(x.shape)]
        parts = [x]
        for _ in range(self.integer(1, 3)):
            shape = x.shape
            shape[axis] = self.extent(17)
            fresh = self.operand(x.dtype, shape, quantization=x.quantization, fed=0.5)
            parts.insert(self.integer(0, len(parts)), self.choice(alike) if alike and self.chance(0.7) else fresh)
        return parts

    def indices(self, dtype, shape, extent, negative=False):
        def draw(dtype, shape):
            return np.asarray(self.random.integers(-extent * negative, extent, shape), dtype)

        return self.operand(dtype, shape, draw, fed=0.5)

    def nudged(self, array, copy, noise, reach=0.0):
        """Copies go in pairs, one each way, so that one of them crosses any threshold that is near."""
        if copy == 0 or array.dtype.kind != "f":
            return array
        size = HALF_NUDGE if array.dtype == np.float16 else NUDGE
        signs = noise[(copy - 1) // 2, : array.size].reshape(array.shape) * (-1) ** copy
        return np.asarray(array + signs * (size * np.abs(array, dtype=float) + NUDGE * reach), array.dtype)

    def noise(self, size):
        return self.random.integers(0, 2, (NUDGED_COPIES // 2, size), np.int8) * 2 - 1

    def add(self, node, rounding):
        """Has the framework fill in the node's results."""
        operands, rounds = node.computed_operands, rounding != Rounding.NONE
        is_shaken = any((rounds and x.dtype.startswith("float")) or x.is_inexact for x in operands)
        copies = range(1 + NUDGED_COPIES if is_shaken else 1)
        noises = [self.noise(x.size) if rounds and is_shaken else None for x in operands]
        series = [
            [
                x.runs[run][copy] if noise is None else self.nudged(x.runs[run][copy], copy, noise)
                for x, noise in zip(operands, noises, strict=True)
            ]
            for run in range(self.run_count)
            for copy in copies
        ]
        answers = self.evaluate(node, series)
        for position, result in enumerate(node.results):
            arrays = [np.asarray(answer[position]) for answer in answers]
            is_half = arrays[0].dtype == np.float16 and rounds
            result.bound = max([HALF_BOUND if is_half else FLOAT_BOUND, *(x.bound for x in operands)])
            result.runs = [
                self.settled(arrays[start : start + len(copies)], rounding, result.bound)
                for start in range(0, len(arrays), len(copies))
            ]
            # A result that is the same everywhere would hide mistakes in all that comes before it.
            need(result.size < 8 or any(np.any(array.ravel() != array.ravel()[:1]) for array in result.arrays))
        self.nodes.append(node)
        self.pool += node.results
        return node.results[0] if len(node.results) == 1 else node.results

    def settled(self, copies, rounding, bound):
        """One run's copies of a result with the node's own rounding in them, if they stay together."""
        exact = copies[0]
        need(exact.size <= MOST_ELEMENTS and exact.ndim <= 6 and all(copy.shape == exact.shape for copy in copies))
        copies = (copies * (1 + NUDGED_COPIES))[: 1 + NUDGED_COPIES]
        if exact.dtype.kind == "f":
            largest = np.abs(exact, dtype=float).max(initial=0)
            need(1e-2 < largest < 1e4 or exact.size == 0)
            if rounding != Rounding.NONE:
                noise = self.noise(exact.size)
                reach = {Rounding.ELEMENT: 0, Rounding.LARGEST: 3 * largest, Rounding.UNIT: 1}[rounding]
                copies = [self.nudged(array, copy, noise, reach) for copy, array in enumerate(copies)]
        if all(np.array_equal(copy, exact) for copy in copies[1:]):
            return [exact] * len(copies)
        need(exact.dtype.kind == "f")
        need(all(np.abs(np.subtract(copy, exact, dtype=float)).max() <= bound / 3 * largest for copy in copies))
        return copies

    def take(self, step):
        nodes, pool, states = len(self.nodes), len(self.pool), dict(self.states)
        try:
            with np.errstate(all="ignore"):
                step(self)
            self.steps_taken[step.__name__] += 1
        except UnfitError:
            del self.nodes[nodes:], self.pool[pool:]
            self.states = states

    def first_value(self, rank):
        """An input, or now and then a constant, from which some nodes will then fold."""
        shape = self.random_shape(rank)
        while elements_in(shape) > MOST_ELEMENTS:
            shape = self.random_shape(rank)
        return self.operand(self.weighted(self.dtypes), shape, fed=0.96)

    def grow_graph(self):
        """Adds a graph that shares nothing with those before it."""
        first, size = len(self.nodes), self.integer(4, 12)
        # Each graph favours a few steps, so that over many graphs any two of them meet often.
        steps = {step: weight * (0.02 + self.random.gamma(0.4)) for step, weight in self.steps.items()}
        while len(self.nodes) < first + size:
            if len(self.nodes) == first or self.chance(0.3 if self.pool[-1].size < 4 else 0.01):
                rank = self.weighted({1: 1, 2: 3, 3: 4, 4: 12, 5: 2, 6: 0.5})
                self.pool = self.pool if len(self.nodes) > first else []
                self.pool.append(self.first_value(rank))
            started = len(self.nodes)
            for _ in range(20):
                if len(self.nodes) == started:
                    self.take(self.weighted(steps))
        read = {x for node in self.nodes[first:] for x in node.computed_operands}
        outputs = []
        for node in self.nodes[first:]:
            unread = [x for x in node.results if x not in read]
            kept = [x for x in unread if x is unread[0] or self.chance(0.7)]
            outputs += [x for x in node.results if x in kept or self.chance(0.08)]
        self.graphs.append(outputs)

    def model(self, outputs=None):
        """The part that some values depend on; by default, everything."""
        outputs = list(outputs or itertools.chain(*self.graphs))
        nodes, wanted, states = [], set(outputs), {}
        for node in reversed(self.nodes):
            if wanted.intersection(node.results):
                nodes.insert(0, node)
                states |= {x: self.states[x] for x in node.computed_operands if x in self.states}
                wanted.update(node.computed_operands, states.values())
        made = {x for node in nodes for x in node.results}
        inputs = list(dict.fromkeys(x for node in nodes for x in node.computed_operands if x not in made))
        outputs += [x for x in states.values() if x not in outputs]
        return Model(
            content=self.serialize(nodes, inputs, outputs),
            suffix=self.suffix,
            nodes=nodes,
            inputs=[x for x in inputs if x not in states],
            outputs=[x for x in outputs if x not in states.values()],
            options={"states": {x.name: y.name for x, y in states.items()}} | self.compile_options(inputs, outputs),
        )


@dataclass
class Model:
    """A file, the options that it needs, and the values that the library takes and gives."""

    content: bytes
    suffix: str
    nodes: list
    inputs: list
    outputs: list
    options: dict


def delay(g):
    """A step for any format: a value of the run before, which the library keeps as state."""
    made = {x for node in g.nodes for x in node.results}
    x = g.pick(where=lambda x: x in made and x.is_static and x not in g.states.values())
    need(g.run_count > 1)
    zeros = np.full_like(x.arrays[0], x.quantization[1] if x.quantization else 0)
    state = g.value([zeros], quantization=x.quantization, bound=x.bound)
    state.runs += x.runs[:-1]
    g.states[state] = x
    g.pool.append(state)

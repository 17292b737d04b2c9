"""Steps that add ONNX's operators that only move elements."""

import numpy as np

from differential.draft import Rounding, Steps, delay, is_full, is_open, need

step = Steps()
step(3)(delay)

TENSORS = range(1, 7)
FAR = np.iinfo(np.int64).max


@step(6)
def transpose(g):
    x = g.pick(ranks=range(2, 7))
    usual = [[0, *range(2, x.rank), 1], [0, x.rank - 1, *range(1, x.rank - 1)]]
    g.op("Transpose", x, perm=g.choice(usual) if g.chance(0.4) else g.random.permutation(x.rank).tolist())


@step(5)
def reshape(g):
    """Keeps some leading axes, and deals out the others anew."""
    x = g.pick(where=is_full)
    kept = g.integer(0, max(x.rank - 1, 0))
    rest = x.shape[kept:]
    shape = g.factors(int(np.prod([extent for extent in rest if not is_open(extent)])), g.integer(1, 3))
    if any(map(is_open, rest)) or g.chance(0.3):
        shape[g.integer(0, len(shape) - 1)] = -1
    g.op("Reshape", x, [0 if is_open(extent) or g.chance(0.3) else extent for extent in x.shape[:kept]] + shape)


@step(1)
def reshape_by_arithmetic(g):
    """As exporters write `x.view(...)`: the extents in another order, by way of `Shape`."""
    x = g.pick(ranks=range(2, 6), where=is_full)
    extents = g.op("Gather", g.op("Shape", x), g.random.permutation(x.rank)[1:].tolist())
    g.op("Reshape", x, g.op("Concat", *[extents, [-1]][:: g.choice([1, -1])], axis=0))


@step(2.5)
def change_of_rank(g):
    x, name = g.pick(), g.choice(["Flatten", "Squeeze", "Unsqueeze"])
    if name == "Flatten":
        g.op(name, x, axis=g.integer(-x.rank, x.rank))
    elif name == "Squeeze":
        g.op(name, x, [g.choice(axis for axis in range(-x.rank, x.rank) if x.shape[axis] == 1)])
    else:
        g.op(name, x, [g.integer(-x.rank - 1, x.rank)])


@step(5)
def slice_(g):
    x = g.pick(ranks=TENSORS, where=is_full)
    axes, starts, ends, strides = g.axes(x), [], [], []
    for axis in axes:
        extent, stride = x.least_shape[axis], g.choice([1, 1, 1, 2, 3, -1, -1, -2])
        first, last = sorted(g.integer(0, extent - 1) for _ in range(2))[:: np.sign(stride)]
        end = last + np.sign(stride)
        starts.append(first - extent * g.chance(0.3))
        ends.append(
            int(np.sign(stride)) * FAR if not 0 <= end < extent or g.chance(0.3) else end - extent * g.chance(0.3)
        )
        strides.append(stride)
    result = g.op("Slice", x, starts, ends, axes, strides)
    need(is_full(result) or g.chance(0.3))


@step(4)
def concatenation(g):
    x = g.pick(ranks=TENSORS)
    axis = g.axis(x)
    g.op("Concat", *g.parts_to_join(x, axis), axis=axis)


@step(2)
def split(g):
    x = g.pick(ranks=TENSORS)
    axis, count = g.axis(x), g.integer(2, 3)
    if g.opset >= 18 and g.chance(0.4):
        g.op("Split", x, axis=axis, num_outputs=count, outputs=count)
    else:
        cuts = sorted(g.integer(1, x.fixed(axis) - 1) for _ in range(count - 1))
        g.op("Split", x, np.diff([0, *cuts, x.fixed(axis)]).tolist(), axis=axis, outputs=count)


@step(3)
def pad(g):
    x = g.pick(ranks=TENSORS, where=is_full)
    mode = g.choice(["constant", "constant", "constant", "reflect", "edge", *["wrap"] * (g.opset >= 19)])
    pads = np.zeros((2, x.rank), int)
    for axis in g.axes(x):
        extent = x.least_shape[axis]
        low, high = (-min((extent - 1) // 2, 2), 4) if mode == "constant" else (0, min(extent - 1, 3))
        pads[:, axis] = g.integer(low, high), g.integer(low, high)
    filler = g.operand(x.dtype, []) if mode == "constant" and g.chance(0.5) else None
    g.op("Pad", x, pads.ravel().tolist(), filler, mode=mode)


@step(3)
def gather(g):
    x = g.pick(ranks=TENSORS, where=is_full)
    axis, shape = g.axis(x), [g.extent(9) for _ in range(g.choice([0, 1, 1, 2]))]
    g.op("Gather", x, g.indices(g.choice(["int32", "int64"]), shape, x.least_shape[axis], negative=True), axis=axis)


@step(1)
def gather_elements(g):
    x = g.pick(ranks=TENSORS, where=is_full)
    axis, shape = g.axis(x), [extent if g.chance(0.8) else 1 for extent in x.shape]
    shape[axis] = g.extent(9)
    g.op("GatherElements", x, g.indices("int64", shape, x.least_shape[axis], negative=True), axis=axis)


@step(0.7)
def gather_nd(g):
    x = g.pick(ranks=TENSORS, where=is_full)
    batch = g.integer(0, min(x.rank - 1, 1))
    depth = g.integer(1, x.rank - batch)
    limits = np.array(x.least_shape[batch : batch + depth])
    g.op("GatherND", x, g.indices("int64", [*x.shape[:batch], g.extent(9), depth], limits), batch_dims=batch)


@step(1)
def scatter(g):
    x = g.pick(ranks=TENSORS, where=is_full)
    rows = g.random.permutation(x.least_shape[0])[: g.integer(1, 4)]
    g.op("ScatterND", x, rows.reshape(-1, 1), g.operand(x.dtype, [len(rows), *x.shape[1:]], fed=0.6))


@step(0.6)
def scatter_elements(g):
    x = g.pick(["float32", "int32", "int64"], TENSORS, is_full)
    axis, shape = g.axis(x), x.shape
    shape[axis] = g.extent(5)
    indices, updates = g.indices("int64", shape, x.least_shape[axis]), g.operand(x.dtype, shape, fed=0.6)
    reduction = g.choice(["add", "max", "min"])
    g.op("ScatterElements", x, indices, updates, axis=axis, reduction=reduction, rounding=Rounding.LARGEST)


@step(2)
def repetition(g):
    x = g.pick()
    if g.chance(0.5):
        g.op("Tile", x, [g.choice([1, 1, 2, 3]) for _ in range(x.rank)])
    else:
        g.op("Expand", x, [g.extent(9) if extent == 1 else 1 for extent in [1] * g.integer(0, 1) + x.shape])


@step(2)
def blocks(g):
    x, size = g.pick(ranks=[4]), g.choice([2, 2, 3])
    if x.fixed(1) % size**2 == 0:
        g.op("DepthToSpace", x, blocksize=size, mode=g.choice(["DCR", "CRD"]))
    else:
        g.op("SpaceToDepth", x, blocksize=size)


@step(0.5)
def triangle(g):
    g.op("Trilu", g.pick(ranks=range(2, 7)), np.int64(g.integer(-2, 2)), upper=g.integer(0, 1))


@step(0.4)
def compress(g):
    """Its result has an extent that depends on data."""
    x = g.pick(ranks=TENSORS)
    need(g.has_open_shapes)
    axis = g.axis(x)
    g.op("Compress", x, g.input("bool", [x.shape[axis]]), axis=axis)

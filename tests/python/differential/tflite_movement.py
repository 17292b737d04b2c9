"""Steps that add TFLite's operators that only move elements."""

import numpy as np

from differential.draft import Steps, delay, is_full, is_open
from tflite_builder import options

step = Steps()
step(3)(delay)

# Several of LiteRT's kernels stop the process beyond five axes.
TENSORS = range(1, 6)


@step(4)
def transpose(g):
    x = g.pick(ranks=range(2, 6), where=is_full)
    g.op("TRANSPOSE", [x, g.random.permutation(x.rank).tolist()])


@step(5)
def reshape(g):
    x = g.pick(where=is_full)
    kept = x.shape[: g.integer(0, max(x.rank - 1, 0))] if x.is_static else []
    count = int(np.prod([extent for extent in x.shape[len(kept) :] if not is_open(extent)]))
    shape = kept + g.factors(count, g.choice([4 - len(kept), g.integer(1, 3)]) or 1)
    if not x.is_static or g.chance(0.3):
        shape[g.integer(0, len(shape) - 1)] = -1
    g.op("RESHAPE", [x, shape])


@step(1.5)
def change_of_rank(g):
    x = g.pick(ranks=range(5))
    if 1 in x.shape and g.chance(0.6):
        g.op("SQUEEZE", [x], options("Squeeze", squeezeDims=[x.shape.index(1)]))
    else:
        g.op("EXPAND_DIMS", [x, np.int32(g.integer(-x.rank - 1, x.rank))])


@step(2)
def slice_(g):
    x = g.pick(ranks=TENSORS, where=is_full)
    begins = [g.integer(0, extent - 1) * g.chance(0.4) for extent in x.least_shape]
    rests = [extent - begin for extent, begin in zip(x.least_shape, begins, strict=True)]
    g.op("SLICE", [x, begins, [g.choice([-1, g.integer(1, rest)]) for rest in rests]])


@step(3)
def strided_slice(g):
    x = g.pick(ranks=TENSORS, where=is_full)
    begins, ends, strides, masks = [], [], [], {"beginMask": 0, "endMask": 0, "shrinkAxisMask": 0}
    for axis, extent in enumerate(x.least_shape):
        stride, is_whole = g.choice([1, 1, 1, 1, 2, 3, -1, -2]), g.chance(0.5)
        first, last = sorted(g.integer(0, extent - 1) for _ in range(2))[:: np.sign(stride)]
        begins.append(first - extent * g.chance(0.3))
        ends.append(last + np.sign(stride))
        strides.append(stride)
        if stride == 1 and g.chance(0.1):
            masks["shrinkAxisMask"] |= 1 << axis
        else:
            masks["beginMask"] |= is_whole << axis
            masks["endMask"] |= (is_whole or ends[-1] < 0 or g.chance(0.2)) << axis
    g.op("STRIDED_SLICE", [x, begins, ends, strides], options("StridedSlice", **masks))


@step(4)
def concatenation(g):
    x = g.pick(ranks=TENSORS, where=is_full)
    axis = g.axis(x)
    # Only uint8 parts may have scales of their own.
    quantization = g.usual_quantization(x.dtype) if x.dtype == "uint8" and g.chance(0.3) else None
    g.op("CONCATENATION", g.parts_to_join(x, axis), options("Concatenation", axis=axis), quantization=quantization)


@step(2)
def split(g):
    x = g.pick(ranks=TENSORS, where=is_full)
    axis, count = g.axis(x), g.integer(2, 3)
    if (extent := x.fixed(axis)) == count:
        g.op("UNPACK", [x], options("Unpack", num=count, axis=axis), outputs=count)
    elif extent % count == 0:
        g.op("SPLIT", [np.int32(axis), x], options("Split", numSplits=count), outputs=count)
    else:
        sizes = np.diff([0, *sorted(g.integer(1, extent - 1) for _ in range(count - 1)), extent]).tolist()
        g.op("SPLIT_V", [x, sizes, np.int32(axis)], options("SplitV", numSplits=count), outputs=count)


@step(1)
def pack(g):
    x = g.pick(ranks=range(5), where=is_full)
    alike = [y for y in g.pool if (y.dtype, y.shape, y.quantization) == (x.dtype, x.shape, x.quantization)]
    parts = [x, g.choice(alike), g.operand(x.dtype, x.shape, quantization=x.quantization)][: g.integer(2, 3)]
    g.op("PACK", parts, options("Pack", valuesCount=len(parts), axis=g.integer(-x.rank - 1, x.rank)))


@step(3)
def pad(g):
    x, name = g.pick(ranks=TENSORS, where=is_full), g.choice(["PAD", "PADV2", "MIRROR_PAD"])
    margins = [[0, 0] for _ in range(x.rank)]
    for axis in g.axes(x):
        margins[axis] = [g.integer(0, min(x.least_shape[axis] - 1, 3) if name == "MIRROR_PAD" else 3) for _ in range(2)]
    filler = [g.operand(x.dtype, [1], quantization=x.quantization)] * (name == "PADV2")
    g.op(name, [x, margins, *filler], options("MirrorPad", mode=g.integer(0, 1)) if name == "MIRROR_PAD" else None)


@step(2)
def gather(g):
    x = g.pick(ranks=TENSORS, where=is_full)
    axis = g.integer(0, x.rank - 1)
    batch = g.integer(0, axis) * g.chance(0.3)
    shape = x.shape[:batch] + [g.extent(9) for _ in range(g.choice([0, 1, 1, 2]))]
    indices = g.indices(g.choice(["int32", "int64"]), shape, x.least_shape[axis])
    g.op("GATHER", [x, indices], options("Gather", axis=axis, batchDims=batch))


@step(2)
def repetition(g):
    x = g.pick(ranks=TENSORS, where=is_full)
    if x.is_static and 1 in x.shape and g.chance(0.5):
        g.op("BROADCAST_TO", [x, [g.extent(9) if extent == 1 else extent for extent in x.shape]])
    else:
        g.op("TILE", [x, [g.choice([1, 1, 2, 3]) for _ in range(x.rank)]])


@step(1)
def reverse(g):
    x = g.pick(ranks=TENSORS, where=is_full)
    g.op("REVERSE_V2", [x, [g.integer(0, x.rank - 1)]])


@step(2)
def blocks(g):
    x, size = g.pick(ranks=[4], where=is_full), g.choice([2, 2, 3])
    if x.fixed(3) % size**2 == 0:
        g.op("DEPTH_TO_SPACE", [x], options("DepthToSpace", blockSize=size))
    elif x.fixed(1) % size == x.fixed(2) % size == 0:
        g.op("SPACE_TO_DEPTH", [x], options("SpaceToDepth", blockSize=size))
    elif x.fixed(0) % size == 0:
        g.op("BATCH_TO_SPACE_ND", [x, [size, 1], [[g.integer(0, 1), 0], [0, 0]]])
    else:
        g.op("SPACE_TO_BATCH_ND", [x, [size, size], [[1, -(extent + 1) % size] for extent in x.shape[1:3]]])

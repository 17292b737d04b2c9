"""Steps that add ONNX's branches and loops."""

import numpy as np

from differential.draft import Rounding, Steps
from onnx_builder import GraphBuilder, declare

step = Steps()

# A node lists the values that its subgraphs capture after these.
OWN_OPERANDS = {"If": 1, "Loop": 3}


def subgraph(g):
    return GraphBuilder(g.opset, g.value([]).name + "_")


def same_shaped(g, body, x, name, other):
    """A few nodes from the tensor `name`, which is shaped as `x`, to another such."""
    for _ in range(g.integer(1, 3)):
        op = g.choice(["Add", "Sub", "Max", "Mul", "Tanh", "Softmax", "Slice", "Transpose", "Identity"])
        axis = g.integer(0, x.rank - 1)
        if op in ("Add", "Sub", "Max", "Mul"):
            name = body.node(op, name, body.node("Sin", other.name) if g.chance(0.3) else other.name)
        elif op == "Slice":
            name = body.node(op, name, *np.int64([[-1], [-(2**62)], [axis], [-1]]))
        elif op == "Transpose":
            order = g.random.permutation(x.rank)
            name = body.node("Neg", body.node(op, name, perm=order.tolist()))
            name = body.node(op, name, perm=np.argsort(order).tolist())
        else:
            name = body.node(op, name, **({"axis": axis} if op == "Softmax" else {}))
    return name


@step(1)
def branch(g):
    x = g.pick(["float32"], range(1, 6))
    other, bodies = g.partner(x, may_grow=False), {"then_branch": subgraph(g), "else_branch": subgraph(g)}
    graphs = {key: body.graph(same_shaped(g, body, x, x.name, other)) for key, body in bodies.items()}
    g.op("If", g.operand("bool", [], fed=0.9), x, other, rounding=Rounding.LARGEST, **graphs)


@step(1)
def loop(g):
    x = g.pick(["float32"], range(1, 5))
    other, body = g.partner(x, may_grow=False), subgraph(g)
    turn, goes_on, carried = (body.fresh_name("x") for _ in range(3))
    body.inputs = [declare(turn, "int64", []), declare(goes_on, "bool", []), declare(carried, x.dtype)]
    results = [body.node("Identity", goes_on), same_shaped(g, body, x, carried, other)]
    if g.chance(0.5):
        results.append(same_shaped(g, body, x, carried, other))
    count = g.operand("int64", [], lambda dtype, _: np.array(g.integer(1, 3), dtype), fed=0.5)
    operands = [count, np.array(True), x, other]
    g.op("Loop", *operands, body=body.graph(*results), outputs=len(results) - 1, rounding=Rounding.LARGEST)

// The report as a graph, and the words for its numbers. Names from the model only ever become text nodes.

/** Makes an element. Children that are strings become text, and empty ones are left out. */
function element(tag, className, ...children) {
  const result = document.createElement(tag);
  if (className) result.className = className;
  result.append(...children.filter(Boolean));
  return result;
}

function withUnit(value, units) {
  let unit = 0;
  for (; value >= 999.5 && unit + 1 < units.length; unit++) value /= 1000;
  return `${unit ? value.toPrecision(3) : value} ${units[unit]}`;
}

const formatBytes = (bytes) => withUnit(bytes, ["B", "KB", "MB", "GB"]);
const formatFlops = (flops) => withUnit(flops, ["FLOP", "KFLOP", "MFLOP", "GFLOP", "TFLOP"]);
const formatType = (tensor) => `${tensor.dtype}[${tensor.shape.join(", ")}]`;
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const sum = (items, measure) => items.reduce((total, item) => total + measure(item), 0);

/** Their labels, from the worst down. */
const STATUSES = {
  blocked: "does not compile",
  foreign: "not TOSA",
  inexact: "inexact",
  unknown: "not examined",
  fine: "",
  port: ""
};

function statusOf(operator) {
  if (!operator.compiles) return "blocked";
  if (!operator.tosa.compatible) return "foreign";
  if (operator.tosa.inexact) return "inexact";
  return operator.tosa.examined === false ? "unknown" : "fine";
}

const isBlocker = (node) => node.status === "blocked" || node.status === "foreign";

/** Nodes are the inputs, the operators and the outputs, in that order. */
function buildGraph(report) {
  const port = (title) => (tensor) => ({title, name: tensor.name, status: "port", port: tensor, result: tensor});
  const inputs = report.inputs.map(port("input"));
  const outputs = report.outputs.map(port("output"));
  const operators = report.operators.map((operator) => ({
                                           title: operator.op,
                                           name: operator.name,
                                           status: statusOf(operator),
                                           operator,
                                           result: operator.outputs[0],
                                         }));
  const nodes = [...inputs, ...operators, ...outputs];
  const originOf = (tensor) => operators[tensor.operator] ?? inputs[tensor.input];
  for (const node of nodes) Object.assign(node, {before: [], after: [], text: searchText(node)});

  const edges = [];
  const connect = (to, tensors) => {
    for (const from of new Set(tensors.map(originOf))) {
      if (!from || from === to) continue;
      edges.push({from, to});
      from.after.push(to);
      to.before.push(from);
    }
  };
  for (const node of operators) connect(node, node.operator.inputs);
  for (const node of outputs) connect(node, [node.port]);
  return {nodes, edges, inputs, operators, originOf};
}

function searchText({title, name, status, operator, port}) {
  const words = [title, name, STATUSES[status]];
  if (port) words.push(port.alias, formatType(port));
  if (operator) {
    words.push(operator.reason, operator.tosa.reason, ...operator.tosa.operators);
    for (const tensor of operator.outputs) words.push(tensor.name, formatType(tensor));
  }
  return words.join("\n").toLowerCase();
}

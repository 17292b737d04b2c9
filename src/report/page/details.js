// The panel on the right: about the model, or about the selected node.

const section = (title, ...content) => element("section", "", element("h3", "", title), ...content);
const chips = (names) => element("p", "chips", ...names.map((name) => element("code", "", name)));
const sentence = (text) => text && `${text[0].toUpperCase()}${text.slice(1)}.`;
const callout = (status, reason, remedy) => element(
  "div", `callout ${status}`, element("p", "", sentence(reason)), remedy && element("p", "remedy", sentence(remedy)));
const facts = (pairs) => element(
  "dl", "", ...pairs.filter(Boolean).flatMap(([term, value]) => [element("dt", "", term), element("dd", "", value)]));
const describeInexact = ({steps, reason}) => `differs by up to ${counted(steps, "step")}: ${reason}`;

class Details {
  constructor(report, graph, onSelect) {
    Object.assign(this, {report, graph, onSelect});
    this.totalFlops = sum(report.operators, (operator) => operator.flops);
  }

  show(node) {
    const panel = document.getElementById("details");
    panel.replaceChildren(...(node ? this.aboutNode(node) : this.aboutModel()).filter(Boolean));
    panel.scrollTop = 0;
  }

  link(node, text) {
    return Object.assign(element("button", "link", text), {onclick: () => this.onSelect(node)});
  }

  tensors(title, tensors) {
    const rows = tensors.map((tensor) => {
      const origin = this.graph.originOf(tensor);
      const name = tensor.name || origin?.name;
      return element(
        "div", "tensor", element("code", "", formatType(tensor)),
        origin ? this.link(origin, name || origin.title) : name);
    });
    return rows.length > 0 && section(title, ...rows);
  }

  /** Findings that share an operator and a reason make one entry, which leads to the first of them. */
  findings(title, status, findings, reasonOf) {
    const groups = new Map();
    for (const finding of findings) {
      const key = `${finding.op}\n${finding.reason}`;
      if (!groups.has(key)) groups.set(key, {...finding, count: 0});
      groups.get(key).count++;
    }
    const entries = [...groups.values()].map((group) => {
      const entry = callout(status, reasonOf(group), group.remedy);
      const node = this.graph.operators[group.operator];
      if (node) entry.prepend(this.link(node, group.count > 1 ? `${group.op} × ${group.count}` : group.op));
      return entry;
    });
    return entries.length > 0 && section(title, ...entries);
  }

  aboutModel() {
    const {tosa, operators, compiles, reason, inputs, outputs} = this.report;
    const device = ({profiles, extensions, level}) => chips([...profiles, ...extensions, `level ${level}`]);
    const blockers =
      operators.map((operator, i) => ({...operator, operator: i})).filter((operator) => !operator.compiles);
    const lacksSomething = tosa.problems.some(({kind}) => ["profile", "extension", "level"].includes(kind));
    return [
      element("h2", "", "The model"),
      this.findings("Does not compile", "blocked", blockers, (finding) => finding.reason),
      !compiles && blockers.length === 0 && section("Does not compile", element("div", "callout blocked", reason)),
      this.findings("Not TOSA", "foreign", tosa.problems, (finding) => finding.reason),
      section(tosa.compatible || lacksSomething ? "Needs" : "The rest needs", device(tosa)),
      lacksSomething && section("The device has", device(tosa.device)),
      this.findings("Inexact in TOSA", "inexact", tosa.inexact, describeInexact),
      tosa.notes.length > 0 && section("Notes", ...tosa.notes.map((note) => callout("unknown", note))),
      this.tensors("Inputs", inputs.map((tensor, input) => ({...tensor, input}))),
      this.tensors("Outputs", outputs),
      element(
        "p", "hint",
        "Click a node for its shapes and cost; its bar shows its work. Drag or scroll to move, and " +
          "hold Ctrl to zoom. Press / to search, and Enter for the next match."),
    ];
  }

  aboutNode(node) {
    const readers =
      node.after.map((next) => element("div", "tensor", element("code", "", next.title), this.link(next, next.name)));
    return [
      this.link(null, "← The model"),
      element("h2", "", node.title),
      element("p", "name", node.name),
      ...(node.port ? this.aboutPort(node.port) : this.aboutOperator(node.operator)),
      readers.length > 0 && section("Read by", ...readers),
    ];
  }

  aboutPort(port) {
    return [
      facts([
        ["Type", formatType(port)],
        port.alias && ["Also called", port.alias],
        port.scale && ["Scale", port.scale.toPrecision(6)],
        port.scale && ["Zero point", String(port.zero_point)],
      ]),
      this.graph.originOf(port) && this.tensors("Comes from", [port]),
    ];
  }

  aboutOperator(operator) {
    const {tosa, flops, weights} = operator;
    const share = this.totalFlops ? `, ${((100 * flops) / this.totalFlops).toFixed(1)}% of all` : "";
    const isUnknown = tosa.examined === false;
    return [
      !operator.compiles && section("Does not compile", callout("blocked", operator.reason)),
      !tosa.compatible && section("Not TOSA", callout("foreign", tosa.reason, tosa.remedy)),
      isUnknown &&
        section("Not examined", callout("unknown", "it reads the result of an operator that did not import")),
      tosa.operators.length > 0 && section("In TOSA", chips(tosa.operators)),
      tosa.operators.length === 0 && tosa.compatible && !isUnknown &&
        section("In TOSA", "It needs no operator of its own."),
      tosa.inexact && callout("inexact", describeInexact(tosa.inexact)),
      section("Cost", facts([
                ["Work", formatFlops(flops) + share],
                ["Constants", formatBytes(operator.constant_bytes)],
                weights && ["The largest", formatType(weights)],
              ])),
      this.tensors("Inputs", operator.inputs),
      this.tensors("Outputs", operator.outputs),
    ];
  }
}

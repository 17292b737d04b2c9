// Ties the header, the list, the drawing and the details together.

/** The list grows by this many rows as it is scrolled. */
const ROWS_AT_ONCE = 300;

class Page {
  constructor(report) {
    this.graph = buildGraph(report);
    this.drawing = new Drawing(this.graph, (node) => this.select(node));
    this.details = new Details(report, this.graph, (node) => this.jumpTo(node));
    this.search = document.getElementById("search");
    this.list = document.getElementById("list");
    this.showHeader(report);
    this.showFilters();
    this.listen();
    this.filter();
    this.details.show(null);
    this.drawing.start(this.graph.nodes.find(isBlocker) ?? this.graph.nodes[0]);
  }

  showHeader({model, compiles, tosa, operators}) {
    document.title = `${model.split("/").findLast(Boolean)} · Tensorkiln`;
    document.getElementById("model").textContent = model;
    document.getElementById("totals").textContent = [
      counted(operators.length, "operator"),
      formatFlops(this.details.totalFlops),
      `${formatBytes(sum(operators, (operator) => operator.constant_bytes))} of constants`,
    ].join(" · ");
    document.getElementById("verdicts")
      .append(
        element("span", `verdict ${compiles ? "good" : "blocked"}`, compiles ? "✓ Compiles" : "✕ Does not compile"),
        element(
          "span", `verdict ${tosa.compatible ? "good" : "foreign"}`,
          `${tosa.compatible ? "✓" : "✕ Not"} TOSA ${tosa.version}`));
  }

  showFilters() {
    const filters = {All: () => true, Blockers: isBlocker, Inexact: (node) => node.operator?.tosa.inexact};
    const buttons = Object.entries(filters).map(([name, keep]) => {
      const count = this.graph.operators.filter(keep).length;
      const button = element("button", "", `${name} ${count}`);
      button.disabled = count === 0;
      button.setAttribute("aria-pressed", keep === filters.All);
      button.onclick = () => {
        for (const other of buttons) other.setAttribute("aria-pressed", other === button);
        this.keep = keep;
        this.filter();
      };
      return button;
    });
    this.keep = filters.All;
    document.getElementById("filters").append(...buttons);
  }

  listen() {
    this.search.addEventListener("input", () => this.filter());
    this.search.addEventListener("keydown", (event) => {
      if (event.key === "Enter") this.step(event.shiftKey ? -1 : 1);
    });
    this.list.addEventListener("scroll", () => {
      if (this.list.scrollTop + 2 * this.list.clientHeight > this.list.scrollHeight)
        this.listUpTo(this.rows.size + ROWS_AT_ONCE);
    });
    document.addEventListener("keydown", (event) => {
      if (event.key === "Escape") this.select(null);
      if (event.key !== "/" || event.target === this.search) return;
      event.preventDefault();
      this.search.focus();
    });
  }

  filter() {
    const words = this.search.value.toLowerCase().split(/\s+/);
    for (const node of this.graph.nodes)
      node.isMatch = Boolean(this.keep(node)) && words.every((word) => node.text.includes(word));
    this.matches = this.graph.nodes.filter((node) => node.isMatch);
    const total = this.graph.nodes.length;
    document.getElementById("count").textContent =
      this.matches.length < total ? `${counted(this.matches.length, "node")} found` : "";
    this.rows = new Map();
    this.list.replaceChildren();
    this.listUpTo(ROWS_AT_ONCE);
    this.drawing.draw();
  }

  listUpTo(count) {
    for (const node of this.matches.slice(this.rows.size, count)) {
      const label = STATUSES[node.status];
      const row = element(
        "button", `row ${node.status}`, element("span", "title", node.title), label && element("span", "status", label),
        element("span", "name", node.name));
      Object.assign(row, {title: node.name, onclick: () => this.jumpTo(node)});
      row.classList.toggle("selected", node === this.drawing.selected);
      this.rows.set(node, this.list.appendChild(row));
    }
  }

  step(direction) {
    const now = this.matches.indexOf(this.drawing.selected);
    if (this.matches.length)
      this.jumpTo(this.matches.at((now < 0 ? Math.min(direction, 0) : now + direction) % this.matches.length));
  }

  jumpTo(node) {
    this.select(node);
    if (node) this.drawing.reveal(node);
  }

  select(node) {
    this.rows.get(this.drawing.selected)?.classList.remove("selected");
    this.drawing.selected = node;
    this.listUpTo(this.matches.indexOf(node) + 1);
    this.rows.get(node)?.classList.add("selected");
    this.rows.get(node)?.scrollIntoView({block: "nearest"});
    this.details.show(node);
    this.drawing.draw();
  }
}

const page = new Page(JSON.parse(document.getElementById("report").textContent));

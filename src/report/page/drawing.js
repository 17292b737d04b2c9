// The view of the graph. Only what is on screen is in the document, and from afar nodes merge into a few paths.

const SMALLEST_LABELLED_SCALE = 0.35;

function shape(tag, attributes, ...children) {
  const result = document.createElementNS(document.getElementById("graph").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) result.setAttribute(name, value);
  result.append(...children);
  return result;
}

/** Names differ at either end, so the middle goes. */
function clipped(text, length) {
  const half = Math.floor((length - 1) / 2);
  return text.length > length ? `${text.slice(0, half)}…${text.slice(-half)}` : text;
}

function edgePath({from, to, cells, isFar}) {
  const half = NODE_HEIGHT / 2;
  if (isFar) {
    const side = NODE_WIDTH / 2;
    const out = Math.max(from.x, to.x) + side + 4 * GAP;
    return `M${from.x + side},${from.y}Q${out},${from.y} ${out},${from.y + Math.sign(to.y - from.y) * half}` +
      `V${to.y - Math.sign(to.y - from.y) * half}Q${out},${to.y} ${to.x + side},${to.y}`;
  }
  let [x, y] = [from.x, from.y + half];
  let path = `M${x},${y}`;
  for (const next of [...cells, to]) {
    const middle = (y + next.y - half) / 2;
    path += `C${x},${middle} ${next.x},${middle} ${next.x},${next.y - half}`;
    [x, y] = [next.x, next.y + half];
    path += next === to ? "m-3,-5l3,5l3,-5" : `V${y}`;
  }
  return path;
}

class Drawing {
  constructor(graph, onSelect) {
    this.graph = graph;
    this.bounds = layOut(graph);
    this.svg = document.getElementById("graph");
    this.map = document.getElementById("map");
    this.mostFlops = graph.operators.reduce((most, node) => Math.max(most, node.operator.flops), 1);
    // The point of the graph that is in the middle of the view.
    [this.x, this.y, this.scale] = [0, 0, 1];
    this.selected = null;
    this.listen(onSelect);
  }

  get view() {
    const [width, height] = [this.svg.clientWidth / this.scale, this.svg.clientHeight / this.scale];
    return {left: this.x - width / 2, top: this.y - height / 2, width, height};
  }

  get fittingScale() {
    return Math.min(this.svg.clientWidth / this.bounds.width, this.svg.clientHeight / this.bounds.height, 1);
  }

  fit() {
    this.scale = this.fittingScale;
    this.moveTo(this.bounds.left + this.bounds.width / 2, this.bounds.top + this.bounds.height / 2);
  }

  /** All of a small graph; of a large one, the part around `node`. */
  start(node) {
    if (this.fittingScale > 0.7 || !node) return this.fit();
    this.scale = 0.9;
    this.moveTo(node.x, node.y);
  }

  reveal(node) {
    this.scale = Math.max(this.scale, 0.8);
    this.moveTo(node.x, node.y);
  }

  moveTo(x, y) {
    const {bounds, view} = this;
    const within = (value, start, extent, visible) => {
      const margin = Math.min(extent, visible) / 2;
      return Math.min(Math.max(value, start + margin), start + extent - margin);
    };
    this.x = within(x, bounds.left, bounds.width, view.width);
    this.y = within(y, bounds.top, bounds.height, view.height);
    this.draw();
  }

  zoom(factor, {x, y} = this) {
    const scale = Math.min(Math.max(this.scale * factor, this.fittingScale / 2), 3);
    const kept = this.scale / scale;
    this.scale = scale;
    this.moveTo(x + (this.x - x) * kept, y + (this.y - y) * kept);
  }

  pointAt(event) {
    const box = this.svg.getBoundingClientRect();
    const {left, top} = this.view;
    return {x: left + (event.clientX - box.left) / this.scale, y: top + (event.clientY - box.top) / this.scale};
  }

  nodeAt({x, y}) {
    return this.graph.nodes.find(
      (node) => Math.abs(node.x - x) < NODE_WIDTH / 2 && Math.abs(node.y - y) < NODE_HEIGHT / 2);
  }

  listen(onSelect) {
    let press = null;
    this.svg.addEventListener("pointerdown", (event) => {
      press = {event, x: this.x, y: this.y, moved: false};
      if (event.isTrusted) this.svg.setPointerCapture(event.pointerId);
    });
    this.svg.addEventListener("pointermove", (event) => {
      if (!press) return;
      const [dx, dy] = [event.clientX - press.event.clientX, event.clientY - press.event.clientY];
      press.moved ||= Math.hypot(dx, dy) > 4;
      if (press.moved) this.moveTo(press.x - dx / this.scale, press.y - dy / this.scale);
    });
    this.svg.addEventListener("pointerup", (event) => {
      if (press && !press.moved) onSelect(this.nodeAt(this.pointAt(event)));
      press = null;
    });
    this.svg.addEventListener("pointercancel", () => (press = null));
    this.svg.addEventListener("wheel", (event) => {
      event.preventDefault();
      if (event.ctrlKey || event.metaKey) return this.zoom(Math.exp(-event.deltaY / 300), this.pointAt(event));
      this.moveTo(this.x + event.deltaX / this.scale, this.y + event.deltaY / this.scale);
    }, {passive: false});

    const followMap = (event) => {
      if (!event.buttons) return;
      const y = this.bounds.top + (event.offsetY / this.map.clientHeight) * this.bounds.height;
      const nearest = this.graph.nodes.reduce((a, b) => (Math.abs(b.y - y) < Math.abs(a.y - y) ? b : a));
      this.moveTo(Math.abs(nearest.x - this.x) < this.view.width / 2 ? this.x : nearest.x, y);
    };
    this.map.addEventListener("pointerdown", followMap);
    this.map.addEventListener("pointermove", followMap);
    document.getElementById("zoom-in").onclick = () => this.zoom(1.5);
    document.getElementById("zoom-out").onclick = () => this.zoom(1 / 1.5);
    document.getElementById("zoom-fit").onclick = () => this.fit();
    new ResizeObserver(() => this.draw()).observe(this.svg);
  }

  drawNode(node) {
    const [left, top] = [-NODE_WIDTH / 2, -NODE_HEIGHT / 2];
    const classes = ["node", node.status, node === this.selected ? "selected" : "", node.isMatch ? "" : "faded"];
    const type = node.result ? `${node.result.dtype} ${node.result.shape.join("×")}` : "";
    const cost = ((node.operator?.flops ?? 0) / this.mostFlops) * (NODE_WIDTH - 16);
    return shape(
      "g", {class: classes.join(" "), transform: `translate(${node.x},${node.y})`}, shape("title", {}, node.name),
      shape("rect", {x: left, y: top, width: NODE_WIDTH, height: NODE_HEIGHT, rx: node.port ? NODE_HEIGHT / 2 : 6}),
      shape(
        "text", {class: "title", y: -4},
        clipped((isBlocker(node) ? "✕ " : "") + (node.port ? node.name : node.title), 22)),
      shape("text", {class: "type", y: 11}, clipped(type, 27)),
      shape("rect", {class: "cost", x: left + 8, y: -top - 5, width: cost < 2 ? 0 : cost, height: 2.5, rx: 1}));
  }

  drawFromAfar(nodes) {
    return Object.keys(STATUSES).reverse().flatMap((status) => [false, true].map((isMatch) => {
      const boxes =
        nodes.filter((node) => node.status === status && node.isMatch === isMatch)
          .map(
            (node) =>
              `M${node.x - NODE_WIDTH / 2},${node.y - NODE_HEIGHT / 2}h${NODE_WIDTH}v${NODE_HEIGHT}h${- NODE_WIDTH}z`);
      return shape("path", {class: `distant ${status} ${isMatch ? "" : "faded"}`, d: boxes.join("")});
    }));
  }

  draw() {
    const {left, top, width, height} = this.view;
    const spans = (a, b) => Math.max(a.y, b.y) > top - ROW_HEIGHT && Math.min(a.y, b.y) < top + height + ROW_HEIGHT;
    const nodes =
      this.graph.nodes.filter((node) => spans(node, node) && Math.abs(node.x - this.x) < width / 2 + NODE_WIDTH);
    const edges = this.graph.edges.filter(({from, to}) => spans(from, to));
    const lines = (name, keep) => shape(
      "path", {class: `edge ${name}`, d: edges.filter(keep).map((edge) => (edge.path ??= edgePath(edge))).join("")});
    const scene = document.getElementById("scene");
    scene.setAttribute("transform", `scale(${this.scale}) translate(${- left},${- top})`);
    scene.replaceChildren(
      lines("", (edge) => !edge.isFar), lines("far", (edge) => edge.isFar),
      lines("selected", ({from, to}) => from === this.selected || to === this.selected),
      ...(this.scale < SMALLEST_LABELLED_SCALE ? this.drawFromAfar(nodes) : nodes.map((node) => this.drawNode(node))));
    this.drawMap();
  }

  drawMap() {
    const {map, bounds, view} = this;
    [map.width, map.height] = [map.clientWidth * devicePixelRatio, map.clientHeight * devicePixelRatio];
    const context = map.getContext("2d");
    const colour = (name) => getComputedStyle(map).getPropertyValue(`--${name}`);
    const [across, down] = [map.width / Math.max(bounds.width, 5 * NODE_WIDTH), map.height / bounds.height];
    const middle = bounds.left + bounds.width / 2;
    const tall = Math.min(Math.max(NODE_HEIGHT * down, 1), 6);
    context.fillStyle = colour("window");
    context.fillRect(0, (view.top - bounds.top) * down, map.width, Math.max(view.height * down, 3));
    for (const status of Object.keys(STATUSES).reverse()) {
      context.fillStyle = colour(status);
      for (const node of this.graph.nodes) {
        if (node.status !== status || !node.isMatch) continue;
        const y = (node.y - bounds.top) * down;
        const x = map.width / 2 + (node.x - NODE_WIDTH / 2 - middle) * across;
        if (isBlocker(node))
          context.fillRect(0, y - 1.5, map.width, 3);
        else
          context.fillRect(x, y - tall / 2, Math.max(NODE_WIDTH * across, 1), tall);
      }
    }
  }
}

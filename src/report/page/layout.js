// A layered layout, from top to bottom. Every step takes about linear time, and none recurses.

const NODE_WIDTH = 176;
const NODE_HEIGHT = 44;
const ROW_HEIGHT = 72;
const GAP = 20;
/** An edge that spans more rows gets no lane, which keeps the number of lanes' cells linear. */
const LONGEST_LANE = 48;
const SWEEPS = 6;
const LOOSE_COLUMNS = 5;

/** A subgraph with several callers can make a cycle, which is broken at its earliest node. */
function topologicalOrder(nodes) {
  const waiting = new Map(nodes.map((node) => [node, node.before.length]));
  const order = nodes.filter((node) => node.before.length === 0);
  for (let done = 0, earliest = 0; done < nodes.length; done++) {
    if (done === order.length) {
      while (waiting.get(nodes[earliest]) <= 0) earliest++;
      waiting.set(nodes[earliest], 0);
      order.push(nodes[earliest]);
    }
    for (const next of order[done].after) {
      waiting.set(next, waiting.get(next) - 1);
      if (waiting.get(next) === 0) order.push(next);
    }
  }
  return order;
}

/** Nodes go as high as they can; those that no input feeds, such as weights, then sink to their readers. */
function assignRows(nodes, inputs) {
  const order = topologicalOrder(nodes);
  for (const node of inputs) node.isFed = true;
  for (const node of order) {
    node.row = node.before.reduce((row, other) => Math.max(row, (other.row ?? -1) + 1), 0);
    node.isFed ||= node.before.some((other) => other.isFed);
  }
  for (const node of order.reverse()) {
    if (node.after.length === 0 || (node.isFed && node.before.length > 0)) continue;
    node.row = Math.max(node.row, node.after.reduce((row, other) => Math.min(row, other.row - 1), Infinity));
  }
}

/** Gives each edge the cells that it passes through. Those from one node share a lane. */
function buildRows(nodes, edges) {
  const rows = [];
  const place = (cell, width) => {
    Object.assign(cell, {width, above: [], below: [], lane: []});
    (rows[cell.row] ??= []).push(cell);
    return cell;
  };
  const link = (upper, lower) => {
    upper.below.push(lower);
    lower.above.push(upper);
  };
  for (const node of nodes) place(node, NODE_WIDTH);
  for (const edge of edges) {
    const {from, to} = edge;
    const between = to.row - from.row - 1;
    edge.isFar = between < 0 || between > LONGEST_LANE;
    edge.cells = [];
    if (edge.isFar) continue;
    while (from.lane.length < between) {
      const cell = place({row: from.row + from.lane.length + 1}, 0);
      link(from.lane.at(-1) ?? from, cell);
      from.lane.push(cell);
    }
    edge.cells = from.lane.slice(0, between);
    link(edge.cells.at(-1) ?? from, to);
  }
  return rows.filter(Boolean);
}

/** Lanes and constants give way, so that the chains that the data flows along stay straight. */
const weightOf = (cell) => (cell.isFed ? 1 : cell.width ? 0.0001 : 0.005);

/** Puts each cell as near to its `wish` as the row's order allows, by pooling neighbours that collide. */
function settle(row) {
  const pools = [];
  let offset = 0;
  row.forEach((cell, i) => {
    if (i > 0) offset += (row[i - 1].width + cell.width) / 2 + GAP;
    cell.offset = offset;
    const weight = weightOf(cell);
    const pool = {end: i + 1, weight, total: weight * (cell.wish - offset)};
    while (pools.length && pools.at(-1).total / pools.at(-1).weight > pool.total / pool.weight) {
      const previous = pools.pop();
      pool.weight += previous.weight;
      pool.total += previous.total;
    }
    pools.push(pool);
  });
  let i = 0;
  for (const {end, weight, total} of pools) {
    for (; i < end; i++) row[i].x = total / weight + row[i].offset;
  }
}

/** Moves each cell towards its neighbours on one side. */
function sweep(rows, side) {
  for (const row of rows) {
    for (const cell of row) {
      const neighbours = cell[side].length ? cell[side] : cell.below;
      const weight = sum(neighbours, weightOf);
      cell.wish = weight ? sum(neighbours, (other) => weightOf(other) * other.x) / weight : cell.x;
    }
    settle(row.sort((a, b) => a.wish - b.wish));
  }
}

/** Sets each node's centre and each edge's `cells`, and gives the bounds. Nodes without edges go in a grid below. */
function layOut({nodes, edges, inputs}) {
  const isLoose = (node) => node.before.length + node.after.length === 0;
  const linked = nodes.filter((node) => !isLoose(node));
  assignRows(linked, inputs);
  const rows = buildRows(linked, edges);
  for (const cell of rows.flat()) cell.x = 0;
  const upward = [...rows].reverse();
  for (let i = 0; i < SWEEPS; i++) {
    sweep(rows, "above");
    sweep(upward, "below");
  }
  sweep(rows, "above");
  rows.forEach((row, i) => row.forEach((cell) => (cell.y = i * ROW_HEIGHT)));

  const middle = rows.at(-1)?.[0].x ?? 0;
  const loose = nodes.filter(isLoose);
  loose.forEach((node, i) => {
    node.x = middle + ((i % LOOSE_COLUMNS) - (Math.min(loose.length, LOOSE_COLUMNS) - 1) / 2) * (NODE_WIDTH + GAP);
    node.y = (rows.length + 0.5 + Math.floor(i / LOOSE_COLUMNS)) * ROW_HEIGHT;
  });

  const cells = [...rows.flat(), ...loose];
  const extreme = (pick, axis) => cells.reduce((best, cell) => pick(best, cell[axis]), cells[0]?.[axis] ?? 0);
  const left = extreme(Math.min, "x") - NODE_WIDTH / 2 - GAP;
  const top = extreme(Math.min, "y") - ROW_HEIGHT;
  const right = extreme(Math.max, "x") + NODE_WIDTH / 2 + GAP;
  return {left, top, width: right - left, height: extreme(Math.max, "y") + ROW_HEIGHT - top};
}

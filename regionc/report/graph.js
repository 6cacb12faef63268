// A graph as a list in topological order, with its edges in lanes beside it. Only the rows in view exist.

const ROW = 26;
const LANE = 9;
const MAX_LANES = 7;

// A node holds a lane from its row down to its last reader, and takes over the lane of a source that ends at it.
function assignLanes(nodes) {
  const last = nodes.map((_, index) => index);
  nodes.forEach((node, index) => node.sources.forEach((source) => (last[source] = index)));
  const busyUntil = [];
  const lanes = [];
  nodes.forEach((node, index) => {
    const inherited = node.sources.filter((source) => last[source] === index).map((source) => lanes[source]);
    let lane = inherited.reduce((a, b) => Math.min(a, b), Infinity);
    if (!inherited.length) for (lane = 0; busyUntil[lane] >= index;) lane++;
    busyUntil[lane] = last[index];
    lanes.push(lane);
  });
  return { last, lanes, count: Math.min(MAX_LANES, busyUntil.length) };
}

class GraphList {
  // `describe` gives a node's class and the cells of its row.
  constructor(view, nodes, describe, onPick, onDraw) {
    Object.assign(this, { view, nodes, describe, onDraw, layout: assignLanes(nodes) });
    this.sheet = view.appendChild(element("div", "sheet"));
    this.related = new Set();
    view.onscroll = () => this.draw();
    view.onclick = (event) => {
      const row = event.target.closest(".row");
      if (row) onPick(Number(row.dataset.index));
    };
    view.onkeydown = (event) => {
      const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (!move || !this.order.length) return;
      event.preventDefault();
      onPick(this.order[clamp((this.rowOf.get(this.selected) ?? -1) + move, 0, this.order.length - 1)]);
    };
  }

  // Edges are drawn only while every node stands in its own place.
  show(order) {
    this.order = order;
    this.rowOf = new Map(order.map((index, row) => [index, row]));
    this.hasEdges = order.length === this.nodes.length && order.every((index, row) => index === row);
    this.sheet.style.height = `${order.length * ROW}px`;
    this.view.scrollTop = 0;
  }

  mark(selected, related) {
    Object.assign(this, { selected, related: new Set(related) });
    const focus = selected ?? related.find((index) => this.rowOf.has(index));
    const y = this.heightOf(focus);
    if (y < ROW / 2 || y > this.view.clientHeight - ROW / 2) this.view.scrollTop += y - this.view.clientHeight / 3;
  }

  // From the top of the view to the middle of a node's row; NaN if it is not listed.
  heightOf(index) {
    return (this.rowOf.get(index) + 0.5) * ROW - this.view.scrollTop;
  }

  get inView() {
    const first = Math.max(0, Math.floor(this.view.scrollTop / ROW) - 4);
    return this.order.slice(first, first + Math.ceil(this.view.clientHeight / ROW) + 8);
  }

  draw() {
    const shown = this.inView;
    const indent = this.hasEdges ? 16 + this.layout.count * LANE : 12;
    const rows = shown.map((index) => {
      const [tone, ...cells] = this.describe(this.nodes[index], index);
      const state = index === this.selected ? "selected" : this.related.has(index) ? "related" : "";
      const row = element("div", `row ${tone} ${state}`, cells);
      row.style.cssText = `top: ${this.rowOf.get(index) * ROW}px; padding-left: ${indent}px`;
      row.dataset.index = index;
      return Object.assign(row, { role: "option", ariaSelected: state === "selected" });
    });
    this.sheet.replaceChildren(...rows);
    if (!shown.length) this.sheet.append(element("p", "empty", this.nodes.length ? "Nothing matches." : "None."));
    else if (this.hasEdges) this.sheet.append(this.edges(shown, indent));
    this.onDraw();
  }

  edges(shown, width) {
    const { last, lanes } = this.layout;
    const [first, end] = [shown[0], shown.at(-1) + 1];
    const x = (index) => 14 + Math.min(lanes[index], MAX_LANES - 1) * LANE;
    const y = (index) => (clamp(index, first - 2, end + 1) - first + 0.5) * ROW;
    const lines = new Set();
    for (let index = 0; index < end; index++) {
      if (last[index] > index && last[index] >= first) lines.add(`M${x(index)} ${y(index)}V${y(last[index] - 1)}`);
    }
    for (const index of shown) {
      for (const source of this.nodes[index].sources) {
        const middle = y(index) - ROW / 2;
        lines.add(`M${x(source)} ${y(index - 1)}C${x(source)} ${middle} ${x(index)} ${middle} ${x(index)} ${y(index)}`);
      }
    }
    const picture = shape("svg", { class: "lanes", width, height: shown.length * ROW, style: `top: ${first * ROW}px` });
    picture.append(shape("path", { d: [...lines].join("") }));
    for (const index of shown) {
      const node = this.nodes[index];
      picture.append(shape("circle", { class: node.verdict ?? node.action, cx: x(index), cy: y(index), r: 3 }));
    }
    return picture;
  }
}

// A graph as a list in topological order, with its edges in lanes beside it. Only the rows in view exist.

const ROW = 36;
const LANE = 8;
const MAX_LANES = 5;

// `sources` gives each row's earlier rows. A row holds a lane down to its last reader, and takes over the lane of a
// source that ends at it.
function assignLanes(sources) {
  const last = sources.map((_, row) => row);
  sources.forEach((earlier, row) => earlier.forEach((source) => (last[source] = row)));
  const busyUntil = [];
  const lanes = [];
  sources.forEach((earlier, row) => {
    const inherited = earlier.filter((source) => last[source] === row).map((source) => lanes[source]);
    let lane = inherited.reduce((a, b) => Math.min(a, b), Infinity);
    if (!inherited.length) for (lane = 0; busyUntil[lane] >= row;) lane++;
    busyUntil[lane] = last[row];
    lanes.push(lane);
  });
  return { sources, last, lanes, count: Math.min(MAX_LANES, busyUntil.length) };
}

const rowsOf = (order) => new Map(order.map((index, row) => [index, row]));

class GraphList {
  // `home` is the order in which items stand until others are asked for, and the only one that has edges.
  // `describe` gives an item's `tone`, the cells `before` and `after` its name, and a `note` and `aside` below it.
  constructor(view, items, home, { describe, onPick, onDraw }) {
    Object.assign(this, { view, items, home, describe, onPick, onDraw, related: new Set() });
    const rowOf = rowsOf(home);
    const earlier = (index, row) => items[index].sources.map((source) => rowOf.get(source)).filter((at) => at < row);
    this.layout = assignLanes(home.map(earlier));
    this.paths = new Paths(items.map((item) => item.name));
    this.sheet = view.appendChild(element("div", "sheet"));
    view.onscroll = () => this.draw();
    view.onclick = (event) => {
      const row = event.target.closest(".row");
      if (row) onPick(Number(row.dataset.index));
    };
    view.onkeydown = (event) => this.walk(event, { Home: -Infinity, End: Infinity });
  }

  walk(event, moreKeys = {}) {
    const page = Math.floor(this.view.clientHeight / ROW) - 1;
    const move = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, ...moreKeys }[event.key];
    if (!move || !this.order.length) return;
    event.preventDefault();
    const row = this.rowOf.get(this.selected ?? this.firstRelated) ?? -1;
    this.onPick(this.order[clamp(row + move, 0, this.order.length - 1)]);
  }

  show(order, ifEmpty) {
    Object.assign(this, { order, ifEmpty, rowOf: rowsOf(order) });
    this.sheet.style.height = `${order.length * ROW}px`;
    this.view.scrollTop = 0;
  }

  mark(selected, related) {
    const firstRelated = related.find((index) => this.rowOf.has(index));
    Object.assign(this, { selected, firstRelated, related: new Set(related) });
    const y = this.heightOf(selected ?? firstRelated);
    if (y < ROW / 2 || y > this.view.clientHeight - ROW / 2) this.view.scrollTop += y - this.view.clientHeight / 3;
  }

  // From the top of the view to the middle of an item's row; NaN if it is not listed.
  heightOf(index) {
    return (this.rowOf.get(index) + 0.5) * ROW - this.view.scrollTop;
  }

  get inView() {
    const first = Math.max(0, Math.floor(this.view.scrollTop / ROW) - 4);
    return this.order.slice(first, first + Math.ceil(this.view.clientHeight / ROW) + 8);
  }

  row(index, indent) {
    const { name, title = name } = this.items[index];
    const { tone, before, after, note, aside } = this.describe(this.items[index], index);
    const state = index === this.selected ? "selected" : this.related.has(index) ? "related" : "";
    const upper = element("div", "line", element("bdi", "leaf"), after);
    const lower = element("div", "line", element("bdi", "folder", note), aside && element("span", "aside", aside));
    const row = element("div", `row ${tone} ${state}`, before, element("div", "lines", upper, lower));
    row.style.cssText = `top: ${this.rowOf.get(index) * ROW}px; padding-left: ${indent}px`;
    row.dataset.index = index;
    const [ariaPosInSet, ariaSetSize] = [this.rowOf.get(index) + 1, this.order.length];
    const aria = { role: "option", ariaSelected: state === "selected", ariaPosInSet, ariaSetSize };
    return Object.assign(row, { id: `${this.view.id}-${index}`, title }, aria);
  }

  draw() {
    const [shown, hasEdges] = [this.inView, this.order === this.home];
    const indent = hasEdges ? 16 + this.layout.count * LANE : 12;
    const rows = shown.map((index) => this.row(index, indent));
    this.sheet.replaceChildren(...rows);
    this.paths.label(shown, rows);
    this.view.setAttribute("aria-activedescendant", rows[shown.indexOf(this.selected)]?.id ?? "");
    if (!shown.length) this.sheet.append(element("p", "empty", this.ifEmpty));
    else if (hasEdges) this.sheet.append(this.edges(this.rowOf.get(shown[0]), shown.length, indent));
    this.onDraw();
  }

  edges(first, count, width) {
    const { sources, last, lanes } = this.layout;
    const end = first + count;
    const x = (row) => 14 + Math.min(lanes[row], MAX_LANES - 1) * LANE;
    const y = (row) => (clamp(row, first - 2, end + 1) - first + 0.5) * ROW;
    const lines = new Set();
    const dots = [];
    for (let row = 0; row < end; row++) {
      if (last[row] > row && last[row] >= first) lines.add(`M${x(row)} ${y(row)}V${y(last[row] - 1)}`);
    }
    for (let row = first; row < end; row++) {
      const middle = y(row) - ROW / 2;
      for (const source of sources[row]) {
        lines.add(`M${x(source)} ${y(row - 1)}C${x(source)} ${middle} ${x(row)} ${middle} ${x(row)} ${y(row)}`);
      }
      const item = this.items[this.home[row]];
      dots.push(shape("circle", { class: item.verdict ?? item.action, cx: x(row), cy: y(row), r: 3 }));
    }
    const picture = shape("svg", { class: "lanes", width, height: count * ROW, style: `top: ${first * ROW}px` });
    picture.append(shape("path", { d: [...lines].join("") }), ...dots);
    return picture;
  }
}

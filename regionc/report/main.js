// Ties the views to one selection and one search.

const pick = {
  step: (number) => select(undefined, number),
  item: (index, number = items[index].steps[0]) => select(index, number),
};
let exact = new Set();

const itemRow = (item, index) => ({
  tone: item.verdict,
  after: [exact.has(index) && tagOf("exact"), tagOf(item.verdict)],
  note: [item.kind, item.type].filter(Boolean).join(" "),
  aside: item.isTensor && (item.size ?? "tensor"),
});

function stepRow(step, number) {
  const [label, figure] = [element("span", "number", `${number}`), element("span", "figure", step.figure)];
  label.style.width = `${String(steps.length - 1).length}ch`;
  figure.style.setProperty("--share", `${(100 * step.cost) / (greatestCost || 1)}%`);
  return {
    tone: step.action,
    before: label,
    after: [step.turn && element("span", "aside turn", step.turn), step.figure ? figure : tagOf(step.action)],
    note: step.parts[0]?.pattern,
    aside: step.others && `+${digits(step.others)}`,
  };
}

// A line from each item in view to the steps that it has a share in.
function drawLinks() {
  const { clientWidth: width, clientHeight: height } = byId("links");
  const links = itemList.inView.flatMap((index) =>
    items[index].steps.map((number) => ({ from: itemList.heightOf(index), to: stepList.heightOf(number), number })),
  );
  const paths = links
    .filter(({ to }) => to > -ROW && to < height + ROW)
    .sort((a, b) => (a.number === stepList.selected) - (b.number === stepList.selected))
    .map(({ from, to, number }) => {
      const d = `M0 ${from}C${width / 2} ${from} ${width / 2} ${to} ${width} ${to}`;
      return shape("path", { d, class: number === stepList.selected ? "related" : "" });
    });
  byId("links").replaceChildren(...paths);
}

// Most of a model's nodes may be constants and arithmetic on shapes, which only a search lists.
const isInRun = ({ verdict, hosts }) => !["constant", "folded", "dead"].includes(verdict) && !hosts.length;
const inRun = nodes.filter(isInRun).map((node) => node.item);
const itemList = new GraphList(byId("ops"), items, inRun, { describe: itemRow, onPick: pick.item, onDraw: drawLinks });
const allSteps = [...steps.keys()];
const stepList = new GraphList(byId("steps"), steps, allSteps, {
  describe: stepRow,
  onPick: pick.step,
  onDraw: drawLinks,
});
const timeline = new Timeline(pick);

function select(index, number) {
  itemList.mark(index, steps[number]?.nodes ?? []);
  stepList.mark(number, items[index]?.steps ?? []);
  const panes = [
    index !== undefined && itemDetail(items[index], pick),
    ...(number === undefined ? [] : stepDetail(number, pick)),
  ];
  const isByLink = document.activeElement.closest("#detail, #peak, #marker");
  byId("detail").replaceChildren(...panes.filter(Boolean));
  byId("detail").scrollTop = 0;
  if (isByLink) byId("detail").firstChild?.scrollIntoView({ block: "nearest" }); // in a narrow window it lies below
  if (isByLink?.id === "detail") byId("detail").focus({ preventScroll: true });
  timeline.selected = number;
  draw();
}

function draw() {
  itemList.draw();
  stepList.draw();
  timeline.draw();
}

function foundText(found) {
  const tensorCount = found.items.filter((index) => items[index].isTensor).length;
  const counts = Object.entries({ node: found.items.length - tensorCount, tensor: tensorCount });
  const text = counts.flatMap(([noun, count]) => (count ? [counted(count, noun)] : [])).join(", ");
  return found.isByName && !found.exact.size ? `no exact name; ${text}` : text;
}

function filter() {
  const [wanted, isByCost] = [byId("search").value.trim(), byId("costliest").checked];
  const found = wanted ? search(wanted) : { items: inRun, steps: allSteps, exact: new Set() };
  const numbers = isByCost ? found.steps.toSorted((a, b) => steps[b].cost - steps[a].cost) : found.steps;
  const noMatch = wanted === "not fused" ? "Nothing is stored between steps." : "Nothing matches.";
  exact = found.exact;
  itemList.show(found.items, wanted ? noMatch : "None.");
  stepList.show(numbers, wanted && !found.items.length ? noMatch : "No step.");
  const rest = nodes.length > inRun.length ? `; search for the other ${digits(nodes.length - inRun.length)}` : "";
  byId("op-count").textContent = wanted ? foundText(found) : counted(inRun.length, "node") + rest;
  byId("step-count").textContent = (wanted ? `${digits(numbers.length)} of ` : "") + counted(steps.length, "step");

  const costliest = steps.length ? steps.findIndex((step) => step.cost === greatestCost) : undefined;
  if (wanted && !found.isByStep && (exact.size || !isByCost || !numbers.length)) pick.item(found.items[0]);
  else pick.step(wanted || isByCost ? numbers[0] : (stepList.selected ?? costliest));
}

function suggestion(words) {
  const toggle = () => {
    byId("search").value = byId("search").value === words ? "" : words;
    filter();
  };
  return button("chip", toggle, words);
}

const typed = (indices) =>
  indices
    .slice(0, 4)
    .map((k) => `${tensors[k].name} ${tensors[k].type}`)
    .join(", ") + (indices.length > 4 ? ", …" : "");
byId("title").textContent = plan.title || "regionc plan";
document.title = `${byId("title").textContent} · explained`;
byId("signature").textContent = byId("signature").title = `${typed(plan.inputs)} → ${typed(plan.outputs)}`;
byId("sizes").textContent = plan.sizes;
byId("totals").append(...figuresOf(plan.totals));
byId("legend").append(...[...new Set(steps.map((step) => step.action))].sort().map(tagOf));
byId("cost-title").textContent = plan.method ? "Time of each step" : "Bytes that each step moves";
byId("arena-hint").textContent = stored.length
  ? `blocks are tensors in an arena of ${memory.arenaSize}, and the line is their sum`
  : ["nothing is stored between steps", memory.besides].filter(Boolean).join("; ");
byId("peak").hidden = !stored.length;
if (stored.length) byId("peak").append(...peakDetail(pick).filter(Boolean));
byId("suggestions").append(...suggestions().map(suggestion));
byId("footer").textContent = [plan.method, plan.caveat].filter(Boolean).join(" ");

byId("search").oninput = byId("costliest").onchange = filter;
byId("search").onkeydown = (event) => itemList.walk(event);
document.onkeydown = (event) => {
  const across = event.target.matches(".list") && { ArrowLeft: "ops", ArrowRight: "steps" }[event.key];
  const next = across || (event.key === "/" && event.target.id !== "search" && "search");
  if (!next || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  byId(next).focus();
  byId(next).select?.();
};
filter();
new ResizeObserver(draw).observe(document.body);
matchMedia("(prefers-color-scheme: dark)").onchange = () => select(itemList.selected, stepList.selected);

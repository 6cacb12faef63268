// Ties the views to one selection and one search.

const pick = {
  step: (number) => select(undefined, number),
  op: (index, number = ops[index].steps[0]) => select(index, number),
};

function opRow(op) {
  const call = op.verdict === "call" && steps[op.steps[0]];
  const others = call && element("span", "muted", call.others);
  return [op.verdict, nameOf(call ? call.name : op.name), others, element("span", "gap"), tagOf(op.verdict)];
}

function stepRow(step, number) {
  const [label, meter] = [element("span", "number", `${number}`), element("span", "meter")];
  label.style.width = `${String(steps.length - 1).length}ch`;
  meter.style.setProperty("--share", `${(100 * step.cost) / (greatestCost || 1)}%`);
  const cost = step.figure ? [element("span", "figure", step.figure), meter] : [tagOf(step.action)];
  return [
    step.action,
    label,
    nameOf(step.name),
    element("span", "muted", step.others),
    element("span", "gap"),
    ...cost,
  ];
}

// A line from each op in view to the steps that it became part of.
function drawLinks() {
  const { clientWidth: width, clientHeight: height } = byId("links");
  const links = opList.inView.flatMap((index) =>
    ops[index].steps.map((number) => ({ from: opList.heightOf(index), to: stepList.heightOf(number), number })),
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

const opList = new GraphList(byId("ops"), ops, opRow, pick.op, drawLinks);
const stepList = new GraphList(byId("steps"), steps, stepRow, pick.step, drawLinks);
const timeline = new Timeline(pick.step);

function select(op, number) {
  opList.mark(op, steps[number]?.ops ?? []);
  stepList.mark(number, []);
  const panes = [
    op !== undefined && opDetail(ops[op], pick),
    ...(number === undefined ? [] : stepDetail(number, pick)),
  ];
  byId("detail").replaceChildren(...panes.filter(Boolean));
  byId("detail").scrollTop = 0;
  timeline.selected = number;
  draw();
}

function draw() {
  opList.draw();
  stepList.draw();
  timeline.draw();
}

const lower = (words) => words.join("\n").toLowerCase();
const opText = (op) =>
  (op.text ??= lower([op.name, op.kind, op.verdict, ...(op.verdict === "call" ? steps[op.steps[0]].nodes : [])]));
const stepText = (step) =>
  (step.text ??= lower([
    step.action,
    step.reason,
    ...step.notes,
    ...[...step.reads, ...step.writes].map((tensor) => tensors[tensor].name),
    ...new Set(step.parts.map((part) => part.pattern)),
  ]));

// A step is listed if it or one of its ops matches, and an op if it matches or its step does.
function filter() {
  const wanted = byId("search").value.trim().toLowerCase();
  const opHits = ops.map((op) => !wanted || opText(op).includes(wanted));
  const stepHits = steps.map((step) => !wanted || stepText(step).includes(wanted));
  const isOp = opHits.includes(true);
  const shownOps = [...ops.keys()].filter((k) => (isOp ? opHits[k] : ops[k].steps.some((number) => stepHits[number])));
  const reached = new Set(shownOps.flatMap((k) => (isOp ? ops[k].steps : [])));
  const shownSteps = [...steps.keys()].filter((number) => stepHits[number] || reached.has(number));
  if (byId("costliest").checked) shownSteps.sort((a, b) => steps[b].cost - steps[a].cost);
  opList.show(shownOps);
  stepList.show(shownSteps);
  const among = (shown, all, noun) => (wanted ? `${digits(shown.length)} of ` : "") + counted(all.length, noun);
  byId("op-count").textContent = among(shownOps, ops, "node");
  byId("step-count").textContent = among(shownSteps, steps, "step");

  const kept = stepList.selected ?? (steps.length ? steps.findIndex((step) => step.cost === greatestCost) : undefined);
  if (wanted && isOp && !byId("costliest").checked) pick.op(shownOps[0]);
  else pick.step(wanted || byId("costliest").checked ? shownSteps[0] : kept);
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
byId("arena-hint").textContent = plan.arena[0]
  ? `${plan.arena[1]} high; each block is a tensor, from the step that writes it to the last that reads it`
  : "none is needed, as nothing is stored between steps";
byId("footer").textContent = [plan.method, plan.caveat].filter(Boolean).join(" ");

byId("search").oninput = byId("costliest").onchange = filter;
filter();
new ResizeObserver(draw).observe(document.body);
matchMedia("(prefers-color-scheme: dark)").onchange = () => select(opList.selected, stepList.selected);

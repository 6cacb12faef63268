// The pane for the node or tensor, and the step, that are selected. `pick` selects others.

const muted = (text) => text && element("span", "muted", text);
const isFree = (node) => ["free", "folded", "dead"].includes(node.verdict);

function itemChip(item, folder, onclick) {
  const isSaid = item.name.toLowerCase().includes(item.kind?.slice(0, 4).toLowerCase());
  const note = isFree(item) ? tagOf(item.verdict) : muted(item.isTensor ? item.type : !isSaid && item.kind);
  return Object.assign(button("chip", onclick, nameOf(within(folder, item.name)), note), { title: item.name });
}

const itemChips = (list, pick, folder = "") =>
  list.length && some("chips", list, 12, (item) => itemChip(item, folder, () => pick.item(item.item)));
const tensorsAt = (indices) => indices.map((index) => tensors[index]);

function liveRows(live, most, pick) {
  const folder = folderOf(live.map((tensor) => tensor.name));
  const row = ({ item, name, size, writer, arena }) => {
    const cells = [element("span", "figure", size), nameOf(within(folder, name)), muted(`${writer}–${arena.last}`)];
    const title = `${name}, live during steps ${writer} to ${arena.last}`;
    return Object.assign(
      button("live", () => pick.item(item), cells),
      { title },
    );
  };
  return some("", live, most, row);
}

function peakDetail(pick) {
  const live = liveAt(memory.peak);
  const size = `${steps[memory.peak].liveSize} in ${counted(live.length, "tensor")}, during step ${memory.peak}`;
  return [
    element("div", "bar", element("h2", "", "Live at the peak"), element("span", "hint", size), muted("steps")),
    liveRows(live, 50, pick),
    memory.besides && element("p", "muted", `Outside the arena: ${memory.besides}.`),
  ];
}

function nodeFacts(node, pick, folder) {
  const partChip = ([name, kind, numbers]) => {
    const where = node.steps.length > 1 && numbers.length === 1 && muted(`step ${numbers[0]}`);
    return Object.assign(element("span", "chip op", element("span", "", kind), where), {
      title: `${name} in the plan`,
    });
  };
  return {
    ops: node.parts.length && some("chips", node.parts, 24, partChip),
    nodes: itemChips(
      node.hosts.map((host) => nodes[host]),
      pick,
      folder,
    ),
    reads: itemChips(tensorsAt(node.reads), pick, folder),
    gives: itemChips(tensorsAt(node.writes), pick, folder),
  };
}

function tensorFacts(tensor, pick, folder) {
  const { arena, writer } = tensor;
  const isAtPeak = arena && writer <= memory.peak && memory.peak <= arena.last;
  const atPeak = isAtPeak ? ", and so at the peak" : "";
  return {
    live: arena && element("span", "", `during steps ${writer} to ${arena.last}${atPeak}`),
    "in the model": tensor.modelType && nameOf(tensor.modelType),
    "in the plan": tensor.planName && nameOf(tensor.planName),
    "lies in": itemChips(tensorsAt(tensor.holders), pick, folder),
    "given by": itemChips(tensor.maker ? [tensor.maker] : [], pick, folder),
    "read by": itemChips(tensor.readers, pick, folder),
  };
}

function itemDetail(item, pick) {
  const stepChip = (number) => button("chip", () => pick.item(item.item, number), `step ${number}`);
  const facts = {
    steps: item.steps.length && some("chips", item.steps, 12, stepChip),
    ...(item.isTensor ? tensorFacts : nodeFacts)(item, pick, folderOf([item.name])),
  };
  const rows = Object.entries(facts).flatMap(([label, fact]) => (fact ? [muted(label), fact] : []));
  const type = item.isTensor ? ["tensor", item.type, item.size] : [item.kind, item.type];
  return element(
    "div",
    `callout item ${item.verdict}`,
    element("div", "top", tagOf(item.verdict), nameOf(item.name)),
    element("p", "code muted", type.filter(Boolean).join(" · ")),
    item.why && element("p", "", sentence(item.why)),
    rows.length && element("div", "facts", rows),
  );
}

function stepDetail(number, pick) {
  const step = steps[number];
  const [moved, time, rate] = step.figures;
  const share = [plan.method ? "of all time" : "of all bytes", step.share];
  const figures = [["moved", moved], ["time", time], ["bandwidth", rate], share].filter(([, figure]) => figure);
  const own = step.nodes.map((index) => nodes[index]);
  const folder = folderOf(own.map((node) => node.name));
  const nodeChip = (node) => itemChip(node, folder, () => pick.item(node.item, number));
  const live = liveAt(number);
  const head = [element("h2", "", `Step ${number}`), tagOf(step.action), element("dl", "", figuresOf(figures))];
  return [
    element("div", "step", element("div", "top", head), nameOf(step.title)),
    step.reason && element("p", "callout copy", element("b", "", "Stored, "), step.reason),
    ...step.notes.map((note) => element("p", "callout call", sentence(note))),
    own.length &&
      titled(`From ${counted(own.length, "node")}`, folder && nameOf(`${folder}…`), some("chips", own, 24, nodeChip)),
    ...(step.parts.length ? regionsDetail(step, folder) : []),
    step.reads.length && titled("Operands", itemChips(tensorsAt(step.reads), pick, folder)),
    titled("Results", itemChips(tensorsAt(step.writes), pick, folder)),
    live.length && titled(`Live during this step: ${step.liveSize}`, liveRows(live, 12, pick)),
  ];
}

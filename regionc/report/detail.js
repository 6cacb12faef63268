// The pane for the op and the step that are selected.

const MAX_PICTURES = 2;

// The first few items, and a button for more.
function some(className, items, most, describe) {
  const list = element("div", className, items.slice(0, most).map(describe));
  if (items.length > most) {
    const more = list.appendChild(element("button", "chip muted", `${digits(items.length - most)} more…`));
    more.onclick = () => list.replaceWith(some(className, items, most * 20, describe));
  }
  return list;
}

const sentence = (words) => `${words[0].toUpperCase()}${words.slice(1)}.`;
const titled = (title, ...children) => element("div", "", element("h3", "", title), children);
const chip = (className, onclick, ...children) =>
  Object.assign(element(onclick ? "button" : "span", `chip ${className}`, children), { onclick });

// Exporters name nodes by long paths. What several have in common is said once.
function folderOf(names) {
  let folder = names.length > 1 ? names[0].replace(/[^/]*$/, "") : "";
  while (!names.every((name) => name.startsWith(folder))) folder = folder.replace(/[^/]*\/$/, "");
  return folder;
}

function opDetail(op, pick) {
  const type = [op.kind, op.type].filter(Boolean).join(" → ");
  const links = some("chips", op.steps, 12, (number) => chip("", () => pick.step(number), `step ${number}`));
  const head = element("div", "top", tagOf(op.verdict), element("bdi", "code", op.name));
  const why = op.why && element("p", "", sentence(op.why));
  return element(
    "div",
    `callout ${op.verdict}`,
    head,
    element("p", "code muted", type),
    why,
    op.steps.length > 1 && links,
  );
}

function stepDetail(number, pick) {
  const step = steps[number];
  const [moved, time, rate] = step.figures;
  const share = [plan.method ? "of all time" : "of all bytes", step.share];
  const figures = [["moved", moved], ["time", time], ["bandwidth", rate], share].filter(([, figure]) => figure);
  const isCall = step.action === "call";
  const names = isCall ? step.nodes : step.ops.map((index) => ops[index].name);
  const folder = folderOf(names);
  const nodeChip = (name) => chip("", null, nameOf(name.slice(folder.length)));
  const opChip = (index) => {
    const { name, kind, verdict } = ops[index];
    const isSaid = name.toLowerCase().includes(kind.slice(0, 4));
    const note = verdict === "free" ? tagOf("free") : !isSaid && element("span", "muted", kind);
    return chip(verdict, () => pick.op(index, number), nameOf(name.slice(folder.length)), note);
  };
  const tensorChip = (index) => {
    const { name, type, writer } = tensors[index];
    const onclick = writer === undefined || writer === number ? null : () => pick.step(writer);
    return chip("", onclick, nameOf(name), element("span", "muted", type));
  };
  return [
    element(
      "div",
      "top",
      element("h2", "", `Step ${number}`),
      tagOf(step.action),
      element("dl", "", figuresOf(figures)),
    ),
    step.reason && element("p", "callout copy", element("b", "", "Stored, "), step.reason),
    ...step.notes.map((note) => element("p", "callout call", sentence(note))),
    names.length &&
      titled(
        `From ${counted(names.length, isCall ? "ONNX node" : "op")}`,
        folder && nameOf(`${folder}…`),
        isCall ? some("chips", names, 40, nodeChip) : some("chips", step.ops, 16, opChip),
      ),
    ...(step.parts.length ? partsDetail(step, folder) : []),
    step.reads.length && titled("Operands", some("chips", step.reads, 12, tensorChip)),
    titled("Results", some("chips", step.writes, 12, tensorChip)),
  ];
}

function picturesOf(step, chosen) {
  const parts = chosen ? [chosen] : step.parts;
  const side = (title, accessesOf) => {
    const byTensor = new Map();
    parts.forEach((part, index) => {
      const shades = parts.length > 1 ? HUE_SHADES[index % HUES.length] : RAMP_SHADES;
      const repeats = repeatsOf(part);
      for (const loops of accessesOf(part)) {
        if (!byTensor.has(loops[0])) byTensor.set(loops[0], []);
        byTensor.get(loops[0]).push({ loops, repeats, shades });
      }
    });
    const isScratch = (index) => !step.reads.includes(index) && !step.writes.includes(index);
    const size = (index) => product(tensors[index].shape);
    const largest = [...byTensor.keys()].sort((a, b) => isScratch(a) - isScratch(b) || size(b) - size(a));
    return titled(
      title,
      some("", largest, MAX_PICTURES, (index) => pictureOf(tensors[index], byTensor.get(index))),
    );
  };
  const key =
    parts.length > 1
      ? "Each Region has a colour. Click one below to see it alone, or a plane to enlarge it."
      : "Colour follows the loops from blue to orange, and an element keeps its colour as it moves.";
  return [
    element(
      "div",
      "pictures",
      side("Reads", (part) => part.reads),
      side("Writes", (part) => [part.write]),
    ),
    element(
      "p",
      "key",
      key,
      !chosen && step.partCount > parts.length && ` Only the largest ${digits(parts.length)} are drawn.`,
    ),
  ];
}

function partsDetail(step, folder) {
  const pictures = element("div", "", picturesOf(step));
  let chosen;
  const row = (part, index) => {
    const swatch = element("span", "swatch");
    swatch.style.background = step.parts.length > 1 ? `rgb(${HUES[index % HUES.length]})` : "var(--edge)";
    const via =
      part.via.map((op) => ops[op].name.slice(folder.length)).join(", ") +
      (part.moreVia ? ` and ${digits(part.moreVia)} more` : "");
    const origins = step.reads.length > 1 && part.reads.length === 1 && `from ${tensors[part.reads[0][0]].name}`;
    const lines = [part.loops, [origins, via && `via ${via}`].filter(Boolean).join("  ")]
      .filter(Boolean)
      .map((line) => element("span", "code", line));
    const button = element(
      "button",
      "part",
      swatch,
      element("span", "", part.pattern),
      element("span", "", part.bytes),
      lines,
    );
    button.onclick = () => {
      chosen = chosen === part ? undefined : part;
      byId("detail").querySelector(".part.selected")?.classList.remove("selected");
      button.classList.toggle("selected", chosen === part);
      pictures.replaceChildren(...picturesOf(step, chosen));
      pictures.scrollIntoView({ block: "nearest" });
    };
    return button;
  };
  const cut =
    step.partCount > step.parts.length ? `, of which this page holds the ${digits(step.parts.length)} largest` : "";
  return [pictures, titled(counted(step.partCount, "Region") + cut, some("", step.parts, 16, row))];
}

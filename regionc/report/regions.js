// A step's Regions and nests: a picture of all together, and a list in which each opens its own.

const MAX_PICTURES = 2;

function picturesOf(parts, folder, title) {
  const side = (verb, accessesOf) => {
    const accesses = parts.flatMap((part, index) => {
      const shades = parts.length > 1 ? HUE_SHADES[index % HUES.length] : RAMP_SHADES;
      return accessesOf(part).map((loops) => ({ loops, repeats: repeatsOf(part), shades }));
    });
    const byTensor = Map.groupBy(accesses, ({ loops: [tensor] }) => tensor);
    const isScratch = (index) => tensors[index].verdict === "scratch";
    const size = (index) => product(tensors[index].shape ?? []);
    const largest = [...byTensor.keys()].sort((a, b) => isScratch(a) - isScratch(b) || size(b) - size(a));
    const subject = title && `${title} ${verb.toLowerCase()}`;
    const picture = (index) => pictureOf(tensors[index], folder, byTensor.get(index), subject);
    return titled(verb, some("", largest, title ? 1 : MAX_PICTURES, picture));
  };
  const sides = [side("Reads", (part) => part.reads), side("Writes", (part) => [part.write])];
  return element("div", "pictures", sides);
}

function regionRow(step, index, folder) {
  const part = step.parts[index];
  const swatch = element("span", "swatch");
  swatch.style.background = step.parts.length > 1 ? `rgb(${HUES[index % HUES.length]})` : "var(--edge)";
  const via =
    part.via.map((node) => within(folder, nodes[node].name)).join(", ") +
    (part.moreVia ? ` and ${digits(part.moreVia)} more` : "");
  const origin =
    step.reads.length > 1 && part.reads.length === 1 && `from ${within(folder, tensors[part.reads[0][0]].name)}`;
  const lines = [part.loops, [origin, via && `via ${via}`].filter(Boolean).join("  ")].filter(Boolean);

  // Its pictures open below it, so that both stay in view.
  const toggle = () => {
    const open = byId("detail").querySelector(".part[aria-expanded=true]");
    open?.nextSibling.remove();
    open?.setAttribute("aria-expanded", false);
    if (open === row) return;
    row.ariaExpanded = true;
    row.after(picturesOf([part], folder, part.title));
    row.parentNode.scrollIntoView({ block: "nearest" });
    row.scrollIntoView({ block: "nearest" });
  };
  const row = button(
    "part",
    toggle,
    swatch,
    element("span", "", element("b", "", part.title), ` ${part.pattern}`),
    element("span", "", part.bytes),
    lines.map((line) => element("span", "code", line)),
  );
  row.ariaExpanded = false;
  return element("div", "region", row);
}

function regionsDetail(step, folder) {
  const isCut = step.partCount > step.parts.length;
  const key = [
    step.parts.length > 1
      ? "Each Region has a colour; pick one below to see it alone."
      : "Colour follows the loops from blue to orange, and an element keeps its colour as it moves.",
    " A pale cell has gaps. Click a picture to look closer.",
    isCut && ` Only the largest ${digits(step.parts.length)} are drawn.`,
  ];
  const cut = isCut ? `, of which this page holds the ${digits(step.parts.length)} largest` : "";
  const rows = some("", [...step.parts.keys()], 16, (index) => regionRow(step, index, folder));
  return [
    element("div", "", picturesOf(step.parts, folder), element("p", "key", key)),
    titled(counted(step.partCount, "Region") + cut, rows),
  ];
}

// The plan, and the helpers that build elements. A string always becomes a text node, and never markup.

const byId = (id) => document.getElementById(id);
const plan = JSON.parse(byId("data").textContent);
const { ops, steps, tensors } = plan;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.flat().filter(Boolean));
  return node;
}

function shape(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  return node;
}

const nameOf = (text) => Object.assign(element("div", "name", element("bdi", "", text)), { title: text });
const tagOf = (verdict) => element("span", `tag ${verdict}`, verdict);
const figuresOf = (pairs) =>
  pairs.map(([label, figure]) => element("div", "", element("dt", "", label), element("dd", "", figure)));

const digits = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${digits(count)} ${noun}${count === 1 ? "" : "s"}`;
const product = (counts) => counts.reduce((a, b) => a * b, 1);
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

// What follows from the data: who writes each tensor, and the name and share of each step.
const totalCost = steps.reduce((sum, step) => sum + step.cost, 0);
const greatestCost = steps.reduce((most, step) => Math.max(most, step.cost), 0);
steps.forEach((step, number) => {
  for (const tensor of step.writes) tensors[tensor].writer = number;
  step.sources = [...new Set(step.reads.map((tensor) => tensors[tensor].writer))].filter((s) => s !== undefined);
  const working = step.ops.map((op) => ops[op]).filter((op) => op.verdict !== "free");
  const names = step.action === "call" ? step.nodes : working.map((op) => op.name);
  step.name = names.at(step.action === "call" ? 0 : -1) ?? tensors[step.writes[0]]?.name ?? "";
  step.others = names.length > 1 ? `+${digits(names.length - 1)}` : "";
  step.figure = step.figures[1] || step.figures[0];
  step.share = step.figure && totalCost ? `${((100 * step.cost) / totalCost).toFixed(1)}%` : "";
});

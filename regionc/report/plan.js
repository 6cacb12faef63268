// The plan, and what follows from it: who writes and reads each tensor, and the share of each step.

const plan = JSON.parse(byId("data").textContent);
const { nodes, steps, tensors, memory } = plan;

// Nodes and tensors stand in one list, and each knows its place there.
const items = [...nodes, ...tensors];
items.forEach((item, index) => {
  for (const key of ["steps", "sources", "hosts", "reads", "writes", "parts", "holders"]) item[key] ??= [];
  Object.assign(item, { item: index, name: item.name ?? "", isTensor: index >= nodes.length, readers: [] });
});
for (const node of nodes) {
  for (const tensor of node.writes) tensors[tensor].maker = node;
  for (const tensor of node.reads) tensors[tensor].readers.push(node);
}

const totalCost = steps.reduce((sum, step) => sum + step.cost, 0);
const greatestCost = steps.reduce((most, step) => Math.max(most, step.cost), 0);
steps.forEach((step, number) => {
  for (const tensor of step.writes) tensors[tensor].writer = number;
  step.sources = [...new Set(step.reads.map((tensor) => tensors[tensor].writer))].filter((s) => s !== undefined);
  step.figure = step.figures[1] || step.figures[0];
  step.share = step.figure && totalCost ? `${((100 * step.cost) / totalCost).toFixed(1)}%` : "";
  // A row shows which of a node's steps this is apart from the name, where it is never cut.
  const [, name, turn, turns] = step.name.match(/^(.*?)(?: \((\d+) of (\d+)\))?$/s);
  Object.assign(step, { title: step.name, name, turn: turn && `${turn}/${turns}` });
});

const stored = memory.largestFirst.map((tensor) => tensors[tensor]);
const liveAt = (number) => stored.filter(({ writer, arena }) => writer <= number && number <= arena.last);

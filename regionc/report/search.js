// Finding nodes, tensors and steps: by name, and else by kind or by what became of them.

const [EXACT, ALIAS, LEAF, NAME, OTHER, NONE] = [0, 1, 2, 3, 4, 5];
const lower = (words) => words.filter(Boolean).join("\n").toLowerCase();

// An input is found as a tensor.
const findable = items.filter((item) => item.isTensor || item.verdict !== "input");

function rankOf(item, wanted, lowered) {
  item.words ??= {
    name: lower([item.name]),
    aliases: [item.planName, ...item.parts.map(([name]) => name)],
    others: lower([item.kind, item.verdict, item.why]),
  };
  const { name, aliases, others } = item.words;
  if (item.name === wanted || item.name.trim() === wanted) return EXACT;
  if (name === lowered || aliases.includes(wanted)) return ALIAS;
  if (name.endsWith(`/${lowered}`)) return LEAF;
  return name.includes(lowered) ? NAME : others.includes(lowered) ? OTHER : NONE;
}

function stepMatches(step, number, lowered) {
  const patterns = () => new Set(step.parts.map((part) => part.pattern));
  step.words ??= lower([step.title, step.action, step.reason, ...step.notes, ...patterns()]);
  const [, wanted] = lowered.match(/^step (\d+)$/) ?? [];
  return wanted ? Number(wanted) === number : step.words.includes(lowered);
}

// Positions of the items that match, best first, and of the steps that match or have a share in those items.
// If only steps match, their nodes are given.
function search(wanted) {
  const lowered = wanted.toLowerCase();
  const ranked = Array.from({ length: NONE + 1 }, () => []);
  for (const item of findable) ranked[rankOf(item, wanted, lowered)].push(item.item);
  const hits = ranked.slice(0, NONE).flat();
  const stepsOf = ({ writer, steps }) => (writer === undefined ? steps : [writer]);
  const reached = new Set(hits.flatMap((index) => stepsOf(items[index])));
  const numbers = [...steps.keys()].filter(
    (number) => reached.has(number) || stepMatches(steps[number], number, lowered),
  );
  return {
    items: hits.length ? hits : [...new Set(numbers.flatMap((number) => steps[number].nodes))],
    steps: numbers,
    exact: new Set(ranked[EXACT]),
    isByStep: !hits.length,
    isByName: hits.length > ranked[OTHER].length,
  };
}

// Searches that find something in this plan.
function suggestions() {
  const verdicts = new Set(items.map((item) => item.verdict));
  const patterns = lower([...new Set(steps.flatMap((step) => step.parts.map((part) => part.pattern)))]);
  return [
    ...(verdicts.has("stored") ? ["not fused"] : []),
    ...["folded", "dead", "call"].filter((verdict) => verdicts.has(verdict)),
    ...["transposing", "strided", "gather"].filter((word) => patterns.includes(word)),
  ];
}

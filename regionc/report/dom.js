// The helpers that build elements. A string always becomes a text node, and never markup.

const byId = (id) => document.getElementById(id);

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

// A long name wraps after a slash, where it can.
const withBreaks = (text) => text.split(/(?<=\/)/).flatMap((segment) => [segment, element("wbr")]);
const nameOf = (text) => element("bdi", "name", text.length < 1000 ? withBreaks(text) : text);
const tagOf = (verdict) => element("span", `tag ${verdict}`, verdict);
const figuresOf = (pairs) =>
  pairs.map(([label, figure]) => element("div", "", element("dt", "", label), element("dd", "", figure)));

const digits = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${digits(count)} ${noun}${count === 1 ? "" : "s"}`;
const product = (counts) => counts.reduce((a, b) => a * b, 1);
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

const sentence = (words) => `${words[0].toUpperCase()}${words.slice(1)}.`;
const titled = (title, ...children) => element("div", "", element("h3", "", title), children.flat());
const button = (className, onclick, ...children) =>
  Object.assign(element("button", className, children.flat()), { onclick });

// The first few items, and a button for more.
function some(className, items, most, describe) {
  const list = element("div", className, items.slice(0, most).map(describe));
  const more = () => {
    const longer = some(className, items, most * 20, describe);
    list.replaceWith(longer);
    longer.children[most].focus();
  };
  if (items.length > most) list.append(button("chip muted", more, `${digits(items.length - most)} more…`));
  return list;
}

// Exporters name nodes by long paths. These are shortened so that what tells them apart stays.

const segmentsOf = (name) => name.split(name.includes("/") ? /(?<=\/)(?=.)/s : /(?<=\.)(?=\D)/);

// The folder that names have in common, to be said once.
function folderOf(names) {
  let folder = (names[0] ?? "").replace(/[^/]*$/, "");
  while (!names.every((name) => name.startsWith(folder))) folder = folder.replace(/[^/]*\/$/, "");
  return folder;
}

const within = (folder, name) => (name.startsWith(folder) ? name.slice(folder.length) : name);

const rulers = {};

// A function that tells whether a text fits in the element.
function roomIn(cell) {
  const [width, { fontSize, fontFamily }] = [cell.clientWidth, getComputedStyle(cell)];
  const font = `${fontSize} ${fontFamily}`;
  const ruler = (rulers[font] ??= Object.assign(element("canvas").getContext("2d"), { font }));
  return (text) => ruler.measureText(text).width < width;
}

// Both ends, as a number at the end says as much as the word at the start.
function clipped(text, length) {
  const [letters, tail] = [[...text], Math.floor(length / 2)];
  return letters.length > length
    ? [...letters.slice(0, length - tail - 1), "…", ...letters.slice(-tail)].join("")
    : text;
}

// `write` gives a text for the greatest length of a segment.
function longestThat(fits, write) {
  let length = 100;
  while (length > 4 && !fits(write(length))) length -= length > 40 ? 10 : 1;
  return write(length);
}

class Paths {
  constructor(names) {
    this.names = names;
    this.byLeaf = Map.groupBy(new Set(names), (name) => segmentsOf(name).at(-1));
    this.branches = new Map();
  }

  // For each folder of the names that end in `leaf`: how many of them go on with each segment.
  branchesOf(leaf) {
    if (!this.branches.has(leaf)) {
      const branches = new Map();
      for (const name of this.byLeaf.get(leaf)) {
        let folder = "";
        for (const segment of segmentsOf(name)) {
          const counts = branches.get(folder) ?? branches.set(folder, new Map()).get(folder);
          counts.set(segment, (counts.get(segment) ?? 0) + 1);
          folder += segment;
        }
      }
      this.branches.set(leaf, branches);
    }
    return this.branches.get(leaf);
  }

  // Segments go until the rest fits: first those where no other name parts ways, then those that most names take.
  // Numbered ones go last among the first, and otherwise stay.
  shortened(folders, leaf, fits) {
    const branches = this.branchesOf(leaf);
    const worth = folders.map((segment, k) => {
      const counts = branches.get(folders.slice(0, k).join(""));
      const isNumbered = /\d\W$/.test(segment);
      if (counts.size === 1) return isNumbered ? 1 : 0;
      const isCommonest = [...counts].every(([other, count]) => other === segment || count < counts.get(segment));
      return isCommonest && !isNumbered ? 2 : Infinity;
    });
    const kept = folders.map(() => true);
    const write = (length = Infinity) =>
      folders.map((segment, k) => (kept[k] ? clipped(segment, length) : kept[k - 1] ? "…/" : "")).join("");
    const spare = [...folders.keys()].filter((k) => worth[k] < Infinity).sort((a, b) => worth[a] - worth[b]);
    while (spare.length && !fits(write())) kept[spare.shift()] = false;
    return longestThat(fits, write);
  }

  // Writes into each row its leaf, and its folder if it has one. All are measured first, which takes one layout.
  label(indices, rows) {
    const cells = rows.map((row) => [...row.querySelectorAll(".leaf, .folder")]);
    const rooms = cells.map((pair) => pair.map(roomIn));
    indices.forEach((index, k) => {
      const folders = segmentsOf(this.names[index]);
      const leaf = folders.pop();
      cells[k][0].textContent = longestThat(rooms[k][0], (length) => clipped(leaf, length));
      if (folders.join("").length > 1) cells[k][1].textContent = this.shortened(folders, leaf, rooms[k][1]);
    });
  }
}

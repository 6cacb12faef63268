// Exporters name nodes by long paths. These are shortened so that what tells them apart stays.

const segmentsOf = (name) => name.split(name.includes("/") ? /(?<=\/)(?=.)/s : /(?<=\.)(?=\D)/);

// What several names have in common, to be said once.
function folderOf(names) {
  let folder = names.length > 1 ? names[0].replace(/[^/]*$/, "") : "";
  while (!names.every((name) => name.startsWith(folder))) folder = folder.replace(/[^/]*\/$/, "");
  return folder;
}

const ruler = element("canvas").getContext("2d");

// A function that tells whether a text fits in the element.
function roomIn(cell) {
  const [width, { fontSize, fontFamily }] = [cell.clientWidth, getComputedStyle(cell)];
  return (text) => Object.assign(ruler, { font: `${fontSize} ${fontFamily}` }).measureText(text).width < width;
}

// Both ends, as a number at the end says as much as the word at the start.
function clipped(text, length) {
  const [letters, tail] = [[...text], Math.floor(length / 2)];
  return letters.length > length ? [...letters.slice(0, length - tail - 1), "…", ...letters.slice(-tail)].join("") : text;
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
    this.forks = new Map();
  }

  // The folders at which the names that end in `leaf` part ways.
  forksOf(leaf) {
    if (!this.forks.has(leaf)) {
      const [next, forks] = [new Map(), new Set()];
      for (const name of this.byLeaf.get(leaf)) {
        let folder = "";
        for (const segment of segmentsOf(name)) {
          if ((next.get(folder) ?? segment) !== segment) forks.add(folder);
          next.set(folder, segment);
          folder += segment;
        }
      }
      this.forks.set(leaf, forks);
    }
    return this.forks.get(leaf);
  }

  // The segments that follow a fork always stay. Then come those with numbers, and the last ones, while they fit.
  shortened(folders, leaf, fits) {
    const forks = this.forksOf(leaf);
    const kept = folders.map((_, k) => forks.has(folders.slice(0, k).join("")));
    const write = (length = Infinity) =>
      folders.map((segment, k) => (kept[k] ? clipped(segment, length) : kept[k - 1] ? "…/" : "")).join("");
    const isNumbered = (k) => /\d\W$/.test(folders[k]);
    const spare = [...folders.keys()].filter((k) => !kept[k]).sort((a, b) => isNumbered(b) - isNumbered(a) || b - a);
    for (const k of spare) {
      kept[k] = true;
      if (!(kept[k] = fits(write()))) break;
    }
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

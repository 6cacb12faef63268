// Where Regions touch a tensor. The work is bounded: a picture has few cells, and a large Region is sampled.

const [PICTURE_WIDTH, PICTURE_HEIGHT] = [288, 176];
const [MAX_COLUMNS, MAX_ROWS] = [144, 88];
const MAX_PLANES = 256;
const GAP = 2;
const [SAMPLES_PER_CELL, MIN_SAMPLES] = [12, 50_000];
const RAMP = [
  [59, 76, 192],
  [38, 152, 200],
  [70, 190, 130],
  [235, 200, 70],
  [232, 100, 50],
];
const HUES = [
  [66, 124, 232],
  [236, 132, 52],
  [48, 168, 110],
  [214, 78, 108],
  [146, 102, 220],
  [40, 172, 190],
  [206, 172, 44],
  [206, 104, 190],
  [132, 164, 60],
  [160, 120, 88],
];

const mix = (a, b, share) => a.map((value, k) => value + (b[k] - value) * share);
const rampAt = (t) => {
  const stop = Math.min(RAMP.length - 2, Math.floor(t * (RAMP.length - 1)));
  return mix(RAMP[stop], RAMP[stop + 1], t * (RAMP.length - 1) - stop);
};
const shadesOf = (colourAt) => Array.from({ length: 256 }, (_, level) => colourAt(level / 255));
const RAMP_SHADES = shadesOf(rampAt);
const HUE_SHADES = HUES.map((hue) => shadesOf((t) => mix(mix(hue, [0, 0, 0], 0.2), [255, 255, 255], 0.45 * t)));

// The last two axes make a plane, and planes lie side by side. Too many planes, or one axis, make one matrix.
function planesOf(fullShape) {
  const axes = fullShape.filter((extent) => extent !== 1);
  const size = product(axes);
  if (axes.length > 2 && axes.at(-1) <= 4) axes.push(axes.pop() * axes.pop()); // interleaved channels
  if (axes.length < 2) {
    const width = size <= 32 ? size : 2 ** Math.ceil(Math.log2(size) / 2);
    return {
      size,
      count: 1,
      width,
      height: Math.ceil(size / width),
      text: size > 32 ? `in rows of ${digits(width)}` : "",
    };
  }
  let [height, width] = axes.slice(-2);
  let count = product(axes.slice(0, -2));
  if (count > MAX_PLANES) {
    const skew = (w) => Math.abs(Math.log((w * w) / size));
    width = axes
      .slice(1)
      .map((_, k) => product(axes.slice(k + 1)))
      .sort((a, b) => skew(a) - skew(b))[0];
    [count, height] = [1, size / width];
  }
  const sides = `${digits(height)} × ${digits(width)}`;
  return { size, count, width, height, text: count > 1 ? `as ${count} planes of ${sides}` : `as ${sides}` };
}

// How planes are arranged, and into how many cells each is divided.
function gridOf({ count, width, height }) {
  const ideal = clamp(Math.sqrt((count * PICTURE_WIDTH) / PICTURE_HEIGHT / clamp(width / height, 1 / 2, 2)), 1, count);
  const misfit = (n) => Math.abs(Math.log(n / ideal)) + (count % n ? 0.4 : 0);
  const across = Array.from({ length: count }, (_, k) => k + 1).sort((a, b) => misfit(a) - misfit(b))[0];
  const down = Math.ceil(count / across);
  const columns = clamp(Math.floor(MAX_COLUMNS / across) - 1, 1, width);
  const rows = clamp(Math.floor(MAX_ROWS / down) - 1, 1, height);
  const cellOf = (address) => {
    const line = Math.floor(address / width);
    return Math.floor((line * rows) / height) * columns + Math.floor(((address - line * width) * columns) / width);
  };
  const fit = (room, planes, cells) => clamp(Math.floor((room / planes - GAP) / cells), 1, 24);
  let [wide, tall] = [fit(PICTURE_WIDTH, across, columns), fit(PICTURE_HEIGHT, down, rows)];
  if (columns === width && rows === height) [wide, tall] = [Math.min(wide, 2 * tall), Math.min(tall, 2 * wide)];
  return { across, down, columns, rows, cellOf, wide, tall };
}

// Outer loops that are outermost in every tensor only repeat a pattern. Colouring them would hide it.
function repeatsOf(part) {
  const isOutermost = (axis) =>
    [part.write, ...part.reads].every(
      ([, , , strides]) =>
        !strides[axis] || strides.slice(axis + 1).every((stride) => Math.abs(stride) <= strides[axis]),
    );
  return Math.max(
    0,
    part.write[2].findIndex((_, axis) => !isOutermost(axis)),
  );
}

// Numbers in [0, 1), the same each time, so that a picture does not flicker.
function seeded() {
  let state = 1;
  return () => ((state = (Math.imul(state, 1664525) + 1013904223) | 0) >>> 0) / 2 ** 32;
}

// Visits the points whose address is in [low, high): all, or if there may be more than `limit`, that many at random.
// `t` is how far through the loops a point lies, apart from the first `repeats`.
function visit({ loops: [, offset, counts, strides], repeats }, low, high, limit, random, onPoint) {
  const axes = counts.map((count, axis) => {
    const weight = axis < repeats ? 0 : 1 / product(counts.slice(repeats, axis + 1));
    return { count, stride: strides[axis], weight };
  });
  axes.sort((a, b) => Math.abs(b.stride) - Math.abs(a.stride));
  let [down, up] = [0, 0]; // how far the smaller strides reach
  for (const axis of axes.toReversed()) {
    Object.assign(axis, { down, up });
    down += Math.min(0, (axis.count - 1) * axis.stride);
    up += Math.max(0, (axis.count - 1) * axis.stride);
  }
  const isWhole = product(counts) <= limit;
  const walk = (depth, address, t) => {
    if (depth === axes.length) return low <= address && address < high && onPoint(address - low, t);
    const { count, stride, weight, down, up } = axes[depth];
    const a = stride ? (low - up - address) / stride : 0;
    const b = stride ? (high - 1 - down - address) / stride : count;
    let first = Math.max(0, Math.ceil(Math.min(a, b)));
    let last = Math.min(count - 1, Math.floor(Math.max(a, b)));
    if (!isWhole && first < last) first = last = first + Math.floor(random() * (last - first + 1));
    for (let k = 0; k <= last - first; k++) walk(depth + 1, address + (first + k) * stride, t + (first + k) * weight);
  };
  for (let round = isWhole ? 1 : limit; round > 0; round--) walk(0, offset, 0);
}

// A cell takes the mean colour of the points that fall in it. `start` is the address of the first plane.
function canvasOf(planes, start, accesses) {
  const { across, down, columns, rows, cellOf, wide, tall } = gridOf(planes);
  const cells = planes.count * rows * columns;
  const [random, samples] = [seeded(), Math.max(MIN_SAMPLES, SAMPLES_PER_CELL * cells)];
  const sums = new Float64Array(4 * cells);
  const volume = accesses.reduce((sum, { loops }) => sum + product(loops[2]), 0);
  for (const access of accesses) {
    const limit = Math.ceil(samples * (product(access.loops[2]) / volume + 0.25 / accesses.length));
    visit(access, start, start + planes.size, limit, random, (address, t) => {
      const at = 4 * cellOf(address);
      const shade = access.shades[Math.min(255, Math.floor(t * 256))];
      for (let channel = 0; channel < 3; channel++) sums[at + channel] += shade[channel];
      sums[at + 3]++;
    });
  }

  const [planeWidth, planeHeight] = [columns * wide + GAP, rows * tall + GAP];
  const canvas = Object.assign(element("canvas"), {
    width: across * planeWidth - GAP,
    height: down * planeHeight - GAP,
  });
  const image = new ImageData(canvas.width, canvas.height);
  const untouched = colour("untouched")
    .match(/\w\w/g)
    .map((pair) => parseInt(pair, 16));
  const rule = Math.min(wide, tall) >= 8 ? 1 : 0;
  const isRagged = rows === planes.height && planes.size % planes.width;
  const pixels = new Uint32Array(image.data.buffer);
  const pixel = new Uint8ClampedArray([0, 0, 0, 255]);
  const packed = new Uint32Array(pixel.buffer);
  for (let cell = 0; cell < (isRagged ? cellOf(planes.size - 1) + 1 : cells); cell++) {
    const points = sums[4 * cell + 3];
    for (let k = 0; k < 3; k++) pixel[k] = points ? sums[4 * cell + k] / points : untouched[k];
    const plane = Math.floor(cell / (rows * columns));
    const x = (plane % across) * planeWidth + (cell % columns) * wide;
    const top = Math.floor(plane / across) * planeHeight + (Math.floor(cell / columns) % rows) * tall;
    for (let y = top; y < top + tall - rule; y++)
      pixels.fill(packed[0], y * image.width + x, y * image.width + x + wide - rule);
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
  canvas.planeAt = ({ offsetX, offsetY }) =>
    Math.floor((offsetY / canvas.clientHeight) * down) * across + Math.floor((offsetX / canvas.clientWidth) * across);
  return canvas;
}

// Each access has `loops`, `repeats` and `shades`. A click on one plane of many enlarges it.
function pictureOf(tensor, accesses, plane) {
  const all = planesOf(tensor.shape);
  const size = all.size / all.count;
  const isWhole = plane === undefined;
  const text = `${tensor.type} ${isWhole ? all.text : `plane ${plane} of ${all.count}`}`;
  const figure = element("figure", "", element("figcaption", "", nameOf(tensor.name), text));
  if (all.size <= 1) return figure;
  const canvas = figure.appendChild(
    isWhole ? canvasOf(all, 0, accesses) : canvasOf({ ...all, count: 1, size }, plane * size, accesses),
  );
  if (all.count > 1) {
    canvas.style.cursor = isWhole ? "zoom-in" : "zoom-out";
    canvas.onclick = (event) =>
      figure.replaceWith(
        pictureOf(tensor, accesses, isWhole ? clamp(canvas.planeAt(event), 0, all.count - 1) : undefined),
      );
  }
  return figure;
}

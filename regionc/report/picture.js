// Where Regions touch a tensor. The work is bounded: a picture has few cells, and a large Region is sampled.

const [PICTURE_WIDTH, PICTURE_HEIGHT] = [288, 176];
const [MAX_COLUMNS, MAX_ROWS] = [144, 88];
const MAX_PLANES = 256;
const GAP = 2;
const [SAMPLES_PER_CELL, MIN_SAMPLES] = [12, 20_000];
const MAX_POINTS = 1_000_000; // a Region that was picked is not sampled unless it has more
const MAX_COUNTED = 2 ** 22; // in a larger picture, which elements are touched is not recorded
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

// An access's loops, largest stride first, each with how far those after it reach `down` and `up`.
// Its `weight` is its share of the way through the loops, apart from the first `repeats`.
function axesOf({ loops: [, , counts, strides], repeats }) {
  const all = counts.map((count, axis) => {
    const weight = axis < repeats ? 0 : 1 / product(counts.slice(repeats, axis + 1));
    return { count, stride: strides[axis], weight };
  });
  const axes = all.filter(({ stride }) => stride).sort((a, b) => Math.abs(b.stride) - Math.abs(a.stride));
  let [down, up] = [0, 0];
  for (const axis of axes.toReversed()) {
    Object.assign(axis, { down, up });
    down += Math.min(0, (axis.count - 1) * axis.stride);
    up += Math.max(0, (axis.count - 1) * axis.stride);
  }
  return axes;
}

// At most how many points have an address in a range of that length.
const pointsWithin = (axes, length) =>
  product(
    axes.map(({ count, stride, down, up }) => Math.min(count, Math.ceil((length + up - down) / Math.abs(stride)))),
  );

const lowestAddress = ([, offset, counts, strides]) =>
  counts.reduce((low, count, axis) => low + Math.min(0, (count - 1) * strides[axis]), offset);

// Visits the points whose address is in [low, high): all, or if there may be more than `limit`, that many at random.
// `t` is how far through the loops a point lies. Returns whether it visited all.
function visit(access, low, high, limit, random, onPoint) {
  const [axes, offset] = [axesOf(access), access.loops[1]];
  // The first and the last turn of a loop from which the range can be reached.
  const firstOf = ({ stride, down, up }, address) =>
    Math.max(0, Math.ceil(((stride > 0 ? low - up : high - 1 - down) - address) / stride));
  const lastOf = ({ count, stride, down, up }, address) =>
    Math.min(count - 1, Math.floor(((stride > 0 ? high - 1 - down : low - up) - address) / stride));
  const report = (address, t) => low <= address && address < high && onPoint(address - low, t);

  const walk = (depth, address, t) => {
    if (depth === axes.length) return report(address, t);
    const axis = axes[depth];
    const first = firstOf(axis, address);
    for (let k = 0, turns = lastOf(axis, address) - first + 1; k < turns; k++)
      walk(depth + 1, address + (first + k) * axis.stride, t + (first + k) * axis.weight);
  };
  const sample = () => {
    let address = offset;
    let t = 0;
    for (const axis of axes) {
      const first = firstOf(axis, address);
      const turns = lastOf(axis, address) - first + 1;
      if (turns < 1) return;
      const turn = first + Math.floor(random() * turns);
      address += turn * axis.stride;
      t += turn * axis.weight;
    }
    report(address, t);
  };
  const isWhole = pointsWithin(axes, high - low) <= limit;
  if (isWhole) walk(0, offset, 0);
  else for (let round = 0; round < limit; round++) sample();
  return isWhole;
}

// For each cell: the `sums` of its points' colours and their number. Where all were visited, how many elements of it
// are `touched`. The planes consist of equal runs of the tensor, which begin at `starts`.
function tally(planes, grid, starts, accesses, isPicked) {
  const cells = planes.count * grid.rows * grid.columns;
  const [sums, touched] = [new Float64Array(4 * cells), new Uint32Array(cells)];
  const seen = planes.size <= MAX_COUNTED && new Uint8Array(planes.size);
  const [random, length] = [seeded(), planes.size / starts.length];
  const volumes = accesses.map((access) => pointsWithin(axesOf(access), length));
  const volume = volumes.reduce((a, b) => a + b, 0);
  const isFew = isPicked && volume * starts.length <= MAX_POINTS;
  const samples = isFew ? MAX_POINTS : Math.max(MIN_SAMPLES, SAMPLES_PER_CELL * cells);
  let isExact = Boolean(seen);
  accesses.forEach((access, index) => {
    const limit = Math.ceil((samples / starts.length) * (volumes[index] / volume + 0.25 / accesses.length));
    starts.forEach((start, run) => {
      const isWhole = visit(access, start, start + length, limit, random, (within, t) => {
        const address = run * length + within;
        const cell = grid.cellOf(address);
        const shade = access.shades[Math.min(255, Math.floor(t * 256))];
        for (let channel = 0; channel < 3; channel++) sums[4 * cell + channel] += shade[channel];
        sums[4 * cell + 3]++;
        if (seen && !seen[address]) touched[cell] += seen[address] = 1;
      });
      isExact &&= isWhole;
    });
  });
  return { cells, sums, touched: isExact ? touched : undefined };
}

// A cell takes the mean colour of the points that fall in it, and is paler if they leave gaps.
function canvasOf(planes, starts, accesses, isPicked) {
  const grid = gridOf(planes);
  const { across, down, columns, rows, cellOf, wide, tall } = grid;
  const { cells, sums, touched } = tally(planes, grid, starts, accesses, isPicked);
  const [planeWidth, planeHeight] = [columns * wide + GAP, rows * tall + GAP];
  const canvas = Object.assign(element("canvas"), {
    width: across * planeWidth - GAP,
    height: down * planeHeight - GAP,
  });
  const image = new ImageData(canvas.width, canvas.height);
  const untouched = colour("untouched")
    .match(/\w\w/g)
    .map((pair) => parseInt(pair, 16));
  const share = (k, parts, whole) => Math.ceil(((k + 1) * whole) / parts) - Math.ceil((k * whole) / parts);
  const rule = Math.min(wide, tall) >= 8 ? 1 : 0;
  const isRagged = rows === planes.height && planes.size % planes.width;
  const pixels = new Uint32Array(image.data.buffer);
  const pixel = new Uint8ClampedArray([0, 0, 0, 255]);
  const packed = new Uint32Array(pixel.buffer);
  for (let cell = 0; cell < (isRagged ? cellOf(planes.size - 1) + 1 : cells); cell++) {
    const [plane, row, column] = [
      Math.floor(cell / (rows * columns)),
      Math.floor(cell / columns) % rows,
      cell % columns,
    ];
    const cover = touched
      ? touched[cell] / (share(row, rows, planes.height) * share(column, columns, planes.width))
      : 1;
    const [points, strength] = [sums[4 * cell + 3], cover < 1 ? 0.15 + 0.6 * cover : 1];
    for (let k = 0; k < 3; k++)
      pixel[k] = untouched[k] + (points && strength * (sums[4 * cell + k] / points - untouched[k]));
    const x = (plane % across) * planeWidth + column * wide;
    const top = Math.floor(plane / across) * planeHeight + row * tall;
    for (let y = top; y < top + tall - rule; y++)
      pixels.fill(packed[0], y * image.width + x, y * image.width + x + wide - rule);
  }
  canvas.getContext("2d").putImageData(image, 0, 0);

  const addressAt = ({ offsetX, offsetY }) => {
    const [x, y] = [(offsetX / canvas.clientWidth) * across, (offsetY / canvas.clientHeight) * down];
    const line = (Math.floor(y) * across + Math.floor(x)) * planes.height + Math.floor((y % 1) * planes.height);
    return line * planes.width + Math.floor((x % 1) * planes.width);
  };
  const isCoarse = rows < planes.height || columns < planes.width;
  return { canvas, addressAt, isCoarse, touched: touched?.reduce((a, b) => a + b, 0) };
}

// "Region 3 writes 2,016 of the 4,704 elements of plane 7", if they were counted.
const coverText = (subject, touched, size, place) =>
  subject && touched !== undefined
    ? `${subject} ${digits(touched)} of the ${digits(size)} elements of ${place}`
    : place;

// One cell for each element: of the plane that holds `address`, or of as much as fits around that.
function closeUpOf(planes, address, accesses, subject) {
  const line = Math.floor(address / planes.width);
  const plane = Math.floor(line / planes.height);
  const [height, width] = [Math.min(planes.height, MAX_ROWS - 1), Math.min(planes.width, MAX_COLUMNS - 1)];
  const top = clamp((line % planes.height) - 1, 0, planes.height - height);
  const left = clamp((address % planes.width) - 1, 0, planes.width - width);
  const starts = Array.from({ length: height }, (_, k) => (plane * planes.height + top + k) * planes.width + left);
  const { canvas, touched } = canvasOf({ count: 1, height, width, size: height * width }, starts, accesses, true);
  const place = [
    planes.count > 1 && `plane ${plane}`,
    height < planes.height && `rows ${digits(top)} to ${digits(top + height - 1)}`,
    width < planes.width && `columns ${digits(left)} to ${digits(left + width - 1)}`,
  ];
  const text = coverText(subject, touched, height * width, place.filter(Boolean).join(", "));
  return element("figure", "close", element("figcaption", "", text), canvas);
}

// Each access has `loops`, `repeats` and `shades`. A click, or an arrow key, shows a part of the tensor closely.
// With a `subject`, such as "Region 3 writes", the part where that begins is shown at once.
function pictureOf(tensor, folder, accesses, subject) {
  const planes = planesOf(tensor.shape ?? []);
  const name = Object.assign(nameOf(within(folder, tensor.name)), { title: tensor.name });
  const caption = element("figcaption", "", name, element("p", "", `${tensor.type} ${planes.text}`));
  const figure = element("figure", "", caption);
  if (planes.size <= 1) return figure;
  const { canvas, addressAt, isCoarse, touched } = canvasOf(planes, [0], accesses, Boolean(subject));
  figure.append(canvas);
  if (subject && touched !== undefined) caption.append(coverText(subject, touched, planes.size, "the tensor"));
  if (!isCoarse && planes.count === 1) return figure;

  let shown;
  const show = (address) => {
    shown = clamp(address, 0, planes.size - 1);
    figure.querySelector(".close")?.remove();
    figure.append(closeUpOf(planes, shown, accesses, subject));
  };
  const onkeydown = (event) => {
    const page = (planes.count > 1 ? planes.height : MAX_ROWS - 1) * planes.width;
    const move = { ArrowRight: page, ArrowLeft: -page, Enter: 0 }[event.key];
    if (move !== undefined) show(shown === undefined ? 0 : shown + move);
  };
  const ariaLabel = `${tensor.name}: the left and right arrows show its parts closely`;
  Object.assign(canvas, { className: "zooms", tabIndex: 0, ariaLabel, onkeydown });
  canvas.onclick = (event) => show(addressAt(event));
  if (subject && isCoarse) show(lowestAddress(accesses[0].loops));
  return figure;
}

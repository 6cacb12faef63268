// Each step's cost, and the memory in use, over one axis of steps. A drag zooms, and a double click zooms out.

class Timeline {
  constructor(pick) {
    this.zoom(0, steps.length);
    byId("chart").hidden = !stored.length;
    byId("marker").onclick = () => pick.step(memory.peak);
    if (stored.length) byId("marker").append(element("span", "", `peak ${steps[memory.peak].liveSize}`));
    byId("costs").hidden = byId("costs").previousElementSibling.hidden = steps.length < 2;
    for (const canvas of [byId("costs"), byId("arena")]) {
      let pressed;
      canvas.onpointerdown = (event) => (pressed = event);
      canvas.onpointermove = (event) => (byId("pointed").textContent = this.pointed(event).text);
      canvas.onpointerleave = () => this.hint();
      canvas.onpointerup = (event) => {
        if (!pressed) return;
        const [from, to] = [this.stepAt(pressed), this.stepAt(event)].sort((a, b) => a - b);
        if (Math.abs(event.clientX - pressed.clientX) > 6) this.zoom(Math.floor(from), Math.ceil(to));
        else {
          const { tensor, number } = this.pointed(event);
          if (tensor) pick.item(tensor.item);
          else pick.step(number);
        }
        pressed = undefined;
      };
      canvas.ondblclick = () => this.zoom(0, steps.length);
    }
  }

  zoom(first, end) {
    Object.assign(this, { first, end });
    this.hint();
    this.draw();
  }

  hint() {
    const isZoomed = this.end - this.first < steps.length;
    const range = `steps ${digits(this.first)} to ${digits(this.end - 1)}`;
    byId("pointed").textContent = `${range}; ${isZoomed ? "double-click to zoom out" : "click one, or drag to zoom"}`;
  }

  stepAt(event, shift = 0) {
    const { left, width } = event.target.getBoundingClientRect();
    return this.first + clamp((event.clientX + shift - left) / width, 0, 0.999999) * (this.end - this.first);
  }

  pointed(event) {
    let number = Math.floor(this.stepAt(event));
    if (event.target.id === "arena") {
      const { bottom, height } = event.target.getBoundingClientRect();
      const byte = ((bottom - event.clientY) / height) * memory.arena;
      const isUnder = ({ writer, arena }) =>
        writer <= number && number <= arena.last && arena.start <= byte && byte < arena.start + arena.bytes;
      const tensor = stored.find(isUnder);
      if (tensor) {
        const { name, type, size, writer, arena } = tensor;
        return { tensor, text: `steps ${writer} to ${arena.last} · ${size} · ${name} ${type}` };
      }
    }
    // Where steps are thinner than the pointer, it means the costliest of them.
    for (let near = Math.floor(this.stepAt(event, -2)); near <= this.stepAt(event, 2); near++) {
      if (steps[near].cost > steps[number].cost) number = near;
    }
    const { action, figure, title, live, liveSize } = steps[number];
    const words = [`step ${number}`, action, figure, live && `${liveSize} live`, title];
    return { number, text: words.filter(Boolean).join(" · ") };
  }

  // Returns a function that fills the steps from `from` to `to`, between two fractions of the height.
  painter(canvas) {
    const ratio = devicePixelRatio;
    const [width, height] = [canvas.clientWidth * ratio, canvas.clientHeight * ratio].map(Math.round);
    const pen = Object.assign(canvas, { width, height }).getContext("2d");
    const x = (number) => Math.round(((number - this.first) * width) / (this.end - this.first));
    return (from, to, low, high, fill, alpha, least = 1) => {
      const [wide, tall] = [x(to) - x(from), Math.round(high * height) - Math.round(low * height)];
      const inset = (size) => Math.max(least * ratio, size > 3 * ratio ? size - ratio : size);
      Object.assign(pen, { fillStyle: fill, globalAlpha: alpha });
      pen.fillRect(x(from), height - Math.round(low * height), inset(wide), -inset(tall));
    };
  }

  draw(selected = this.selected) {
    this.selected = selected;
    const tones = Object.fromEntries([...new Set(steps.map((step) => step.action))].map((a) => [a, colour(a)]));
    const [costs, arena] = [this.painter(byId("costs")), this.painter(byId("arena"))];
    for (const paint of [costs, arena]) {
      paint(this.first, this.end, 0, 1, colour("page"), 1);
      if (selected !== undefined) paint(selected, selected + 1, 0, 1, colour("accent"), 0.22, 3);
    }
    const highest = steps.slice(this.first, this.end).reduce((most, step) => Math.max(most, step.cost), 0) || 1;
    for (let number = this.first; number < this.end; number++) {
      const { cost, action } = steps[number];
      costs(number, number + 1, 0, cost / highest, tones[action], number === selected ? 1 : 0.7);
    }
    const touched = new Set(
      [...(steps[selected]?.reads ?? []), ...(steps[selected]?.writes ?? [])].map((t) => tensors[t]),
    );
    for (const tensor of stored) {
      const { start, bytes, last } = tensor.arena;
      const [low, high] = [start / memory.arena, (start + bytes) / memory.arena];
      arena(tensor.writer, last + 1, low, high, tones[steps[tensor.writer].action], touched.has(tensor) ? 1 : 0.4);
    }
    if (stored.length) this.drawLive();
  }

  // The sum of what is live as a line, and a marker where it peaks.
  drawLive() {
    const canvas = byId("arena");
    const share = (number) => (number - this.first) / (this.end - this.first);
    const pen = Object.assign(canvas.getContext("2d"), { strokeStyle: colour("ink"), globalAlpha: 0.75 });
    pen.lineWidth = devicePixelRatio;
    for (let number = this.first; number < this.end; number++) {
      const y = 1 + (1 - steps[number].live / memory.arena) * (canvas.height - 2);
      pen.lineTo(share(number) * canvas.width, y);
      pen.lineTo(share(number + 1) * canvas.width, y);
    }
    pen.stroke();
    const at = share(memory.peak + 0.5);
    Object.assign(byId("marker"), { hidden: at < 0 || at > 1, className: at > 0.5 ? "leftwards" : "" });
    byId("marker").style.left = `${100 * at}%`;
  }
}

// The network of a trial of an architecture search.

/** Draws the layers from top to bottom, with an arc for each skip connection. @param {Layer[]} layers */
function networkDiagram(layers) {
  const width = 250, height = 42, pitch = 62, reach = 26;
  const boxes = [
    { title: "input", detail: "" },
    ...layers.map((layer) => ({ title: layer.operation, detail: Object.entries(layer.parameters).map(([name, value]) => `${name} ${value}`).join(", ") })),
    { title: "output", detail: "" },
  ];
  const middle = (/** @type {number} */ box) => box * pitch + height / 2 + 1, bulge = (/** @type {number} */ span) => reach * Math.sqrt(span) * 1.5;
  const skips = layers.flatMap((layer, i) => layer.skips.map((from) => ({ from, to: i + 1 })));
  const described = layers.map((layer, i) => `Layer ${i + 1}: ${boxes[i + 1].title} ${boxes[i + 1].detail}` +
    layer.skips.map((from) => (from ? `, also from layer ${from}` : ", also from the input")).join("")).join(". ");
  const whole = width + bulge(layers.length) + 8;
  return svg("svg", { class: "network", role: "img", "aria-label": described, width: whole, viewBox: `0 0 ${whole} ${(boxes.length - 1) * pitch + height + 2}` },
    svg("path", { class: "flow", d: `M${width / 2} ${height}V${(boxes.length - 1) * pitch}` }),
    ...skips.map(({ from, to }) => {
      const out = width + bulge(to - from), start = middle(from) + 7, end = middle(to) - 7;
      return svg("path", { class: "skip", d: `M${width} ${start}C${out} ${start} ${out} ${end} ${width + 2} ${end}l7 -5m-7 5l8 3` });
    }),
    ...boxes.map(({ title, detail }, i) => svg("g", { class: i === 0 || i > layers.length ? "end" : "" },
      svg("title", {}, `${title} ${detail}`),
      svg("rect", { x: 1, y: i * pitch + 1, width: width - 1, height, rx: 8 }),
      svg("text", { x: width / 2, y: middle(i) - (detail ? 8 : 0) }, brief(title)),
      svg("text", { x: width / 2, y: middle(i) + 9, class: "detail" }, brief(detail)))));
}

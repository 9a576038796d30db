// Draws examples. Users' text only ever enters the page as text nodes.
const contentOf = (id) => document.getElementById(id).textContent;
const images = JSON.parse(contentOf("images"));
const gzipped = Uint8Array.from(atob(contentOf("examples")), (byte) => byte.charCodeAt(0));
const unzipped = new Blob([gzipped]).stream().pipeThrough(new DecompressionStream("gzip"));
// A card is one example, or the two of a complementary pair.
const cards = await new Response(unzipped).json();

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children.filter(Boolean));
  return made;
}

function bar(text, share, className = "") {
  const row = element("div", `bar ${className}`, element("span", "", text), share.toFixed(2));
  row.style.setProperty("--share", `${100 * share}%`);
  return row;
}

// A pixel a patch, from blue to red. The browser smooths it as it stretches it over the image.
function heatMap(grid) {
  const canvas = element("canvas", "heat");
  canvas.width = canvas.height = grid.length;
  const pen = canvas.getContext("2d");
  const most = Math.max(...grid.flat());
  grid.forEach((row, y) => row.forEach((weight, x) => {
    const heat = weight / most;
    pen.fillStyle = `hsl(${240 * (1 - heat)} 100% 50% / ${0.2 + 0.35 * heat})`;
    pen.fillRect(x, y, 1, 1);
  }));
  return canvas;
}

function picture(example, reply) {
  if (!images[example.image]) return element("p", "note", `No image: ${example.image}`);
  const image = Object.assign(element("img", ""), { src: images[example.image], alt: example.image });
  return element("div", "picture", image, reply.patch_attention && heatMap(reply.patch_attention));
}

function fact(name, ...value) {
  return element("p", "fact", element("span", "note", name), element("span", "", ...value));
}

function verdict(name, { answers: [best], right, points }) {
  const answer = element("b", right ? "right" : "wrong", `${right ? "✓" : "✗"} ${best.answer}`);
  const figures = ` ${best.probability.toFixed(2)} · ${points} points`;
  return fact(name, answer, element("small", "note", figures));
}

function attentionBars({ inferences, question_attention, helpful = [] }) {
  if (!inferences.length) return [];
  return [
    element("h4", "", "Attention to the inferences"),
    ...inferences.map(({ text, attention }, at) =>
      bar(text || "(no inference)", attention, helpful.includes(at) ? "helpful" : "")),
    bar("(the question itself)", question_attention, "note"),
  ];
}

function drawExample(example, run, names) {
  const reply = example.replies[run];
  const answers = example.gold
    ? [
      fact("Gold", example.gold.map(([text, n]) => (n > 1 ? `${text} ×${n}` : text)).join(", ")),
      ...example.replies.map((one, at) => verdict(names[at], one)),
    ]
    : [element("h4", "", "Answers"), ...reply.answers.map((one) => bar(one.answer, one.probability))];
  return element(
    "section", "",
    picture(example, reply),
    reply.tags.length && fact("Tags", reply.tags.join(", ")),
    ...answers,
    ...attentionBars(reply),
    ...(reply.marks ?? []).map((mark) => element("mark", "", mark)),
  );
}

function drawCard(card, run, names) {
  const ids = card.map((example) => example.id ?? "").join(", ");
  return element(
    "article", card.length > 1 ? "pair" : "",
    element("h3", "", card[0].question, " ", element("small", "note", ids)),
    ...card.map((example) => drawExample(example, run, names)),
  );
}

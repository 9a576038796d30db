const PAGE = 24;
const form = document.getElementById("filters");
const list = document.getElementById("cards");
const more = document.getElementById("more");
const names = [...form.run.options].map((option) => option.text);
let matching = [];

function isShown(card) {
  const [run, other] = [form.run.selectedIndex, form.other.selectedIndex];
  const points = (at) => card.reduce((sum, example) => sum + example.replies[at].points, 0);
  const right = card.every((example) => example.replies[run].right);
  const passes = {
    all: true,
    right,
    wrong: !right,
    improved: points(run) > points(other),
    worsened: points(run) < points(other),
    "sampled errors": card.some((example) => example.sampled),
  }[form.show.value] ?? card.some((example) => example.replies[run].marks.includes(form.show.value));
  const texts = card.flatMap(({ id, question, gold, replies }) =>
    [id, question, replies[run].answers[0].answer, ...gold.map(([answer]) => answer)]);
  return passes && texts.join("\n").toLowerCase().includes(form.text.value.toLowerCase());
}

function showMore() {
  const next = matching.slice(list.children.length, list.children.length + PAGE);
  list.append(...next.map((card) => drawCard(card, form.run.selectedIndex, names)));
  more.hidden = list.children.length === matching.length;
}

function filter() {
  matching = cards.filter(isShown);
  document.getElementById("count").textContent = `${matching.length} of ${cards.length} match.`;
  list.replaceChildren();
  showMore();
}

form.addEventListener("input", filter);
form.addEventListener("submit", (event) => event.preventDefault());
more.addEventListener("click", showMore);
filter();

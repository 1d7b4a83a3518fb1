"use strict";
// The table is whole without this. It only hides rows.
const [filters, words, agent, tag, shown] = ["filters", "words", "agent", "tag", "shown"].map((id) =>
  document.getElementById(id),
);
const fold = (text) => text.normalize().toLowerCase();
const rows = Array.from(document.querySelectorAll("#records tbody tr"), (element) => ({
  element,
  text: fold(Array.from(element.cells, (cell) => cell.textContent).join(" ")),
  agent: element.cells[1].textContent,
  tags: element.dataset.tags.split(" "),
}));

function filter() {
  const wanted = fold(words.value).split(/\s+/);
  let count = 0;
  for (const row of rows) {
    const fits =
      (!agent.value || row.agent === agent.value) &&
      (!tag.value || row.tags.includes(tag.value)) &&
      wanted.every((word) => row.text.includes(word));
    row.element.hidden = !fits;
    count += fits;
  }
  shown.value = `${count.toLocaleString("en")} of ${rows.length.toLocaleString("en")}`;
}

for (const name of [...new Set(rows.map((row) => row.agent))].filter(Boolean).sort()) {
  agent.add(new Option(name, name));
}
filters.addEventListener("input", filter);
filters.hidden = false;
filter();

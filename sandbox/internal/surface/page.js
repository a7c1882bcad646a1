
"use strict";
// Rows are moved and hidden, and their text is only ever read.
function sortBy(heading) {
  const numeric = heading.classList.contains("number");
  const was = heading.getAttribute("aria-sort");
  const descending = was ? was === "ascending" : numeric;
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");

  const body = heading.closest("table").tBodies[0];
  const rows = Array.from(body.rows, row => {
    const cell = row.cells[heading.cellIndex];
    return {row, key: numeric ? Number(cell.dataset.value) : cell.textContent};
  });
  rows.sort((a, b) => ((a.key > b.key) - (a.key < b.key)) * (descending ? -1 : 1));
  body.replaceChildren();
  for (const {row} of rows) body.append(row);
}

function filterBy(input) {
  const wanted = input.value.toLowerCase();
  for (const row of input.closest("section").querySelectorAll("tbody tr")) {
    row.hidden = !Array.from(row.cells).some(cell => cell.textContent.toLowerCase().includes(wanted));
  }
}

for (const button of document.querySelectorAll("th button")) {
  button.addEventListener("click", () => sortBy(button.parentElement));
}
for (const input of document.querySelectorAll("input[type=search]")) {
  input.addEventListener("input", () => filterBy(input));
}
// A filter must not hide the row that the map leads to.
for (const link of document.querySelectorAll("#map a")) {
  link.addEventListener("click", () => {
    const input = document.querySelector("#syscalls input");
    input.value = "";
    filterBy(input);
  });
}

const LONG_TABLE_ROWS = 15;

function sortBy(table, header) {
  const ascending = header.getAttribute("aria-sort") !== "ascending";
  for (const other of header.parentElement.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", ascending ? "ascending" : "descending");
  const numeric = header.classList.contains("n");
  const key = (row) => {
    const cell = row.cells[header.cellIndex];
    return numeric ? Number(cell.dataset.order?.replace("inf", "Infinity")) : cell.textContent;
  };
  const rows = [...table.tBodies[0].rows].sort((first, second) => {
    const [a, b] = [key(first), key(second)];
    if (numeric && (isNaN(a) || isNaN(b))) return isNaN(a) - isNaN(b);
    const order = numeric ? a - b : a.localeCompare(b, undefined, { numeric: true });
    return ascending ? order : -order;
  });
  table.tBodies[0].append(...rows);
}

function addFilter(table) {
  const box = Object.assign(document.createElement("input"), {
    type: "search",
    placeholder: "Filter rows",
    ariaLabel: "Filter rows",
  });
  box.addEventListener("input", () => {
    const wanted = box.value.toLowerCase();
    const matches = (cell) => cell.textContent.toLowerCase().includes(wanted);
    // A class, which hides rows on the screen only: paper would not show that they are filtered.
    for (const row of table.tBodies[0].rows) row.classList.toggle("filtered-out", ![...row.cells].some(matches));
  });
  table.parentElement.before(box);
}

for (const table of document.querySelectorAll("main table:has(> thead + tbody)")) {
  for (const header of table.tHead.rows[0].cells) {
    header.tabIndex = 0;
    header.addEventListener("click", () => sortBy(table, header));
    header.addEventListener("keydown", (event) => event.key === "Enter" && sortBy(table, header));
  }
  if (table.tBodies[0].rows.length > LONG_TABLE_ROWS) addFilter(table);
}

for (const link of document.querySelectorAll("nav a")) {
  link.addEventListener("click", () => document.getElementById(link.hash.slice(1))?.setAttribute("open", ""));
}

addEventListener("beforeprint", () => {
  const folded = [...document.querySelectorAll("details:not([open])")];
  folded.forEach((part) => (part.open = true));
  addEventListener("afterprint", () => folded.forEach((part) => (part.open = false)), { once: true });
});

document.querySelector(".printable > button")?.addEventListener("click", () => {
  document.body.classList.add("one-part");
  addEventListener("afterprint", () => document.body.classList.remove("one-part"), { once: true });
  print();
});

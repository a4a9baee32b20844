// A click on a heading sorts by its column, and another turns the order round. Dashes stay last.
for (const heading of document.querySelectorAll("#results thead th")) {
  const button = document.createElement("button");
  button.append(...heading.childNodes);
  heading.append(button);
  button.addEventListener("click", () => {
    const before = heading.getAttribute("aria-sort");
    const rises = before ? before === "descending" : heading.classList.contains("label");
    for (const other of heading.parentNode.children) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", rises ? "ascending" : "descending");
    const body = heading.closest("table").tBodies[0];
    const cell = (row) => row.cells[heading.cellIndex];
    const isEmpty = (row) => cell(row).firstChild.textContent === "-";
    const order = (a, b) =>
      a.dataset.order - b.dataset.order || a.textContent.localeCompare(b.textContent, "en", { numeric: true });
    body.append(
      ...[...body.rows].sort((a, b) => isEmpty(a) - isEmpty(b) || order(cell(a), cell(b)) * (rises ? 1 : -1)),
    );
  });
}

"use strict";
const filter = document.getElementById("filter");
const faultsOnly = document.getElementById("faults-only");

function applyFilters() {
  const wanted = filter.value.trim().toUpperCase();
  for (const row of document.querySelectorAll("tr[data-op]")) {
    const fine = row.closest(".matrix") && !row.querySelector(".faulty, .known");
    row.hidden = !row.dataset.op.toUpperCase().includes(wanted) || Boolean(faultsOnly.checked && fine);
  }
}

function openTarget() {
  const target = document.getElementById(location.hash.slice(1));
  if (target instanceof HTMLDetailsElement) target.open = true;
}

filter?.addEventListener("input", applyFilters);
faultsOnly?.addEventListener("change", applyFilters);
addEventListener("hashchange", openTarget);
openTarget();

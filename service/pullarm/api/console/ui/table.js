// Tables. A column is {title, cell(row, rows), kind?, sortBy?(row)}, and each row has an `id`.

import { count, naturally } from "../lib/format.js";
import { html, useRef, useState } from "../lib/view.js";
import { Search } from "./basics.js";

/** These are read at a glance, and need no sorting. */
const FEW_ROWS = 5;

/** A sortable column of figures: `valueOf(row)`, written by `format`. */
export const numberColumn = (title, format, valueOf) => ({
  title,
  kind: "number",
  cell: (row) => format(valueOf(row)),
  sortBy: valueOf,
});

/** One page of rows that someone else has sorted. `order` is {title, descending}, and pages count from 0. */
export function Table({
  noun,
  columns,
  rows,
  order,
  onSort,
  page = 0,
  pageSize,
  total = rows.length,
  onPage,
}) {
  const element = useRef();
  const shown = columns.filter(Boolean);
  const steady = useSteadyOrder(rows, element);

  function heading(column) {
    const { title, kind, sortBy } = column;
    const sorted = order?.title === title;
    const descending = sorted ? !order.descending : kind !== "name";
    const label =
      sortBy && onSort
        ? html`<button onClick=${() => onSort({ title, descending })}>${title}</button>`
        : title;
    const direction = sorted ? (order.descending ? "descending" : "ascending") : undefined;
    return html`<th scope="col" class=${kind} aria-sort=${direction}><span>${label}</span></th>`;
  }

  const cells = (row) =>
    shown.map(
      ({ kind, title, cell }) => html`<td class=${kind} data-title=${title}>${cell(row, steady)}</td>`,
    );

  function turner(label, to) {
    const possible = to >= 0 && to * pageSize < total;
    function turn() {
      if (!possible) return;
      onPage(to);
      if (element.current.getBoundingClientRect().top < 0) element.current.scrollIntoView();
    }
    return html`<button aria-disabled=${!possible} onClick=${turn}>${label}</button>`;
  }

  if (!total) return html`<p class="padded muted" role="status">No ${noun} to show.</p>`;
  const first = page * pageSize;
  return html`<div class="table" ref=${element}>
    <table>
      <thead><tr>${shown.map(heading)}</tr></thead>
      <tbody>${steady.map((row) => html`<tr key=${row.id}>${cells(row)}</tr>`)}</tbody>
    </table>
    ${
      total > pageSize &&
      html`<footer class="pager">
      <span class="muted" role="status">${count(first + 1)}–${count(first + rows.length)} of ${count(total)}</span>
      ${turner("Previous", page - 1)}${turner("Next", page + 1)}
    </footer>`
    }
  </div>`;
}

/** Rows must not trade places under a pointer that is about to press one. */
function useSteadyOrder(rows, element) {
  const last = useRef(rows);
  const byId = new Map(rows.map((row) => [row.id, row]));
  const same = last.current.length === rows.length && last.current.every(({ id }) => byId.has(id));
  const held = same && element.current?.querySelector("tbody :is(a, button):hover");
  return (last.current = held ? last.current.map(({ id }) => byId.get(id)) : rows);
}

function sorted(rows, { sortBy }, descending) {
  const compare = (a, b) => (typeof a === "string" ? naturally(a, b) : a - b) * (descending ? -1 : 1);
  return rows
    .map((row) => [sortBy(row), row])
    .sort(([a], [b]) => (a == null || b == null ? (a == null) - (b == null) : compare(a, b)))
    .map(([, row]) => row);
}

/** All the rows, searched, sorted and paged here. Long tables start sorted by the column `busiestBy`. */
export function LocalTable({ noun, columns, rows, pageSize = 15, busiestBy, textOf = (row) => row.id }) {
  const [view, setView] = useState({ search: "", page: 0 });
  const long = rows.length > pageSize;
  const order = view.order ?? (long && busiestBy ? { title: busiestBy, descending: true } : undefined);
  const wanted = view.search.trim().toLowerCase();
  const found = wanted ? rows.filter((row) => textOf(row).toLowerCase().includes(wanted)) : rows;
  const column = columns.find((each) => each && each.title === order?.title);
  const all = column ? sorted(found, column, order.descending) : found;
  const page = Math.min(view.page, Math.max(Math.ceil(all.length / pageSize) - 1, 0));
  const change = (changes) => setView({ ...view, page: 0, ...changes });
  return html`
    ${
      (long || view.search) &&
      html`<div class="toolbar">
      <${Search} label="Find ${noun}" value=${view.search} onChange=${(search) => change({ search })} />
    </div>`
    }
    <${Table} ...${{ noun, columns, order, page, pageSize }} total=${all.length}
      rows=${all.slice(page * pageSize, (page + 1) * pageSize)}
      onSort=${rows.length > FEW_ROWS && ((next) => change({ order: next }))}
      onPage=${(next) => change({ page: next })} />
  `;
}

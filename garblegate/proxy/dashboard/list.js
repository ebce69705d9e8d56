import { badge, el, moment, section, sentence, visibleSpaces } from "./dom.js";

const FILTERS = { backend: "Any back end", model: "Any model", code: "Any code" };

// The form and each row are made once, so that a refresh takes neither typed text nor the keyboard's place.
export class RequestList {
  #form;
  #rows = el("ol.card.incidents");
  #empty = el("div.card.empty");

  constructor(onChange) {
    const search = el("input", { type: "search", name: "id", placeholder: "Find a request by its id", "aria-label": "Request id" });
    const selects = Object.entries(FILTERS).map(([name, any]) =>
      el("select", { name, "aria-label": any.replace("Any", "Filter by") }, el("option", { value: "" }, any)),
    );
    this.#form = el("form.filters", { oninput: onChange, onsubmit: (event) => event.preventDefault() }, search, selects);
    this.node = section("Recent incidents", this.#form, this.#rows, this.#empty);
  }

  query() {
    return new URLSearchParams([...new FormData(this.#form)].filter(([, value]) => value)).toString();
  }

  show({ requests, choices }, state) {
    for (const name of Object.keys(FILTERS)) offer(this.#form.elements.namedItem(name), choices[`${name}s`]);
    const wanted = new Set(requests.map(({ id }) => id));
    for (const old of [...this.#rows.children]) {
      if (!wanted.has(old.dataset.id) && !old.contains(document.activeElement)) old.remove();
    }
    let next = this.#rows.firstElementChild;
    const present = new Map([...this.#rows.children].map((item) => [item.dataset.id, item]));
    for (const request of requests) {
      if (present.has(request.id)) next = present.get(request.id).nextElementSibling;
      else this.#rows.insertBefore(row(request), next);
    }
    this.#rows.hidden = !this.#rows.children.length;
    this.#empty.hidden = !this.#rows.hidden;
    this.#empty.replaceChildren(...nothingFound(this.query(), state));
  }

  focus(id) {
    document.getElementById(`incident-${id}`)?.focus();
  }
}

function offer(select, values) {
  const offered = new Set([...select.options].map((option) => option.value));
  select.append(...values.filter((value) => !offered.has(value)).map((value) => el("option", { value }, value)));
}

function row({ id, at, result, backend, model, code, excerpt }) {
  const where = el("span.note.where", {}, el("bdi", {}, backend), model && " · ", el("bdi", {}, model));
  const what = el("span.what", {}, el("strong", {}, sentence(code || "request")), where);
  const when = el("span.note.when", {}, el("time", {}, moment(at)), el("span.id", {}, id));
  const said = el("code", { dir: "auto" }, visibleSpaces(excerpt ?? ""));
  return el("li", { "data-id": id }, el("a", { href: `#${id}`, id: `incident-${id}` }, when, what, said, badge(result)));
}

function nothingFound(query, { backends }) {
  if (query) return [el("h3", {}, "No recent request matches")];
  const hasTrouble = backends.some(({ advice, models }) => advice || models.some((model) => model.advice));
  if (hasTrouble) return [el("h3", {}, "No request has been cut"), el("p.note", {}, "But a back end needs attention. See its card above.")];
  const hint = ["When a stream is cut, it appears here with the evidence. To see a cut, run ", el("code", {}, "garblegate demo"), "."];
  return [el("h3", {}, "No garbage so far"), el("p.note", {}, hint)];
}

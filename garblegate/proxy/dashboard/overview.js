import { badge, clock, el, number, section, sentence, visible } from "./dom.js";

const RESULTS = {
  served: "good the first time",
  rescued: "by a later attempt",
  cut: "ended in an error",
  refused: "bad or too long",
  failed: "no back end answered",
};

export function overview(state) {
  const any = Object.keys(state.totals).length > 0;
  return [
    el("h1.unseen", {}, "Overview"),
    section("Requests", any ? el("div.card", {}, totals(state.totals), timeline(state.timeline)) : firstSteps()),
    section("Back ends", el("div.backends", {}, state.backends.map(backend))),
    section("Recent incidents", state.incidents.length ? incidents(state.incidents) : noIncidents()),
  ];
}

function totals(counts) {
  const tile = ([result, meaning]) =>
    el(`div.${result}`, {}, el("dt", {}, sentence(result)), el("dd", {}, number(counts[result] ?? 0)), el("dd.note", {}, meaning));
  return el("dl.totals", {}, Object.entries({ ...RESULTS, warned: "of those answered" }).map(tile));
}

function timeline(minutes) {
  const results = Object.keys(RESULTS);
  const sum = (minute) => results.reduce((total, result) => total + (minute[result] ?? 0), 0);
  const tallest = Math.max(1, ...minutes.map(sum));
  const bars = minutes.flatMap((minute, place) => {
    let top = 100;
    const parts = results.filter((result) => minute[result]).map((result) => {
      const height = (100 * minute[result]) / tallest;
      const label = el("title", {}, `${clock(minute.at)}: ${minute[result]} ${result}`);
      return el(`rect.${result}`, { x: place + 0.12, y: (top -= height), width: 0.76, height }, label);
    });
    return parts.length ? parts : [el("rect.idle", { x: place + 0.12, y: 98, width: 0.76, height: 2 })];
  });
  const label = `Requests a minute over the last hour. The most was ${tallest}.`;
  const shape = { viewBox: `0 0 ${minutes.length} 100`, preserveAspectRatio: "none", role: "img", "aria-label": label };
  const axis = ["An hour ago", `Up to ${number(tallest)} a minute`, "Now"].map((text) => el("span", {}, text));
  return el("figure.timeline", {}, el("svg", shape, bars), el("figcaption.axis", {}, axis));
}

function backend({ name, runtime, reachable, streams, models }, place) {
  const out = models.filter((model) => model.out).length;
  let state = badge("in rotation", "served");
  if (reachable === false) state = badge("unreachable", "failed");
  else if (out) state = badge(out < models.length ? "partly out" : "out of rotation", "cut");
  else if (reachable === null) state = badge("not tried yet", "failed");
  const about = [place ? `Fallback ${place}` : "First choice", runtime, streams && `${streams} streaming`];
  const heading = el("div.row", {}, el("h3", {}, name), state);
  return el("article.card", {}, heading, el("p.note", {}, about.filter(Boolean).join(" · ")), models.map(model));
}

function model({ model: name, window, remedy, check }) {
  const facts = {
    Model: name,
    Window: window ? `${number(window)} tokens` : "Not known",
    "Last check": check ? `${sentence(check.verdict)} at ${clock(check.at)}` : "None yet",
    Answered: check?.verdict === "failed" && check.detail,
    Remedy: { cache: "No prompt cache", cpu: "On the CPU" }[remedy],
  };
  const rows = Object.entries(facts).filter(([, value]) => value);
  return el("dl.facts", {}, rows.flatMap(([term, value]) => [el("dt", {}, term), el("dd", {}, value)]));
}

function incidents(list) {
  const item = ({ id, at, result, backend, code, excerpt }) => {
    const what = el("span.what", {}, el("strong", {}, sentence(code)), el("span.note", {}, ` on ${backend}`));
    const parts = [el("time.note", {}, clock(at)), what, el("code", {}, visible(excerpt)), badge(result)];
    return el("li", {}, el("a", { href: `#${id}`, id: `incident-${id}` }, parts));
  };
  return el("ol.card.incidents", {}, list.map(item));
}

function firstSteps() {
  const request = '{"model": "MODEL", "messages": [{"role": "user", "content": "Hello"}]}';
  return el(
    "div.card.empty",
    {},
    el("h3", {}, "No requests yet"),
    el("p.note", {}, "Give your client this address in place of the runtime's, or try it from a terminal:"),
    el("pre", {}, `curl ${location.origin}/v1/chat/completions \\\n  -d '${request}'`),
  );
}

function noIncidents() {
  const hint = ["When a stream is cut, it appears here with the evidence. To see a cut, run ", el("code", {}, "garblegate demo"), "."];
  return el("div.card.empty", {}, el("h3", {}, "No garbage so far"), el("p.note", {}, hint));
}

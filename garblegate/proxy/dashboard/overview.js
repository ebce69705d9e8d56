import { backendCard } from "./backends.js";
import { clock, el, number, section, sentence } from "./dom.js";

const RESULTS = {
  served: "good the first time",
  warned: "served with a flaw",
  degraded: "served, not fully checked",
  observed: "would have been cut",
  rescued: "by a later attempt",
  cut: "ended in an error",
  refused: "bad or too long",
  failed: "no back end answered",
  abandoned: "the client left",
};

export function overview(state) {
  const any = Object.keys(state.totals).length > 0;
  return [
    el("h1.unseen", {}, "Overview"),
    section("Requests", any ? el("div.card", {}, totals(state), timeline(state.timeline)) : firstSteps()),
    section("Back ends", el("div.backends", {}, state.backends.map(backendCard))),
  ];
}

function totals({ totals: counts, mode }) {
  const isShown = ([result]) => counts[result] || !(mode === "observe" ? ["rescued", "cut", "degraded"] : ["observed", "degraded"]).includes(result);
  const tile = ([result, meaning]) =>
    el(`div.${result}`, {}, el("dt", {}, sentence(result)), el("dd", {}, number(counts[result] ?? 0)), el("dd.note", {}, meaning));
  return el("dl.totals", {}, Object.entries(RESULTS).filter(isShown).map(tile));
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

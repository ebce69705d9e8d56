import { badge, el, moment, number, sentence } from "./dom.js";

const STATES = {
  unknown: ["not asked yet", "failed"],
  down: ["unreachable", "cut"],
  hanging: ["not answering", "cut"],
  refusing: ["wants a key", "refused"],
  failing: ["failing", "cut"],
};

export function backendCard(backend, place) {
  const { name, runtime, since, why, advice, streams, models } = backend;
  const about = [place ? `Back end ${place + 1}` : "First back end", runtime, streams && `${streams} streaming`];
  const heading = el("div.row", {}, el("h3", {}, name), standing(backend));
  const trouble = advice && facts({ Since: moment(since), Why: `It ${why}.`, "What to do": advice });
  return el("article.card", {}, heading, el("p.note", {}, about.filter(Boolean).join(" · ")), trouble, models.map(model));
}

function standing({ state, models }) {
  const out = models.filter((model) => model.out).length;
  if (state in STATES) return badge(...STATES[state]);
  if (out) return badge(out < models.length ? "partly out" : "out of rotation", "cut");
  return models.some((model) => model.drifted_since) ? badge("drifted", "warned") : badge("in rotation", "served");
}

function model({ model: name, window, out_since, drifted_since, distance, advice, remedy, check }) {
  return facts({
    Model: name,
    Window: window ? `${number(window)} tokens` : "Not known",
    "Out since": out_since && moment(out_since),
    Why: out_since && check?.detail && `Its check gave ${check.detail}`,
    "Last check": check && lastCheck(check, out_since),
    Drift: distance !== null && (drifted_since ? `${distance.toFixed(2)}, since ${moment(drifted_since)}` : "None"),
    "What to do": advice,
    Remedy: { cache: "No prompt cache", cpu: "On the CPU" }[remedy],
  });
}

function lastCheck({ verdict, at }, isOut) {
  const result = verdict === "wrong" && !isOut ? "No garbage, and no chat model" : sentence(verdict);
  return `${result}, ${moment(at)}`;
}

function facts(known) {
  const rows = Object.entries(known).filter(([, value]) => value);
  return el("dl.facts", {}, rows.flatMap(([term, value]) => [el("dt", {}, term), el("dd", {}, el("bdi", {}, value))]));
}

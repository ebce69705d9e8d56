import { badge, clock, el, number, section, sentence, visible } from "./dom.js";

const ENDINGS = {
  rescued: "The client got a good answer from a later attempt.",
  cut: "The client got an error.",
  warned: "The client got this answer.",
  observed: "Only observed: the client got this text.",
  abandoned: "The client left before another attempt had finished.",
};

export function incidentView(incident) {
  const { evidence, verdict } = incident;
  const facts = `${clock(incident.at)} · ${incident.backend} · ${incident.format} · request ${incident.id}`;
  return [
    el("a.back", { href: "#", id: "back" }, "← Overview"),
    el("div.row.title", {}, el("h1", {}, sentence(incident.code)), badge(incident.result)),
    el("p.lead", {}, `${verdict.message.split(", so garblegate")[0].replace(/\.$/, "")}. ${ENDINGS[incident.result] ?? ""}`),
    el("p.note", {}, facts),
    el("div.card.cause", {}, el("strong", {}, "Likely cause"), el("p", {}, incident.cause)),
    section("What the model said", el("div.card", {}, prompt(evidence), text(incident), saving(incident))),
    el("div.columns", {}, section("What the detectors saw", scores(incident)), section("Attempts", attempts(incident))),
  ];
}

function prompt(evidence) {
  return evidence.prompt && el("p.prompt", {}, el("span.note", {}, "Prompt "), visible(evidence.prompt.slice(-300)));
}

// Offsets count code points, as Python's do.
function parts({ evidence, verdict, mode }) {
  const length = [...evidence.text].length;
  const within = (offset) => Math.min(Math.max(offset - evidence.start, 0), length);
  const [onset, released] = [within(verdict.onset), mode === "observe" ? length : within(evidence.released)];
  return [
    ["released", 0, Math.min(onset, released)],
    ["held", released, onset],
    ["garbage.released", onset, released],
    ["garbage", Math.max(onset, released), length],
  ].filter(([, from, to]) => to > from);
}

function text(incident) {
  const characters = [...incident.evidence.text];
  const names = { released: "Released", held: "Held, never shown", "garbage.released": "Garbage that got out", garbage: "Garbage, never shown" };
  const spans = parts(incident).map(([kind, from, to]) =>
    el(`span.${kind}`, { title: names[kind] }, visible(characters.slice(from, to).join(""))),
  );
  const key = parts(incident).map(([kind, from, to]) => el("li", {}, el(`i.${kind}`), `${names[kind]} (${number(to - from)})`));
  const body = el("pre.output", { tabindex: 0, id: "output" }, incident.evidence.start > 0 && "…", spans.length ? spans : "(nothing)");
  return el("div", {}, body, el("ul.key", {}, key));
}

function scores({ evidence, verdict }) {
  const end = evidence.start + Math.max([...evidence.text].length, 1);
  const x = (offset) => (100 * Math.max(offset - evidence.start, 0)) / (end - evidence.start);
  const y = (strength) => 38 - 26 * Math.min(strength / evidence.threshold, 1.38);
  const detectors = [...new Set(evidence.scores.flatMap(([, strengths]) => Object.keys(strengths)))];
  const plot = (name) => {
    const series = evidence.scores.map(([offset, strengths]) => [offset, strengths[name] ?? 0]);
    const peak = Math.max(...series.map(([, strength]) => strength)) / evidence.threshold;
    const points = [[evidence.start, 0], ...series].map(([offset, strength]) => `${x(offset)},${y(strength)}`).join(" ");
    const svg = el(
      "svg",
      { viewBox: "0 0 100 40", preserveAspectRatio: "none", role: "img", "aria-label": `${name} reached ${peak.toFixed(2)}` },
      el("rect.zone", { x: x(verdict.onset), width: 100 - x(verdict.onset), height: 40 }),
      el("line.proof", { x2: 100, y1: y(evidence.threshold), y2: y(evidence.threshold) }),
      el("polyline", { points }),
    );
    return el(name === verdict.detector ? "div.score.decisive" : "div.score", {}, el("span", {}, name), svg, el("b", {}, peak.toFixed(2)));
  };
  const ends = [`Character ${number(evidence.start)}`, number(end)].map((label) => el("span", {}, label));
  const legend = "The shaded part is garbage. The dashed line is proof, which detectors can also reach together.";
  return el("div.card", {}, detectors.map(plot), el("div.score", {}, el("span"), el("div.axis", {}, ends)), el("p.note", {}, legend));
}

function attempts(incident) {
  const item = ({ backend, outcome, reason }) =>
    el("li", {}, el("div.row", {}, el("span", {}, backend), badge(outcome)), reason && el("p.note", {}, sentence(reason)));
  const tokens = `${number(incident.completion_tokens)} tokens delivered, ${number(incident.wasted_tokens)} wasted`;
  return el("div.card", {}, el("ol.attempts", {}, incident.attempts.map(item)), incident.healings.map(healing), incident.warnings.map(warning), el("p.note", {}, tokens));
}

const warning = ({ code, message }) => el("p.note.warning", {}, `Warning (${code}): ${message}`);

function healing({ action, channel, rewound, settings }) {
  const changed = Object.entries(settings).map(([name, value]) => `${name} ${JSON.stringify(value)}`).join(", ");
  return el("p.note.healing", {}, `Healing (${action}) threw away ${number(rewound)} characters of ${channel}, and set ${changed}.`);
}

function saving({ id, code, evidence, verdict }) {
  const save = (label) => () => {
    const row = { id, prompt: evidence.prompt, text: evidence.text, finish: evidence.finish === "stop" ? "stop" : "length", ...label };
    const href = URL.createObjectURL(new Blob([`${JSON.stringify(row)}\n`], { type: "application/jsonl" }));
    el("a", { href, download: `garblegate-${id}.jsonl` }).click();
    URL.revokeObjectURL(href);
  };
  const onset = Math.min(Math.max(verdict.onset - evidence.start, 0), [...evidence.text].length);
  return el(
    "div.saving",
    {},
    el("button.primary", { id: "save-bad", onclick: save({ group: "garbage", kind: code, onset }) }, "Save as garbage"),
    el("button", { id: "save-good", onclick: save({ group: "healthy" }) }, "Save as a false cut"),
    el("span.note", {}, "One labelled line for ", el("code", {}, "garblegate eval")),
  );
}

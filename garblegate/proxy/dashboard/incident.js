import { badge, el, moment, number, section, sentence, visible, visibleSpaces } from "./dom.js";

const ENDINGS = {
  served: "The client got the answer.",
  degraded: "The client got the answer.",
  warned: "The client got this answer.",
  rescued: "The client got an answer from a later attempt.",
  cut: "The client got an error.",
  observed: "Only observed: the client got this text.",
  refused: "The request was refused.",
  failed: "No back end gave a whole answer.",
  abandoned: "The client left before the answer had ended.",
};
const CHANNELS = { content: "the answer", reasoning: "the reasoning", tool: "a tool call" };
const KINDS = {
  released: "Released",
  held: "Held, never shown",
  "garbage.released": "Garbage that got out",
  garbage: "Garbage, never shown",
  flaw: "Where the flaw is",
};
const FLAW_MARKED = 24; // characters

export function incidentView(request) {
  const { findings, cause } = request;
  const facts = [moment(request.at), request.backend, request.model, request.format, `request ${request.id}`];
  return [
    el("a.back", { href: "#", id: "back" }, "← Overview"),
    el("div.row.title", {}, el("h1", {}, sentence(request.code || "request")), badge(request.result)),
    el("p.lead", {}, ENDINGS[request.result]),
    el("p.note", {}, facts.filter(Boolean).join(" · ")),
    request.degraded && el("p.lead", {}, "It was judged without a detector that it needed."),
    cause && el("div.card.cause", {}, el("strong", {}, "Likely cause"), el("p", {}, cause)),
    ...findings.map((finding) => findingView(finding, request)),
    section("Attempts", attempts(request)),
  ].filter(Boolean);
}

function findingView(finding, request) {
  const { evidence, backend, channel, message, weight } = finding;
  const said = el("p.said", {}, message.split(", so garblegate")[0].replace(/\.?$/, "."));
  const canBeSaved = weight === "garbage" && evidence.text;
  const card = el("div.card", {}, said, prompt(evidence), text(finding, request), canBeSaved && saving(finding, request));
  const title = `${sentence(weight)} in ${CHANNELS[channel]}, from ${backend}`;
  const hasScores = weight === "garbage" && evidence.scores.length > 0;
  return section(title, el(hasScores ? "div.columns" : "div", {}, card, hasScores && scores(finding)));
}

function prompt(evidence) {
  return evidence.prompt && el("p.prompt", {}, el("span.note", {}, "Prompt "), el("bdi", {}, visible(evidence.prompt.slice(-300))));
}

// Offsets count code points, as Python's do.
function parts({ evidence, onset: start, weight, outcome }, { mode }) {
  const length = [...evidence.text].length;
  const within = (offset) => Math.min(Math.max(offset - evidence.start, 0), length);
  const [onset, released] = [within(start), mode === "observe" ? length : within(evidence.released)];
  const [around, flawEnd] = [outcome === "defective" ? "held" : "released", within(start + FLAW_MARKED)];
  const ofAFlaw = [[around, 0, onset], ["flaw", onset, flawEnd], [around, flawEnd, length]];
  const ofGarbage = [
    ["released", 0, Math.min(onset, released)],
    ["held", released, onset],
    ["garbage.released", onset, released],
    ["garbage", Math.max(onset, released), length],
  ];
  return (weight === "garbage" ? ofGarbage : ofAFlaw).filter(([, from, to]) => to > from);
}

function text(finding, request) {
  const characters = [...finding.evidence.text];
  const found = parts(finding, request);
  const spans = found.map(([kind, from, to]) => {
    const show = kind.startsWith("garbage") ? visibleSpaces : visible;
    return el(`span.${kind}`, { title: KINDS[kind] }, show(characters.slice(from, to).join("")));
  });
  const key = [...new Set(found.map(([kind]) => kind))].map((kind) => el("li", {}, el(`i.${kind}`), KINDS[kind]));
  const body = el("pre.output", { tabindex: 0, dir: "auto" }, finding.evidence.start > 0 && "…", spans.length ? spans : "(nothing)");
  return el("div", {}, body, el("ul.key", {}, key));
}

function scores({ evidence, onset, detector }) {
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
      el("rect.zone", { x: x(onset), width: 100 - x(onset), height: 40 }),
      el("line.proof", { x2: 100, y1: y(evidence.threshold), y2: y(evidence.threshold) }),
      el("polyline", { points }),
    );
    return el(name === detector ? "div.score.decisive" : "div.score", {}, el("span", {}, name), svg, el("b", {}, peak.toFixed(2)));
  };
  const ends = [`Character ${number(evidence.start)}`, number(end)].map((label) => el("span", {}, label));
  const legend = "The shaded part is garbage. The dashed line is proof, which detectors can also reach together.";
  return el("div.card", {}, detectors.map(plot), el("div.score", {}, el("span"), el("div.axis", {}, ends)), el("p.note", {}, legend));
}

function attempts(incident) {
  const item = ({ backend, outcome, reason }) =>
    el("li", {}, el("div.row", {}, el("span", {}, backend), badge(outcome)), reason && el("p.note", {}, sentence(reason)));
  const tokens = `${number(incident.completion_tokens)} tokens delivered, ${number(incident.wasted_tokens)} wasted`;
  return el("div.card", {}, el("ol.attempts", {}, incident.attempts.map(item)), incident.healings.map(healing), el("p.note", {}, tokens));
}

function healing({ action, channel, rewound, settings }) {
  const changed = Object.entries(settings).map(([name, value]) => `${name} ${JSON.stringify(value)}`).join(", ");
  return el("p.note.healing", {}, `Healing (${action}) threw away ${number(rewound)} characters of ${channel}, and set ${changed}.`);
}

function saving({ code, evidence, channel, onset: start }, { id }) {
  const save = (label) => () => {
    const row = { id, channel, prompt: evidence.prompt, text: evidence.text, finish: evidence.finish === "stop" ? "stop" : "length", ...label };
    const href = URL.createObjectURL(new Blob([`${JSON.stringify(row)}\n`], { type: "application/jsonl" }));
    el("a", { href, download: `garblegate-${id}.jsonl` }).click();
    URL.revokeObjectURL(href);
  };
  const onset = Math.min(Math.max(start - evidence.start, 0), [...evidence.text].length);
  return el(
    "div.saving",
    {},
    el("button.primary", { onclick: save({ group: "garbage", kind: code, onset }) }, "Save as garbage"),
    el("button", { onclick: save({ group: "healthy" }) }, "Save as a false cut"),
    el("span.note", {}, "One labelled line for ", el("code", {}, "garblegate eval")),
  );
}

import { el } from "./dom.js";
import { incidentView } from "./incident.js";
import { overview } from "./overview.js";

const REFRESH_MS = 2000;
const main = document.querySelector("main");
const status = document.querySelector("#status");
let shown = "";

async function load(path) {
  const response = await fetch(location.origin + location.pathname + path);
  if (!response.ok && response.status !== 404) throw new Error(response.statusText);
  return response.ok ? response.json() : null;
}

async function refresh() {
  const id = location.hash.slice(1);
  try {
    const state = await load("state");
    const incident = id && (await load(`incidents/${encodeURIComponent(id)}`));
    if (id !== location.hash.slice(1)) return;
    const doing = { guard: "Guarding", observe: "Observing only", off: "Not guarding" }[state.mode];
    say(`${doing} · ${state.detectors.length} detectors · reference model ${state.reference}`, "live");
    const content = JSON.stringify(id ? [id, incident] : state);
    if (content !== shown) show(id ? (incident ? incidentView(incident) : forgotten()) : overview(state));
    shown = content;
  } catch {
    say("Cannot reach garblegate. Trying again.", "lost");
  }
}

function say(text, tone) {
  if (status.textContent !== text) status.textContent = text;
  status.className = tone;
}

// The keyboard's place survives a refresh.
function show(nodes) {
  const focused = main.contains(document.activeElement) && document.activeElement.id;
  main.replaceChildren(...nodes);
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

function forgotten() {
  const back = el("a", { href: "#" }, "Back to the overview");
  return [el("div.card.empty", {}, el("h1", {}, "This incident is no longer kept"), back)];
}

function applyTheme(theme) {
  if (theme) document.documentElement.dataset.theme = theme;
  const dark = theme ? theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  const button = document.querySelector("#theme");
  button.textContent = dark ? "Light theme" : "Dark theme";
  button.onclick = () => applyTheme((localStorage.garblegateTheme = dark ? "light" : "dark"));
}

addEventListener("hashchange", () => refresh().then(() => (main.focus(), scrollTo(0, 0))));
addEventListener("keydown", (event) => event.key === "Escape" && (location.hash = ""));
applyTheme(localStorage.garblegateTheme);
refresh();
setInterval(() => document.hidden || refresh(), REFRESH_MS);

import { el } from "./dom.js";
import { incidentView } from "./incident.js";
import { RequestList } from "./list.js";
import { overview } from "./overview.js";

const REFRESH_MS = 2000;
const PATIENCE_MS = 4000;
const main = document.querySelector("main");
const status = document.querySelector("#status");
const summary = el("div");
const list = new RequestList(() => refresh());
let shownState = "";
let openId = null;

class Refused extends Error {}

async function load(path) {
  const response = await fetch(location.origin + location.pathname + path, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (response.status === 401 || response.status === 403) throw new Refused();
  if (!response.ok && response.status !== 404) throw new Error(response.statusText);
  return response.ok ? response.json() : null;
}

async function refresh() {
  const id = location.hash.slice(1);
  try {
    const state = await load("state");
    await (id ? showRequest(id) : showOverview(state));
    const doing = { guard: "Guarding", observe: "Observing only", off: "Not guarding" }[state.mode];
    say(`${doing} · ${state.detectors.length} detectors · reference model ${state.reference}`, "live");
  } catch (error) {
    say(explain(error), "lost");
  }
}

function explain(error) {
  if (error instanceof Refused) return "garblegate wants its token, or another one. Reload the page to give it.";
  if (error.name === "TimeoutError") return "garblegate is not answering. What is shown is out of date.";
  return "Cannot reach garblegate. What is shown is out of date.";
}

// A request is loaded once, so it stays open after the proxy has let it go.
async function showRequest(id) {
  if (id === openId) return;
  const request = await load(`incidents/${encodeURIComponent(id)}`);
  if (id !== location.hash.slice(1) || id === openId) return;
  openId = id;
  main.replaceChildren(...(request ? incidentView(request) : forgotten()));
  main.focus();
  scrollTo(0, 0);
  for (const output of main.querySelectorAll(".output")) {
    const mark = output.querySelector(".garbage, .flaw");
    if (mark) output.scrollTop = mark.offsetTop - output.clientHeight / 3;
  }
}

async function showOverview(state) {
  const query = list.query();
  const found = await load(`requests?${query}`);
  if (location.hash.slice(1) || query !== list.query()) return;
  const content = JSON.stringify({ ...state, tasks: 0, incidents: 0 });
  if (content !== shownState) summary.replaceChildren(...overview(state));
  shownState = content;
  list.show(found, state);
  if (openId === "") return;
  main.replaceChildren(summary, list.node);
  if (openId) list.focus(openId);
  openId = "";
}

function say(text, tone) {
  if (status.textContent !== text) status.textContent = text;
  status.className = tone;
  main.classList.toggle("stale", tone === "lost");
}

function forgotten() {
  const back = el("a", { href: "#" }, "Back to the overview");
  return [el("div.card.empty", {}, el("h1", {}, "This request is no longer kept"), back)];
}

function applyTheme(theme) {
  if (theme) document.documentElement.dataset.theme = theme;
  const dark = theme ? theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  const button = document.querySelector("#theme");
  button.textContent = dark ? "Light theme" : "Dark theme";
  button.onclick = () => applyTheme((localStorage.garblegateTheme = dark ? "light" : "dark"));
}

addEventListener("hashchange", refresh);
addEventListener("keydown", (event) => event.key === "Escape" && (location.hash = ""));
applyTheme(localStorage.garblegateTheme);
refresh();
setInterval(() => document.hidden || refresh(), REFRESH_MS);

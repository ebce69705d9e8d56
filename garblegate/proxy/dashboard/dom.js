// Children are appended as nodes or as plain strings, and never parsed, so a model's text stays text.

const SVG_TAGS = new Set(["svg", "rect", "line", "polyline", "title"]);

export function el(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  node.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

export const section = (title, ...children) => el("section", {}, el("h2", {}, title), ...children);
export const badge = (word, tone = word) => el(`span.badge.${tone}`, {}, word);
export const number = (value) => value.toLocaleString("en");
export const clock = (seconds) => new Date(seconds * 1000).toLocaleTimeString([], { hour12: false });
export const moment = (seconds) => `${new Date(seconds * 1000).toLocaleDateString([], { day: "numeric", month: "short" })} ${clock(seconds)}`;
export const sentence = (code) => code[0].toUpperCase() + code.slice(1).replaceAll("_", " ");

// Control characters are shown as pictures of themselves, and those that would turn the text around by their numbers.
export const visible = (text) =>
  text
    .replace(/[\x00-\x08\x0b-\x1f]/g, (control) => String.fromCharCode(0x2400 + control.charCodeAt(0)))
    .replace(/[\u200b\u202a-\u202e\u2066-\u2069\ufeff]/g, (mark) => `⟨${mark.charCodeAt(0).toString(16)}⟩`);

// In garbage, white space may be all that there is to see.
export const visibleSpaces = (text) =>
  visible(text)
    .replace(/\t/g, "→")
    .replace(/[^\S\n]{2,}/g, (run) => "·".repeat(run.length))
    .replace(/\n/g, "↵\n");

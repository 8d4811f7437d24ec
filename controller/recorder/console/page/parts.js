// What all views are made of. A string only ever becomes a text node.

export const SEVERITIES = ["probe", "interaction", "safety"];

// `name` is a tag and its classes, such as "span.badge.probe". Children that are false or absent are left out.
export function el(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export const set = Object.assign;

export function sized(element, side, fraction) {
  element.style[side] = `${100 * fraction}%`;
  return element;
}

export const place = () => new URLSearchParams(location.hash.slice(1));

export function address(parameters) {
  return "#" + new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
}

export const link = (name, parameters, ...children) => set(el(name, children), { href: address(parameters) });

// The present address with some parameters changed, on the first page of its list.
export const changed = (change) => ({ ...Object.fromEntries(place()), before: "", after: "", skip: "", ...change });

export const sourceLink = (name, source, ...children) => link(name, { view: "source", source }, children);

export const number = (value) => value.toLocaleString("en");

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export function bytes(count) {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(count, 1)) / 10));
  return power ? `${(count / 1024 ** power).toFixed(1)} ${["", "KiB", "MiB", "GiB"][power]}` : `${count} bytes`;
}

export const stamp = (time) => new Date(time).toISOString().replace("T", " ").slice(0, 19);

export function badges(incident) {
  return [
    el(`span.badge.${incident.severity}`, incident.severity),
    incident.test && el("span.badge", "test"),
    incident.held && el("span.badge", "held"),
  ];
}

// `extras` stand beside the title. The id tells a redraw which card is which.
export function card(title, ...children) {
  const [name, ...extras] = [title].flat();
  return set(el("section.card", el("div.title", el("h2", name), extras), children), { id: name.toLowerCase().replaceAll(/\W+/g, "-") });
}

export const notice = (kind, title, text) => el(`p.notice.${kind}`, el("b", title), " ", text);

export const trail = (...parts) => el("h1", link("a", {}, "Incidents"), "/", parts);

export const facts = (rows) => el("dl", Object.entries(rows).map(([name, value]) => value && [el("dt", name), el("dd", value)]));

export function tabs(key, chosen, choices, cleared = {}) {
  const tab = ([value, label]) => set(link("a", changed({ [key]: value, ...cleared }), label), { ariaCurrent: value === chosen ? "true" : null });
  return set(el("nav.tabs", Object.entries(choices).map(tab)), { ariaLabel: key });
}

// Each of `ways` is a label, and the change that leads there, if anything does. One that leads nowhere can still hold the focus.
export function pager(ways) {
  const way = ([label, change]) => set(change ? link("a", changed(change), label) : set(el("a", label), { ariaDisabled: "true", tabIndex: -1 }), { id: label.toLowerCase() });
  return Object.values(ways).some(Boolean) && set(el("nav.pager", Object.entries(ways).map(way)), { ariaLabel: "pages" });
}

// What both views are made of. A string only ever becomes a text node.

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

export const number = (value) => value.toLocaleString("en");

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

export const card = (title, ...children) => el("section.card", el("h2", title), children);

export const notice = (kind, title, text) => el(`p.notice.${kind}`, el("b", title), " ", text);

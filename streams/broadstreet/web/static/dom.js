// DOM helpers. Strings only ever become text nodes, so user input is never parsed as HTML.

export const getElement = (id) => document.getElementById(id);

/** Creates an element from a selector such as "span.level.high", children and properties. */
export function createElement(selector, children = [], properties = {}) {
  const [tag, ...classes] = selector.split(".");
  const node = Object.assign(document.createElement(tag), properties);
  node.classList.add(...classes);
  node.append(...[children].flat().filter((child) => child || child === 0));
  return node;
}

/** Sets the text of element `id` only if it differs, so that live regions do not repeat it. */
export function setText(id, text) {
  if (getElement(id).textContent !== text) getElement(id).textContent = text;
}

/** Creates a description list from [term, value] pairs. */
export const createFigureList = (pairs) =>
  createElement(
    "dl.figures",
    pairs.map(([term, value]) =>
      createElement("div", [createElement("dt", term), createElement("dd", value)]),
    ),
  );

/** Returns the value of the CSS custom property `--<name>`. */
export const getColour = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

// A list of buttons that is one tab stop, and keeps keyboard focus when its items change.

import { createElement, getElement } from "./dom.js";

export class ButtonList {
  #list;
  #options;
  #rows = new Map(); // by key: {node, button, item}

  /** `options` has `className`, `getKey(item)`, `renderItem(item)` and `onSelect(item)`. */
  constructor(id, options) {
    this.#list = getElement(id);
    this.#options = options;
    this.#list.addEventListener("keydown", (event) => this.#moveFocus(event));
    this.#list.addEventListener("focusin", ({ target }) => this.#setTabStop(target));
  }

  /** Shows `items`, or `emptyText` if there are none. */
  update(items, emptyText) {
    const focused = document.activeElement;
    const focusedIndex = this.#getButtons().indexOf(focused);
    const previousRows = this.#rows;
    this.#rows = new Map();
    for (const item of items) {
      const key = this.#options.getKey(item);
      this.#rows.set(key, this.#updateRow(previousRows.get(key), item));
    }
    const nodes = [...this.#rows.values()].map((row) => row.node);
    this.#replaceNodes(nodes.length ? nodes : [createElement("li.empty", emptyText)]);

    const buttons = this.#getButtons();
    if (focusedIndex < 0) return this.#setTabStop(buttons[0]);
    const replacement = buttons[Math.min(focusedIndex, buttons.length - 1)] ?? this.#list;
    (focused.isConnected ? focused : replacement).focus({ preventScroll: true });
    this.#setTabStop(document.activeElement);
  }

  /** Marks the items for which `isSelected(item)` is true. */
  markSelected(isSelected) {
    for (const { button, item } of this.#rows.values()) button.ariaCurrent = isSelected(item);
  }

  #updateRow(row, item) {
    if (!row) {
      const onclick = () => this.#options.onSelect(row.item);
      const button = createElement(`button.${this.#options.className}`, [], { type: "button", onclick });
      row = { node: createElement("li", button), button };
    }
    if (JSON.stringify(row.item) !== JSON.stringify(item)) {
      row.button.replaceChildren(...this.#options.renderItem(item));
    }
    return Object.assign(row, { item });
  }

  /** Moves as few nodes as possible, because moving a node drops its focus and text selection. */
  #replaceNodes(nodes) {
    const retained = new Set(nodes);
    for (const node of [...this.#list.children]) if (!retained.has(node)) node.remove();
    for (const [index, node] of nodes.entries()) {
      const current = this.#list.children[index] ?? null;
      if (current !== node) this.#list.insertBefore(node, current);
    }
  }

  #getButtons() {
    return [...this.#list.querySelectorAll("button")];
  }

  #setTabStop(target) {
    for (const button of this.#getButtons()) button.tabIndex = button === target ? 0 : -1;
  }

  #moveFocus(event) {
    const buttons = this.#getButtons();
    const index = buttons.indexOf(event.target);
    const targets = { ArrowDown: index + 1, ArrowUp: index - 1, Home: 0, End: buttons.length - 1 };
    if (!(event.key in targets)) return;
    event.preventDefault();
    buttons[targets[event.key]]?.focus();
  }
}

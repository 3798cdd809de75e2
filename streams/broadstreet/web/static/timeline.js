// Selects the day or hour that is shown: the slider, playback, and following the stream.

import { sleep } from "./api.js";
import { getElement } from "./dom.js";
import { getLocalHour } from "./format.js";

const FRAME_DURATION_MS = { day: 600, hour: 220 };

export class Timeline {
  #days = [];
  #clock = null;
  #frames = []; // rows of /api/days, with `hour` when the step is an hour
  #playback = null;
  #onChange;
  #slider = getElement("time");
  #step = "day";
  #position = null; // {day, hour}, or null while following the stream

  /** `onChange()` draws the current frame, and returns a promise. */
  constructor(onChange) {
    this.#onChange = onChange;
    this.#slider.addEventListener("input", () => this.seek(this.#frames[this.#slider.valueAsNumber]));
    getElement("play").addEventListener("click", () => (this.#playback ? this.#pause() : this.#play()));
    getElement("follow").addEventListener("click", () => this.seek(null));
    getElement("step").addEventListener("change", ({ target }) => {
      this.#pause();
      this.#step = target.value;
      this.#rebuildFrames();
      this.#onChange();
    });
  }

  get frame() {
    return this.#frames[this.#slider.valueAsNumber];
  }

  get isFollowing() {
    return !this.#position;
  }

  /** Replaces the days and the stream clock, without calling `onChange`. */
  update(days, clock) {
    [this.#days, this.#clock] = [days, clock];
    this.#rebuildFrames();
  }

  /** Moves to `position`, {day, hour}, without calling `onChange`. Null follows the stream. */
  setPosition(position) {
    this.#position = position && { day: position.day, hour: position.hour };
    if (position) this.#step = position.hour === undefined ? "day" : "hour";
    this.#rebuildFrames();
  }

  /** Stops playback, moves to `position` and draws it. */
  seek(position) {
    this.#pause();
    this.setPosition(position);
    return this.#onChange();
  }

  #rebuildFrames() {
    const hours = this.#listHours();
    const position = this.#position;
    this.#frames = this.#step === "hour" && hours.length ? hours : this.#days;
    const isReached = ({ day, hour = Infinity }) =>
      day > position.day || (day === position.day && hour >= (position.hour ?? 12));
    const index = position ? this.#frames.findIndex(isReached) : this.#findLiveIndex();
    this.#slider.max = Math.max(0, this.#frames.length - 1);
    this.#slider.value = index < 0 ? this.#slider.max : index;
    getElement("step").disabled = !hours.length;
    getElement("step").querySelector(`[value=${this.#step}]`).checked = true;
    getElement("follow").ariaPressed = this.isFollowing;
  }

  #listHours() {
    const today = this.#days.at(-1);
    return this.#days
      .filter((day) => day.hourly)
      .flatMap((day) => {
        const length = day === today && this.#clock ? getLocalHour(this.#clock) + 1 : 24;
        return Array.from({ length }, (_, hour) => ({ ...day, hour }));
      });
  }

  /** The previous day is shown until the latest has half as many posts, to avoid an empty map. */
  #findLiveIndex() {
    const [previous, latest] = this.#frames.slice(-2);
    const isEarly = this.#step === "day" && latest && latest.posts < previous.posts / 2;
    return this.#frames.length - (isEarly ? 2 : 1);
  }

  async #play() {
    const isAtEnd = this.isFollowing || this.#slider.valueAsNumber === this.#frames.length - 1;
    const playback = (this.#playback = Symbol());
    Object.assign(getElement("play"), { ariaPressed: true, ariaLabel: "Pause" });
    let index = isAtEnd ? 0 : this.#slider.valueAsNumber + 1;
    while (this.#playback === playback && index < this.#frames.length) {
      this.setPosition(this.#frames[index]);
      await Promise.all([this.#onChange(), sleep(FRAME_DURATION_MS[this.#step])]);
      index = this.#slider.valueAsNumber + 1;
    }
    if (this.#playback === playback) this.seek(null);
  }

  #pause() {
    this.#playback = null;
    Object.assign(getElement("play"), { ariaPressed: false, ariaLabel: "Play" });
  }
}

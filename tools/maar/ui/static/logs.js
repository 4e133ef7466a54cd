// Follows one container's log.

import { stream } from "./api.js";

const MOST_LINES = 2000;
const RETRY_MS = 5000;

export class Log {
  lines = [];
  problem = null;
  isOpen = true;
  #stop = new AbortController();

  /** `id` tells apart the containers, and their runs. */
  constructor(id, parameters, onChange) {
    this.id = id;
    this.#follow(parameters, onChange);
  }

  close() {
    this.#stop.abort();
  }

  async #follow(parameters, onChange) {
    const { signal } = this.#stop;
    let lines = [];
    await stream("/api/logs", parameters, signal, (message) => {
      this.problem = message.problem ? message : null;
      this.lines = lines = [...lines, ...(message.lines ?? [])].slice(-MOST_LINES);
      onChange();
    }).catch(() => {});
    if (signal.aborted) return;
    // A stream also ends when a kubelet or the API server restarts.
    const again = () => this.isOpen && !signal.aborted && this.#follow(parameters, onChange);
    if (this.problem?.problem !== "forbidden") setTimeout(again, RETRY_MS);
  }
}

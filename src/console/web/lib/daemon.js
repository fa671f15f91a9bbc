// What every screen knows of the daemon: its status, and whether it can be reached.

import { get, statusOf } from "./api.js";
import { refreshAll, watch } from "./watch.js";

const PATIENCE = 8000;

/** @type {{ status?: Status, heardAt?: number, isLost: boolean }} */
export const daemon = { isLost: false };

/** @param {AbortSignal} signal @param {() => void} onSignedOut */
export function watchDaemon(signal, onSignedOut) {
  watch(signal, async () => {
    try {
      const status = await get("status", {}, PATIENCE);
      if (daemon.isLost) refreshAll();
      Object.assign(daemon, { status, heardAt: Date.now(), isLost: false });
    } catch (error) {
      if (statusOf(error) === 401) onSignedOut();
      else daemon.isLost = true;
      throw error;
    }
  });
}

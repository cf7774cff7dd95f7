import { Code } from "@connectrpc/connect";
import { auth } from "./client";
import { final, hasCode, reasonOf } from "./errors";
import { Store } from "./store";

/** How many streams are down and being tried again. */
export const brokenStreams = new Store(0);

const retries = new EventTarget();

/** Has every stream connect again at once. */
export function reconnect(): void {
  retries.dispatchEvent(new Event("retry"));
}

/**
 * Keeps a stream open until the returned function is called, or Reins refuses it for good. `open` runs the stream
 * and calls `connected` once the server has answered.
 *
 * A hidden tab lets go of its streams, because over HTTP/1.1 all tabs share six connections to a server.
 */
export function follow(
  open: (signal: AbortSignal, connected: () => void) => Promise<void>,
  failed: (error: unknown) => void,
): () => void {
  const following = new AbortController();
  let attempt = new AbortController();
  let timer: ReturnType<typeof setTimeout> | undefined;
  let failures = 0;
  let broken = false;

  function setBroken(now: boolean) {
    if (now !== broken) brokenStreams.set(brokenStreams.get() + (now ? 1 : -1));
    broken = now;
  }

  function release() {
    clearTimeout(timer);
    attempt.abort();
  }

  function stop() {
    following.abort();
    release();
    setBroken(false);
  }

  async function run(signal: AbortSignal) {
    const began = Date.now();
    let error: unknown;
    try {
      await open(signal, () => setBroken(false));
    } catch (caught) {
      error = caught;
    }
    if (signal.aborted) return;
    if (Date.now() - began > 5000) failures = 0;
    // A stream's error does not pass the interceptors. A plain call does, and renews the token or signs out.
    if (hasCode(error, Code.Unauthenticated)) await auth.getCaller({}).catch(() => undefined);
    else if (final(error)) {
      stop();
      failed(error);
      return;
    }
    if (attempt.signal !== signal || following.signal.aborted) return;
    if (reasonOf(error) !== "WATCHER_TOO_SLOW") setBroken(true);
    timer = setTimeout(start, Math.min(250 * 2 ** failures++, 4000) * (0.5 + Math.random() / 2));
  }

  function start() {
    release();
    attempt = new AbortController();
    if (!document.hidden) void run(attempt.signal);
  }

  const options = { signal: following.signal };
  document.addEventListener("visibilitychange", start, options);
  window.addEventListener("online", start, options);
  window.addEventListener("offline", start, options);
  retries.addEventListener("retry", start, options);
  start();
  return stop;
}

import { QueryClient, queryOptions, useMutation, type QueryKey } from "@tanstack/react-query";
import { SessionStatus } from "../gen/reins/v1/events_pb";
import type { Session } from "../gen/reins/v1/session_pb";
import { allPages, sessions } from "./client";
import { final } from "./errors";
import { follow } from "./follow";

export const cache = new QueryClient({
  defaultOptions: {
    // The browser's idea of being offline says nothing of a server on loopback.
    queries: {
      networkMode: "always",
      structuralSharing: false,
      refetchOnWindowFocus: false,
      retry: (failures, error) => failures < 2 && !final(error),
      retryDelay: 500,
    },
    mutations: { networkMode: "always", gcTime: 0 },
  },
});

export const sessionQuery = (sessionId: string) =>
  queryOptions({
    queryKey: ["session", sessionId],
    queryFn: async ({ signal }) => present((await sessions.getSession({ sessionId }, { signal })).session),
    staleTime: 10_000,
  });

/** The sessions that wait for a human, the longest wait first. A client's tool waits for a program. */
export const waitingQuery = queryOptions({
  queryKey: ["sessions", "waiting"],
  queryFn: async ({ signal }) => {
    const filter = { status: SessionStatus.WAITING };
    const pages = await allPages((pageToken) =>
      sessions.listSessions({ filter, pageSize: 500, pageToken }, { signal }),
    );
    return pages
      .flatMap((page) => page.sessions)
      .filter((summary) => summary.waitingFor !== "client_tool")
      .reverse();
  },
  // A hidden tab has no stream, and still shows the count in its title.
  refetchInterval: 30_000,
  refetchIntervalInBackground: true,
});

export const choicesQuery = queryOptions({ queryKey: ["choices"], queryFn: () => sessions.listChoices({}) });

/** What useInfiniteQuery needs for any of the API's lists. */
export const paged = {
  initialPageParam: "",
  getNextPageParam: (page: { nextPageToken: string }) => page.nextPageToken || undefined,
};

export function present<T>(field: T | undefined): T {
  if (field === undefined) throw new Error("The server's answer is incomplete");
  return field;
}

const refreshing = new Map<string, { again: boolean }>();

/** Loads something again. However often it changes, one request for it is under way, and the last change is seen. */
export function refresh(...queryKey: QueryKey): void {
  const name = queryKey.join("/");
  const running = refreshing.get(name);
  if (running) {
    running.again = true;
    return;
  }
  const state = { again: true };
  refreshing.set(name, state);
  void (async () => {
    while (state.again) {
      state.again = false;
      // A first load that is under way may have been answered before the change.
      await cache.cancelQueries({ queryKey, predicate: (query) => !query.isStatic() });
      await cache.invalidateQueries({ queryKey });
      await new Promise((resolve) => setTimeout(resolve, 250));
    }
    refreshing.delete(name);
  })();
}

/** Keeps every list and session on the screen current. */
export function watchTenant(): () => void {
  return follow(
    async (signal, connected) => {
      const onHeader = () => {
        connected();
        refresh();
      };
      for await (const { session } of sessions.watchTenant({}, { signal, onHeader })) {
        refresh("sessions");
        if (session) refresh("session", session.id);
      }
    },
    () => refresh(),
  );
}

export type Change = ReturnType<typeof useChange>;

/** A change to a session. The state that the server answers with is shown at once. */
export function useChange(sessionId: string) {
  return useMutation({
    mutationFn: (change: () => Promise<{ session?: Session }>) => change(),
    onSuccess: ({ session }) => {
      cache.setQueryData(sessionQuery(sessionId).queryKey, (known) =>
        session && (!known || session.cursor >= known.cursor) ? session : known,
      );
    },
    onSettled: () => refresh("session", sessionId),
  });
}

import { Code } from "@connectrpc/connect";
import { CircleAlert, type LucideIcon } from "lucide-react";
import { Component, type ReactNode } from "react";
import { Link } from "wouter";
import { hasCode, messageOf, reasonOf } from "../api/errors";
import { Button } from "./basics";
import { capital } from "./format";
import { clean } from "./text";

export function Empty({ icon: Icon, title, children }: { icon: LucideIcon; title: string; children: ReactNode }) {
  return (
    <div className="empty">
      <Icon />
      <h2>{title}</h2>
      {children}
    </div>
  );
}

export function Loading({ what }: { what: string }) {
  return (
    <div className="loading" role="status">
      <p>
        <span className="spinner" /> Loading {what}…
      </p>
      <p className="late">If this takes much longer, check your connection and reload the page.</p>
    </div>
  );
}

/** Why a change failed. One that is stored and will come to hold is only a warning. */
export function Problem({ error }: { error: unknown }) {
  if (!error) return null;
  return (
    <p className={`callout ${reasonOf(error) === "NOT_ENFORCED" ? "warn" : "bad"}`} role="alert">
      {capital(clean(messageOf(error)))}
    </p>
  );
}

/** Why something could not be loaded, and what to do. */
export function Failed({ error, what, retry }: { error: unknown; what: string; retry: () => void }) {
  const refused = hasCode(error, Code.PermissionDenied);
  const missing = hasCode(error, Code.NotFound);
  return (
    <div role="alert">
      <Empty icon={CircleAlert} title={refused ? `You may not see ${what}` : `Could not load ${what}`}>
        <p>{capital(clean(messageOf(error)))}</p>
        {refused && <p>Ask an admin for a key with that role, and sign in with it.</p>}
        {missing && <p>It may have been deleted, or be private to someone else.</p>}
        {refused || missing ? <Link href="/">Go to the start</Link> : <Button onClick={retry}>Try again</Button>}
      </Empty>
    </div>
  );
}

interface Query<T> {
  data: T | undefined;
  error: unknown;
  refetch: () => Promise<unknown>;
}

/** A query's data, or its loading or failed state. While the server is away, what was loaded stays. */
export function Loaded<T>(props: { query: Query<T>; what: string; children: (data: T) => ReactNode }) {
  const { query, what } = props;
  const gone = hasCode(query.error, Code.NotFound, Code.PermissionDenied, Code.FailedPrecondition, Code.DataLoss);
  if (query.data !== undefined && !gone) return props.children(query.data);
  if (query.error) return <Failed error={query.error} what={what} retry={() => void query.refetch()} />;
  return <Loading what={what} />;
}

export function More(props: {
  query: { hasNextPage: boolean; isFetchingNextPage: boolean; fetchNextPage: () => Promise<unknown> };
}) {
  const { query } = props;
  if (!query.hasNextPage) return null;
  return (
    <Button className="more" busy={query.isFetchingNextPage} onClick={() => void query.fetchNextPage()}>
      Show more
    </Button>
  );
}

/** Shows the fallback if rendering its children throws. */
export class Boundary extends Component<{ fallback: ReactNode; children: ReactNode }, { failed: boolean }> {
  override state = { failed: false };

  static getDerivedStateFromError() {
    return { failed: true };
  }

  override render() {
    return this.state.failed ? this.props.fallback : this.props.children;
  }
}

import { useQuery } from "@tanstack/react-query";
import { CircleAlert, CircleUser, Gauge, Inbox as InboxIcon, List, SearchX, WifiOff } from "lucide-react";
import { lazy, Suspense, useEffect, useRef, useState } from "react";
import { Link, Redirect, Route, Switch, useLocation } from "wouter";
import { adminRpc, auth, sessionRpc } from "./api/client";
import { brokenStreams, reconnect } from "./api/follow";
import { waitingQuery, watchTenant } from "./api/queries";
import { useStore } from "./api/store";
import { Caller, useCaller, useCan } from "./auth/caller";
import { signIns } from "./auth/credential";
import { signOut } from "./auth/flows";
import { Role } from "./gen/reins/v1/admin_pb";
import { Inbox } from "./screens/Inbox";
import { Sessions } from "./screens/Sessions";
import { SignIn } from "./screens/SignIn";
import { Button, Dialog, NavLink, Segments } from "./ui/basics";
import { dateTime, word } from "./ui/format";
import { pageTitle } from "./ui/Page";
import { Boundary, Empty, Loaded, Loading } from "./ui/states";
import { clean } from "./ui/text";
import { applyTheme, chosenTheme, themes } from "./ui/theme";

const NewSession = lazy(() => import("./screens/NewSession"));
const Session = lazy(() => import("./screens/session/Session"));
const Admin = lazy(() => import("./screens/admin/Admin"));

export function App() {
  const { turn, signedIn, problem } = useStore(signIns);
  return signedIn ? <SignedIn key={turn} /> : <SignIn problem={problem} />;
}

function SignedIn() {
  const query = useQuery({ queryKey: ["caller"], queryFn: () => auth.getCaller({}) });
  return (
    <Loaded query={query} what="the console">
      {(caller) => (
        <Caller value={caller}>
          <Shell />
        </Caller>
      )}
    </Loaded>
  );
}

function Shell() {
  const can = useCan();
  const reads = can(sessionRpc.listSessions);
  const waiting = useQuery({ ...waitingQuery, enabled: reads }).data?.length ?? 0;
  const title = useStore(pageTitle);
  const main = useRef<HTMLElement>(null);
  const screen = useLocation()[0]
    .split("/")
    .slice(0, 3)
    .join("/")
    .replace(/^\/admin.*/, "/admin");

  useEffect(() => (reads ? watchTenant() : undefined), [reads]);
  useEffect(() => {
    document.title = `${waiting ? `(${waiting}) ` : ""}${title} · Reins`;
  }, [title, waiting]);
  // The link that was followed may be gone, and the keyboard should go on from the new screen.
  useEffect(() => main.current?.focus(), [screen]);

  return (
    <div className="shell">
      <header className="top">
        <span className="brand">
          <img src="/icon.svg" alt="" /> <span>Reins</span>
        </span>
        <nav aria-label="Main">
          {reads && (
            <>
              <NavLink href="/">
                <InboxIcon /> Inbox {waiting > 0 && <span className="count">{waiting}</span>}
              </NavLink>
              <NavLink href="/sessions" within="/sessions">
                <List /> Sessions
              </NavLink>
            </>
          )}
          <NavLink href="/admin/usage" within="/admin">
            <Gauge /> {can(adminRpc.reportUsage) ? "Admin" : "Quotas"}
          </NavLink>
        </nav>
        <Account />
      </header>
      <Disconnected />
      <main ref={main} tabIndex={-1}>
        <Boundary key={screen} fallback={<Broken />}>
          <Suspense fallback={<Loading what="the page" />}>
            <Switch>
              <Route path="/">{reads ? <Inbox /> : <Redirect to="/admin/tenants" replace />}</Route>
              <Route path="/sessions" component={Sessions} />
              <Route path="/sessions/new" component={NewSession} />
              <Route<{ id: string; tab?: string; turn?: string }> path="/sessions/:id/:tab?/:turn?">
                {(params) => <Session key={params.id} {...params} />}
              </Route>
              <Route path="/admin/:tab">{({ tab }) => <Admin tab={tab} />}</Route>
              <Empty icon={SearchX} title="There is no such page">
                <Link href="/">Go to the start</Link>
              </Empty>
            </Switch>
          </Suspense>
        </Boundary>
      </main>
    </div>
  );
}

function Broken() {
  return (
    <Empty icon={CircleAlert} title="This page could not be shown">
      <p>The server may be away, or may have been upgraded since the console was opened.</p>
      <Button onClick={() => location.reload()}>Reload</Button>
    </Empty>
  );
}

function Disconnected() {
  const broken = useStore(brokenStreams) > 0;
  return (
    <div role="status">
      {broken && (
        <p className="banner">
          <WifiOff />
          <span>
            <b>Disconnected.</b> Trying again, and will catch up. If this lasts, check the server.
          </span>
          <Button className="small" onClick={reconnect}>
            Try now
          </Button>
        </p>
      )}
    </div>
  );
}

function Account() {
  const caller = useCaller();
  const [open, setOpen] = useState(false);
  const [theme, setTheme] = useState(chosenTheme);
  const role = word(Role, caller.role);
  return (
    <>
      <Button className="quiet account" aria-label={`Account: ${clean(caller.name)}`} onClick={() => setOpen(true)}>
        <CircleUser /> <span>{clean(caller.name)}</span> <span className="muted">{role}</span>
      </Button>
      {open && (
        <Dialog title="Account" onClose={() => setOpen(false)}>
          <dl className="pairs">
            <dt>Name</dt>
            <dd>{clean(caller.name)}</dd>
            <dt>Tenant</dt>
            <dd>{caller.tenant}</dd>
            <dt>Role</dt>
            <dd>{role}</dd>
            {caller.expiresAt && (
              <>
                <dt>Valid until</dt>
                <dd>{dateTime(caller.expiresAt)}</dd>
              </>
            )}
          </dl>
          <div className="row spread">
            <Segments
              label="Theme"
              options={themes}
              value={theme}
              onChange={(next) => {
                applyTheme(next);
                setTheme(next);
              }}
            />
            <Button onClick={() => void signOut()}>Sign out</Button>
          </div>
        </Dialog>
      )}
    </>
  );
}

import { QueryClientProvider } from "@tanstack/react-query";
import { createRoot } from "react-dom/client";
import { Router } from "wouter";
import { useHashLocation } from "wouter/use-hash-location";
import { cache, present } from "./api/queries";
import { App } from "./App";
import { forget, signIns } from "./auth/credential";
import { signInFromAddress } from "./auth/flows";
import "./styles/base.css";
import "./styles/parts.css";
import "./styles/layout.css";
import "./styles/session.css";
import { Loading } from "./ui/states";
import { applyTheme } from "./ui/theme";

const root = createRoot(present(document.getElementById("root") ?? undefined));

async function start() {
  const signingIn = signInFromAddress();
  if (signingIn) {
    root.render(<Loading what="your sign-in" />);
    // A link that was already used is no reason to end the sign-in that it made.
    await signingIn.catch((error: unknown) => {
      if (!signIns.get().signedIn) forget(error);
    });
  }
  root.render(
    <QueryClientProvider client={cache}>
      <Router hook={useHashLocation}>
        <App />
      </Router>
    </QueryClientProvider>,
  );
}

applyTheme();
// Nothing that one user loaded is left for the next.
signIns.subscribe(() => cache.clear());
window.addEventListener("hashchange", () => {
  if (location.hash.startsWith("#signin=")) void start();
});
void start();

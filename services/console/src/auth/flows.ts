import { base64Encode } from "@bufbuild/protobuf/wire";
import { auth } from "../api/client";
import { present } from "../api/queries";
import type { OidcOptions } from "../gen/reins/v1/auth_pb";
import { anonymous, forget, signIn } from "./credential";

async function redeem(code: string): Promise<void> {
  signIn(present((await anonymous.redeemSignInLink({ code })).credential));
}

/** Trades a key for a credential that ends, so that the key itself is never stored. */
export async function signInWithKey(key: string): Promise<void> {
  if (!/^[!-~]+$/.test(key)) throw new Error("That is not a key. Paste the key alone, with no spaces");
  await redeem((await anonymous.createSignInLink({}, { headers: { authorization: `Bearer ${key}` } })).code);
}

const attemptKey = "reins.oidc";
const redirectUri = location.origin + "/";

interface Attempt {
  state: string;
  verifier: string;
  issuer: string;
  /** The page to come back to. */
  hash: string;
}

const secret = () => base64Encode(crypto.getRandomValues(new Uint8Array(32)), "url");

export async function goToIssuer(oidc: OidcOptions): Promise<void> {
  if (!isSecureContext) throw new Error("Single sign-on needs https. Open the console by its https address");
  const url = new URL(oidc.authorizationEndpoint);
  if (!/^https?:$/.test(url.protocol)) throw new Error("The issuer's sign-in page is not a web address");
  const attempt: Attempt = { state: secret(), verifier: secret(), issuer: oidc.issuer, hash: location.hash };
  sessionStorage.setItem(attemptKey, JSON.stringify(attempt));
  const digest = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(attempt.verifier));
  const query = {
    response_type: "code",
    client_id: oidc.clientId,
    scope: oidc.scopes.join(" "),
    state: attempt.state,
    redirect_uri: redirectUri,
    code_challenge: base64Encode(new Uint8Array(digest), "url"),
    code_challenge_method: "S256",
  };
  for (const [name, value] of Object.entries(query)) url.searchParams.set(name, value);
  location.assign(url);
}

async function backFromIssuer(query: URLSearchParams): Promise<void> {
  const attempt = JSON.parse(sessionStorage.getItem(attemptKey) ?? "null") as Attempt | null;
  sessionStorage.removeItem(attemptKey);
  history.replaceState(null, "", "/" + (attempt?.hash ?? ""));
  if (attempt?.state !== query.get("state") || (query.get("iss") ?? attempt.issuer) !== attempt.issuer) {
    throw new Error("That sign-in was not started in this tab. Sign in again");
  }
  const code = query.get("code");
  if (!code) throw new Error(`The issuer refused: ${query.get("error_description") ?? query.get("error") ?? ""}`);
  signIn(present((await anonymous.exchangeOidcCode({ code, codeVerifier: attempt.verifier, redirectUri })).credential));
}

/** Finishes the sign-in that the page's address carries, if any, and takes it out of the address. */
export function signInFromAddress(): Promise<void> | undefined {
  const query = new URLSearchParams(location.search);
  if (query.has("state")) return backFromIssuer(query);
  const code = /^#signin=(.*)/.exec(location.hash)?.[1];
  if (code === undefined) return undefined;
  history.replaceState(null, "", "/");
  return redeem(code);
}

export async function signOut(): Promise<void> {
  try {
    await auth.signOut({}, { timeoutMs: 3000 });
    forget();
  } catch {
    forget(new Error("This tab is signed out, but the server did not confirm it"));
  }
}

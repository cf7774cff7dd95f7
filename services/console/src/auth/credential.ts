import { fromJsonString, toJsonString } from "@bufbuild/protobuf";
import { timestampMs } from "@bufbuild/protobuf/wkt";
import { createClient } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-web";
import { final } from "../api/errors";
import { Store } from "../api/store";
import { AuthService, CredentialSchema, type Credential } from "../gen/reins/v1/auth_pb";

/** For the calls that come before there is a credential. */
export const anonymous = createClient(AuthService, createConnectTransport({ baseUrl: "/", useBinaryFormat: true }));

// The credential is kept for this tab alone: another program may later serve pages on the same loopback port.
const storageKey = "reins.credential";

function stored(): Credential | undefined {
  try {
    return fromJsonString(CredentialSchema, sessionStorage.getItem(storageKey) ?? "");
  } catch {
    return undefined;
  }
}

let credential = stored();
let renewal: Promise<void> | undefined;

/** Who is signed in changes with `turn`. `problem` says why nobody is. */
export const signIns = new Store<{ turn: number; signedIn: boolean; problem?: unknown }>({
  turn: 0,
  signedIn: credential !== undefined,
});

function keep(next?: Credential): void {
  credential = next;
  if (next) sessionStorage.setItem(storageKey, toJsonString(CredentialSchema, next));
  else sessionStorage.removeItem(storageKey);
}

export function signIn(next: Credential): void {
  keep(next);
  signIns.set({ turn: signIns.get().turn + 1, signedIn: true });
}

export function forget(problem?: unknown): void {
  keep(undefined);
  signIns.set({ turn: signIns.get().turn + 1, signedIn: false, problem });
}

const ended = new Error("Your sign-in has expired or was revoked. Sign in again.");

/** Trades the refresh token, once however many calls wait for it. An issuer that is down signs nobody out. */
function renew(old: Credential): Promise<void> {
  renewal ??= (async () => {
    try {
      const next = (await anonymous.exchangeOidcCode({ refreshToken: old.refreshToken })).credential;
      if (next && credential === old) keep({ ...next, refreshToken: next.refreshToken || old.refreshToken });
    } catch (error) {
      if (!final(error)) throw error;
      if (credential === old) forget(ended);
    } finally {
      renewal = undefined;
    }
  })();
  return renewal;
}

export async function bearer(): Promise<string> {
  if (credential?.refreshToken && credential.expiresAt && timestampMs(credential.expiresAt) < Date.now()) {
    await renew(credential);
  }
  return credential?.token ?? "";
}

/** Deals with a token that the server has refused, and says whether there is now another to try. */
export async function replace(token: string, mayRenew: boolean): Promise<boolean> {
  if (credential?.token === token) {
    if (mayRenew && credential.refreshToken) await renew(credential);
    else forget(ended);
  }
  return credential !== undefined;
}

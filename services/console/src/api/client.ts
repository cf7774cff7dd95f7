import { clone, equals, type Message } from "@bufbuild/protobuf";
import { Code, createClient, type Interceptor, type Transport } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-web";
import { bearer, replace } from "../auth/credential";
import { AdminService } from "../gen/reins/v1/admin_pb";
import { AuthService } from "../gen/reins/v1/auth_pb";
import { SessionService } from "../gen/reins/v1/session_pb";
import { WorkspaceService } from "../gen/reins/v1/workspace_pb";
import { final, hasCode } from "./errors";

/** Sends the credential, and repeats a call once if it had expired and could be renewed. */
const authorize: Interceptor = (next) => async (request) => {
  for (let first = true; ; first = false) {
    const token = await bearer();
    request.header.set("authorization", `Bearer ${token}`);
    try {
      return await next(request);
    } catch (error) {
      if (!hasCode(error, Code.Unauthenticated) || !(await replace(token, first)) || !first || request.stream)
        throw error;
    }
  }
};

/** An id that is unique, also where the page is served without TLS and so has no crypto.randomUUID. */
export function randomId(): string {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}

/** The last change whose outcome is not known. */
let unsettled: { message: Message; id: string } | undefined;

/** Gives each change a request id, and the same one if it is sent again after its answer was lost. */
const identify: Interceptor = (next) => async (request) => {
  if (request.stream || !("requestId" in request.message) || request.message.requestId !== "") return next(request);
  const { input } = request.method;
  const message = clone(input, request.message);
  const last = unsettled;
  const repeated = last?.message.$typeName === message.$typeName && equals(input, last.message, message);
  const id = repeated ? last.id : randomId();
  unsettled = undefined;
  request.message.requestId = id;
  try {
    return await next(request);
  } catch (error) {
    if (!final(error)) unsettled = { message, id };
    throw error;
  }
};

export function transport(fetch?: typeof globalThis.fetch): Transport {
  return createConnectTransport({ baseUrl: "/", useBinaryFormat: true, interceptors: [identify, authorize], fetch });
}

export const sessions = createClient(SessionService, transport());
export const workspaces = createClient(WorkspaceService, transport());
export const auth = createClient(AuthService, transport());
export const admin = createClient(AdminService, transport());

export const sessionRpc = SessionService.method;
export const workspaceRpc = WorkspaceService.method;
export const adminRpc = AdminService.method;

/** Every page of a list. */
export async function allPages<Page extends { nextPageToken: string }>(
  load: (pageToken: string) => Promise<Page>,
): Promise<Page[]> {
  const pages: Page[] = [];
  for (let token = ""; ;) {
    const page = await load(token);
    pages.push(page);
    if ((token = page.nextPageToken) === "") return pages;
  }
}

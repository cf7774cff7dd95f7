import type { DescMethod } from "@bufbuild/protobuf";
import { createContext, use } from "react";
import type { GetCallerResponse } from "../gen/reins/v1/auth_pb";

export const Caller = createContext<GetCallerResponse | undefined>(undefined);

export function useCaller(): GetCallerResponse {
  const caller = use(Caller);
  if (!caller) throw new Error("Nobody is signed in");
  return caller;
}

/** Says whether the server lists an RPC among those that the caller may call. A control is shown only if it does. */
export function useCan(): (method: DescMethod) => boolean {
  const { methods } = useCaller();
  return (method) => methods.includes(`/${method.parent.typeName}/${method.name}`);
}

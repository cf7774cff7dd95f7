import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { UploadWorkspaceRequestSchema, WorkspaceService, type Workspace } from "../gen/reins/v1/workspace_pb";
import { transport } from "./client";

const chunkBytes = 1 << 20;

/**
 * Makes a workspace from an archive of any size. A browser cannot stream a request, so Connect's client refuses
 * UploadWorkspace. But it can send all the messages as one body, whose parts it reads from the disk as it goes.
 */
export async function uploadWorkspace(archive: Blob, requestId: string): Promise<Workspace> {
  const withArchive: typeof fetch = (url, init) =>
    fetch(url, { ...init, body: new Blob([init?.body as Uint8Array<ArrayBuffer>, ...messages(archive)]) });
  const method = { ...WorkspaceService.method.uploadWorkspace, methodKind: "server_streaming" } as const;
  const response = await transport(withArchive).stream(method, undefined, undefined, undefined, only({ requestId }));
  let workspace: Workspace | undefined;
  for await (const message of response.message) workspace = message.workspace;
  if (!workspace) throw new Error("The server took the archive, but named no workspace");
  return workspace;
}

async function* only<T>(value: T): AsyncIterable<T> {
  yield await Promise.resolve(value);
}

/** Each chunk, behind Connect's envelope and the tag and length of its field. */
function* messages(archive: Blob): Iterable<BlobPart> {
  for (let at = 0; at < archive.size; at += chunkBytes) {
    const chunk = archive.slice(at, at + chunkBytes);
    const field = new BinaryWriter()
      .tag(UploadWorkspaceRequestSchema.field.chunk.number, WireType.LengthDelimited)
      .uint32(chunk.size)
      .finish();
    const envelope = new DataView(new ArrayBuffer(5));
    envelope.setUint32(1, field.length + chunk.size);
    yield* [envelope, field, chunk];
  }
}

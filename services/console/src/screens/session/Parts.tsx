import { useMutation, useQuery } from "@tanstack/react-query";
import { Download } from "lucide-react";
import { useEffect, useState } from "react";
import { sessions } from "../../api/client";
import type { Part } from "../../gen/reins/v1/parts_pb";
import { Button } from "../../ui/basics";
import { bytes } from "../../ui/format";
import { Problem } from "../../ui/states";
import { reveal } from "../../ui/text";

/** A blob's URL has the console's origin, so no type in which a script could run is ever shown. */
const isImage = (part: Part) => part.mediaType === "image/png" || part.mediaType === "image/jpeg";

export async function loadPart(sessionId: string, part: Part): Promise<Blob> {
  const chunks: BlobPart[] = [];
  for (let offset = 0; ;) {
    const { data, nextOffset } = await sessions.getPart({ sessionId, hash: part.hash, offset });
    chunks.push(new Uint8Array(data));
    offset = nextOffset;
    if (offset === 0) return new Blob(chunks, { type: isImage(part) ? part.mediaType : "application/octet-stream" });
  }
}

export function Parts({ sessionId, parts }: { sessionId: string; parts: Part[] }) {
  if (parts.length === 0) return null;
  return (
    <div className="parts row">
      {parts.map((part, i) =>
        isImage(part) ? (
          <Image key={i} sessionId={sessionId} part={part} />
        ) : (
          <File key={i} sessionId={sessionId} part={part} />
        ),
      )}
    </div>
  );
}

function Image({ sessionId, part }: { sessionId: string; part: Part }) {
  const { data, error } = useQuery({
    queryKey: ["part", sessionId, part.hash],
    queryFn: () => loadPart(sessionId, part),
    staleTime: "static",
    gcTime: 30_000,
  });
  const [url, setUrl] = useState<string>();
  useEffect(() => {
    if (!data) return undefined;
    const made = URL.createObjectURL(data);
    setUrl(made);
    return () => URL.revokeObjectURL(made);
  }, [data]);
  if (error) return <Problem error={error} />;
  const scale = Math.min(1, 320 / part.height);
  return (
    <a href={url} target="_blank" rel="noopener noreferrer">
      <img src={url} alt={reveal(part.name) || "An image"} width={part.width * scale} height={part.height * scale} />
    </a>
  );
}

function File({ sessionId, part }: { sessionId: string; part: Part }) {
  const save = useMutation({
    mutationFn: () => loadPart(sessionId, part),
    onSuccess: (blob) => {
      const link = document.createElement("a");
      const ending = part.mediaType === "application/pdf" ? ".pdf" : ".txt";
      const name = reveal(part.name.split("/").at(-1) || "attachment");
      link.href = URL.createObjectURL(blob);
      link.download = name.endsWith(ending) ? name : name + ending;
      link.click();
      setTimeout(() => URL.revokeObjectURL(link.href), 10_000);
    },
  });
  return (
    <>
      <Button className="small" busy={save.isPending} onClick={() => save.mutate()}>
        <Download /> {reveal(part.name) || "Attachment"} <span className="muted">{bytes(part.size)}</span>
      </Button>
      <Problem error={save.error} />
    </>
  );
}

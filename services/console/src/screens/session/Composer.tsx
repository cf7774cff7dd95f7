import { Paperclip, X } from "lucide-react";
import { useRef, useState } from "react";
import { sessions } from "../../api/client";
import { useChange } from "../../api/queries";
import { Store, useStore } from "../../api/store";
import { signIns } from "../../auth/credential";
import { SessionStatus } from "../../gen/reins/v1/events_pb";
import type { Session } from "../../gen/reins/v1/session_pb";
import { Badge, Button, Form } from "../../ui/basics";
import { Problem } from "../../ui/states";
import { clean, reveal } from "../../ui/text";
import { loadPart } from "./Parts";

type Draft = Store<{ text: string; files: File[] }>;

/** What has been typed and not sent outlives the screen, but not the sign-in. */
const drafts = new Map<string, Draft>();
signIns.subscribe(() => drafts.clear());

export function useDraft(sessionId: string): Draft {
  return useState(() => {
    const draft: Draft = drafts.get(sessionId) ?? new Store({ text: "", files: [] as File[] });
    drafts.set(sessionId, draft);
    return draft;
  })[0];
}

/** A request may be 32 MiB. */
const maxAttachedBytes = 30 << 20;

async function read(files: File[]) {
  if (files.reduce((sum, { size }) => sum + size, 0) > maxAttachedBytes) {
    throw new Error("The attachments are larger than 30 MiB. Remove some");
  }
  return Promise.all(files.map(async (file) => ({ name: file.name, data: new Uint8Array(await file.arrayBuffer()) })));
}

export function Composer({ session, draft }: { session: Session; draft: Draft }) {
  const sessionId = session.id;
  const { text, files } = useStore(draft);
  const edit = (change: Partial<ReturnType<Draft["get"]>>) => draft.set({ ...draft.get(), ...change });
  const sending = useChange(sessionId);
  const cancelling = useChange(sessionId);
  const picker = useRef<HTMLInputElement>(null);
  const box = useRef<HTMLTextAreaElement>(null);
  const running = session.turnId !== "";
  const cancellable = running || session.summary?.status === SessionStatus.CONTINUING;

  function send(steer: boolean) {
    box.current?.focus();
    if (sending.isPending || (text.trim() === "" && files.length === 0)) return;
    cancelling.reset();
    sending.mutate(async () => {
      const request = { sessionId, text, attachments: await read(files) };
      const response = await (steer ? sessions.steerTurn(request) : sessions.sendInput(request));
      // What was typed while this was on its way stays.
      const now = draft.get();
      draft.set({
        text: now.text.startsWith(text) ? now.text.slice(text.length) : now.text,
        files: now.files.filter((file) => !files.includes(file)),
      });
      return response;
    });
  }

  function cancel(inputId?: string) {
    sending.reset();
    cancelling.mutate(async () => {
      const response = await sessions.cancelTurn({ sessionId, inputId });
      const returned = response.returned.filter(({ command }) => !command);
      edit({ text: [...returned.map((input) => input.text), draft.get().text].filter(Boolean).join("\n\n") });
      box.current?.focus();
      for (const part of returned.flatMap((input) => input.parts)) {
        const file = new File([await loadPart(sessionId, part)], part.name);
        edit({ files: [...draft.get().files, file] });
      }
      return response;
    });
  }

  let placeholder = running ? "Queue a message, or steer this turn" : "Send a message";
  if (session.pending?.kind.case === "plan") placeholder = "A message asks for another revision of the plan";

  return (
    <>
      {session.queue.length > 0 && (
        <ul className="queue" aria-label="Queued messages">
          {session.queue.map((input) => (
            <li key={input.id}>
              <Badge>{input.steer ? "steering" : "queued"}</Badge>
              <span>{clean(input.text)}</span>
              <Button className="quiet small" onClick={() => cancel(input.id)}>
                Take back
              </Button>
            </li>
          ))}
        </ul>
      )}
      <Problem error={sending.error ?? cancelling.error} />
      <Form className="composer" onSubmit={() => send(false)}>
        <textarea
          ref={box}
          aria-label="Message"
          placeholder={placeholder}
          rows={1}
          value={text}
          onChange={(event) => edit({ text: event.target.value })}
          onPaste={({ clipboardData }) => edit({ files: [...files, ...clipboardData.files] })}
          onKeyDown={(event) => {
            if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
            // A phone's keyboard has no Shift+Enter, so there Enter starts a line.
            if (matchMedia("(pointer: coarse)").matches) return;
            event.preventDefault();
            send(event.ctrlKey || event.metaKey);
          }}
        />
        <div className="row">
          <input
            ref={picker}
            type="file"
            multiple
            hidden
            onChange={({ target }) => {
              edit({ files: [...files, ...(target.files ?? [])] });
              target.value = "";
            }}
          />
          <Button
            className="quiet icon"
            aria-label="Attach an image, a PDF or text"
            onClick={() => picker.current?.click()}
          >
            <Paperclip />
          </Button>
          {files.map((file, i) => (
            <Button
              key={i}
              className="small"
              aria-label={`Remove ${reveal(file.name)}`}
              onClick={() => edit({ files: files.filter((other) => other !== file) })}
            >
              {reveal(file.name)} <X />
            </Button>
          ))}
          <span className="hint push when-wide">{running ? "Enter queues · Ctrl+Enter steers" : "Enter sends"}</span>
          <span className="push when-narrow" />
          {cancellable && (
            <Button className="danger" busy={cancelling.isPending} onClick={() => cancel()}>
              Cancel
            </Button>
          )}
          {running && (
            <Button
              title="Give it to the running turn at its next step"
              busy={sending.isPending}
              onClick={() => send(true)}
            >
              Steer
            </Button>
          )}
          <Button type="submit" className="primary" busy={sending.isPending}>
            {running ? "Queue" : "Send"}
          </Button>
        </div>
      </Form>
    </>
  );
}

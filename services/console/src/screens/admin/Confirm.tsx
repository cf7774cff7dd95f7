import { useMutation } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { refresh } from "../../api/queries";
import { Button, Dialog } from "../../ui/basics";
import { Problem } from "../../ui/states";

interface Props {
  title: string;
  /** The words on the button that calls `act`. */
  action: string;
  act: () => Promise<unknown>;
  /** The key of the query that it changes. */
  list: string;
  close: () => void;
  children: ReactNode;
}

/** Asks before a change to one row of a list, which may have moved under the pointer. */
export function Confirm({ title, action, act, list, close, children }: Props) {
  const change = useMutation({ mutationFn: act, onSuccess: close, onSettled: () => refresh(list) });
  return (
    <Dialog title={title} onClose={close}>
      {children}
      <Problem error={change.error} />
      <div className="row">
        <Button className="danger" busy={change.isPending} onClick={() => change.mutate()}>
          {action}
        </Button>
        <Button onClick={close}>Leave as it is</Button>
      </div>
    </Dialog>
  );
}

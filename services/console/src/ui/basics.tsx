import type { Timestamp } from "@bufbuild/protobuf/wkt";
import { useEffect, useId, useRef, useState, type ComponentProps, type ReactNode, type SubmitEvent } from "react";
import { Link, useLocation } from "wouter";
import { X } from "lucide-react";
import { ago, dateTime } from "./format";

export type Tone = "good" | "bad" | "warn" | "live" | "plain";

export function Badge({ tone = "plain", children }: { tone?: Tone; children: ReactNode }) {
  return <span className={`badge ${tone}`}>{children}</span>;
}

/**
 * A button that ignores the second click of a double click, which could land on what has taken its place. While it is
 * busy it is not disabled, because that would take the keyboard's focus from it.
 */
export function Button({ busy, onClick, className = "", ...rest }: ComponentProps<"button"> & { busy?: boolean }) {
  return (
    <button
      type="button"
      className={`button ${className}`}
      aria-disabled={busy || undefined}
      onClick={(event) => {
        if (busy || event.detail > 1) event.preventDefault();
        else onClick?.(event);
      }}
      {...rest}
    />
  );
}

/** A form that hands over the text of its fields by name. */
export function Form({
  onSubmit,
  ...rest
}: Omit<ComponentProps<"form">, "onSubmit"> & { onSubmit: (field: (name: string) => string, data: FormData) => void }) {
  function submit(event: SubmitEvent<HTMLFormElement>) {
    event.preventDefault();
    event.stopPropagation();
    const data = new FormData(event.currentTarget);
    onSubmit((name) => {
      const value = data.get(name);
      return typeof value === "string" ? value.trim() : "";
    }, data);
  }
  return <form className="stack" onSubmit={submit} {...rest} />;
}

export function Field({ label, hint, children }: { label: string; hint?: ReactNode; children: ReactNode }) {
  return (
    <div className="field">
      <label>
        <span>{label}</span>
        {children}
      </label>
      {hint && <p className="hint">{hint}</p>}
    </div>
  );
}

export function Check({ children, ...rest }: ComponentProps<"input">) {
  return (
    <label className="check">
      <input type="checkbox" {...rest} />
      <span>{children}</span>
    </label>
  );
}

export function Segments<T extends string>(props: {
  label: string;
  options: readonly T[];
  value: T;
  onChange: (value: T) => void;
}) {
  const name = useId();
  return (
    <div className="segments" role="radiogroup" aria-label={props.label}>
      {props.options.map((option) => (
        <label key={option}>
          <input type="radio" name={name} checked={option === props.value} onChange={() => props.onChange(option)} />
          {option}
        </label>
      ))}
    </div>
  );
}

/** A modal dialog, which is open for as long as it is rendered. */
export function Dialog({ title, onClose, children }: { title: string; onClose: () => void; children: ReactNode }) {
  const ref = useRef<HTMLDialogElement>(null);
  const id = useId();
  const [opener] = useState(document.activeElement);
  useEffect(() => {
    ref.current?.showModal();
    ref.current?.querySelector<HTMLElement>("input, textarea, select")?.focus();
    return () => {
      if (opener instanceof HTMLElement) opener.focus();
    };
  }, [opener]);
  return (
    <dialog ref={ref} aria-labelledby={id} onClose={onClose}>
      <div className="row spread">
        <h2 id={id}>{title}</h2>
        <Button className="quiet icon" aria-label="Close" onClick={onClose}>
          <X />
        </Button>
      </div>
      {children}
    </dialog>
  );
}

/** A link that says whether it leads to the present page, or with `within` to a page beneath it. */
export function NavLink(props: { href: string; within?: string; className?: string; children: ReactNode }) {
  const [location] = useLocation();
  const current = location === props.href || (props.within !== undefined && location.startsWith(props.within));
  return (
    <Link href={props.href} className={props.className} aria-current={current ? "page" : undefined}>
      {props.children}
    </Link>
  );
}

export function useNow(everyMs: number): number {
  const [now, setNow] = useState(Date.now);
  useEffect(() => {
    const timer = setInterval(() => setNow(Date.now()), everyMs);
    return () => clearInterval(timer);
  }, [everyMs]);
  return now;
}

export function Ago({ time }: { time?: Timestamp }) {
  const now = useNow(30_000);
  return time && <span title={dateTime(time)}>{ago(time, now)}</span>;
}

export function Meter({ label, used, of }: { label: string; used: number; of: number }) {
  return <progress className={used >= of * 0.9 ? "nearly" : ""} aria-label={label} value={used} max={of} />;
}

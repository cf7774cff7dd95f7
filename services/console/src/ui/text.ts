/** Characters that show nothing, act on a terminal, or reorder the text around them. */
const hidden = /(?![\n\t ])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]/gu;

/** Of those, the ones that honest prose has no use for. Joiners and marks of direction are part of many scripts. */
const hostile = /(?![\n\t])[\p{Cc}\u202a-\u202e\u2066-\u2069\u2028\u2029]/gu;

const colourCode = /\u001b\[[0-9;:]*m/g;

export function codePoint(character: string): string {
  return "U+" + (character.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0");
}

const spell = (character: string) => `‹${codePoint(character)}›`;

/** Prose or a program's output, without colour codes, and with controls and overrides of direction spelled out. */
export function clean(text: string): string {
  return text.replace(colourCode, "").replace(/\r\n?/g, "\n").replace(hostile, spell);
}

/** Code, a path or a command, with everything that would be invisible spelled out. */
export function reveal(text: string): string {
  return text.replace(hidden, spell);
}

export interface Piece {
  text: string;
  /** "hidden" is spelled out. "foreign" is outside ASCII, and so may only look like the letter that it resembles. */
  kind: "plain" | "hidden" | "foreign";
}

/** Splits something that a human is asked to allow, so that no character of it can pass for another or for none. */
export function pieces(text: string): Piece[] {
  const result: Piece[] = [];
  const characters = Array.from(text);
  characters.forEach((character, i) => {
    const outerSpace = character === " " && (i === 0 || i === characters.length - 1);
    let piece: Piece = { text: character, kind: "foreign" };
    if (outerSpace || /[\n\t\p{M}]/u.test(character) || reveal(character) !== character) {
      piece = { text: spell(character), kind: "hidden" };
    } else if (character <= "~") piece.kind = "plain";
    const last = result.at(-1);
    if (last?.kind === piece.kind) last.text += piece.text;
    else result.push(piece);
  });
  return result;
}

/** The address of a link if it leads to the web, and otherwise undefined. */
export function webAddress(link: string | undefined): URL | undefined {
  if (!link || !/^https?:\/\//i.test(link) || !URL.canParse(link)) return undefined;
  const url = new URL(link);
  // A link into the console could sign its reader in as someone else.
  return url.host === globalThis.location.host ? undefined : url;
}

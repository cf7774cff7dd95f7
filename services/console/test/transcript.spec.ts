import { fromJson, toJson, type JsonValue } from "@bufbuild/protobuf";
import { expect, test } from "@playwright/test";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { EventSchema } from "../src/gen/reins/v1/events_pb";
import { TranscriptSchema } from "../src/gen/reins/v1/transcript_pb";
import { Fold } from "../src/transcript/fold";

interface Fixture {
  events: JsonValue[];
  cases: { name: string; from?: number; to: number; transcript: JsonValue }[];
}

const folder = join(import.meta.dirname, "../../../client/transcript/testdata");

for (const file of readdirSync(folder).filter((name) => name.endsWith(".json"))) {
  test(`the fold gives the Go client's transcripts of ${file}`, () => {
    const fixture = JSON.parse(readFileSync(join(folder, file), "utf8")) as Fixture;
    // The console always reads a log from its start.
    const cases = fixture.cases.filter(({ from }) => !from);
    expect(cases).not.toHaveLength(0);
    for (const { name, to, transcript } of cases) {
      const fold = new Fold();
      const events = fixture.events.slice(0, to).map((event) => fromJson(EventSchema, event));
      const want = toJson(TranscriptSchema, fromJson(TranscriptSchema, transcript));
      for (const event of events) fold.add(event);
      expect(toJson(TranscriptSchema, fold.transcript), name).toEqual(want);
      for (const event of events.filter(({ seq }) => seq > 0n)) fold.add(event);
      expect(toJson(TranscriptSchema, fold.transcript), `${name}, with each stored event again`).toEqual(want);
    }
  });
}

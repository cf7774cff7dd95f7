"""Has an agent triage a ticket, over gRPC.

The agent reads the ticket through a tool that runs in this program, and its
answer is JSON that the host has checked against a schema.

    REINS_API_KEY=... python triage.py 127.0.0.1:7070 WORKSPACE tickets.json T-1
"""

import argparse
import json
import os
import sys
import uuid
from collections.abc import Iterable
from pathlib import Path

import grpc

from reins.v1 import conversation_pb2, events_pb2, interaction_pb2, session_pb2, session_pb2_grpc

READ_TICKET = conversation_pb2.ToolSpec(
    name="read_ticket",
    description="Returns the text of a ticket.",
    input_schema=json.dumps({"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}),
)
VERDICT = {
    "type": "object",
    "properties": {"file": {"type": "string"}, "severity": {"enum": ["low", "high"]}},
    "required": ["file", "severity"],
}


def result_of(stream: Iterable[session_pb2.RunResponse | session_pb2.WatchSessionResponse]) -> events_pb2.Result:
    for response in stream:
        if response.event.HasField("result"):
            return response.event.result
    sys.exit("the stream ended with no result")


def read_ticket(call: interaction_pb2.ClientToolCall, tickets: dict[str, str]) -> interaction_pb2.Answer:
    # The host has checked the arguments against the tool's schema.
    text = tickets.get(json.loads(call.arguments)["id"])
    result = interaction_pb2.ClientToolResult(output=text or "There is no such ticket.", is_error=not text)
    return interaction_pb2.Answer(client_tool=result)


def triage(channel: grpc.Channel, key: str, workspace: str, tickets: dict[str, str], ticket: str) -> str:
    sessions, auth = session_pb2_grpc.SessionServiceStub(channel), (("authorization", f"Bearer {key}"),)
    options = session_pb2.SessionOptions(workspace=workspace, settings=events_pb2.Settings(client_tools=[READ_TICKET]))
    # A request id makes a call safe to send again.
    create = session_pb2.CreateSessionRequest(request_id=uuid.uuid4().hex, session=options)
    session = sessions.CreateSession(create, metadata=auth).session.id
    run = session_pb2.RunRequest(
        request_id=uuid.uuid4().hex,
        session_id=session,
        prompt=f"Read ticket {ticket} with the capability read_ticket. Which file is at fault, and how severe is it?",
        output_schema=json.dumps(VERDICT),
    )
    result = result_of(sessions.Run(run, metadata=auth))
    while result.pending.HasField("client_tool"):
        answer = session_pb2.AnswerInteractionRequest(
            request_id=uuid.uuid4().hex,
            session_id=session,
            interaction_id=result.pending.id,
            answer=read_ticket(result.pending.client_tool, tickets),
        )
        sessions.AnswerInteraction(answer, metadata=auth)
        watch = session_pb2.WatchSessionRequest(session_id=session, cursor=result.cursor, until_settled=True)
        result = result_of(sessions.WatchSession(watch, metadata=auth))
    if result.outcome != events_pb2.OUTCOME_COMPLETED:
        sys.exit(f"session {session}: {events_pb2.Outcome.Name(result.outcome)} {result.detail!r}")
    # Writing it again escapes whatever could steer a terminal.
    return json.dumps(json.loads(result.final_text))


def main() -> None:
    parser = argparse.ArgumentParser(description="Have an agent triage a ticket.")
    parser.add_argument("server", help="HOST:PORT; all but loopback use TLS")
    parser.add_argument("workspace", help="a workspace's id, or for the local user a folder")
    parser.add_argument("tickets", type=Path, help="a JSON file with the text of each ticket, by its id")
    parser.add_argument("ticket", help="the id of the one to triage")
    args = parser.parse_args()
    key = os.environ.get("REINS_API_KEY") or parser.error("set REINS_API_KEY")
    tickets = json.loads(args.tickets.read_bytes())
    if args.server.rpartition(":")[0] in ("127.0.0.1", "[::1]", "localhost"):
        channel = grpc.insecure_channel(args.server, options=[("grpc.enable_http_proxy", 0)])
    else:
        channel = grpc.secure_channel(args.server, grpc.ssl_channel_credentials())
    with channel:
        try:
            print(triage(channel, key, args.workspace, tickets, args.ticket))
        except grpc.RpcError as error:
            sys.exit(f"{error.code().name}: {error.details()}")


if __name__ == "__main__":
    main()

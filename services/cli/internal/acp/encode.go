package acp

import (
	"bytes"
	"encoding/json"

	sdk "github.com/coder/acp-go-sdk"
)

// The SDK encodes a union by encoding, parsing and encoding again, at each of an update's three
// levels. That was most of the cost of a replay, so the frequent updates go out in one pass.

// appendUpdate adds a session/update notification to lines.
func appendUpdate(lines *bytes.Buffer, id sdk.SessionId, update sdk.SessionUpdate) error {
	type params struct {
		SessionID sdk.SessionId `json:"sessionId"`
		Update    any           `json:"update"`
	}
	return json.NewEncoder(lines).Encode(struct {
		Version string `json:"jsonrpc"`
		Method  string `json:"method"`
		Params  params `json:"params"`
	}{"2.0", sdk.ClientMethodSessionUpdate, params{id, flatUpdate(update)}})
}

// flatUpdate returns a value with the same JSON as the update.
func flatUpdate(update sdk.SessionUpdate) any {
	type chunk struct {
		Kind      string         `json:"sessionUpdate"`
		MessageID *sdk.MessageId `json:"messageId,omitempty"`
		Content   any            `json:"content"`
	}
	switch {
	case update.AgentMessageChunk != nil:
		return chunk{"agent_message_chunk", update.AgentMessageChunk.MessageId, flatBlock(update.AgentMessageChunk.Content)}
	case update.AgentThoughtChunk != nil:
		return chunk{"agent_thought_chunk", update.AgentThoughtChunk.MessageId, flatBlock(update.AgentThoughtChunk.Content)}
	case update.UserMessageChunk != nil:
		return chunk{"user_message_chunk", update.UserMessageChunk.MessageId, flatBlock(update.UserMessageChunk.Content)}
	case update.ToolCall != nil:
		type fields sdk.SessionUpdateToolCall
		return struct {
			*fields
			Kind    string `json:"sessionUpdate"`
			Content []any  `json:"content,omitzero"`
		}{(*fields)(update.ToolCall), "tool_call", flatContent(update.ToolCall.Content)}
	}
	return update
}

func flatContent(content []sdk.ToolCallContent) (flat []any) {
	for _, item := range content {
		if item.Content == nil {
			flat = append(flat, item)
			continue
		}
		flat = append(flat, struct {
			Type    string `json:"type"`
			Content any    `json:"content"`
		}{"content", flatBlock(item.Content.Content)})
	}
	return flat
}

// flatBlock relies on the SDK's constructors, which fill in a block's type.
func flatBlock(block sdk.ContentBlock) any {
	switch {
	case block.Text != nil:
		return block.Text
	case block.Image != nil:
		return block.Image
	}
	return block
}

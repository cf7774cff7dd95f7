package main

import (
	"encoding/json"
	"fmt"
)

// encode is for the values of this program, all of which can be encoded.
func encode[T any](v T) string {
	text, _ := json.Marshal(v)
	return string(text)
}

func ownCall(c call) call { return c }

func codexCall(c call) call {
	return call{"exec_command", map[string]string{"cmd": c.args["command"]}}
}

func grokCall(c call) call {
	return call{"run_terminal_command", map[string]string{"command": c.args["command"], "description": "A step"}}
}

// chatStream sends a reply's calls in the form that its reader knows.
func chatStream(translate func(call) call) func(reply) []byte {
	return func(r reply) []byte {
		delta, finish := `"content":`+encode(r.text), "stop"
		if len(r.calls) > 0 {
			var calls []json.RawMessage
			for i, c := range r.calls {
				c = translate(c)
				calls = append(calls, fmt.Appendf(nil, `{"index":%d,"id":"call_%s_%[1]d","type":"function","function":{"name":%[3]q,"arguments":%s}}`,
					i, r.id, c.tool, encode(encode(c.args))))
			}
			delta, finish = `"tool_calls":`+encode(calls), "tool_calls"
		}
		head := fmt.Sprintf(`"id":"chat_%s","object":"chat.completion.chunk","created":1,"model":"scripted"`, r.id)
		return fmt.Appendf(nil, `data: {%s,"choices":[{"index":0,"delta":{"role":"assistant",%s}}]}

data: {%[1]s,"choices":[{"index":0,"delta":{},"finish_reason":%[3]q}],"usage":{"prompt_tokens":%d,"completion_tokens":10,"total_tokens":%d}}

data: [DONE]

`, head, delta, finish, r.tokens, r.tokens+10)
	}
}

func responsesStream(translate func(call) call) func(reply) []byte {
	return func(r reply) []byte {
		var items []string
		for i, c := range r.calls {
			c = translate(c)
			items = append(items, fmt.Sprintf(`{"type":"function_call","id":"fc_%s_%d","call_id":"call_%[1]s_%d","name":%q,"arguments":%s}`, r.id, i, c.tool, encode(encode(c.args))))
		}
		if len(items) == 0 {
			items = append(items, fmt.Sprintf(`{"type":"message","id":"msg_%s","role":"assistant","content":[{"type":"output_text","text":%s}]}`, r.id, encode(r.text)))
		}
		var stream []byte
		event := func(name, fields string) {
			stream = fmt.Appendf(stream, "event: response.%s\ndata: {\"type\":\"response.%[1]s\",%s}\n\n", name, fields)
		}
		event("created", fmt.Sprintf(`"response":{"id":"resp_%s"}`, r.id))
		for i, item := range items {
			event("output_item.done", fmt.Sprintf(`"output_index":%d,"item":%s`, i, item))
		}
		event("completed", fmt.Sprintf(`"response":{"id":"resp_%s","usage":{"input_tokens":%d,"output_tokens":10,"total_tokens":%d}}`, r.id, r.tokens, r.tokens+10))
		return stream
	}
}

// messagesStream sends a reply's first call only.
func messagesStream(r reply) []byte {
	block, delta, stop := `"type":"text","text":""`, `"type":"text_delta","text":`+encode(r.text), "end_turn"
	if len(r.calls) > 0 {
		block = fmt.Sprintf(`"type":"tool_use","id":"toolu_%s","name":%q,"input":{}`, r.id, r.calls[0].tool)
		delta, stop = `"type":"input_json_delta","partial_json":`+encode(encode(r.calls[0].args)), "tool_use"
	}
	return fmt.Appendf(nil, `event: message_start
data: {"type":"message_start","message":{"usage":{"input_tokens":%d}}}

event: content_block_start
data: {"type":"content_block_start","index":0,"content_block":{%s}}

event: content_block_delta
data: {"type":"content_block_delta","index":0,"delta":{%s}}

event: content_block_stop
data: {"type":"content_block_stop","index":0}

event: message_delta
data: {"type":"message_delta","delta":{"stop_reason":%q},"usage":{"output_tokens":10}}

event: message_stop
data: {"type":"message_stop"}

`, r.tokens, block, delta, stop)
}

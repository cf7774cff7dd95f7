package model

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/reins/reins/gen/reins/internalv1"
	pt "github.com/reins/reins/internal/providertest"
)

// FuzzStream takes a stream as one event a line.
func FuzzStream(f *testing.F) {
	f.Add(chatDelta(`{"reasoning_details":[{"type":"reasoning.text","text":"a","signature":"s"}],"content":"<think>b</think>c"}`) + "\n" +
		chatDelta(`{"tool_calls":[{"index":0,"id":"x","function":{"name":"f","arguments":"{\"a\":1}"},"extra_content":{}}]}`) + "\n[DONE]")
	f.Add(`{"type":"response.output_item.done","output_index":0,"item":{"type":"reasoning","id":"r","encrypted_content":"e","summary":[]}}
{"type":"response.output_item.done","output_index":1,"item":{"type":"function_call","call_id":"x","name":"f","arguments":"{}"}}
{"type":"response.output_text.delta","output_index":2,"delta":"a"}
{"type":"response.completed","response":{"usage":{"input_tokens":1}}}`)
	f.Add(`{"type":"content_block_start","index":0,"content_block":{"type":"thinking","thinking":"a","signature":"s"}}
{"type":"content_block_start","index":1,"content_block":{"type":"tool_use","id":"x","name":"f","input":{}}}
{"type":"content_block_delta","index":1,"delta":{"type":"input_json_delta","partial_json":"{\"a\":1}"}}
{"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"output_tokens":1}}
{"type":"message_stop"}`)
	f.Fuzz(func(t *testing.T, events string) {
		for _, api := range pt.APIs() {
			c := openInMemory(t, memoryTable(api)+"max_attempts = 1", func(*http.Request) *http.Response { return streaming(strings.Split(events, "\n")...) })
			res, err := c.try()
			if err != nil {
				continue
			}
			item := &internalv1.Item{Content: &internalv1.Item_Reply{Reply: res.Reply}, Replay: res.Replay}
			if _, err := proto.Marshal(item); err != nil {
				t.Fatalf("%s: the reply cannot be stored: %v", api, err)
			}
			c.add(item)
			for _, call := range res.Reply.GetCalls() {
				c.add(output(call.GetId(), "done"))
			}
			if next := c.say("go on").history.request(); !json.Valid(next) || !bytes.Equal(next, c.reopened().history.request()) {
				t.Fatalf("%s: the next request is not JSON, or is another after a restart: %s", api, next)
			}
		}
	})
}

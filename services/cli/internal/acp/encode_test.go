package acp

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"

	sdk "github.com/coder/acp-go-sdk"
)

func TestAnUpdateIsEncodedAsTheSDKWouldEncodeIt(t *testing.T) {
	text, image := sdk.TextBlock("a \"b\"\n<c>"), sdk.ImageBlock("AAAA", "image/png")
	content := []sdk.ToolCallContent{sdk.ToolContent(text), sdk.ToolContent(image), sdk.ToolDiffContent("/f", "new", "old")}
	for _, update := range []sdk.SessionUpdate{
		sdk.UpdateAgentMessage(text), sdk.UpdateAgentThought(text), sdk.UpdateUserMessage(image), sdk.UpdateUserMessage(sdk.ResourceLinkBlock("f", "file:///f")),
		{AgentMessageChunk: &sdk.SessionUpdateAgentMessageChunk{Content: text, MessageId: new(sdk.MessageId("m"))}},
		sdk.StartToolCall("1", "Run"),
		sdk.StartReadToolCall("2", "Read", "/f", sdk.WithStartName("read_file"), sdk.WithStartContent(content)),
		sdk.UpdateToolCall("2", sdk.WithUpdateContent(content)),
	} {
		var line bytes.Buffer
		var got struct{ Params any }
		var want any
		encoded, _ := json.Marshal(sdk.SessionNotification{SessionId: "s", Update: update})
		if appendUpdate(&line, "s", update) != nil || json.Unmarshal(line.Bytes(), &got) != nil || json.Unmarshal(encoded, &want) != nil || !reflect.DeepEqual(got.Params, want) {
			t.Errorf("got %s, want the params %s", &line, encoded)
		}
	}
}

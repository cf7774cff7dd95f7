package tests

import (
	"testing"

	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

func TestWriteFileDoesNotReplaceAnUnreadFileByMistake(t *testing.T) {
	t.Parallel()
	write := func(name string) pt.Call { return pt.Tool("write_file", pt.Args{"path": name, "content": "new\n"}) }
	env := harness.New(t, "",
		pt.Calls(write("unread.txt"), pt.Tool("read_file", pt.Args{"path": "read.txt"}), write("read.txt"), write("empty.txt")), pt.Say("Done."),
		pt.Calls(write("unread.txt")), pt.Say("Done."))
	env.Workspace.Fill(map[string]string{"unread.txt": "notes\n", "read.txt": "old\n", "empty.txt": ""})
	s := env.Serve().NewSession(nil)
	harness.Contains(t, s.Send("go").WantCalls(t, harness.Failed, harness.OK, harness.OK, harness.OK)[0].GetOutput(), "exists and you have not read it")
	if got := env.Workspace.Read("unread.txt"); got != "notes\n" {
		t.Errorf("the file holds %q", got)
	}
	s.Send("replace it all the same").WantCalls(t, harness.OK)
}

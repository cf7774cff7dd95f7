package inputlog

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
)

func texts(t *testing.T, l Log, workspace string) (all []string) {
	t.Helper()
	entries, err := l.Read(workspace)
	if err != nil {
		t.Fatal(err)
	}
	for _, e := range entries {
		all = append(all, e.Text)
	}
	return all
}

func TestChatsThatWriteAtOnceLoseOnlyTheOldestEntries(t *testing.T) {
	dir := t.TempDir() + "/data"
	const each = 100
	padding := strings.Repeat("x", 4000)
	var chats sync.WaitGroup
	for chat := range 3 {
		chats.Go(func() {
			for i := range each {
				if err := In(dir).Add(Entry{Workspace: fmt.Sprint(chat), Text: fmt.Sprint(i, " ", padding)}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	chats.Wait()

	total := 0
	for chat := range 3 {
		kept := texts(t, In(dir), fmt.Sprint(chat))
		for i, text := range kept {
			if want := fmt.Sprint(each-len(kept)+i, " ", padding); text != want {
				t.Fatalf("entry %d of chat %d is %.5q, want %.5q", i, chat, text, want)
			}
		}
		total += len(kept)
	}
	if info, err := os.Stat(In(dir).path); err != nil || info.Size() > maxFileBytes || info.Mode().Perm() != 0o600 || total < maxFileBytes/2/4100 {
		t.Errorf("%d entries are kept in %v: %v", total, info, err)
	}
}

func TestADamagedLineOrALongPasteCostsNoOtherEntry(t *testing.T) {
	l := In(t.TempDir())
	if err := os.WriteFile(l.path, []byte("{\"text\": \"a\"}\r\n\x00\x00\n{\"text\": \"cut sh"), 0o644); err != nil {
		t.Fatal(err)
	}
	for _, e := range []Entry{{Text: "b\nc"}, {Text: strings.Repeat("x", maxEntryBytes)}, {Text: "d", Session: "gone"}, {Text: "e"}} {
		if err := l.Add(e); err != nil {
			t.Fatal(err)
		}
	}
	if info, _ := os.Stat(l.path); info.Mode().Perm() != 0o600 {
		t.Errorf("the mode is %v", info.Mode())
	}
	if err := l.Forget("gone"); err != nil {
		t.Fatal(err)
	}
	if got := strings.Join(texts(t, l, ""), "|"); got != "a|b\nc|e" {
		t.Errorf("kept %q", got)
	}
}

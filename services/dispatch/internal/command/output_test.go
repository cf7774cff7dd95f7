package command

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestAnExcerptAndItsPagesGiveBackTheOutput(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	omitted := regexp.MustCompile(`(?s)^(.*)\n\[… (\d+) bytes omitted; read them with job\(id=0, offset=(\d+)\), or search [^…]* …\]\n(.*)$`)
	more := regexp.MustCompile(`\n\[\d+ more bytes; go on with offset=(\d+)\]$`)
	rapid.Check(t, func(t *rapid.T) {
		room := rapid.IntRange(8, 32).Draw(t, "room")
		j := &job{output: newOutput(32, func() (string, int64) { return dir, maxSaved })}
		defer j.output.discard()
		defer j.output.shelve()
		var all string
		for _, chunk := range rapid.SliceOf(rapid.StringOf(rapid.RuneFrom([]rune("abé€😀")))).Draw(t, "chunks") {
			_, _ = j.output.Write([]byte(chunk))
			all += chunk
		}

		if rapid.Bool().Draw(t, "ended") {
			j.output.shelve()
		}
		text, end := j.excerpt(0, room)
		parts := omitted.FindStringSubmatch(text)
		if end != int64(len(all)) || (parts == nil) != (len(all) <= room) || parts == nil && text != all {
			t.Fatalf("the excerpt is %q, to %d", text, end)
		} else if parts == nil {
			return
		}
		head, tail := parts[1], parts[4]
		if gap, _ := strconv.Atoi(parts[2]); !strings.HasSuffix(all, tail) || len(head)+gap+len(tail) != len(all) {
			t.Fatalf("the excerpt is %q", text)
		}
		read := head
		for next := parts[2:4]; next != nil; {
			offset, _ := strconv.ParseInt(next[1], 10, 64)
			page := j.page(offset, room)
			read, next = read+more.ReplaceAllString(page, ""), more.FindStringSubmatch(page)
		}
		if read != all {
			t.Fatalf("the pages give %q", read)
		}
	})
}

func TestHugeOutputTakesBoundedMemoryAndDisk(t *testing.T) {
	dir := t.TempDir()
	j := &job{output: newOutput(32<<10, func() (string, int64) { return dir, maxSaved })}
	chunk := bytes.Repeat([]byte("x"), 32<<10)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for range 500 << 20 / len(chunk) {
		_, _ = j.output.Write(chunk)
	}
	runtime.ReadMemStats(&after)
	j.output.shelve()
	info, err := os.Stat(j.output.path)
	if allocated := after.TotalAlloc - before.TotalAlloc; err != nil || allocated > 1<<20 || info.Size() != maxSaved {
		t.Errorf("allocated %d bytes; the file: %v, %v", allocated, info, err)
	}
	if page := j.page(100<<20, 100); !strings.Contains(page, "only the first 32 MiB") {
		t.Errorf("a page that was not kept: %q", page)
	}
	j.output.discard()
	if names, _ := os.ReadDir(dir); len(names) > 0 || j.output.file != nil {
		t.Errorf("left behind: %v", names)
	}
}

func TestWithNoDiskOnlyTheMiddleIsLost(t *testing.T) {
	t.Parallel()
	j := &job{output: newOutput(16, func() (string, int64) { return filepath.Join(os.DevNull, "none"), maxSaved })}
	_, _ = j.output.Write([]byte("start" + strings.Repeat(".", 100) + "end"))
	if text, _ := j.excerpt(0, 16); !strings.HasPrefix(text, "start") || !strings.HasSuffix(text, "end") {
		t.Errorf("got %q", text)
	}
}

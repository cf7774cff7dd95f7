package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/history/objects"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/dispatch/internal/tool"
	"github.com/reins/reins/services/internal/clip"
	"github.com/reins/reins/services/internal/media"
	"github.com/reins/reins/services/internal/toolspec"
)

const (
	defaultLines = 2000
	// minKept is enough of a line to tell what it is.
	minKept = 512
	// maxCounted is the largest file whose lines are counted.
	maxCounted = 64 << 20
)

type readArguments struct {
	Path   string `json:"path" doc:"A path relative to the workspace."`
	Offset int    `json:"offset,omitempty" doc:"The first line to show. Lines count from 1." min:"0"`
	Limit  int    `json:"limit,omitempty" doc:"How many lines to show at most. The default is 2000." min:"0"`
}

func prepareRead(call *tool.Call, args readArguments) (tool.Plan, error) {
	return plan(call, args.Path, args.read, tool.Read)
}

func (args readArguments) read(ctx context.Context, t target) (*reinsv1.ToolResult, error) {
	file, err := nofollow.Open(t.Real)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	head := make([]byte, media.HeadBytes)
	if n, _ := file.ReadAt(head, 0); media.Recognizes(head[:n]) {
		return show(ctx, t, file)
	}
	digest := objects.NewHash(objects.Blob, info.Size())
	text, err := newLines(ctx, io.TeeReader(file, digest))
	if errors.Is(err, errBinary) {
		t.call.History.Saw(t.Real, objects.ID{})
		return nil, fmt.Errorf("%s is a binary file of %s, and read_file shows only text, PDFs and PNG, JPEG, GIF or WebP images", t.Shown, count(int(info.Size()), "byte"))
	} else if err != nil {
		return nil, err
	}
	plots := newPlots(ctx, t)
	output, err := args.page(text, t, info.Size(), plots)
	if err != nil {
		return nil, err
	}
	if text.garbled {
		output += "\n[The file " + notUTF8Note + ".]"
	}
	if info.Size() > maxEditBytes {
		t.call.History.Saw(t.Real, objects.ID{})
	} else if _, err := io.CopyN(digest, file, maxEditBytes); errors.Is(err, io.EOF) {
		t.call.History.Saw(t.Real, objects.ID(digest.Sum(nil)))
	}
	result := toolspec.OK(output)
	result.Parts = plots.parts
	return result, nil
}

// show gives the model an image or a PDF.
func show(ctx context.Context, t target, file io.Reader) (*reinsv1.ToolResult, error) {
	t.call.History.Saw(t.Real, objects.ID{})
	parts, err := media.Read(ctx, t.call.Tenant.Name, t.Shown, file)
	if err != nil {
		return nil, err
	}
	result := toolspec.OK(media.Caption(parts))
	result.Parts = parts
	return result, nil
}

func (args readArguments) page(text *lines, t target, size int64, plots *plots) (string, error) {
	first, limit, out := max(args.Offset, 1), cmp.Or(args.Limit, defaultLines), page{room: t.room()}
	for {
		keep := out.room
		if text.number+1 < first {
			keep = 0
		} else {
			keep = max(keep, minKept, plots.lineBytes())
		}
		line, whole, err := text.next(keep)
		switch {
		case errors.Is(err, io.EOF) && text.number == 0:
			return "[The file is empty.]", nil
		case errors.Is(err, io.EOF) && text.number < first:
			return "", fmt.Errorf("%s has %s, so there is no line %d", t.Shown, count(text.number, "line"), first)
		case errors.Is(err, io.EOF):
			return out.end(""), nil
		case err != nil:
			return "", err
		case text.number < first:
			continue
		}
		var plot []*reinsv1.Part
		if text.number-first < limit {
			line, whole, plot = plots.take(line, whole, text)
		}
		line = strconv.Itoa(text.number) + "\t" + line
		if text.number-first < limit && whole && out.add(line) {
			plots.add(plot)
			continue
		}
		if next := text.number; next > first {
			return out.end(fmt.Sprintf("The file has %s. Read from offset %d for more.", extent(text, size), next)), nil
		}
		out.add(clip.Head(line, out.room-1))
		return out.end(fmt.Sprintf("Line %d is too long to show whole. Any further lines start at offset %d.", first, first+1)), nil
	}
}

// extent reads on to the end of a file, to say how many lines it has.
func extent(text *lines, size int64) string {
	if size > maxCounted {
		return count(int(size), "byte")
	}
	for {
		if _, _, err := text.next(0); err != nil {
			return count(text.number, "line")
		}
	}
}

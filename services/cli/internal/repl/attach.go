package repl

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reins/reins/client"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/media"
	"github.com/reins/reins/services/internal/pathname"
	"github.com/reins/reins/services/internal/pathrule"
)

// MaxAttachedBytes bounds a prompt's files together, and leaves room for its text in one gRPC message.
const MaxAttachedBytes = 30 << 20

func isFile(path string) bool {
	info, err := os.Stat(expandHome(path))
	return err == nil && info.Mode().IsRegular()
}

func expandHome(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	return path
}

// Attach reads files of this machine for a prompt of a session, or of one that is
// yet to be opened with the options. It refuses a file that is prohibited there.
func Attach(ctx context.Context, c *client.Client, session string, options *reinsv1.SessionOptions, paths []string) ([]*reinsv1.Attachment, error) {
	return gather(ctx, paths, func(path string) ([]byte, error) { return readHere(ctx, c, session, options, path) })
}

func readHere(ctx context.Context, c *client.Client, session string, options *reinsv1.SessionOptions, path string) ([]byte, error) {
	if err := MayAttach(ctx, c, session, options, path); err != nil {
		return nil, err
	}
	data, err := readAtMost(expandHome(path), media.MaxBytes+1)
	return data, errUnreadable(err)
}

func errUnreadable(err error) error {
	if err == nil {
		return nil
	}
	return Usagef("nothing was sent, since an attachment cannot be read: %w", err)
}

func gather(ctx context.Context, paths []string, read func(path string) ([]byte, error)) (files []*reinsv1.Attachment, _ error) {
	size := 0
	for _, path := range paths {
		data, err := read(path)
		if err != nil {
			return nil, err
		}
		files = append(files, &reinsv1.Attachment{Name: strings.ToValidUTF8(path, "\uFFFD"), Data: data})
		if size += len(data); size > MaxAttachedBytes {
			if files, size, err = shrink(ctx, files); err != nil {
				return nil, err
			}
		}
	}
	return files, nil
}

// MayAttach refuses a file that is prohibited in the session, or is one of the user's credentials.
func MayAttach(ctx context.Context, c *client.Client, session string, options *reinsv1.SessionOptions, path string) error {
	for _, spelling := range spellings(expandHome(path)) {
		// Pasted text can name one of these, and nobody means to send it to a provider.
		if isCredential(spelling) {
			return Usagef("%q is among the credentials in your home folder, so nothing was sent; attach a copy if you mean it", path)
		}
		if err := refuseProhibited(ctx, c, session, options, path, spelling); err != nil {
			return err
		}
	}
	return nil
}

// refuseProhibited asks policy about one spelling of a path.
func refuseProhibited(ctx context.Context, c *client.Client, session string, options *reinsv1.SessionOptions, path, spelling string) error {
	r, err := c.Sessions.Explain(ctx, &reinsv1.ExplainRequest{
		SessionId: session, Session: options, Action: &reinsv1.Action{Target: &reinsv1.Action_ReadPath{ReadPath: spelling}},
	})
	// The level is about what the agent may fetch, and does not keep its human from handing over a file.
	if v := r.GetExplanation().GetVerdict(); v.GetDecision() == reinsv1.Decision_DECISION_DENY && v.GetLayer() == reinsv1.Layer_LAYER_PROHIBITION {
		return Usagef("%q cannot be attached, so nothing was sent. %s", path, v.GetReason())
	}
	return err
}

func isCredential(path string) bool {
	home, _ := os.UserHomeDir()
	real, _ := filepath.EvalSymlinks(home)
	return slices.ContainsFunc([]string{home, real}, func(home string) bool { return pathname.WithinAny(path, pathrule.Credentials(home, []string{"/"})) })
}

// shrink does the server's scaling here, for files that are too large to send together. It also returns their size.
func shrink(ctx context.Context, files []*reinsv1.Attachment) (smaller []*reinsv1.Attachment, size int, _ error) {
	parts, err := media.AttachAll(ctx, "", files)
	if err != nil {
		return nil, 0, Usagef("%s", fault.Message(err))
	}
	for _, part := range parts {
		smaller, size = append(smaller, &reinsv1.Attachment{Name: part.GetName(), Data: part.GetData()}), size+len(part.GetData())
	}
	if size > MaxAttachedBytes {
		return nil, 0, Usagef("the attachments have more than %d MiB together; send fewer at once", MaxAttachedBytes>>20)
	}
	return smaller, size, nil
}

// spellings returns the names by which a rule may know a file: with and without
// links, and from this folder, which stands for the workspace of a remote server.
func spellings(path string) (names []string) {
	here, _ := os.Getwd()
	if !filepath.IsAbs(path) {
		// Not filepath.Join: what ".." means depends on the link before it.
		path = here + "/" + path
	}
	realHere, _ := filepath.EvalSymlinks(here)
	real, _ := filepath.EvalSymlinks(path)
	for _, pair := range [][2]string{{here, filepath.Clean(path)}, {realHere, real}} {
		if names = append(names, pair[1]); pair[1] == "" {
			continue
		}
		if relative, err := filepath.Rel(pair[0], pair[1]); err == nil && filepath.IsLocal(relative) {
			names = append(names, relative)
		}
	}
	for i, name := range names {
		names[i] = strings.ToValidUTF8(name, "\uFFFD")
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}

func readAtMost(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}

// attachments returns the files that go with a message.
func (c Chat) attachments(ctx context.Context, text string) ([]*reinsv1.Attachment, error) {
	finder := &finder{chat: c}
	paths := c.attached(text, func(path string) bool { return finder.has(ctx, path) })
	if finder.err != nil {
		return nil, finder.err
	}
	files, err := gather(ctx, paths, func(path string) ([]byte, error) { return finder.read(ctx, path) })
	return slices.Concat(c.Given, files), err
}

// hasFiles also holds if that cannot be learnt, so that the attempt to send them says why.
func (c Chat) hasFiles(ctx context.Context, text string) bool {
	finder := &finder{chat: c}
	return len(c.Given)+len(c.attached(text, func(path string) bool { return finder.has(ctx, path) })) > 0 || finder.err != nil
}

func (c Chat) attached(text string, isFile func(string) bool) []string {
	if c.Verbatim {
		return c.Files
	}
	// A pasted log or command, such as `curl -d @.env`, must not hand over the file that it names.
	for _, line := range c.Pasted {
		text = strings.ReplaceAll(text, line, strings.ReplaceAll(line, "@", " "))
	}
	return mentioned(text, isFile)
}

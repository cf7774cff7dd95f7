package acp

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/repl"
	"github.com/reins/reins/services/internal/clip"
)

const maxNameBytes = 1024

// line is a prompt as the chat would take it.
type line struct {
	text  string
	files []*reinsv1.Attachment
}

// read joins a prompt's blocks. A resource is named where it stood, and its content is
// attached, so nothing in a file is taken for a command. A link is only named: the
// agent reads it with its tools, if it may.
func (s *session) read(ctx context.Context, blocks []sdk.ContentBlock) (line, error) {
	var (
		text  strings.Builder
		files []*reinsv1.Attachment
		size  int
	)
	blocks, err := forCommand(blocks)
	if err != nil {
		return line{}, err
	}
	for i, block := range blocks {
		uri, data, err := contentOf(block)
		if err != nil {
			return line{}, invalid("block %d of the prompt %v", i+1, err)
		}
		name, path := s.nameOf(uri)
		switch {
		case block.Text != nil && i > 0 && blocks[i-1].Text != nil:
			text.WriteString("\n" + block.Text.Text)
		case block.Text != nil:
			text.WriteString(block.Text.Text)
		case block.Image == nil && name != "":
			if sofar := text.String(); sofar != "" && !strings.ContainsAny(sofar[len(sofar)-1:], " \t\n(") {
				text.WriteByte(' ')
			}
			text.WriteString(codeSpan(name))
		}
		if len(data) == 0 {
			continue
		}
		if size += len(data); size > repl.MaxAttachedBytes {
			return line{}, invalid("the attachments have more than %d MiB together; send fewer at once", repl.MaxAttachedBytes>>20)
		}
		if path != "" {
			if err := s.mayAttach(ctx, path); err != nil {
				return line{}, err
			}
		}
		files = append(files, &reinsv1.Attachment{Name: cmp.Or(name, fmt.Sprint("attachment ", len(files)+1)), Data: data})
	}
	return line{text.String(), files}, nil
}

// forCommand drops the files of a slash command that takes none, since an editor may add the open one unasked.
func forCommand(blocks []sdk.ContentBlock) ([]sdk.ContentBlock, error) {
	texts := slices.DeleteFunc(slices.Clone(blocks), func(block sdk.ContentBlock) bool { return block.Text == nil })
	if len(texts) == len(blocks) || blocks[0].Text == nil {
		return blocks, nil
	}
	var typed string
	for _, block := range texts {
		typed += block.Text.Text
	}
	if repl.IsShell(typed + " a file") {
		return nil, invalid("a command line takes no attachment; write the file's path")
	}
	words := strings.Fields(strings.ToLower(typed))
	if !repl.IsCommand(typed) {
		return blocks, nil
	}
	isKeyword := func(choice *reinsv1.Choice) bool { return choice.GetName() == words[1] }
	hasProse := len(words) > 2 || len(words) == 2 && !slices.ContainsFunc(repl.Arguments(nil, words[0]), isKeyword)
	if hasProse && (words[0] == "/goal" || words[0] == "/plan") {
		return blocks, nil
	}
	return texts, nil
}

// mayAttach asks under the path's name in the workspace too, as a server knows its rules only by that.
func (s *session) mayAttach(ctx context.Context, path string) error {
	if err := repl.MayAttach(ctx, s.agent.Client, string(s.id), nil, path); err != nil {
		return err
	}
	if own := s.paths.forAgent(path); own != path && s.paths.server != s.paths.editor {
		return repl.MayAttach(ctx, s.agent.Client, string(s.id), nil, "./"+own)
	}
	return nil
}

// contentOf returns where a block is from, and the file that it carries. Its error is the end of a sentence.
func contentOf(block sdk.ContentBlock) (uri string, data []byte, _ error) {
	var encoded string
	switch {
	case block.Text != nil:
	case block.ResourceLink != nil:
		uri = cmp.Or(block.ResourceLink.Uri, block.ResourceLink.Name)
	case block.Image != nil && block.Image.Data == "":
		return "", nil, errors.New("is an image with no data")
	case block.Image != nil:
		if encoded = block.Image.Data; block.Image.Uri != nil {
			uri = *block.Image.Uri
		}
	case block.Resource != nil && block.Resource.Resource.TextResourceContents != nil:
		resource := block.Resource.Resource.TextResourceContents
		return resource.Uri, []byte(resource.Text), nil
	case block.Resource != nil && block.Resource.Resource.BlobResourceContents != nil:
		uri, encoded = block.Resource.Resource.BlobResourceContents.Uri, block.Resource.Resource.BlobResourceContents.Blob
	default:
		return "", nil, errors.New("is of a kind that Reins does not take; send text, images, resources or links")
	}
	data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "=\r\n"))
	if err != nil {
		return "", nil, fmt.Errorf("is not in base64: %w", err)
	}
	return uri, data, nil
}

// nameOf is what the model knows a resource by. If that is a file of this machine, it also returns the path.
func (s *session) nameOf(uri string) (name, path string) {
	u, err := url.Parse(uri)
	switch {
	case strings.HasPrefix(uri, "data:"):
		return "", ""
	case strings.HasPrefix(uri, "/"):
		u = &url.URL{Path: uri}
	case err != nil && strings.HasPrefix(uri, "file:///"): // Some editors do not encode a % in a name.
		u = &url.URL{Path: strings.TrimPrefix(uri, "file://")}
	case err != nil, u.Scheme != "file", u.Path == "":
		return clip.Head(uri, maxNameBytes), ""
	}
	path = strings.ToValidUTF8(u.Path, "\uFFFD")
	// The fragment has the lines of a selection.
	if name = s.paths.forAgent(path); u.Fragment != "" {
		name += "#" + strings.ToValidUTF8(u.Fragment, "\uFFFD")
	}
	return clip.Head(name, maxNameBytes), path
}

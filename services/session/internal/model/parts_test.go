package model

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/mediatest"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/services/internal/media"
)

// with gives an item files, which keep their content for talk.add to supply.
func with(t testing.TB, item *internalv1.Item, files ...[]byte) *internalv1.Item {
	for i, data := range files {
		parts, err := media.AttachAll(t.Context(), "a", []*reinsv1.Attachment{{Name: fmt.Sprint("file", i), Data: data}})
		must(t, err)
		item.Parts = append(item.Parts, parts...)
	}
	return item
}

func shot(seed int) []byte { return mediatest.Screenshot(56, 28, seed) }

func shots(first, count int) (files [][]byte) {
	for i := range count {
		files = append(files, shot(first+i))
	}
	return files
}

func calling(ids ...string) *internalv1.Item {
	reply := &reinsv1.Reply{}
	for _, id := range ids {
		reply.Calls = append(reply.Calls, &reinsv1.ToolCall{Id: id, Name: "read_file", Arguments: "{}"})
	}
	return &internalv1.Item{Content: &internalv1.Item_Reply{Reply: reply}}
}

func agreeable(t *testing.T) *pt.Server {
	return pt.NewFunc(t, func(*pt.Request) pt.Reply { return pt.Say("ok") })
}

func wantFiles(t testing.TB, r *pt.Request, want ...[]byte) {
	t.Helper()
	if !slices.EqualFunc(r.Files(), want, func(f pt.File, data []byte) bool { return bytes.Equal(f.Data, data) }) {
		t.Errorf("request %d has %d files, want %d others", r.N, len(r.Files()), len(want))
	}
}

func TestPartsStandWhereEachAPITakesThem(t *testing.T) {
	onEachAPI(t, func(t *testing.T, api pt.API) {
		p, pdf := agreeable(t), mediatest.PDF(2, "")
		c := open(t, p, api).add(with(t, user("look"), shot(1), []byte("some notes"), pdf))
		c.step()
		failed := output("b", "it broke")
		failed.GetOutput().IsError = true
		// Steering arrives among the results, of which one is an error.
		c.say("more").add(calling("a", "b"), with(t, output("a", "read"), shot(2), pdf), with(t, user(""), shot(4)), with(t, failed, shot(3))).step()
		wantFiles(t, p.Last(), shot(1), pdf, shot(2), pdf, shot(3), shot(4))
		equal(t, "has the text", p.Last().Contains("<attachment name=\"file1\">\nsome notes\n</attachment>"), true)
		equal(t, "inside its result", len(p.Last().Messages[4].Files) == 2, api != pt.Chat)
		c.reopened().say("again").step()
		wantExtending(t, p.Requests())
	})
}

func TestPartsCountByTheProvidersRule(t *testing.T) {
	t.Parallel()
	image := &reinsv1.Part{MediaType: media.PNG, Width: 1024, Height: 1024, Size: 300_000}
	for model, want := range map[string]int{"anthropic/claude-opus-5-5": 1369, "gpt-4o": 765, "gpt-6.2-sol": 1229} {
		equal(t, model, loadOf(backend(t, "[backends.b]\napi = 'openai-chat'\nmodel = '"+model+"'"), image).tokens, want)
	}
	p := pt.New(t, pt.Reply{Text: "ok", Bend: pt.NoUsage}, pt.Say("ok"))
	c := open(t, p, pt.Anthropic).say("look")
	for range 2 {
		before := c.Tokens()
		if grown := c.add(with(t, user("this"), mediatest.Noise(280, 280, 1))).Tokens() - before; grown < 100 || grown > 200 {
			t.Errorf("an image of 100 patches counts %d tokens", grown)
		}
		if res := c.step(); res.Usage.InputTokens < 200 || res.Usage.InputTokens > 600 || len(res.Warnings) > 0 {
			t.Errorf("usage %v, warnings %v", res.Usage, res.Warnings)
		}
	}
}

func TestABackendThatCannotSeeGetsASentence(t *testing.T) {
	onEachAPI(t, func(t *testing.T, api pt.API) {
		for setting, files := range map[string]int{"images = false": 0, "pdfs = false": 2, "": 3} {
			p := agreeable(t)
			res := open(t, p, api, setting).add(with(t, user("look"), shot(1)), calling("a"), with(t, output("a", "read"), shot(2), mediatest.PDF(1, ""))).step()
			equal(t, setting, len(p.Last().Files()), files)
			equal(t, "told the model", strings.Contains(p.Last().LastResult(), "no PDFs") || p.Last().Contains(`[Not shown: PDF "file1", 1 page`), setting != "")
			equal(t, "told the human", len(res.Warnings) == 1, setting != "")
		}
	})
}

func TestOllamaIsSentImagesOnlyForAModelThatSees(t *testing.T) {
	t.Parallel()
	for settings, want := range map[string]bool{"model = 'qwen3-coder'": false, "model = 'qwen3-vl:8b'": true, "model = 'mine'\nimages = true": true} {
		cfg := backend(t, "[backends.b]\napi = 'openai-chat'\nbase_url = 'http://localhost:11434/v1'\n"+settings)
		equal(t, settings, [2]bool{cfg.TakesImages(), cfg.TakesPDFs()}, [2]bool{want, false})
	}
}

func TestARefusedPartIsLeftOutFromThenOn(t *testing.T) {
	onEachAPI(t, func(t *testing.T, api pt.API) {
		pdf := mediatest.PDF(1, "")
		has := func(data []byte) func([]pt.File) bool {
			return func(files []pt.File) bool {
				return slices.ContainsFunc(files, func(f pt.File) bool { return bytes.Equal(f.Data, data) })
			}
		}
		some := func(files []pt.File) bool { return len(files) > 0 }
		for _, c := range []struct {
			status  int
			says    string
			refuses func([]pt.File) bool
			kept    [][]byte
		}{
			{500, "image input is not supported - hint: you may need to provide the mmproj", some, nil},
			{404, "No endpoints found that support image input", some, nil},
			{400, "content must be a string", some, nil},
			{400, "unsupported content[].type", has(pdf), [][]byte{shot(1), shot(2)}},
			{400, "Could not process image", has(shot(2)), [][]byte{shot(1), pdf}},
			{400, "At most 2 image(s) may be provided", func(files []pt.File) bool { return len(files) > 2 }, [][]byte{shot(2), pdf}},
			{413, "<html>Request Entity Too Large</html>", func(files []pt.File) bool { return len(files) > 2 }, [][]byte{shot(2), pdf}},
		} {
			p := pt.NewFunc(t, func(r *pt.Request) pt.Reply {
				if c.refuses(r.Files()) {
					return pt.Fail(c.status, c.says)
				}
				return pt.Reply{Reasoning: "hm", Text: "ok"}
			})
			talk := open(t, p, api).add(with(t, user("look"), shot(1)))
			talk.step()
			res := talk.add(with(t, user("and"), shot(2), pdf)).step()
			answered := p.Last()
			wantFiles(t, answered, c.kept...)
			if !answered.Contains("server refused") || !strings.Contains(strings.Join(res.Warnings, " "), "goes on without") {
				t.Errorf("%s: warnings %q", c.says, res.Warnings)
			}
			talk.reopened().say("go on").step()
			equal(t, c.says+": requests after a restart", p.Count()-answered.N, 1)
			must(t, p.Last().Extends(answered))
			// Leaving out an earlier image undoes the signatures that follow it.
			for _, rejection := range p.TakeRejections() {
				equal(t, rejection, strings.Contains(rejection, "signature"), true)
			}
		}
	})
}

func TestAPartWhoseContentIsLostGetsASentence(t *testing.T) {
	t.Parallel()
	p := agreeable(t)
	c := open(t, p, pt.Chat)
	c.Append(with(t, user("look"), shot(1)))
	equal(t, "warnings", len(c.step().Warnings), 1)
	equal(t, "told the model", p.Last().Contains("stored copy is damaged"), true)
}

func TestAFailureThatIsNotAPartsLosesNone(t *testing.T) {
	t.Parallel()
	refusal := pt.Fail(http.StatusBadRequest, "no such deployment today")
	p := pt.New(t, refusal, refusal, pt.Say("ok"))
	c := open(t, p, pt.Chat).add(with(t, user("look"), shot(1)))
	_ = c.fails("no such deployment")
	c.step()
	wantFiles(t, p.Last(), shot(1))
}

func TestAnAttachmentThatOverflowsAloneIsLeftOut(t *testing.T) {
	t.Parallel()
	p := pt.New(t, pt.Overflow(), pt.Say("ok"))
	open(t, p, pt.Chat, "context_window = 8000").add(with(t, user("look"), []byte("dense text"), mediatest.PDF(3, ""))).step()
	if first := p.Wait(1); !first.Contains("too large for this model's context") || !first.Contains("dense text") || p.Last().Contains("dense text") {
		t.Errorf("first %q, then %q", first.LastUser(), p.Last().LastUser())
	}
}

func TestPartsPastARequestsLimitWaitForACompaction(t *testing.T) {
	t.Parallel()
	p := agreeable(t)
	c := open(t, p, pt.Anthropic).add(with(t, user("look"), shots(0, 30)...), calling("a"), with(t, output("a", "read"), shots(30, 70)...))
	c.step()
	equal(t, "crowded at the limit", c.Crowded(), false)
	c.say("more").add(calling("b"), with(t, output("b", "read"), shots(100, 2)...))
	equal(t, "crowded past it", c.Crowded(), true)
	_, err := c.Complete(t.Context(), Request{Summarize: "Sum up."})
	must(t, err)
	equal(t, "files", len(p.Last().Files()), 100)
	wantExtending(t, p.Requests())

	summary := user("the summary")
	summary.Parts = c.Carried()
	after := open(t, p, pt.Anthropic).add(summary)
	equal(t, "crowded afterwards", after.Crowded(), false)
	after.step()
	wantFiles(t, p.Last(), append(shots(7, 23), shots(100, 2)...)...)
}

func TestTheStrictProviderRefusesWhatRealOnesDo(t *testing.T) {
	t.Parallel()
	p := agreeable(t)
	raw := func(kind string, data []byte) *reinsv1.Part {
		return &reinsv1.Part{Hash: media.Hash(data), MediaType: kind, Data: data}
	}
	long := raw(media.PNG, mediatest.Screenshot(2001, 1, 0))
	for want, parts := range map[string][]*reinsv1.Part{
		"":                   slices.Repeat([]*reinsv1.Part{long}, 20),
		"2001 pixels":        slices.Repeat([]*reinsv1.Part{long}, 21),
		"8001 pixels":        {raw(media.PNG, mediatest.Screenshot(8001, 1, 0))},
		"not a whole":        {raw(media.JPEG, shot(1))},
		"too many PDF pages": {raw(media.PDF, mediatest.PDF(101, ""))},
	} {
		item := user("look")
		item.Parts = parts
		open(t, p, pt.Anthropic).add(item).step()
		if got := strings.Join(p.TakeRejections(), ""); !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("rejected %q, want %q", got, want)
		}
	}
}

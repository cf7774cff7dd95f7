package model

import (
	"os"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/reins/reins/gen/reins/internalv1"
	pt "github.com/reins/reins/internal/providertest"
)

// The files under testdata/first-release were written by that version's own code.
// Each has its record of the backend, the items that it stored for a conversation
// with input after a result, and the last request that it sent. Never regenerate them.
func TestConversationOfTheFirstReleaseGoesOnAfterOneBreak(t *testing.T) {
	onEachAPI(t, func(t *testing.T, api pt.API) {
		text, err := os.ReadFile("testdata/first-release/" + string(api) + ".json")
		must(t, err)
		stored := decoded[struct {
			Fingerprint, Request string
			Items                [][]byte
		}](t, string(text))
		items := func(afterBreak bool) (all []*internalv1.Item) {
			for _, data := range stored.Items {
				item := &internalv1.Item{}
				must(t, proto.Unmarshal(data, item))
				item.BeforeBreak = afterBreak
				all = append(all, item)
			}
			return all
		}
		p := pt.New(t, thinking("new", pt.Run("ls")), pt.Say("Done."), pt.Say("Bye."))
		p.Thought("one <&> é", "two", "three", "four")
		cfg := backend(t, p.Config(api))

		// All that was stored is read as it was meant: only the stand-in is new.
		c := openWith(t, cfg, testPrefix(), items(false)...)
		var standIn list
		c.history.dialect.reply(&standIn, []part{{Kind: textPart, text: noReply}})
		before, after, found := strings.Cut(string(c.history.request()), string(standIn.data)+",")
		equal(t, "a stand-in was needed", found, true)
		equal(t, "the rest is as it was", strings.HasPrefix(before+after, strings.TrimSuffix(stored.Request, closing)), true)

		// The engine records a break where the fingerprint differs, and then never again.
		equal(t, "a break is recorded", Fingerprint(cfg) != stored.Fingerprint, true)
		equal(t, "fingerprint after a restart", Fingerprint(backend(t, p.Config(api))), Fingerprint(cfg))
		c = openWith(t, cfg, testPrefix(), items(true)...).say("go on")
		equal(t, "warnings", len(c.step().Warnings), 0)
		c.step()
		c.say("bye").reopened().step()
		wantExtending(t, p.Requests())
		equal(t, "earlier reasoning is sent", p.Last().Messages[1].Reasoning != "", api != pt.Anthropic)
	})
}

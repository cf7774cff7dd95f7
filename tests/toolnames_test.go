package tests

import (
	"regexp"
	"testing"

	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

func TestTheConfigKnowsEveryToolThatAModelIsOffered(t *testing.T) {
	t.Parallel()
	offered := map[string]bool{}
	env := harness.NewFunc(t, "[mcp.files]\ncommand = ['true']\n[orchestration]\n[prohibit]\ntools = ['none']", func(*pt.Request) pt.Reply { return pt.Say("Done.") })
	for _, setting := range []string{"", "edit_tool = 'apply_patch'\n"} {
		env.Backend += setting
		env.CLI("run", "Hello.").Want(0)
		for _, tool := range env.Model.Last().Tools {
			offered[tool.Name] = true
		}
	}
	known := regexp.MustCompile(`the tools are ([a-z_, \n]+)`).FindStringSubmatch(env.CLI("config", "check").Want(0).Stderr)[1]
	for _, name := range regexp.MustCompile(`\w+`).FindAllString(known, -1) {
		if !offered[name] {
			t.Errorf("the config knows %s, which no model is offered", name)
		}
		delete(offered, name)
	}
	if len(offered) > 0 {
		t.Errorf("add to config.BuiltinTools: %v", offered)
	}
}

package tools

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/skills"
	"github.com/reins/reins/services/internal/textfile"
	"github.com/reins/reins/services/internal/toolspec"
)

type useSkillArguments struct {
	Name string `json:"name,omitempty" doc:"The skill. Omit it to list them."`
	File string `json:"file,omitempty" doc:"A file that the skill refers to, relative to its folder."`
}

func useSkill(call *Call, args useSkillArguments) Plan {
	return Plan{OnlyReads: true, Run: func(Permit) *reinsv1.ToolResult {
		if args.Name == "" {
			return listSkills(call.Tenant.Skills.Search)
		}
		skill, err := skills.Find(call.Tenant.Skills.Search, args.Name)
		if err != nil {
			return toolspec.Failed("%v", err)
		}
		if args.File == "" {
			return toolspec.OK(skill.Body)
		}
		text, err := readSkillFile(skill.Dir, args.File)
		if err != nil {
			return toolspec.Failed("%v", err)
		}
		return toolspec.OK(text)
	}}
}

func listSkills(dirs []string) *reinsv1.ToolResult {
	found, err := skills.List(dirs)
	var out strings.Builder
	for _, skill := range found {
		fmt.Fprintf(&out, "%s: %s\n", skill.Name, skill.Description)
	}
	if err != nil {
		fmt.Fprintf(&out, "Some could not be read: %v\n", err)
	}
	return toolspec.OK(cmp.Or(out.String(), "No skills are configured."))
}

// readSkillFile cannot leave the skill's folder, by ".." or by a link.
func readSkillFile(dir, name string) (string, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return "", err
	}
	defer root.Close()
	data, err := root.ReadFile(name)
	if err != nil {
		return "", err
	}
	return textfile.Decode(data), nil
}

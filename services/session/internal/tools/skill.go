package tools

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/pathname"
	"github.com/reins/reins/services/internal/skills"
	"github.com/reins/reins/services/internal/textfile"
	"github.com/reins/reins/services/internal/toolspec"
)

// pieceBytes is about how much of a skill's files one message to dispatch carries.
const pieceBytes = 1 << 20

// A SkillService is dispatch, which has the project's skills and the place where commands run.
type SkillService interface {
	Read(*internalv1.ReadSkillRequest) (*internalv1.ReadSkillResponse, error)
	Place(*internalv1.PlaceSkillRequest) (*internalv1.PlaceSkillResponse, error)
}

// SkillFolders returns the folders that session reads skills from: the operator's, then the local
// user's own. If that lies in the workspace an agent can write it, and so it is only a project's.
func SkillFolders(cfg *config.Config, tenant *config.Tenant, workspace string) []string {
	if own, err := filepath.EvalSymlinks(cfg.User.Skills); err == nil && tenant.IsLocal() && filepath.IsAbs(own) && !pathname.Within(own, workspace) {
		return append(slices.Clip(tenant.Skills.Search), own)
	}
	return tenant.Skills.Search
}

// ProjectSkills returns those of a project's skills that can be used, and a sentence about each of the others.
func ProjectSkills(folders []string, found []*internalv1.ProjectSkill) (usable []*internalv1.ProjectSkill, problems []string) {
	for _, skill := range found {
		switch other := skills.Folder(folders, skill.Name); {
		case other != "" && sameFolder(other, skill.Folder):
		case other != "":
			problems = append(problems, fmt.Sprintf("The skill in %s is not used: one of the operator's or the user's own has that name.", skill.Folder))
		case skill.Problem != "":
			problems = append(problems, unloaded(skill))
		default:
			usable = append(usable, skill)
		}
	}
	return usable, problems
}

func sameFolder(a, b string) bool {
	x, errX := os.Stat(a)
	y, errY := os.Stat(b)
	return errX == nil && errY == nil && os.SameFile(x, y)
}

func unloaded(skill *internalv1.ProjectSkill) string {
	return fmt.Sprintf("The skill in %s could not be loaded: %s.", skill.Folder, skill.Problem)
}

// SkillProblems returns a sentence for each skill that an error of skills.List is about.
func SkillProblems(err error) (problems []string) {
	if all, ok := err.(interface{ Unwrap() []error }); ok {
		for _, err := range all.Unwrap() {
			problems = append(problems, fmt.Sprintf("A skill could not be loaded: %v.", err))
		}
	}
	return problems
}

type useSkillArguments struct {
	Name string `json:"name,omitempty" doc:"Omit it to list them."`
	File string `json:"file,omitempty" doc:"A file that the skill refers to, relative to its folder."`
}

func useSkill(call *Call, args useSkillArguments) Plan {
	return Plan{OnlyReads: true, Run: func(permit Permit) *reinsv1.ToolResult {
		return permit.WithSkills(func(service SkillService) *reinsv1.ToolResult {
			text, err := args.read(SkillFolders(call.Config, call.Tenant, call.Workspace), service)
			if err != nil {
				return toolspec.Failed("%s", fault.Message(err))
			}
			return toolspec.OK(text)
		})
	}}
}

func (args useSkillArguments) read(folders []string, service SkillService) (string, error) {
	if skills.Folder(folders, args.Name) == "" {
		return args.readProjects(folders, service)
	}
	skill, err := skills.Find(folders, args.Name)
	if err != nil {
		return "", err
	}
	if args.File != "" {
		return readSkillFile(skill.Dir, args.File, service)
	}
	folder, err := place(skill, service)
	switch {
	case err != nil:
		return fmt.Sprintf("%s\n\n[Commands cannot be given this skill's folder: %s. Read its files with use_skill.]", skill.Body, fault.Message(err)), nil
	case folder == "":
		return skill.Body, nil
	}
	return withFolder(skill.Body, folder), nil
}

func withFolder(body, folder string) string {
	return fmt.Sprintf("%s\n\n[The skill's own paths start at %s, which commands can read.]", body, folder)
}

func (args useSkillArguments) readProjects(folders []string, service SkillService) (string, error) {
	found, err := service.Read(&internalv1.ReadSkillRequest{Name: args.Name, File: args.File})
	switch {
	case err != nil:
		return "", err
	case args.Name == "":
		return listSkills(folders, found.Skills), nil
	case len(found.Skills) != 1 || found.Skills[0].Name != args.Name:
		return "", fmt.Errorf("there is no skill %.80q.\n%s", args.Name, listSkills(folders, found.Skills))
	case found.Skills[0].Problem != "":
		return "", errors.New(unloaded(found.Skills[0]))
	case args.File != "":
		return found.Text, nil
	}
	return withFolder(found.Text, found.Skills[0].Folder), nil
}

func listSkills(folders []string, projects []*internalv1.ProjectSkill) string {
	found, err := skills.List(folders)
	usable, problems := ProjectSkills(folders, projects)
	var lines []string
	for _, skill := range found {
		lines = append(lines, skill.Name+": "+skill.Description)
	}
	for _, skill := range usable {
		lines = append(lines, skill.Name+": "+skill.Description)
	}
	return cmp.Or(strings.Join(slices.Concat(lines, SkillProblems(err), problems), "\n"), "There are no skills.")
}

// place sends a skill's files to where commands run, and returns their folder there, or "" if it has none.
func place(skill skills.Skill, service SkillService) (string, error) {
	request := func() *internalv1.PlaceSkillRequest {
		return &internalv1.PlaceSkillRequest{Name: toolspec.Valid(skill.Name), Source: toolspec.Valid(skill.Dir)}
	}
	files, err := skills.Files(skill.Dir)
	if err == nil && len(files) == 0 {
		return "", nil
	}
	next, size := request(), 0
	next.First = true
	for _, file := range files {
		for offset := 0; offset == 0 || offset < len(file.Data); offset += pieceBytes {
			if size >= pieceBytes {
				if placed, err := service.Place(next); err != nil || placed.InPlace {
					return placed.GetFolder(), err
				}
				next, size = request(), 0
			}
			data := file.Data[offset:min(offset+pieceBytes, len(file.Data))]
			next.Pieces = append(next.Pieces, &internalv1.SkillPiece{Path: []byte(file.Path), Target: []byte(file.Target), Executable: file.Executable, Offset: int64(offset), Data: data})
			size += len(file.Path) + len(data)
		}
	}
	placed, failure := service.Place(next)
	if placed.GetInPlace() { // A folder that is too large to copy may not need to be.
		return placed.Folder, nil
	}
	return placed.GetFolder(), cmp.Or(err, failure)
}

// readSkillFile gives no file that a copy of the skill would lack.
func readSkillFile(dir, name string, service SkillService) (string, error) {
	file, err := skills.ReadFile(dir, name)
	if err != nil {
		return "", err
	}
	for _, path := range slices.Compact([]string{file.Path, file.Target}) {
		if _, err := service.Read(&internalv1.ReadSkillRequest{Source: toolspec.Valid(dir), File: toolspec.Valid(path)}); err != nil {
			return "", err
		}
	}
	return textfile.Decode(file.Data), nil
}

package project

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reins/reins/gen/reins/internalv1"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/internal/clip"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/pathname"
	"github.com/reins/reins/services/internal/skills"
	"github.com/reins/reins/services/internal/toolspec"
)

const (
	maxSkills           = 200
	maxDescriptionBytes = 1024
	// maxSkillBytes is more than a result can show.
	maxSkillBytes = 512 << 10
)

// A candidate is an entry of a folder of skills, or such a folder that cannot be listed.
type candidate struct {
	name, folder, file string
	problem            error
}

// candidates returns each name once, from the folder nearest to the workspace. It passes over all but a wanted name, if one is given.
func (p *Project) candidates(wanted string) (found []candidate) {
	for _, folder := range slices.Backward(p.chain()) {
		for _, place := range []string{".agents/skills", ".claude/skills"} {
			// Most folders have neither, which one call shows.
			if _, err := os.Lstat(filepath.Join(folder, filepath.Dir(place))); err != nil {
				continue
			}
			if place = filepath.Join(folder, place); !p.mayExist(place) {
				continue
			}
			names, err := p.list(place)
			if err != nil {
				found = append(found, candidate{folder: place, problem: err})
			}
			for _, name := range names {
				if wanted != "" && name != wanted {
					continue
				}
				c := candidate{name: name, folder: filepath.Join(place, name)}
				if !pathname.Within(nofollow.Resolve(c.folder), p.top) {
					c.problem = errOutside
				} else if c.file = firstOf(c.folder, skills.FileNames()); c.file == "" {
					if _, err := os.Stat(c.folder); err == nil {
						continue
					}
					c.file = c.folder // a link to nothing, which is worth a report
				}
				if !slices.ContainsFunc(found, func(other candidate) bool { return other.name == name }) {
					found = append(found, c)
				}
			}
		}
	}
	return found
}

func (p *Project) list(folder string) ([]string, error) {
	resolved, err := p.locate(folder)
	if err != nil {
		return nil, err
	}
	file, err := nofollow.OpenFolder(resolved)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	names, _ := file.Readdirnames(maxSkills + 1) // An empty folder is an error to it.
	if len(names) > maxSkills {
		names, err = names[:maxSkills], fmt.Errorf("it has more than %d entries, and the rest were left out", maxSkills)
	}
	slices.Sort(names)
	return names, err
}

func (p *Project) load(c candidate) (skill *internalv1.ProjectSkill, body string) {
	skill = &internalv1.ProjectSkill{Name: toolspec.Valid(c.name), Folder: toolspec.Valid(c.folder)}
	var text string
	err := c.problem
	if err == nil {
		text, err = p.skillFile(c.file)
	}
	if err == nil {
		text, body, err = skills.Parse(text)
	}
	if err != nil {
		skill.Problem = toolspec.Valid(clip.Head(err.Error(), maxDescriptionBytes))
		return skill, ""
	}
	skill.Description = toolspec.Valid(clip.Head(text, maxDescriptionBytes))
	return skill, body
}

func (p *Project) skillFile(path string) (string, error) {
	resolved, err := p.locate(path)
	if err != nil {
		return "", err
	}
	text, err := readText(resolved, maxSkillBytes)
	if len(text) > maxSkillBytes {
		return "", fmt.Errorf("it is larger than %d KiB", maxSkillBytes>>10)
	}
	return text, err
}

// Skills returns the project's skills by name, with those that cannot be loaded.
func (p *Project) Skills() (all []*internalv1.ProjectSkill, _ error) {
	for _, c := range p.candidates("") {
		skill, _ := p.load(c)
		all = append(all, skill)
	}
	slices.SortStableFunc(all, func(a, b *internalv1.ProjectSkill) int { return strings.Compare(a.Name, b.Name) })
	return all, p.silence
}

// Skill returns the text of a skill or of one of its files. If there is no such skill, it lists those that there are.
func (p *Project) Skill(name, file string) (*internalv1.ReadSkillResponse, error) {
	for _, c := range p.candidates(name) {
		if c.name != name || name == "" {
			continue
		}
		skill, text := p.load(c)
		if skill.Problem == "" && file != "" {
			var err error
			if text, err = p.fileOf(c, file); err != nil && p.silence == nil {
				return nil, fault.New(fault.InvalidArgument, "%.200q was not read: %v", file, err)
			}
		}
		return &internalv1.ReadSkillResponse{Skills: []*internalv1.ProjectSkill{skill}, Text: toolspec.Valid(text)}, p.silence
	}
	all, err := p.Skills()
	return &internalv1.ReadSkillResponse{Skills: all}, err
}

func (p *Project) fileOf(c candidate, name string) (string, error) {
	if !filepath.IsLocal(name) {
		return "", errors.New("it is not in the skill's folder")
	}
	text, err := p.skillFile(filepath.Join(c.folder, name))
	if errors.Is(err, errMissing) {
		return "", errors.New("the skill has no such file")
	}
	return text, err
}

package main

import (
	"fmt"
	"strings"

	v1 "github.com/reins/reins/gen/reins/v1"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

// wideProject times patches, and what a project's instructions and skills add to a turn.
func wideProject(s *stage) {
	operators := harness.TempDir(s)
	operators.Write("draw/SKILL.md", "Run draw.sh.")
	for i := range s.size(20) {
		operators.Write(fmt.Sprint("draw/fonts/", i), strings.Repeat("x", 16<<10))
	}
	s.serve(fmt.Sprintf("skills.search = [%q]\npersonas.patcher.tools = [\"apply_patch\", \"run_command\"]", operators.Path))
	project, bare, files, lines := s.env.Workspace, harness.TempDir(s), s.size(20), s.size(20_000)
	s.subject = fmt.Sprintf("%d folders, %d lines", files, lines)
	var large, hunks, many strings.Builder
	for i := range lines {
		if fmt.Fprintf(&large, "Line %08d of a long and dull page.\n", i); i%1000 == 0 {
			fmt.Fprintf(&hunks, "@@\n-Line %08d of a long and dull page.\n+Changed\n", i)
		}
	}
	for i := range files {
		project.Write(fmt.Sprintf("p%d/AGENTS.md", i), "Use tabs here.")
		project.Write(fmt.Sprintf("p%d/f", i), "top\n")
		fmt.Fprintf(&many, "*** Update File: p%d/f\n top\n+more\n", i)
	}
	for i := range s.size(10) {
		project.Write(fmt.Sprintf(".agents/skills/s%d/SKILL.md", i), "---\ndescription: Does a thing.\n---\nDo it.")
	}
	project.Fill(map[string]string{"large": large.String(), "small": "top\n", "AGENTS.md": strings.Repeat("Keep it short.\n", 300)})

	session := s.scripted(project.Path)
	s.tool(session, linear, "use_skill with files", pt.Args{"name": "draw"})
	s.tool(session, flat, "use_skill of the project", pt.Args{"name": "s0"})
	patcher := s.NewSession(&v1.SessionOptions{Workspace: project.Path, Settings: &v1.Settings{Backend: "main", Persona: "patcher"}})
	s.tool(patcher, flat, "apply_patch of one line", pt.Args{"patch": "*** Update File: small\n top\n+more"})
	s.tool(patcher, linear, "apply_patch in each folder", pt.Args{"patch": many.String()})
	s.tool(patcher, linear, "apply_patch of each 1,000th line", pt.Args{"patch": "*** Update File: copy\n" + hunks.String()}, pt.Run("cp large copy"))

	for _, c := range []struct{ name, workspace string }{{"with no instructions", bare.Path}, {"with instructions and skills", project.Path}} {
		session := s.scripted(c.workspace)
		turn := func() {
			s.env.Model.Enqueue(pt.Say("Done."))
			session.Send("Go on.")
		}
		turn()
		s.time("a later turn "+c.name, flat, turn)
	}
}

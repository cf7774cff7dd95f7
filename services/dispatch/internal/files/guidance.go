package files

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/reins/reins/gen/reins/internalv1"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/dispatch/internal/tool"
	"github.com/reins/reins/services/dispatch/internal/view"
	"github.com/reins/reins/services/internal/clip"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/pathname"
	"github.com/reins/reins/services/internal/textfile"
)

const (
	guidanceName     = "AGENTS.md"
	maxGuidanceBytes = 64 << 10
)

// Guidance returns the workspace's AGENTS.md, or "" if it has none that read_file
// could read. A link that leaves the workspace is never followed: nobody asked
// for this read, and its text goes to the model's provider.
func Guidance(ctx context.Context, cfg *config.Config, runner *tool.Runner, authority *internalv1.Authority) string {
	workspace := authority.GetScope().GetWorkspacePath()
	path, err := view.Locate(workspace, findGuidance(workspace))
	if err != nil || !pathname.Within(path.Real, workspace) {
		return ""
	}
	profile := runner.Authorize(ctx, authority, &internalv1.ToolRef{Name: "read_file", Kind: reads}, path.Actions(tool.Read)...)
	if profile == nil || view.New(cfg, workspace, profile).Check(path) != nil {
		return ""
	}
	file, err := nofollow.Open(path.Real)
	if err != nil {
		return ""
	}
	defer file.Close()
	// UTF-16 and CRLF together take up to four bytes for each that is kept.
	data, _ := io.ReadAll(io.LimitReader(file, 4*maxGuidanceBytes+8))
	text := strings.TrimSpace(textfile.Decode(data))
	if len(text) > maxGuidanceBytes {
		return fmt.Sprintf("%s\n[%s is cut off here, after %d KiB. Read the file for the rest.]", clip.Head(text, maxGuidanceBytes), path.Shown, maxGuidanceBytes>>10)
	}
	return text
}

// findGuidance returns the file's name, in any letter case, or "".
func findGuidance(workspace string) string {
	folder, err := os.Open(workspace)
	if err != nil {
		return ""
	}
	defer folder.Close()
	if _, err := os.Lstat(workspace + "/" + guidanceName); err == nil {
		return guidanceName
	}
	names, _ := folder.Readdirnames(maxListed)
	if names = slices.DeleteFunc(names, func(name string) bool { return !strings.EqualFold(name, guidanceName) }); len(names) == 0 {
		return ""
	}
	return slices.Min(names)
}

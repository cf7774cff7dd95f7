package transcript

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// describe says what a call is about, and which files it names.
func describe(call *reinsv1.ToolCall) (subject string, locations []*reinsv1.Location) {
	// What is missing, or of another type, counts as empty.
	var arguments map[string]json.RawMessage
	_ = json.Unmarshal([]byte(call.GetArguments()), &arguments)
	text := func(name string) (value string) {
		_ = json.Unmarshal(arguments[name], &value)
		return value
	}
	var paths []string
	if call.GetName() == "apply_patch" {
		paths = patchedPaths(cmp.Or(text("patch"), text("input")))
	} else if path := text("path"); path != "" {
		paths = []string{path}
	}
	var line uint32
	if call.GetName() == "read_file" {
		_ = json.Unmarshal(arguments["offset"], &line)
	}
	for _, path := range paths {
		locations = append(locations, &reinsv1.Location{Path: path, Line: line})
	}
	words := slices.DeleteFunc(append([]string{text("action"), text("command"), text("pattern")}, paths...), func(word string) bool { return word == "" })
	return cmp.Or(strings.Join(words, " "), text("url"), text("name"), text("mode"), text("status"), text("prompt")), locations
}

// patchedPaths reads only a patch's headers, such as "*** Add File: a.txt", so it names the files of a malformed one too.
func patchedPaths(patch string) (paths []string) {
	listed := map[string]bool{"": true}
	for line := range strings.Lines(patch) {
		header, isHeader := strings.CutPrefix(line, "***")
		if !isHeader {
			continue
		}
		name, path, _ := strings.Cut(header, ":")
		switch path = strings.TrimSpace(path); strings.ToLower(strings.Trim(name, " \t*")) {
		case "add file", "update file", "delete file", "move to":
			if !listed[path] {
				paths, listed[path] = append(paths, path), true
			}
		}
	}
	return paths
}

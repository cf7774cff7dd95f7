package transcript

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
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
	// A number or a boolean may come in quotes.
	literal := func(name string) string { return strings.Trim(string(arguments[name]), `"`) }
	number := func(label, name string) string {
		if n, err := strconv.ParseUint(literal(name), 10, 32); err == nil && n > 0 {
			return label + strconv.FormatUint(n, 10)
		}
		return ""
	}
	labelled := func(label, name string) string {
		if value := text(name); value != "" {
			return label + value
		}
		return ""
	}
	var staged, otherwise string
	if literal("staged") == "true" {
		staged = "--staged"
	}
	switch call.GetName() {
	case "job", "use_skill", "use_capability":
		otherwise = "list"
	}
	words := slices.Concat(
		[]string{text("operation"), text("action"), number("", "id"), number("step ", "step"), staged, text("revision"), text("command"), text("pattern")},
		paths,
		[]string{text("glob"), labelled("until ", "until"), labelled("grep ", "grep")})
	named := strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), " ")
	return cmp.Or(named, text("url"), text("name"), text("mode"), text("status"), text("prompt"), text("objective"), otherwise), locations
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

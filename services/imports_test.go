package services

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/reins/reins/"

func under(pkg string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return pkg == root || strings.HasPrefix(pkg, root+"/") })
}

// objection says why the package in dir may not import a path, or is empty.
func objection(dir, imported string) string {
	target, ours := strings.CutPrefix(imported, module)
	first, _, _ := strings.Cut(imported, "/")
	light := !strings.Contains(first, ".") || under(imported, "google.golang.org/grpc", "google.golang.org/protobuf")
	switch {
	case under(dir, "gen") && !light && target != "gen/reins/v1":
		return "the contracts need only grpc, protobuf and the public contract"
	case under(dir, "client", "examples") && under(target, "gen/reins/internalv1"):
		return "the services' own contract is not for clients"
	case under(dir, "client") && !light && !under(target, "gen", "client", "google.golang.org/genproto/googleapis/rpc"):
		return "a user of the client must build none of the server"
	case !ours:
		return ""
	case path.Base(target) == "lattice" && !under(dir, "services/policy"):
		return "only policy compares capabilities"
	case under(dir, "examples") && under(target, "services"):
		return "examples use only the public API"
	case under(dir, "services/cmd") || !under(dir, "services") || !under(target, "services") || under(target, "services/internal"):
		return ""
	case !under(target, strings.Join(strings.Split(dir, "/")[:2], "/")):
		return "services reach each other only through the contracts"
	}
	return ""
}

// Files are read directly, so that those for other systems count too. Tests are
// exempt: they run a service against the real others.
func TestNoPackageImportsWhatItMustNot(t *testing.T) {
	t.Parallel()
	checked := 0
	for _, root := range []string{"client", "examples", "gen", "services"} {
		err := fs.WalkDir(os.DirFS(".."), root, func(name string, _ fs.DirEntry, err error) error {
			if err != nil || path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") || strings.Contains(name, "/testdata/") {
				return err
			}
			file, err := parser.ParseFile(token.NewFileSet(), "../"+name, nil, parser.ImportsOnly)
			if err != nil {
				return err
			}
			for _, spec := range file.Imports {
				checked++
				if why := objection(path.Dir(name), strings.Trim(spec.Path.Value, `"`)); why != "" {
					t.Errorf("%s imports %s: %s", name, spec.Path.Value, why)
				}
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	if checked == 0 {
		t.Fatal("found no imports")
	}
}

func TestEachRuleAboutImportsCatchesABreach(t *testing.T) {
	t.Parallel()
	for dir, imported := range map[string]string{
		"gen/reins/v1":                     "github.com/nats-io/nats.go",
		"client":                           module + "services/internal/config",
		"examples/bot":                     module + "services/session",
		"services/cmd/reins":               module + "services/policy/internal/lattice",
		"services/cli":                     module + "services/session",
		"services/internal/rpc":            module + "services/policy",
		"services/session/internal/engine": module + "services/dispatch",
	} {
		if objection(dir, imported) == "" {
			t.Errorf("%s may import %s", dir, imported)
		}
	}
}

package check

import (
	"slices"
	"testing"

	"github.com/reins/reins/services/internal/config"
)

func TestALineWithNoCheckIsNotWatched(t *testing.T) {
	t.Parallel()
	for command, want := range map[string]bool{
		"make clean": false, "make -n test": false, "go test --help": false, "pytest --version": false, "echo go test": false,
		"npm install jest": false, "git commit -m 'go test'": false, "python $script": false, "go run $x": false,
		"make $target": true, "make -j$(nproc) test": true, "npm run test:unit": true, "cargo +nightly clippy": true, "./mvnw -q clean test": true,
	} {
		if got := NewWatch(command, "/ws", config.Checks{}) != nil; got != want {
			t.Errorf("%s: watched = %v", command, got)
		}
	}
}

func TestTheListOfChecksIsConfigurable(t *testing.T) {
	t.Parallel()
	cfg := config.Checks{Test: []string{"./ci/verify all"}}
	for _, want := range []int{2, 1} {
		if got := len(NewWatch("./ci/verify all && go vet", "/ws", cfg).checks); got != want {
			t.Errorf("replace = %v: %d checks", cfg.Replace, got)
		}
		cfg.Replace = true
	}
}

func TestOnlyFilesNamedBeforeEveryCheckCountAsPrepared(t *testing.T) {
	t.Parallel()
	for command, want := range map[string]bool{
		"sed -i s/a/b/ src/a.go && go test":          true,
		"cat > a.go <<EOF\nx\nEOF\ngo test | tail":   true,
		"echo x >>a.go; go vet && go test":           true,
		"go test && sed -i s/a/b/ a.go":              false,
		"go vet && touch a.go && go test":            false,
		"touch a.go && go test && git checkout .":    false,
		"touch a.go && go test > a.go":               false,
		"touch a.go & go test":                       false,
		"touch a.go | go test":                       false,
		"trap 'touch a.go' EXIT; go test":            false,
		"for i in 1 2; do touch a.go; go test; done": false,
	} {
		w := NewWatch(command, "/ws", config.Checks{})
		if got := w.EditsBefore && !w.EditsAfter && slices.Contains(w.Prepared, "a.go"); got != want {
			t.Errorf("%q: prepared = %v", command, got)
		}
	}
}

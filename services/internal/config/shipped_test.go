package config

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"testing"
)

const checkout = "../../../"

func TestTheShippedConfigsLoad(t *testing.T) {
	files, _ := filepath.Glob(checkout + "deploy/*/reins.toml")
	if len(files) == 0 {
		t.Fatal("deploy has no configs")
	}
	for _, file := range append(files, checkout+"examples/reins.toml") {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		allTurnedOn := regexp.MustCompile(`(?m)^#(\S)`).ReplaceAll(text, []byte("$1"))
		for _, text := range [][]byte{text, allTurnedOn} {
			cfg, err := Parse(string(text), Options{Path: file, DataDir: t.TempDir(), Getenv: func(string) string { return "" }})
			if err != nil {
				t.Error(err)
			} else if len(cfg.Warnings) > 0 || len(cfg.Faults) > 0 {
				t.Error(cfg.Warnings, cfg.Faults)
			}
		}
	}
}

func TestTheManualHasEveryKey(t *testing.T) {
	manual, err := os.ReadFile(checkout + "docs/config.md")
	if err != nil {
		t.Fatal(err)
	}
	var visit func(table reflect.Type)
	visit = func(table reflect.Type) {
		for table.Kind() == reflect.Pointer || table.Kind() == reflect.Map {
			table = table.Elem()
		}
		if table.Kind() != reflect.Struct {
			return
		}
		for key, value := range keysOf(table) {
			if !regexp.MustCompile("[`.[]" + key + "[]`. ]").Match(manual) {
				t.Errorf("docs/config.md lacks %s of %s", key, table.Name())
			}
			visit(value)
		}
	}
	visit(reflect.TypeFor[document]())
}

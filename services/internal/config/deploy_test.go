package config

import (
	"errors"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"
)

// stopTime is what a process needs after its drain.
const stopTime = 10 * time.Second

func deployed(t *testing.T, kind string) *Config {
	t.Helper()
	cfg, err := Load(Options{Path: checkout + "deploy/" + kind + "/reins.toml", DataDir: t.TempDir(), Getenv: func(string) string { return "" }})
	if err != nil || len(cfg.Faults) > 0 || !cfg.MultiTenant() {
		t.Fatalf("%s: %v, %+v", kind, err, cfg)
	}
	return cfg
}

func documents[T any](t *testing.T, path string) (all []T) {
	t.Helper()
	f, err := os.Open(checkout + "deploy/" + path)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	for decoder := yaml.NewDecoder(f); ; {
		var document T
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return all
		} else if err != nil {
			t.Fatal(err)
		}
		all = append(all, document)
	}
}

// checkMemory takes a container's limit in GiB.
func checkMemory(t *testing.T, cfg *Config, limit string) {
	t.Helper()
	gib, _ := strconv.ParseInt(strings.TrimRight(limit, "Gig"), 10, 64)
	quota, reserve := cfg.For("example").Quotas.MemoryBytes, cfg.Local().Limits.MemoryReserveBytes
	if quota == 0 || reserve < 1<<30 || 2*quota+reserve > gib<<30 {
		t.Errorf("dispatch's %q does not hold two tenants of %d bytes and a reserve of %d", limit, quota, reserve)
	}
}

type manifest struct {
	Kind string
	Spec struct {
		Replicas    int
		AccessModes []string `yaml:"accessModes"`
		Template    struct {
			Spec struct {
				Grace      int `yaml:"terminationGracePeriodSeconds"`
				Containers []struct {
					Lifecycle struct {
						PreStop struct{ Sleep struct{ Seconds int } } `yaml:"preStop"`
					}
					Resources struct{ Requests, Limits struct{ Memory string } }
					Mounts    []mount `yaml:"volumeMounts"`
				}
			}
		}
	}
}

type mount struct {
	Path string `yaml:"mountPath"`
}

func TestTheKubernetesFilesSuitTheirConfig(t *testing.T) {
	cfg := deployed(t, "kubernetes")
	listed := map[string][]string{"session": cfg.Services.Session, "policy": cfg.Services.Policy, "dispatch": cfg.Services.Dispatch, "driver": nil}
	for service, addresses := range listed {
		all := documents[manifest](t, "kubernetes/"+service+".yaml")
		workload := all[slices.IndexFunc(all, func(m manifest) bool { return len(m.Spec.Template.Spec.Containers) > 0 })].Spec
		container := workload.Template.Spec.Containers[0]
		if grace := time.Duration(workload.Template.Spec.Grace-container.Lifecycle.PreStop.Sleep.Seconds) * time.Second; grace < cfg.Server.DrainTimeout.Duration+stopTime {
			t.Errorf("%s is killed %v after SIGTERM, before it has handed over", service, grace)
		}
		if addresses != nil && workload.Replicas != len(addresses) || !slices.Contains(container.Mounts, mount{"/etc/reins/tenants.d"}) {
			t.Errorf("%s has %d replicas for %q, and the mounts %v", service, workload.Replicas, addresses, container.Mounts)
		}
		if service == "dispatch" {
			checkMemory(t, cfg, container.Resources.Limits.Memory)
			if memory := container.Resources; memory.Requests != memory.Limits || !slices.Equal(all[len(all)-1].Spec.AccessModes, []string{"ReadWriteOnce"}) {
				t.Errorf("dispatch has %v and the volume %v", memory, all[len(all)-1].Spec.AccessModes)
			}
		}
	}
}

func TestTheComposeFileSuitsItsConfig(t *testing.T) {
	cfg := deployed(t, "compose")
	services := documents[struct {
		Services map[string]struct {
			Grace   time.Duration `yaml:"stop_grace_period"`
			Memory  string        `yaml:"mem_limit"`
			Volumes []string
		}
	}](t, "compose/compose.yaml")[0].Services
	for _, name := range []string{"session", "policy", "dispatch", "driver"} {
		if s := services[name]; s.Grace < cfg.Server.DrainTimeout.Duration+stopTime || !slices.Contains(s.Volumes, "./tenants.d:/etc/reins/tenants.d:ro") {
			t.Errorf("%s has %+v", name, s)
		}
	}
	checkMemory(t, cfg, services["dispatch"].Memory)
}

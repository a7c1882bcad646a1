package limits

import (
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/policy"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/bundle"
)

func TestTheLowerLimitHolds(t *testing.T) {
	ceiling := policy.Limits{Memory: 100 << 20, CPUs: 1.5, Tasks: 10}
	type limits struct{ tasks, memory, quota int64 }
	for name, c := range map[string]struct {
		asked specs.LinuxResources
		want  limits
	}{
		"none":    {specs.LinuxResources{}, limits{10, 100 << 20, 150_000}},
		"lifted":  {specs.LinuxResources{Pids: &specs.LinuxPids{Limit: -1}, Memory: &specs.LinuxMemory{Limit: new(int64(-1))}}, limits{10, 100 << 20, 150_000}},
		"unified": {specs.LinuxResources{Unified: map[string]string{"pids.max": "max", "memory.max": "1G", "cpu.max": "2000 1000"}}, limits{10, 100 << 20, 150_000}},
		"lower": {
			specs.LinuxResources{Pids: &specs.LinuxPids{Limit: 3}, Memory: &specs.LinuxMemory{Limit: new(int64(50 << 20))}, CPU: &specs.LinuxCPU{Quota: new(int64(1000))}},
			limits{3, 50 << 20, 1000},
		},
	} {
		asked, err := bundle.Limit(boot.Resources{}, &c.asked)
		if err != nil {
			t.Fatal(err)
		}
		r, err := bundle.Limit(boot.Resources{}, Tighten(c.asked, asked, ceiling))
		if got := (limits{r.Tasks, r.Memory, r.CPUQuota}); err != nil || got != c.want || Within(r, ceiling) != nil {
			t.Errorf("%s: got %+v, %v", name, r, err)
		}
		if name != "lower" && Within(asked, ceiling) == nil {
			t.Errorf("%s: %+v counts as within the limits", name, asked)
		}
	}
}

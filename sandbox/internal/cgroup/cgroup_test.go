package cgroup

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/systemd"
	"github.com/opencontainers/runtime-spec/specs-go"
)

func TestBundleThatAsksNothingOfTheHostGetsNoGroup(t *testing.T) {
	for _, r := range []*specs.LinuxResources{
		nil,
		{Memory: &specs.LinuxMemory{Limit: new(int64(0)), DisableOOMKiller: new(false)}, CPU: &specs.LinuxCPU{Shares: new(uint64(0))}},
		{Pids: &specs.LinuxPids{Limit: 20}, Unified: map[string]string{"pids.max": "20"}, Devices: []specs.LinuxDeviceCgroup{{Access: "rwm"}}},
	} {
		g, err := Create(Config{ID: "test", Resources: r}, os.Getpid())
		if g != nil || err != nil {
			t.Fatalf("%+v: got %+v, %v", r, g, err)
		}
		if err := g.Update(r); err != nil {
			t.Errorf("%+v: %v", r, err)
		}
	}
}

func TestLimitsNeedAGroup(t *testing.T) {
	var none *Group
	if err := none.Update(memory(64 << 20)); err == nil {
		t.Error("a limit was accepted that nothing enforces")
	}
}

func TestSystemdNeedsItsFormOfPath(t *testing.T) {
	if _, err := Create(Config{Path: "/docker/x", Systemd: true}, os.Getpid()); err == nil || !strings.Contains(err.Error(), "slice:prefix:name") {
		t.Errorf("got %v", err)
	}
}

func memory(bytes int64) *specs.LinuxResources {
	return &specs.LinuxResources{Memory: &specs.LinuxMemory{Limit: &bytes}}
}

// eachDriver gives a test the name of a new group, for each driver that the host has.
func eachDriver(t *testing.T, test func(*testing.T, Config)) {
	if os.Geteuid() != 0 {
		t.Skip("making cgroups needs root")
	}
	id := fmt.Sprint("redoubt-", t.Name(), os.Getpid())
	t.Run("cgroupfs", func(t *testing.T) { test(t, Config{ID: id, Path: "/" + id}) })
	if systemd.IsRunningSystemd() {
		t.Run("systemd", func(t *testing.T) { test(t, Config{ID: id, Path: "system.slice:test:" + id, Systemd: true}) })
	}
}

func sleeper(t *testing.T) (pid int, stop func()) {
	cmd := exec.Command("sleep", "1000")
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	stop = func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	t.Cleanup(stop)
	return cmd.Process.Pid, stop
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func groupsOf(pid int) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
	return string(text)
}

// read joins the contents of those files that this version of cgroups has.
func read(g *Group, controller string, files ...string) string {
	if cgroups.IsCgroup2UnifiedMode() {
		controller = ""
	}
	var all string
	for _, file := range files {
		text, _ := cgroups.ReadFile(g.Folders[controller], file)
		all += text
	}
	return strings.Join(strings.Fields(all), " ")
}

func checkGone(t *testing.T, g *Group) {
	t.Helper()
	for _, folder := range g.Folders {
		if cgroups.PathExists(folder) {
			t.Errorf("%s is left", folder)
		}
	}
}

func TestLifeOfAGroup(t *testing.T) {
	eachDriver(t, func(t *testing.T, c Config) {
		c.Resources = memory(64 << 20)
		c.Resources.CPU = &specs.LinuxCPU{Quota: new(int64(25000)), Period: new(uint64(50000))}
		first, stopFirst := sleeper(t)
		made, err := Create(c, first)
		must(t, err)

		// Every later command has only the JSON.
		var g *Group
		kept, err := json.Marshal(made)
		must(t, err)
		must(t, json.Unmarshal(kept, &g))

		second, stopSecond := sleeper(t)
		must(t, g.Add(second))
		if !strings.Contains(groupsOf(first), c.ID) || groupsOf(second) != groupsOf(first) {
			t.Errorf("the processes are in\n%sand\n%s", groupsOf(first), groupsOf(second))
		}
		for _, step := range []struct {
			update *specs.LinuxResources
			want   string
		}{
			{nil, "67108864 25000 50000"},
			{memory(128 << 20), "134217728 25000 50000"},
			{&specs.LinuxResources{CPU: &specs.LinuxCPU{Quota: new(int64(10000))}}, "134217728 10000 50000"},
			{&specs.LinuxResources{CPU: &specs.LinuxCPU{Period: new(uint64(20000))}}, "134217728 10000 20000"},
		} {
			must(t, g.Update(step.update))
			got := read(g, "memory", "memory.max", "memory.limit_in_bytes") + " " + read(g, "cpu", "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
			if got != step.want {
				t.Errorf("memory, quota and period are %q, want %q", got, step.want)
			}
		}
		if stats, err := g.Stats(); err != nil || stats.MemoryStats.Usage.Limit != 128<<20 || stats.PidsStats.Current != 2 {
			t.Errorf("stats: %+v, %v", stats, err)
		}

		stopFirst()
		stopSecond()
		must(t, g.Destroy())
		checkGone(t, g)
		must(t, g.Destroy())
	})
}

func TestProcessCanDestroyTheGroupThatItIsIn(t *testing.T) {
	eachDriver(t, func(t *testing.T, c Config) {
		before := groupsOf(os.Getpid())
		g, err := Create(c, os.Getpid())
		must(t, err)
		must(t, g.Destroy())
		checkGone(t, g)
		if after := groupsOf(os.Getpid()); after != before {
			t.Errorf("it began in\n%sand ended in\n%s", before, after)
		}
	})
}

func TestGroupThatExistedIsKept(t *testing.T) {
	eachDriver(t, func(t *testing.T, c Config) {
		if c.Systemd {
			t.Skip("a scope cannot be started twice")
		}
		pid, stop := sleeper(t)
		owner, err := Create(c, pid)
		must(t, err)
		borrower, err := Create(c, pid)
		must(t, err)
		stop()
		must(t, borrower.Destroy())
		for _, folder := range owner.Folders {
			if !cgroups.PathExists(folder) {
				t.Errorf("%s was removed", folder)
			}
		}
		must(t, owner.Destroy())
	})
}

func TestLimitThatTheHostRefusesLeavesNothing(t *testing.T) {
	eachDriver(t, func(t *testing.T, c Config) {
		pid, _ := sleeper(t)
		before := groupsOf(pid)
		c.Resources = &specs.LinuxResources{CPU: &specs.LinuxCPU{Cpus: "no number"}}
		if _, err := Create(c, pid); err == nil || !strings.Contains(err.Error(), "no number") {
			t.Errorf("got %v", err)
		}
		if after := groupsOf(pid); after != before {
			t.Errorf("it began in\n%sand ended in\n%s", before, after)
		}
		if left, _ := exec.Command("find", "/sys/fs/cgroup", "-maxdepth", "2", "-name", "*"+c.ID+"*").Output(); len(left) > 0 {
			t.Errorf("left: %s", left)
		}
	})
}

func TestOrdinaryUserGoesWithoutAGroupUnlessItHoldsLimits(t *testing.T) {
	if os.Geteuid() == 0 {
		must(t, syscall.Seteuid(54321))
		defer func() { must(t, syscall.Seteuid(0)) }()
	}
	c := Config{ID: "test", Path: "/redoubt-not-for-users"}
	if g, err := Create(c, os.Getpid()); g != nil || err != nil {
		t.Errorf("without limits: got %+v, %v", g, err)
	}
	c.Resources = memory(64 << 20)
	if _, err := Create(c, os.Getpid()); err == nil || !strings.Contains(err.Error(), "--ignore-cgroups") {
		t.Errorf("with limits: got %v", err)
	}
}

func TestLimitOnSocketMemory(t *testing.T) {
	if cgroups.IsCgroup2UnifiedMode() {
		t.Skip("only cgroup v1 has it")
	}
	limit := func(bytes int64) *specs.LinuxResources {
		return &specs.LinuxResources{Memory: &specs.LinuxMemory{KernelTCP: &bytes}}
	}
	eachDriver(t, func(t *testing.T, c Config) {
		c.Resources = limit(8 << 20)
		pid, stop := sleeper(t)
		g, err := Create(c, pid)
		must(t, err)
		got := read(g, "memory", "memory.kmem.tcp.limit_in_bytes")
		err = g.Update(limit(16 << 20))
		got += " " + read(g, "memory", "memory.kmem.tcp.limit_in_bytes")
		if want := "8388608 16777216"; err != nil || got != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
		stop()
		must(t, g.Destroy())
	})
}

package containers

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

// fenced gives a runtime a broker, through which only a port of loopback is allowed.
func (r runtime) fenced() runtime {
	policy := filepath.Join(r.folder(), "policy.toml")
	r.must(os.WriteFile(policy, []byte("allow-host = [\"127.0.0.1:9\"]\n"), 0o644))
	r.command = append(slices.Clip(r.command), "--network=sandbox", "--policy="+policy)
	return r
}

// confined gives a container a cgroup that leftovers can find.
func (c *container) confined(resources specs.LinuxResources) *container {
	c.spec.Linux.CgroupsPath = "/" + c.id
	return c.limit(resources)
}

// kill sends SIGKILL to one of r's processes, unless that has just ended.
func (r runtime) kill(pid int) {
	pidfd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return
	}
	defer unix.Close(pidfd)
	if _, ours := r.processes()[pid]; ours {
		_ = unix.PidfdSendSignal(pidfd, unix.SIGKILL, nil, 0)
	}
}

func TestTheUserIsToldWhichPartDied(t *testing.T) {
	alone(t, func(r runtime) {
		for part, told := range map[string]string{"sentry": "the Sentry", "gofer": "the gofer has died", "broker": "the broker has died", "stub": "the stub of process"} {
			if part == "stub" && slices.Contains(r.command, "--platform=kvm") {
				continue
			}
			c := r.fenced().describe()
			c.spec.Process.Args = []string{"sh", "-c", "echo ready; exec sleep 600"}
			c.write()
			output, wait := c.begin("run", "--bundle", c.bundle, c.id)
			// A program that is still loading would fail by itself without its gofer.
			r.eventually("the guest sleeps", func() bool { return output() == "ready" && strings.Contains(c.sh("cat /proc/1/stat"), "(sleep) S") })
			monitor := c.state().Pid
			if part == "stub" {
				for _, stub := range harness.Children(harness.Child(r.T, monitor, "redoubt-sentry")) {
					r.kill(stub)
				}
			} else {
				r.kill(harness.Child(r.T, monitor, "redoubt-"+part))
			}
			r.eventually("the user hears of the "+part, func() bool { return strings.Contains(output(), told) })
			if part == "broker" {
				r.same("a guest without its broker", c.sh("echo runs"), "runs")
				c.do("kill", c.id, "KILL")
			}
			r.same("the end without the "+part, fmt.Sprint(wait()), "exit status 137")
			if lines := strings.Count(output(), "\n"); lines != 1 && part != "stub" {
				r.Errorf("only the %s died, but the user is told:\n%s", part, output())
			}
		}
	})
}

// The guest counts, and says each number once it is on the disk.
const countOnDisk = `i=0; while i=$((i+1)); echo $i | dd of=/out/count oflag=append conv=notrunc,fsync status=none; do echo "synced $i"; done`

func TestAnyPartCanBeKilledAtAnyMoment(t *testing.T) {
	alone(t, func(r runtime) {
		random, victims := rand.New(rand.NewPCG(1, 2)), map[string]int{}
		for round := range size(12, 400) {
			out := r.folder()
			c := r.fenced().describe().confined(specs.LinuxResources{Memory: memory(256)}).bind(out, "/out")
			c.spec.Process.Args = []string{"sh", "-c", countOnDisk}
			c.write()
			args := [][]string{{"run"}, {"run", "--detach"}, {"create"}}[round%3]
			output, wait := c.begin(append(args, "--bundle", c.bundle, c.id)...)
			// Most of what can be left behind is made early.
			time.Sleep(time.Duration(random.ExpFloat64() * float64(80*time.Millisecond)))
			if running := r.processes(); len(running) > 0 {
				victim := slices.Sorted(maps.Keys(running))[random.IntN(len(running))]
				victims[filepath.Base(running[victim])]++
				r.kill(victim)
			}
			time.Sleep(time.Duration(random.IntN(20)) * time.Millisecond)
			// A command that has not yet recorded its container is not there to delete.
			ended := make(chan error, 1)
			go func() { ended <- wait() }()
			r.eventually("the command has ended", func() bool {
				done := len(ended) > 0
				c.do("delete", "--force", c.id)
				return done
			})
			r.leavesNothing()

			var synced strings.Builder
			for line := range strings.Lines(output() + "\n") {
				if number, ok := strings.CutPrefix(line, "synced "); ok {
					synced.WriteString(number)
				}
			}
			if onDisk, _ := os.ReadFile(filepath.Join(out, "count")); !strings.HasPrefix(string(onDisk), synced.String()) {
				r.Errorf("the guest synced\n%sbut the host has\n%s", &synced, onDisk)
			}
			if strings.Contains(output(), "a bug in Redoubt") || strings.Contains(output(), "goroutine ") {
				r.Errorf("round %d: a kill was taken for a bug:\n%s", round, output())
			}
		}
		r.Logf("killed: %v", victims)
	})
}

func TestAFullDiskIsENOSPC(t *testing.T) {
	everywhere(t, func(r runtime) {
		disk := r.folder()
		c := r.describe().bind(disk, "/disk")
		c.spec.Process.Args = []string{"sh", "-c", `exec 2>&1; cd /disk; echo kept > first
			head -c 2000000 /dev/zero > big; echo more > second; cat first
			rm big; echo again > second; cat second`}
		c.write()
		c.command = append([]string{harness.Tool(t, "unshare"), "--mount", "sh", "-c", `mount -t tmpfs -o size=1m disk "$0" && exec "$@"`, disk}, c.command...)
		output := c.do("run", "--bundle", c.bundle, c.id)
		r.same("the failures", strconv.Itoa(strings.Count(output, "No space left on device")+strings.Count(output, "I/O error")), "2")
		if !strings.Contains(output, "No space left on device") || !strings.HasSuffix(output, "\nkept\nagain") {
			r.Errorf("the guest says:\n%s", output)
		}
	})
}

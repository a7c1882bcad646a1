package images

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	. "github.com/redoubt-sandbox/redoubt/sandbox/images/imagetest"
)

// startUntil returns once a command has written a line that holds some words, or has ended.
func (p *person) startUntil(words string, args ...string) (cmd *exec.Cmd, rest io.Reader) {
	p.t.Helper()
	r, w, err := os.Pipe()
	must(p.t, err)
	cmd = p.command(args...)
	cmd.Stdout, cmd.Stderr = w, w
	_, err = cmd.StdinPipe()
	must(p.t, err)
	must(p.t, cmd.Start())
	w.Close()
	p.t.Cleanup(func() {
		kill(cmd)
		r.Close()
	})
	said := ""
	for lines := bufio.NewReader(r); ; {
		line, err := lines.ReadString('\n')
		if said += line; strings.Contains(line, words) {
			return cmd, lines
		} else if err != nil {
			p.t.Fatalf("%q never said %q, but: %s", args, words, said)
		}
	}
}

func kill(cmd *exec.Cmd) {
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
}

func TestAKilledPullIsTakenOver(t *testing.T) {
	r := startRegistry(t, false)
	b := saying(t, "whole").Build()
	r.push(t, "app:1", b)
	eachPerson(t, func(t *testing.T, p *person) {
		var stalls atomic.Int32
		stalled := make(chan bool, 1)
		ref := r.behind(t, func(w http.ResponseWriter, request *http.Request) bool {
			if !asksFor(request, b.Layers[1]) || stalls.Add(1) > 2 {
				return false
			}
			sendHalf(w, b.Layers[1])
			stalled <- true
			<-request.Context().Done()
			return true
		}) + "/app:1"

		first, _ := p.startUntil("layer 1 of 2 is unpacked", "do", "--image", ref)
		<-stalled
		contains(t, p.try("images", "prune").out, "it is in use")
		kill(first)
		if all := p.images(); len(all) != 1 || !all[0].Unfinished || all[0].InUse || all[0].Size < int64(len(b.Layers[0])) {
			t.Errorf("after a kill the cache has %+v", all)
		}
		p.fails("never to pull", "do", "--image", ref, "--pull", "never")
		contains(t, p.try("images", "prune", "--unused-for", "1h").out, "removed", "(unfinished)")

		first, _ = p.startUntil("layer 1 of 2 is unpacked", "do", "--image", ref)
		<-stalled
		_, rest := p.startUntil("waiting for another process", "do", "--image", ref)
		kill(first)
		said, _ := io.ReadAll(rest)
		contains(t, string(said), "layer 1 of 2 is in the cache", "\nwhole\n")
	})
}

func TestASignalEndsAPull(t *testing.T) {
	r, p := startRegistry(t, false), me(t)
	b := saying(t, "never").Build()
	r.push(t, "app:1", b)
	ref := r.behind(t, func(_ http.ResponseWriter, request *http.Request) bool {
		if asksFor(request, b.Layers[1]) {
			<-request.Context().Done()
		}
		return request.Context().Err() != nil
	}) + "/app:1"
	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		if signal.Ignored(sig) {
			continue // A shell's background job passes that on.
		}
		pull, rest := p.startUntil("layer 1 of 2 is unpacked", "do", "--image", ref)
		must(t, pull.Process.Signal(sig))
		said, _ := io.ReadAll(rest)
		_ = pull.Wait()
		if status := pull.ProcessState.Sys().(syscall.WaitStatus); status.Signal() != sig && status.ExitStatus() != 128+int(sig) {
			t.Errorf("after %v it ended with %v, and said %s", sig, pull.ProcessState, said)
		}
	}
}

const manyFiles = 300

// crowded is an image that takes a while to unpack and to remove, and counts its files.
func crowded(t *testing.T) Built {
	var entries []Entry
	for i := range manyFiles {
		entries = append(entries, File(fmt.Sprintf("many/%d/%d", i%30, i), 0o644, "x\n"))
	}
	return shellImage(t, v1.Config{Cmd: []string{"sh", "-c", "cat /many/*/* | wc -l"}}, entries...)
}

func TestKillsLeaveAWholeImageOrNone(t *testing.T) {
	p := me(t)
	ref := startRegistry(t, false).push(t, "app:1", crowded(t))
	run, want := []string{"do", "--image", ref}, fmt.Sprintln(manyFiles)
	for _, moment := range []string{"pulling", "layer 1 of 2 is unpacked", "layer 2 of 2 is unpacked", "is ready"} {
		pull, _ := p.startUntil(moment, run...)
		kill(pull)
		p.prints(want, run...)

		// A prune has begun when the summary goes.
		summary := p.cache() + "/images/" + strings.TrimPrefix(p.images()[0].ID, "sha256:") + "/image.json"
		prune := p.command("images", "prune")
		must(t, prune.Start())
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(100 * time.Microsecond) {
			if _, err := os.Stat(summary); err != nil {
				break
			}
		}
		kill(prune)
	}
	p.prints(want, run...)
}

func TestPullsRunsAndPrunesAtOnce(t *testing.T) {
	ref := startRegistry(t, false).push(t, "app:1", crowded(t))
	eachPerson(t, func(t *testing.T, p *person) {
		var runs, prunes sync.WaitGroup
		for i := range 4 {
			runs.Go(func() {
				for range 3 {
					p.prints(fmt.Sprintln(manyFiles), "do", "--image", ref, "--pull", []string{"missing", "always"}[i%2])
				}
			})
		}
		var done atomic.Bool
		for range 2 {
			prunes.Go(func() {
				for ; !done.Load(); time.Sleep(20 * time.Millisecond) {
					if r := p.try("images", "prune"); r.status != 0 {
						t.Errorf("prune: %+v", r)
					}
				}
			})
		}
		runs.Wait()
		done.Store(true)
		prunes.Wait()
		if p.try("images", "prune"); len(p.images()) != 0 {
			t.Errorf("a last prune left %+v", p.images())
		}
	})
}

func TestACacheOnAnAwkwardFilesystem(t *testing.T) {
	p := me(t)
	cmd := p.command()
	cmd.Path, cmd.Args = "/bin/sh", []string{"sh", "-c", `
		export XDG_CACHE_HOME=$2
		for options in size=64k size=64m ro rw,noexec; do
			mountpoint -q $2 || mount -t tmpfs cache $2 || exit
			mount --options-mode ignore -o remount,$options $2 && said=$($0 do --image $1 2>&1)
			echo "$options: $said"
		done
		$0 images prune`, cmd.Path, p.save(saying(t, "ran").Build()), p.folder("disk")}
	if cmd.SysProcAttr = (&syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}); p.UID != 0 {
		cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: p.UID, Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: p.GID, Size: 1}}
	}
	out, _ := cmd.CombinedOutput()
	contains(t, string(out), "no space left on device; make room", "is ready, with", "\nro: ran\n", "is mounted noexec", "\nremoved ")
}

func TestListingAndRemoving(t *testing.T) {
	r := startRegistry(t, false)
	b := saying(t, "hello").Build()
	one, two, id := r.push(t, "app:1", b), r.push(t, "app:2", b), Digest(b.Config)
	eachPerson(t, func(t *testing.T, p *person) {
		p.prints("NAME  ID  SIZE  LAST USED\n", "images")
		p.prints("nothing to remove\n", "images", "prune")
		p.fails("no such image in the cache", "images", "rm", one)
		if _, err := os.Stat(p.cache()); err == nil {
			t.Error("looking at the cache made it")
		}

		p.prints("hello\n", "do", "--image", one)
		running, _ := p.startUntil("running", sh(two, "echo running; cat")...)
		all := p.images()
		if len(all) != 1 || all[0].ID != id.String() || !all[0].InUse || all[0].Size < 2*int64(len(b.Layers[1])) ||
			fmt.Sprint(all[0].Names) != fmt.Sprintf("[{%s %v} {%s %[2]v}]", one, b.Digest, two) {
			t.Errorf("the cache has %+v", all)
		}
		contains(t, p.try("images").out, one, two, id.Hex[:12], " MB", "in use")
		contains(t, p.try("images", "prune").out, "kept "+id.Hex[:12])
		p.fails("it is in use", "images", "rm", id.Hex[:12])
		contains(t, p.try("images", "rm", one).out, "removed the name")
		p.fails("it is in use", "images", "rm", two)

		kill(running)
		p.prints("nothing to remove\n", "images", "prune", "--unused-for", "1h")
		p.fails("never to pull", "do", "--image", one, "--pull", "never")
		p.prints("hello\n", "do", "--image", two, "--pull", "never")
		p.fails("no such image in the cache", "images", "rm", one, two)
		if all := p.images(); len(all) != 0 {
			t.Errorf("the cache still has %+v", all)
		}
	})
}

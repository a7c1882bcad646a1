package epoll

import (
	"testing"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// owner is all that making an anonymous file needs of a caller.
type owner struct{ vfs.Caller }

func (owner) Credentials() *auth.Credentials { return auth.New(0, 0) }

func fileOf(v *vfs.VFS, ops vfs.FileOps) *vfs.File {
	return v.NewAnonymousFile(owner{}, vfs.Anonymous{}, unix.O_RDWR, ops)
}

// A probe counts how often it is asked.
type probe struct {
	vfs.Events
	ready waiter.EventMask
	asked int
}

func (p *probe) Ready(waiter.EventMask) waiter.EventMask {
	p.asked++
	return p.ready
}

func (*probe) Close() {}

func TestWaitAsksOnlyFilesThatHaveNotified(t *testing.T) {
	v, graph := vfs.New(), new(Graph)
	set := graph.NewSet()
	probes := make([]probe, 1000)
	for i := range probes {
		file := fileOf(v, &probes[i])
		if err := set.Add(Target{file, vfs.FD(i)}, file, Event{Events: unix.EPOLLIN}); err != nil {
			t.Fatal(err)
		}
		probes[i].asked = 0
	}
	probes[7].ready = waiter.EventIn
	probes[7].Notify(waiter.EventIn)
	if n, err := set.Collect(10, func(events []Event) (int, error) { return len(events), nil }); n != 1 {
		t.Fatalf("Collect = %d, %v, want 1", n, err)
	}
	for i := range probes {
		if probes[i].asked > 0 && i != 7 {
			t.Errorf("idle file %d was asked", i)
		}
	}
	if set.Close(); graph.watches.Load() != 0 {
		t.Errorf("%d watches outlive their set", graph.watches.Load())
	}
}

func TestOneEventCausesBoundedWork(t *testing.T) {
	v, graph := vfs.New(), new(Graph)
	inner, middle, outer := fileOf(v, graph.NewSet()), fileOf(v, graph.NewSet()), graph.NewSet()
	watch := func(set *Set, file *vfs.File, fd vfs.FD) error {
		return set.Add(Target{file, fd}, file, Event{Events: unix.EPOLLIN})
	}
	for fd := range vfs.FD(100) {
		if err := watch(middle.Ops().(*Set), inner, fd); err != nil {
			t.Fatal(err)
		}
	}
	// Each watch of middle adds 100 notifications to the first 100.
	for fd := range vfs.FD(9) {
		if err := watch(outer, middle, fd); err != nil {
			t.Fatal(err)
		}
	}
	if err := watch(outer, middle, 9); err != unix.EINVAL {
		t.Errorf("the watch that passes the limit = %v, want EINVAL", err)
	}
	inner.Release()
	if err := watch(outer, middle, 9); err != nil {
		t.Errorf("the same watch once the innermost set has closed: %v", err)
	}
}

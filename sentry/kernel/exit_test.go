package kernel

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// A slowMachine frees an address space when the test enters it in the ledger.
type slowMachine struct {
	machine
	released chan platform.Ledger
	slept    chan struct{}
}

func (m slowMachine) NewAddressSpace() (platform.AddressSpace, platform.Thread, error) {
	return slowSpace{released: m.released}, &thread{}, nil
}

func (m slowMachine) NewRunner() platform.Runner { return watchedRunner{make(goroutine, 1), m.slept} }

type slowSpace struct {
	space
	released chan platform.Ledger
}

func (s slowSpace) ReportTo(l platform.Ledger) {
	l.Expect()
	s.released <- l
}

type watchedRunner struct {
	goroutine
	slept chan struct{}
}

func (r watchedRunner) Sleep() {
	r.slept <- struct{}{}
	r.goroutine.Sleep()
}

func TestOnlyALostProcessWaitsForItsMemoryToBeFreed(t *testing.T) {
	for kind, waits := range map[platform.TrapKind]bool{platform.TrapDead: true, platform.TrapSyscall: false} {
		m := slowMachine{released: make(chan platform.Ledger), slept: make(chan struct{}, 8)}
		k := New(Config{Platform: m, Syscalls: handler(func(task *Task) (uint64, error) {
			task.ExitGroup(killedBy(unix.SIGKILL))
			return 0, nil
		})})
		trap := make(chan platform.TrapKind)
		p := spawn(t, k, specFor(func(*platform.Registers) platform.TrapKind { return <-trap }))
		files := p.Leader().Files().Hold()
		trap <- kind
		ledger, ended := <-m.released, make(chan struct{})
		go func() {
			defer close(ended)
			wantStatus(t, p, killedBy(unix.SIGKILL))
		}()
		waited := false
		select {
		case <-m.slept:
			waited = true
		case <-ended:
		}
		if waited != waits {
			t.Errorf("after trap %d, the exit waited: %v; want %v", kind, waited, waits)
		}
		if kept := files.Shared(); kept != waits {
			t.Errorf("after trap %d, the process kept its descriptors: %v; want %v", kind, kept, waits)
		}
		ledger.Enter(platform.Paging{})
		<-ended
	}
}

// The runner of such a thread has never been started.
func TestAThreadThatIsLostAtBirthDoesNotSleep(t *testing.T) {
	m := slowMachine{released: make(chan platform.Ledger, 1), slept: make(chan struct{}, 8)}
	cloned, proceed := make(chan error), make(chan struct{})
	k := New(Config{Platform: m, Syscalls: handler(func(task *Task) (uint64, error) {
		task.process.ledger.Expect() // as for a child that has just been reaped
		task.process.lost.Store(true)
		task.thread.(*thread).failure = platform.ErrDead
		_, err := task.Clone(CloneOptions{Flags: threadFlags})
		cloned <- err
		<-proceed
		task.ExitGroup(0)
		return 0, nil
	})})
	p := spawn(t, k, specFor(alwaysSyscall))
	select {
	case <-m.slept:
		t.Fatal("the failed clone slept")
	case err := <-cloned:
		if err == nil {
			t.Error("the clone succeeded")
		}
	}
	close(proceed)
	p.ledger.Enter(platform.Paging{})
	(<-m.released).Enter(platform.Paging{})
	wantStatus(t, p, 0)
}

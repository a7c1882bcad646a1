package kernel

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A machine is a platform without memory, whose threads trap as a test says.
// What real guest code can show is tested by the guest programs.
type machine struct{ platform.Platform }

func (machine) Layout() platform.Layout    { return platform.Layout{Min: 1 << 16, Max: 1 << 40} }
func (machine) NewRunner() platform.Runner { return make(goroutine, 1) }
func (machine) NewAddressSpace() (platform.AddressSpace, platform.Thread, error) {
	return space{}, &thread{}, nil
}

type goroutine chan struct{}

func (g goroutine) Start(body func()) { go body() }
func (g goroutine) Sleep()            { <-g }
func (g goroutine) Wake() {
	select {
	case g <- struct{}{}:
	default:
	}
}

type space struct{ platform.AddressSpace }

func (space) NewThread(platform.Thread) (platform.Thread, error) { return &thread{}, nil }
func (space) Release()                                           {}

// A thread that has no guest sleeps in pause.
type thread struct {
	platform.Thread
	guest     func(r *platform.Registers) platform.TrapKind
	registers platform.Registers
	trap      platform.Trap
	readings  int // of its processor time
	died      func()
	failure   error // of FPState
}

func (th *thread) Run(platform.Runner) *platform.Trap {
	if th.guest == nil {
		th.registers.Orig_rax, th.trap.Kind = unix.SYS_PAUSE, platform.TrapSyscall
	} else {
		th.trap.Kind = th.guest(&th.registers)
	}
	return &th.trap
}

func (th *thread) Registers() *platform.Registers { return &th.registers }
func (th *thread) OnDeath(notify func())          { th.died = notify }
func (th *thread) FPState([]byte) error           { return th.failure }
func (*thread) SetFPState([]byte) error           { return nil }
func (*thread) Interrupt()                        {}
func (*thread) Release()                          {}

func (th *thread) CPUTime() platform.CPUTime {
	th.readings++
	return platform.CPUTime{}
}

// A handler serves every syscall but pause.
type handler func(t *Task) (uint64, error)

func (h handler) Dispatch(t *Task, number SyscallNumber, _ SyscallArgs) (uint64, error) {
	if number == unix.SYS_PAUSE {
		return 0, t.Pause()
	}
	return h(t)
}

func newKernel(h handler) *Kernel { return New(Config{Platform: machine{}, Syscalls: h}) }

func specFor(guest func(r *platform.Registers) platform.TrapKind) ProcessSpec {
	return ProcessSpec{
		Credentials: auth.New(0, 0), FS: vfs.NewContext(vfs.Location{}), Files: vfs.NewFDTable(), Limits: DefaultLimits(),
		Load: func(t *Task) (*Image, error) {
			memory, th, err := t.Kernel().NewAddressSpace()
			th.(*thread).guest = guest
			return &Image{Memory: memory, Thread: th, Credentials: t.Credentials()}, err
		},
	}
}

func spawn(t *testing.T, k *Kernel, spec ProcessSpec) *Process {
	t.Helper()
	p, err := k.Spawn(spec)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Kill)
	return p
}

func alwaysSyscall(*platform.Registers) platform.TrapKind { return platform.TrapSyscall }

// asInit runs body inside a syscall of a kernel's first process.
func asInit(t *testing.T, body func(task *Task)) {
	t.Helper()
	k := newKernel(func(task *Task) (uint64, error) {
		body(task)
		task.ExitGroup(0)
		return 0, nil
	})
	wantStatus(t, spawn(t, k, specFor(alwaysSyscall)), 0)
}

func wantStatus(t *testing.T, p *Process, want unix.WaitStatus) {
	t.Helper()
	if got := p.Wait(); got != want {
		t.Errorf("process %d ended with status %#x, want %#x", p.PID(), got, want)
	}
}

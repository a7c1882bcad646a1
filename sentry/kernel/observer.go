package kernel

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
)

// An Observer hears what the tasks of a container do. Unlike a tracer it is outside
// the sandbox, and they cannot see it. Each method runs as the task, with no lock held.
type Observer interface {
	// Syscall takes the place of the Dispatcher.
	Syscall(t *Task, call Syscall) (uint64, error)
	// Waiting is a call that the task sleeps in, and that the observer has not seen begin.
	// It must not sleep. Unless it returns nil, the call's end goes to what it returns.
	Waiting(t *Task, call Syscall) func(result uint64, err error)
	// Filtered is a call that seccomp has stopped. If it returns, it has an answer.
	Filtered(t *Task, call Syscall, returns bool, result uint64, err error)
	// Signal is one that the task has taken. fault is nil unless an address caused it.
	Signal(t *Task, sig unix.Signal, fault *guest.Addr)
	// Fork comes before the child runs.
	Fork(t *Task, child *Process)
	// Exec comes once the process has its new Program.
	Exec(t *Task, args []string)
	// Exit comes from a process's last task, before anybody can wait for it.
	Exit(t *Task, status unix.WaitStatus)
}

// A Syscall is what a task asks for.
type Syscall struct {
	Number SyscallNumber
	Args   SyscallArgs
	// Foreign says that the number is one of i386's.
	Foreign bool
}

// SetObserver replaces the container's observer. It is nil for none.
func (c *Container) SetObserver(o Observer) {
	if o == nil {
		c.observer.Store(nil)
	} else {
		c.observer.Store(&o)
	}
}

func (t *Task) observer() Observer {
	if o := t.process.container.observer.Load(); o != nil && !t.process.unobserved {
		return *o
	}
	return nil
}

// DispatchUnseen runs a call that no observer follows, unless one asks to by
// ShowWaitingCalls.
func (t *Task) DispatchUnseen(number SyscallNumber, args SyscallArgs) (uint64, error) {
	t.inUnseenCall = true
	result, err := t.kernel.syscalls.Dispatch(t, number, args)
	t.inUnseenCall = false
	if ended := t.callEnded; ended != nil {
		t.callEnded = nil
		ended(result, err)
	}
	return result, err
}

// ShowWaitingCalls has each task that sleeps in an unseen call tell the observer, soon.
// The guest does not notice.
func (c *Container) ShowWaitingCalls() {
	c.kernel.mu.RLock()
	defer c.kernel.mu.RUnlock()
	c.eachTask(func(t *Task) {
		if !t.leaving && !t.inGuest.Load() {
			t.addErrand(&errand{work: t.showWaitingCall})
		}
	})
}

func (t *Task) showWaitingCall() error {
	if o := t.observer(); o != nil && t.inUnseenCall && t.callEnded == nil {
		r := t.Registers()
		t.callEnded = o.Waiting(t, Syscall{Number: SyscallNumber(uint32(r.Orig_rax)), Args: syscallArguments(r, unix.AUDIT_ARCH_X86_64)})
	}
	return nil
}

// Program is the absolute path that the process last executed. Anyone may call it.
func (p *Process) Program() string {
	if path := p.program.Load(); path != nil {
		return *path
	}
	return ""
}

// Unobserved reports whether the process is hidden from its container's observer.
func (p *Process) Unobserved() bool { return p.unobserved }

// Exiting reports whether the task will run no more guest code.
func (t *Task) Exiting() bool { return t.exiting }

// Stall waits for done through every signal but a fatal one, so that the guest sees
// only a delay. Whoever makes done true calls Unstall.
func (t *Task) Stall(done func() bool) { t.sleepUntil(done) }

// Unstall makes a task in Stall look again. Anyone may call it.
func (t *Task) Unstall() { t.runner.Wake() }

// observeFiltered reports a call whose answer, if it returns, is in the registers.
func (t *Task) observeFiltered(call Syscall, returns bool) {
	o := t.observer()
	if o == nil {
		return
	}
	var err error
	result := t.Registers().Rax
	if t.interruption != 0 {
		err = t.interruption
	} else if result >= errnoResult(maxErrno) {
		err = unix.Errno(-result)
	}
	o.Filtered(t, call, returns, result, err)
}

func (t *Task) observeSignal(info *SignalInfo) {
	o := t.observer()
	if o == nil {
		return
	}
	var fault *guest.Addr
	switch info.Signal() {
	case unix.SIGSEGV, unix.SIGBUS, unix.SIGILL, unix.SIGFPE:
		if info.Code > 0 && info.Code != SIKernel {
			fault = new(guest.Addr(info.Fields[0]))
		}
	}
	o.Signal(t, info.Signal(), fault)
}

func (t *Task) observeExit() {
	if o := t.observer(); o != nil {
		t.process.mu.Lock()
		status := t.process.status
		t.process.mu.Unlock()
		o.Exit(t, status)
	}
}

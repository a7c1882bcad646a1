package kernel

import (
	"errors"
	"runtime"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
)

const threadFlags = unix.CLONE_VM | unix.CLONE_FS | unix.CLONE_FILES | unix.CLONE_SIGHAND | unix.CLONE_THREAD

func TestStructsHaveLinuxSizes(t *testing.T) {
	for name, size := range map[string][2]uintptr{
		"siginfo_t":   {unsafe.Sizeof(FullSignalInfo{}), 128},
		"sigaction":   {unsafe.Sizeof(SignalAction{}), 32},
		"stack_t":     {unsafe.Sizeof(SignalStack{}), 24},
		"sigcontext":  {unsafe.Sizeof(signalContext{}), 256},
		"rt_sigframe": {unsafe.Sizeof(signalFrame{}), 440},
	} {
		if size[0] != size[1] {
			t.Errorf("%s has %d bytes, want %d", name, size[0], size[1])
		}
	}
}

func TestSyscallAllocatesNothingAndTakesNoLock(t *testing.T) {
	k := newKernel(func(task *Task) (uint64, error) { return uint64(len(task.Buffer(100))), nil })
	requests, results := make(chan bool), make(chan uint64)
	p := spawn(t, k, specFor(func(r *platform.Registers) platform.TrapKind {
		results <- r.Rax
		if !<-requests {
			return platform.TrapDead
		}
		return platform.TrapSyscall
	}))
	<-results
	k.mu.Lock()
	p.mu.Lock()
	allocations := testing.AllocsPerRun(1000, func() {
		requests <- true
		if result := <-results; result != 100 {
			t.Errorf("the syscall returned %d", result)
		}
	})
	p.mu.Unlock()
	k.mu.Unlock()
	close(requests)
	if allocations != 0 {
		t.Errorf("a syscall makes %v allocations", allocations)
	}
	wantStatus(t, p, killedBy(unix.SIGKILL))
}

func TestOtherABIsGetENOSYS(t *testing.T) {
	for kind, number := range map[platform.TrapKind]uint64{
		platform.TrapForeignSyscall: unix.SYS_GETPID,
		platform.TrapSyscall:        unix.SYS_GETPID | x32SyscallBit,
	} {
		var result uint64
		k := newKernel(func(*Task) (uint64, error) { return 1, nil })
		spawn(t, k, specFor(func(r *platform.Registers) platform.TrapKind {
			if result = r.Rax; result != 0 {
				return platform.TrapDead
			}
			r.Orig_rax = number
			return kind
		})).Wait()
		if result != errnoResult(unix.ENOSYS) {
			t.Errorf("trap %d with number %#x returned %d", kind, number, int64(result))
		}
	}
}

func TestASleeperDiesWithItsHostThread(t *testing.T) {
	k := newKernel(nil)
	first, second := spawn(t, k, specFor(nil)), spawn(t, k, specFor(nil))
	second.Leader().Thread().(*thread).died()
	wantStatus(t, second, killedBy(unix.SIGKILL))
	if first.Leader().Snapshot().State == Zombie {
		t.Error("another process died too")
	}
}

func TestASleeperIsTimedOnce(t *testing.T) {
	task := spawn(t, newKernel(nil), specFor(nil)).Leader()
	for !task.asleep() {
		runtime.Gosched()
	}
	for range 10 {
		task.Process().CPUTime()
	}
	if n := task.Thread().(*thread).readings; n != 1 {
		t.Errorf("the platform was asked %d times", n)
	}
}

func TestInitTakesAllOthersWithIt(t *testing.T) {
	k := newKernel(nil)
	first, second := spawn(t, k, specFor(nil)), spawn(t, k, specFor(nil))
	first.Kill()
	wantStatus(t, second, killedBy(unix.SIGKILL))
	if _, err := k.Spawn(specFor(nil)); err == nil {
		t.Error("a process started after init had exited")
	}
}

func TestInitShrugsOffSignalsFromInside(t *testing.T) {
	asInit(t, func(task *Task) {
		for _, sig := range []unix.Signal{unix.SIGTERM, unix.SIGSTOP, unix.SIGKILL} {
			if err := task.SignalProcess(task, KernelSignal(sig)); err != nil || task.Interrupted() {
				t.Errorf("%v: error %v, interrupted %v", sig, err, task.Interrupted())
			}
		}
	})
}

func TestInitDiesOfSignalsFromOutside(t *testing.T) {
	for unprotected, want := range map[bool]unix.Signal{true: unix.SIGTERM, false: unix.SIGKILL} {
		spec := specFor(nil)
		spec.Unprotected = unprotected
		p := spawn(t, newKernel(nil), spec)
		if err := errors.Join(p.SendSignal(KernelSignal(unix.SIGTERM)), p.SendSignal(KernelSignal(unix.SIGKILL))); err != nil {
			t.Fatal(err)
		}
		wantStatus(t, p, killedBy(want))
	}
}

func TestSpawnReturnsTheLoadersError(t *testing.T) {
	k, spec := newKernel(nil), specFor(nil)
	spec.Load = func(*Task) (*Image, error) { return nil, unix.ENOEXEC }
	if _, err := k.Spawn(spec); err != unix.ENOEXEC || k.TaskCount() != 0 {
		t.Errorf("error %v and %d tasks, want ENOEXEC and none", err, k.TaskCount())
	}
}

func TestTasksAreBounded(t *testing.T) {
	var k *Kernel
	asInit(t, func(task *Task) {
		var err error
		for k = task.Kernel(); err == nil; {
			_, err = task.Clone(CloneOptions{Flags: threadFlags})
		}
		if err != unix.EAGAIN || k.TaskCount() != MaxTasks {
			t.Errorf("error %v at %d tasks", err, k.TaskCount())
		}
	})
	if n := k.TaskCount(); n != 0 {
		t.Errorf("%d tasks are left", n)
	}
}

func TestIDsWrapAroundThoseInUse(t *testing.T) {
	k := newKernel(nil)
	ns := k.PIDNamespace()
	ns.last = MaxPID - 2
	ns.ids[firstReusedPID], ns.ids[firstReusedPID+1] = &ID{}, &ID{}
	for _, want := range []PID{MaxPID - 1, firstReusedPID + 2} {
		if id, err := ns.reserveID(nil); id.In(ns) != want {
			t.Errorf("got id %d and error %v, want %d", id.In(ns), err, want)
		}
	}
}

func TestQueuedSignalsAreBoundedWithoutALimit(t *testing.T) {
	var k *Kernel
	asInit(t, func(task *Task) {
		k = task.Kernel()
		task.Process().setLimit(unix.RLIMIT_SIGPENDING, unix.Rlimit{Cur: unix.RLIM_INFINITY})
		task.SetSignalMask(allSignals)
		sent := 0
		for sent <= maxQueuedSignals && task.SendSignal(task.UserSignal(firstRealTime, SITkill)) == nil {
			sent++
		}
		if sent != maxQueuedSignals {
			t.Errorf("%d signals were queued", sent)
		}
	})
	if n := k.queuedSignals.Load(); n != 0 {
		t.Errorf("%d signals still count after the process has gone", n)
	}
}

func TestATimerSignalCountsOverruns(t *testing.T) {
	asInit(t, func(task *Task) {
		task.SetSignalMask(allSignals)
		s := &timerSignal{process: task.Process(), id: 7, TimerEvent: TimerEvent{Signal: unix.SIGALRM, Value: 9}}
		s.send(2)
		s.send(3)
		info, err := task.AwaitSignal(allSignals, time.Now())
		if r := info.record(); err != nil || r.Tid != 7 || r.Overrun != 4 || r.Ptr != 9 || s.overruns() != 4 {
			t.Errorf("got %+v, error %v and %d overruns", r, err, s.overruns())
		}
		s.send(1)
		s.cancel()
		if pending := task.PendingSignals(); pending != 0 {
			t.Errorf("signals %#x are pending", pending)
		}
	})
}

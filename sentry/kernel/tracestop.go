package kernel

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A Pace says how far a tracer lets a task run.
type Pace uint8

// The paces. Continue is also that of a task without a tracer.
const (
	Continue Pace = 0
	// Step stops after each instruction.
	Step Pace = 1 << iota
	// ToSyscall stops before and after each syscall.
	ToSyscall
	// Emulate stops before each syscall, and then skips it.
	Emulate
)

// A traceStop is a task's wait for its tracer. Process.mu guards it.
type traceStop struct {
	code    int32       // a signal, and above it an event
	info    *SignalInfo // nil for a job-control stop of a task that was not seized
	message uint64
	arch    syscallArch // of the syscall, if this is a stop at one

	reported  bool
	listening bool // the tracer has let go, until the job's state changes

	over   bool
	pace   Pace
	signal unix.Signal // to go on with
}

func (s *traceStop) event() traceEvent { return traceEvent(s.code >> 8) }

func (s *traceStop) end(pace Pace) { s.over, s.pace = true, pace }

// The messages of the two syscall stops.
const syscallEntered, syscallLeft = 1, 2

// noSyscall is Orig_rax outside a syscall.
const noSyscall = ^uint64(0)

// stopForTracer waits in s until the tracer ends it, the trace ends or the task
// is killed. The caller holds no lock.
func (t *Task) stopForTracer(s *traceStop) {
	tr, p := t.trace.Load(), t.process
	if t.dropStalePace(); tr == nil {
		return
	}
	t.memory.Unpatch(t.thread)
	t.showRegisters()
	killed, ok := tr.enter(s)
	for ok {
		t.sleep()
		p.mu.Lock()
		ok = !s.over && t.killed.Load() == killed && !p.hurried && (!s.listening || !tr.wantsStop())
		p.mu.Unlock()
	}
	p.mu.Lock()
	tr.stop, t.pace, t.pacer = nil, s.pace, tr
	t.updateAttention()
	p.mu.Unlock()
	t.adoptRegisters()
}

// dropStalePace forgets what an earlier tracer asked for, which went while the task ran.
func (t *Task) dropStalePace() {
	if t.pacer != nil && t.pacer != t.trace.Load() {
		t.pace, t.pacer, t.debug = Continue, nil, debugRegisters{}
	}
}

// enter begins a stop, if there is to be one, and says if the task had been killed.
func (tr *trace) enter(s *traceStop) (killed, ok bool) {
	t, p := tr.task, tr.task.process
	t.kernel.mu.Lock()
	defer t.kernel.mu.Unlock()
	p.mu.Lock()
	// Two dying tasks that trace each other must not both wait.
	killed = t.killed.Load()
	if t.trace.Load() != tr || p.hurried || killed && (s.event() != unix.PTRACE_EVENT_EXIT || tr.tracer.killed.Load()) {
		p.mu.Unlock()
		return killed, false
	}
	jobControl := s.info == nil || s.event() == unix.PTRACE_EVENT_STOP
	tr.stop, tr.interrupted = s, false
	if jobControl {
		tr.jobChanged = false
	}
	p.mu.Unlock()
	tr.tellTracer(stoppedBy(unix.Signal(s.code)), !jobControl)
	return killed, true
}

// showRegisters makes the registers as Linux shows them to a debugger.
func (t *Task) showRegisters() {
	const alwaysSet = 0x202
	r := t.Registers()
	if r.Eflags |= alwaysSet; r.Cs == 0 {
		r.Cs, r.Ss = userCS, userSS
	}
	if t.interruption != 0 {
		r.Rax = errnoResult(t.interruption)
	}
}

// adoptRegisters lets them decide whether a syscall restarts. A debugger that
// calls a function cancels that, and brings it back afterwards.
func (t *Task) adoptRegisters() {
	r := t.Registers()
	t.interruption = 0
	switch code := unix.Errno(-r.Rax); code {
	case vfs.ErrRestartSys, vfs.ErrRestartAlways, vfs.ErrRestartNoHandler, vfs.ErrRestartBlock:
		if int32(r.Orig_rax) != -1 {
			t.interruption, r.Rax = code, errnoResult(unix.EINTR)
		}
	}
}

// trapStop returns a stop that no real signal caused.
func (t *Task) trapStop(code int32, message uint64) *traceStop {
	info := t.UserSignal(unix.Signal(code&0x7f), SignalCode(code))
	info.Fields[0] = pair(uint32(t.TID()), uint32(info.Fields[0]>>32))
	return &traceStop{code: code, info: &info, message: message}
}

func eventCode(event traceEvent, sig unix.Signal) int32 { return int32(event)<<8 | int32(sig) }

// reportEvent stops for an event about the task id, and reports whether the
// tracer had asked for it.
func (t *Task) reportEvent(event traceEvent, id *ID) bool {
	tr := t.trace.Load()
	if event == 0 || !tr.has(1<<event) {
		return false
	}
	t.Registers().Rax = errnoResult(unix.ENOSYS) // as all through a syscall
	t.stopForTracer(t.trapStop(eventCode(event, unix.SIGTRAP), uint64(tr.tracer.PIDOf(id))))
	return true
}

// reportExec is for a task that has a new program, and was known as former.
func (t *Task) reportExec(former *ID) {
	if tr := t.trace.Load(); tr != nil && !t.reportEvent(unix.PTRACE_EVENT_EXEC, former) && !tr.seized {
		t.Raise(unix.SIGTRAP)
	}
}

func (t *Task) reportExit() {
	if t.trace.Load().has(unix.PTRACE_O_TRACEEXIT) && t.memory != nil {
		t.process.mu.Lock()
		status := t.endStatus()
		t.process.mu.Unlock()
		t.stopForTracer(t.trapStop(eventCode(unix.PTRACE_EVENT_EXIT, unix.SIGTRAP), uint64(status)))
	}
}

// reportFiltered lets the tracer rewrite a syscall that a filter has passed to
// it, and reports whether there is such a tracer.
func (t *Task) reportFiltered(arch syscallArch, data uint16) bool {
	t.Registers().Rax = errnoResult(unix.ENOSYS)
	if !t.trace.Load().has(unix.PTRACE_O_TRACESECCOMP) {
		return false
	}
	s := t.trapStop(eventCode(unix.PTRACE_EVENT_SECCOMP, unix.SIGTRAP), uint64(data))
	s.arch = arch
	t.stopForTracer(s)
	return true
}

// wantsStop reports whether a job-control stop is due. The caller holds Process.mu.
func (tr *trace) wantsStop() bool { return tr != nil && (tr.interrupted || tr.jobChanged) }

// noteJobChange tells the task that its process is to stop, or has been sent
// SIGCONT. The caller holds Process.mu.
func (t *Task) noteJobChange() {
	switch tr := t.trace.Load(); {
	case tr == nil:
	case tr.seized:
		tr.jobChanged = true
		t.alert()
	case tr.stop == nil && t.stopped:
		tr.interrupted = true
		t.alert()
	}
}

// reportJobState is the stop that wantsStop asks for. The caller holds
// Process.mu, which is dropped meanwhile.
func (t *Task) reportJobState(tr *trace) {
	p := t.process
	sig := p.stop.signal
	if sig == 0 && !tr.seized {
		tr.interrupted = false
		return
	}
	p.mu.Unlock()
	defer p.mu.Lock()
	switch {
	case !tr.seized:
		t.stopForTracer(&traceStop{code: int32(sig)})
	case sig == 0:
		t.stopForTracer(t.trapStop(eventCode(unix.PTRACE_EVENT_STOP, unix.SIGTRAP), 0))
	default:
		t.stopForTracer(t.trapStop(eventCode(unix.PTRACE_EVENT_STOP, sig), 0))
	}
}

// reportSignal lets the tracer replace or withhold a signal, and reports whether
// one is left to act on. The caller holds Process.mu, which is dropped meanwhile.
func (t *Task) reportSignal(tr *trace, taken SignalInfo) (SignalInfo, bool) {
	p, info := t.process, taken
	s := &traceStop{code: info.Signo, info: &info, signal: info.Signal()}
	resumes := p.stop.resumes
	p.mu.Unlock()
	t.stopForTracer(s)
	p.mu.Lock()
	switch {
	case s.signal == 0, t.killed.Load():
		return info, false
	case stopSignals.Has(s.signal) && p.stop.resumes != resumes:
		return info, false // a SIGCONT has overtaken it
	case s.signal != info.Signal():
		info = tr.tracer.UserSignal(s.signal, SIUser).passedTo(t, tr.tracer)
	}
	if t.mask.Has(s.signal) {
		_ = p.send(t, queuedSignal{info: info}) // Linux too loses it if the queue is full
		return info, false
	}
	return info, true
}

func (t *Task) stopAtSyscall(arch syscallArch, message uint64) {
	code := int32(unix.SIGTRAP)
	if t.trace.Load().has(unix.PTRACE_O_TRACESYSGOOD) {
		code |= 0x80
	}
	s := t.trapStop(code, message)
	s.arch = arch
	if t.stopForTracer(s); s.signal != 0 {
		_ = t.SendSignal(KernelSignal(s.signal)) // nobody could be told that the queue is full
	}
}

// beforeSyscall is for a task whose pace is not Continue. It reports whether
// the syscall is to run, and whether the tracer emulates it.
func (t *Task) beforeSyscall(arch syscallArch) (run, emulated bool) {
	if t.dropStalePace(); t.pace&(ToSyscall|Emulate) == 0 {
		return true, false
	}
	emulated = t.pace&Emulate != 0
	t.Registers().Rax = errnoResult(unix.ENOSYS)
	t.stopAtSyscall(arch, syscallEntered)
	return !emulated && t.stillWantsSyscall(), emulated
}

// stillWantsSyscall is for after a stop in which the tracer could cancel it.
func (t *Task) stillWantsSyscall() bool {
	t.interruption = 0
	return int32(t.Registers().Orig_rax) != -1 && !t.killed.Load()
}

func (t *Task) afterSyscall(arch syscallArch) {
	switch t.dropStalePace(); {
	case t.exiting:
	case t.pace == Step:
		t.force(faultInfo(unix.SIGTRAP, trapBreakpoint, platform.Addr(t.Registers().Rip)))
	case t.pace == ToSyscall:
		t.stopAtSyscall(arch, syscallLeft)
	}
}

package kernel

import (
	"errors"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
)

// A faultRecord is the task's last processor exception, which every frame shows.
type faultRecord struct {
	vector, errorCode uint64
	addr              guest.Addr
}

// signalContext is struct sigcontext.
type signalContext struct {
	general           [17]uint64 // in the order of generalRegisters
	flags             uint64
	cs, _, _, ss      uint16 // Linux leaves gs and fs at 0
	errorCode, vector uint64
	oldMask           SignalSet
	cr2, fpState      guest.Addr
	_                 [8]uint64
}

// userContext is struct ucontext.
type userContext struct {
	flags   uint64
	_       guest.Addr
	stack   SignalStack
	machine signalContext
	mask    SignalSet
}

// signalFrame is struct rt_sigframe. The floating-point state lies above it.
type signalFrame struct {
	restorer guest.Addr
	context  userContext
	info     FullSignalInfo
}

const (
	frameSize     = guest.Addr(unsafe.Sizeof(signalFrame{}))
	contextOffset = guest.Addr(unsafe.Offsetof(signalFrame{}.context))
	infoOffset    = guest.Addr(unsafe.Offsetof(signalFrame{}.info))

	// fpOffset is the distance from a frame to its floating-point state. The
	// state is aligned to 64 bytes, and the frame as a function's entry needs.
	fpOffset = (frameSize+15)&^15 + 8

	redZone = 128

	// UC_FP_XSTATE, UC_SIGCONTEXT_SS and UC_STRICT_RESTORE_SS.
	contextFlags = 1 | 2 | 4

	userCS, userSS = 0x33, 0x2b

	flagTrap, flagDirection, flagResume = 1 << 8, 1 << 10, 1 << 16
	// restorableFlags are CF, PF, AF, ZF, SF, TF, DF, OF, RF and AC.
	restorableFlags = 0x50dd5

	legacyFPSize = 512
)

func generalRegisters(r *platform.Registers) [17]*uint64 {
	return [...]*uint64{
		&r.R8, &r.R9, &r.R10, &r.R11, &r.R12, &r.R13, &r.R14, &r.R15,
		&r.Rdi, &r.Rsi, &r.Rbp, &r.Rbx, &r.Rdx, &r.Rax, &r.Rcx, &r.Rsp, &r.Rip,
	}
}

// placeFrame chooses the address of a signal frame.
func (t *Task) placeFrame(action *SignalAction) (guest.Addr, error) {
	sp, stack := guest.Addr(t.Registers().Rsp), &t.altStack
	onAltStack := stack.inUse(sp)
	sp -= redZone
	if action.Flags&saOnStack != 0 && stack.Size != 0 && !stack.inUse(sp) {
		sp, onAltStack = stack.Base+guest.Addr(stack.Size), true
	}
	at := (sp-guest.Addr(platform.FPStateSize()))&^63 - fpOffset
	if onAltStack && !stack.contains(at) {
		return 0, unix.EFAULT
	}
	return at, nil
}

// pushFrame saves the task's context on its stack, and sets it up to run a handler.
func (t *Task) pushFrame(info *SignalInfo, action *SignalAction) error {
	if action.Flags&saRestorer == 0 {
		return unix.EFAULT
	}
	at, err := t.placeFrame(action)
	if err != nil {
		return err
	}
	r, mask := t.Registers(), t.mask
	if t.maskIsTemporary {
		mask = t.savedMask
	}
	frame := signalFrame{
		restorer: action.Restorer,
		context: userContext{flags: contextFlags, stack: t.altStack, mask: mask, machine: signalContext{
			flags: r.Eflags, cs: userCS, ss: userSS, oldMask: mask, fpState: at + fpOffset,
			errorCode: t.lastFault.errorCode, vector: t.lastFault.vector, cr2: t.lastFault.addr,
		}},
		info: FullSignalInfo{SignalInfo: *info},
	}
	for i, register := range generalRegisters(r) {
		frame.context.machine.general[i] = *register
	}

	image := t.Buffer(int(fpOffset) + platform.FPStateSize())
	defer t.releaseBuffer()
	clear(image)
	copy(image, guest.Bytes(&frame))
	if err := t.thread.FPState(image[fpOffset:]); err != nil {
		return err
	}
	if err := t.storeFrame(at, image); err != nil {
		return err
	}

	if t.altStack.Flags&stackAutoDisarm != 0 {
		t.altStack = SignalStack{Flags: stackDisabled}
	}
	r.Rip, r.Rsp, r.Rax = uint64(action.Handler), uint64(at), 0
	r.Rdi, r.Rsi, r.Rdx = uint64(info.Signo), uint64(at+infoOffset), uint64(at+contextOffset)
	r.Cs, r.Ss = userCS, userSS
	r.Eflags &^= flagTrap | flagDirection | flagResume
	return t.thread.SetFPState(nil)
}

// copyFrame tries a copy again while its memory is mapped with prot. At the sandbox's memory
// limit the host can fail a copy until its OOM killer's victim has been freed, and the
// SIGCHLD for that victim would then kill the parent. If the victim is this task's stub, the
// news of that ends the tries. The first come at once, in case another thread has only just
// changed the stack's protection.
func (t *Task) copyFrame(at guest.Addr, size uint64, prot platform.Prot, copied func() bool) error {
	const quickTries, tries, pause = 8, 100, 5 * time.Millisecond
	for try := 1; !copied(); try++ {
		if try == tries || t.killed.Load() || t.memory.Accessible(at, size, prot) < size {
			return unix.EFAULT
		}
		if try > quickTries {
			time.Sleep(pause)
		}
	}
	return nil
}

func (t *Task) storeFrame(at guest.Addr, image []byte) error {
	return t.copyFrame(at, uint64(len(image)), platform.ProtWrite, func() bool {
		_, err := t.CopyOut(at, image)
		return err == nil
	})
}

// loadFrame fills as much of image as it can, which must be least bytes or more.
func (t *Task) loadFrame(at guest.Addr, image []byte, least int) (n int, err error) {
	err = t.copyFrame(at, uint64(least), platform.ProtRead, func() bool {
		n, _ = t.CopyIn(at, image)
		return n >= least
	})
	return n, err
}

// failFrame answers a frame that could not be pushed or popped. One that failed because
// the host has killed the stub is not the guest's fault, and may be the first sign of that.
func (t *Task) failFrame(err error) {
	if errors.Is(err, platform.ErrDead) {
		t.process.lose()
	} else {
		t.force(KernelSignal(unix.SIGSEGV))
	}
}

// SignalReturn is rt_sigreturn. It returns the restored value of rax. A bad
// frame earns the task a SIGSEGV.
func (t *Task) SignalReturn() uint64 {
	t.restart, t.Registers().Orig_rax = nil, noSyscall
	if err := t.popFrame(); err != nil {
		t.failFrame(err)
		return 0
	}
	return t.Registers().Rax
}

func (t *Task) popFrame() error {
	r := t.Registers()
	// The handler's return popped the restorer. One copy usually brings in the
	// floating-point state too.
	at := guest.Addr(r.Rsp)
	const usualOffset = fpOffset - contextOffset
	image := t.Buffer(int(usualOffset) + platform.FPStateSize())
	var context userContext
	n, err := t.loadFrame(at, image, int(unsafe.Sizeof(context)))
	if err != nil {
		return err
	}
	copy(guest.Bytes(&context), image)

	t.SetSignalMask(context.mask)
	// While the stack pointer is still the handler's, a stack in use cannot be changed.
	_ = t.SetAltStack(context.stack) // Linux ignores a bad one here
	for i, register := range generalRegisters(r) {
		*register = context.machine.general[i]
	}
	r.Eflags = r.Eflags&^restorableFlags | context.machine.flags&restorableFlags
	if context.machine.cs|3 != userCS {
		return unix.EFAULT // there is no 32-bit mode to return to
	}

	state := image[usualOffset:]
	switch from := context.machine.fpState; {
	case from == 0:
		state = nil
	case from%16 != 0:
		return unix.EFAULT
	case from != at+usualOffset || n < len(image):
		// The state may be just the legacy part, at the end of a mapping.
		clear(state)
		if _, err := t.loadFrame(from, state, legacyFPSize); err != nil {
			return err
		}
	}
	return t.thread.SetFPState(state)
}

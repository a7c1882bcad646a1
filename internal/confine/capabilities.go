package confine

import (
	"errors"
	"fmt"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// HasCapabilities reports whether all these are in effect for this thread.
func HasCapabilities(capabilities ...uintptr) bool {
	var sets [2]unix.CapUserData
	if unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]) != nil {
		return false
	}
	return !slices.ContainsFunc(capabilities, func(c uintptr) bool { return sets[c/32].Effective&(1<<(c%32)) == 0 })
}

// dropSignal is one that Linux never sends and that Go's threads never block.
const dropSignal = unix.SIGSTKFLT

// patience bounds the wait for threads to run their handlers.
const patience = 10 * time.Second

// sigaction is the structure that rt_sigaction takes.
type sigaction struct {
	handler  uintptr
	flags    uint64
	restorer uintptr
	mask     uint64
}

const (
	saSigInfo  = 0x00000004
	saRestorer = 0x04000000
	saOnStack  = 0x08000000
	saRestart  = 0x10000000
)

// handlerTime is about how long sleeping threads take to run a signal's handler.
const handlerTime = 50 * time.Microsecond

// dropHandler returns the addresses of a signal handler that cuts its thread's
// rights as the signal's value says, and of the code that returns from it.
func dropHandler() (handler, restorer uintptr)

func swapHandler(action *sigaction) error {
	var old sigaction
	_, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(dropSignal),
		uintptr(unsafe.Pointer(action)), uintptr(unsafe.Pointer(&old)), 8, 0, 0)
	if errno != 0 {
		return fmt.Errorf("rt_sigaction: %w", errno)
	}
	*action = old
	return nil
}

// DropCapabilities empties the capability sets of every thread of a process
// that is PID 1 of a new PID namespace, and has just started.
//
// Capabilities belong to a thread, and Go can make a syscall on all threads only
// without cgo. So each thread is sent a signal whose handler makes the call.
func DropCapabilities() error { return restrictThreads(noRuleset, nil) }

// restrictThreads puts each thread under a Landlock ruleset, and then cuts its
// capabilities. So one that fails at the first is seen to have kept them all.
func restrictThreads(ruleset int, capabilities []uintptr) error {
	var keep uint32
	for _, c := range capabilities {
		keep |= 1 << c
	}
	if unix.Getpid() != 1 {
		return errors.New("drop capabilities: not the first process of a PID namespace")
	}
	action := sigaction{flags: saSigInfo | saRestorer | saOnStack | saRestart, mask: ^uint64(0)}
	action.handler, action.restorer = dropHandler()
	if err := swapHandler(&action); err != nil {
		return err
	}
	deadline := time.Now().Add(patience)
	signalled := map[int]bool{}
	for {
		// A thread's clone has finished by the time it runs its handler, and the
		// new thread has a higher ID. So none is missed by a pass that finds nothing.
		privileged := privilegedThreads(keep)
		if len(privileged) == 0 {
			return swapHandler(&action)
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("threads %v did not give up their rights", privileged)
		}
		for _, tid := range privileged {
			if !signalled[tid] {
				signalled[tid] = signalThread(tid, keep, ruleset)
			}
		}
		_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(handlerTime))), nil) // Waking early costs only another pass.
	}
}

// signalThread reports whether it sent dropSignal to a thread, with keep and ruleset as its value.
func signalThread(tid int, keep uint32, ruleset int) bool {
	const siQueue = -1
	info := [32]int32{0: int32(dropSignal), 2: siQueue, 6: int32(keep), 7: int32(ruleset)}
	_, _, errno := unix.RawSyscall6(unix.SYS_RT_TGSIGQUEUEINFO, 1, uintptr(tid), uintptr(dropSignal), uintptr(unsafe.Pointer(&info)), 0, 0)
	return errno == 0
}

// privilegedThreads lists this process's threads whose capabilities are not keep.
// A new namespace numbers its tasks from 1, leaving gaps only where one has ended.
func privilegedThreads(keep uint32) []int {
	const widestGap = 64
	var tids []int
	for tid, last := 1, 1; tid <= last+widestGap; tid++ {
		if unix.Tgkill(1, tid, 0) != nil {
			continue
		}
		last = tid
		header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3, Pid: int32(tid)}
		var sets [2]unix.CapUserData
		if unix.Capget(&header, &sets[0]) != nil || sets != [2]unix.CapUserData{{Effective: keep, Permitted: keep}} {
			tids = append(tids, tid)
		}
	}
	return tids
}

package kernel

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
)

// SignalCode is si_code: where a signal came from.
type SignalCode int32

// The codes that any signal can have.
const (
	SIUser   SignalCode = 0
	SIKernel SignalCode = 0x80
	SITimer  SignalCode = -2
	SITkill  SignalCode = -6
	siIO     SignalCode = -5
)

// The codes of SIGCHLD.
const (
	cldExited    SignalCode = 1
	cldKilled    SignalCode = 2
	cldDumped    SignalCode = 3
	cldTrapped   SignalCode = 4
	cldStopped   SignalCode = 5
	cldContinued SignalCode = 6
)

// SignalInfo is the 48 bytes of siginfo_t that Linux keeps. The guest's has 128.
type SignalInfo struct {
	Signo, Errno int32
	Code         SignalCode
	_            int32
	// Fields is the union, whose meaning depends on the signal and the code.
	Fields [4]uint64
}

// FullSignalInfo is siginfo_t.
type FullSignalInfo struct {
	SignalInfo
	_ [80]byte
}

// Signal is the signal that info is about.
func (info *SignalInfo) Signal() unix.Signal { return unix.Signal(info.Signo) }

func pair(low, high uint32) uint64 { return uint64(low) | uint64(high)<<32 }

// KernelSignal describes a signal that no process sent.
func KernelSignal(sig unix.Signal) SignalInfo { return SignalInfo{Signo: int32(sig), Code: SIKernel} }

// UserSignal describes a signal from t, as t's own namespaces number things.
// Anyone may call it.
func (t *Task) UserSignal(sig unix.Signal, code SignalCode) SignalInfo {
	c := t.Credentials()
	sender := pair(uint32(t.process.PID()), uint32(c.UserNamespace.ShownUID(c.RealUID)))
	return SignalInfo{Signo: int32(sig), Code: code, Fields: [4]uint64{sender}}
}

// passedTo restates the sender in a signal from one task for another.
func (info SignalInfo) passedTo(receiver, sender *Task) SignalInfo {
	outside := receiver.PIDOf(sender.process.id) == 0
	if sig := info.Signal(); ValidSignal(sig) && unblockable.Has(sig) {
		// Nobody can read the details of these two. To an init they say whether it must obey.
		if info.Code = SIUser; outside {
			info.Code = SIKernel
		}
	}
	if info.Code > 0 || info.Code == SITimer || info.Code == siIO {
		return info
	}
	pid, uid := uint32(info.Fields[0]), auth.UID(info.Fields[0]>>32)
	if outside {
		pid = 0
	}
	if from, to := sender.UserNamespace(), receiver.UserNamespace(); from != to {
		uid, _ = from.KernelUID(uid)
		uid = to.ShownUID(uid)
	}
	info.Fields[0] = pair(pid, uint32(uid))
	return info
}

func faultInfo(sig unix.Signal, code SignalCode, addr guest.Addr) SignalInfo {
	return SignalInfo{Signo: int32(sig), Code: code, Fields: [4]uint64{uint64(addr)}}
}

func childInfo(sig unix.Signal, code SignalCode, pid PID, uid auth.UID, status int32, used platform.CPUTime) SignalInfo {
	return SignalInfo{Signo: int32(sig), Code: code, Fields: [4]uint64{
		pair(uint32(pid), uint32(uid)), uint64(uint32(status)), uint64(Ticks(used.User)), uint64(Ticks(used.System)),
	}}
}

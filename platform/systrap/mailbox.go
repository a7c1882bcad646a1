package systrap

import (
	"fmt"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/platform/internal/host"
)

// A mailbox is the memory that one stub shares with the Sentry: a transfer
// buffer, a signal stack and a header. The stub can write all of it at any moment, so the
// Sentry reads each field once, and trusts none.
const (
	mailboxSize   = 16 << 10
	transferSize  = 4 << 10
	headerSize    = 512
	stackTop      = mailboxSize - headerSize
	stackSize     = stackTop - transferSize
	mailboxProt   = unix.PROT_READ | unix.PROT_WRITE
	mailboxFlags  = unix.MAP_SHARED | unix.MAP_FIXED
	mailboxAdvice = unix.MADV_DONTFORK
)

// Offsets in the stub's code.
const (
	lightEntry      = 16
	refusal         = 64
	copyInstruction = 128
	hintsOffset     = host.DataOffset

	interruptSignal = host.InterruptSignal
)

// A turn says who acts next and, if it is the stub, what it does.
type turn = uint32

const (
	turnBirth   turn = iota // map the mailbox
	turnSentry              // the stub has reported, and waits
	turnResume              // make the posted calls or copy, and run guest code
	turnCall                // make header.call
	turnClone               // the same, and a child takes header.birth
	turnSwap                // compare and swap, with header.call's arguments
	turnFrame               // having come the light way, trap to leave a signal frame
	turnCopy                // copy memory, with header.call's arguments
	turnCopying             // the stub has claimed that
	turnSettle              // make the posted calls
)

// waitBy says how a stub that has reported waits for its turn.
type waitBy = uint32

const (
	waitByRinging waitBy = iota
	waitBySpinning
	waitBySleeping
	waitByLoitering // spinning, but with a yield for other stubs
	waitByYielding  // which the stub changes to waitByRinging when it tires
)

// In a header, all that an ordinary answer changes shares one cache line: light's
// rax, and the fields from turn to calls.
type header struct {
	frame  atomic.Uint64 // the stub's address of its signal frame, or 0 for light
	fsBase uint64
	gsBase uint64
	light  general
	turn   atomic.Uint32
	waitBy atomic.Uint32

	// In a report, transfer has length bytes that were fetched from at. In an answer
	// it has as many to copy there, or else so many host.Calls to make.
	at     uint64
	length uint32
	calls  uint32

	result uint64
	call   host.Call
	birth  birth
}

// birth is what a new stub needs in order to find its mailbox, in R12 to R15.
type birth struct {
	header, offset, password, fd uint64
}

type mailbox struct {
	transfer [transferSize]byte
	stack    [stackSize]byte
	header
	_ [headerSize - unsafe.Sizeof(header{})]byte
}

func stubCode() unsafe.Pointer

// slabSize is the number of mailboxes that share a host descriptor and a
// mapping in the Sentry, which are too slow to make for each.
const slabSize = 64

// A slab hands out each of its mailboxes once. A hostile stub can pass its
// mapping on to a child, so a used mailbox is never safe to give to another.
type slab struct {
	fd           int
	memory       []byte
	used, unused int // handed out, and given back
}

func newSlab() (*slab, error) {
	fd, err := unix.MemfdCreate("mailboxes", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("create mailboxes: %w", err)
	}
	s := &slab{fd: fd}
	if err = unix.Ftruncate(fd, slabSize*mailboxSize); err == nil {
		s.memory, err = unix.Mmap(fd, 0, slabSize*mailboxSize, mailboxProt, unix.MAP_SHARED)
	}
	if err != nil {
		unix.Close(fd)
		return nil, fmt.Errorf("map mailboxes: %w", err)
	}
	return s, nil
}

// take returns a fresh mailbox and its offset in the file.
func (s *slab) take() (*mailbox, uint64) {
	offset := s.used * mailboxSize
	s.used++
	return (*mailbox)(unsafe.Pointer(&s.memory[offset])), uint64(offset)
}

// pin keeps the slab mapped until one more giveBack.
func (s *slab) pin() { s.unused-- }

// giveBack says that nothing in the Sentry will touch one mailbox again.
func (s *slab) giveBack() {
	if s.unused++; s.unused == slabSize {
		go func() {
			_ = unix.Munmap(s.memory)
			unix.Close(s.fd)
		}()
	}
}

// general is the registers at the start of Linux's sigcontext.
type general struct {
	r8, r9, r10, r11, r12, r13, r14, r15   uint64
	rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp uint64
	rip, eflags                            uint64
}

// frame is Linux's ucontext_t and the siginfo_t after it.
type frame struct {
	flags, link uint64
	stack       struct{ base, flags, size uint64 }

	general
	cs, _, _, ss                            uint16
	errorCode, vector, _, _, fpStateAddress uint64
	_                                       [8]uint64

	mask uint64
	info host.SignalInfo
	_    [128 - unsafe.Sizeof(host.SignalInfo{})]byte
}

// frameLayout returns the offsets in the stack at which Linux puts a frame and its
// floating-point state on an empty signal stack.
func frameLayout() (frameOffset, fpOffset uint64) {
	fpOffset = uint64(stackSize-platform.FPStateSize()) &^ 63
	return (fpOffset - uint64(unsafe.Sizeof(frame{})) - 8) &^ 15, fpOffset
}

func (f *general) load(r *platform.Registers) {
	r.R8, r.R9, r.R10, r.R11, r.R12, r.R13, r.R14, r.R15 = f.r8, f.r9, f.r10, f.r11, f.r12, f.r13, f.r14, f.r15
	r.Rdi, r.Rsi, r.Rbp, r.Rbx, r.Rdx, r.Rax, r.Rcx, r.Rsp = f.rdi, f.rsi, f.rbp, f.rbx, f.rdx, f.rax, f.rcx, f.rsp
	r.Rip, r.Eflags = f.rip, f.eflags
}

func (f *general) store(r *platform.Registers) {
	f.r8, f.r9, f.r10, f.r11, f.r12, f.r13, f.r14, f.r15 = r.R8, r.R9, r.R10, r.R11, r.R12, r.R13, r.R14, r.R15
	f.rdi, f.rsi, f.rbp, f.rbx, f.rdx, f.rax, f.rcx, f.rsp = r.Rdi, r.Rsi, r.Rbp, r.Rbx, r.Rdx, r.Rax, r.Rcx, r.Rsp
	f.rip, f.eflags = r.Rip, r.Eflags
}

package loader

import (
	"crypto/rand"

	"gvisor.dev/gvisor/pkg/abi/linux"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/mm"
)

const (
	atMinSigStackSize = 51
	randomBytes       = 16
	platformName      = "x86_64\x00"
)

// A startup is the facts that the auxiliary vector gives a new program.
type startup struct {
	vdso, entry, headers, interpreterBase guest.Addr

	headerCount int
	credentials *auth.Credentials
	secure      bool
}

// auxv returns the vector, given the addresses of the data that it points at.
func (s startup) auxv(random, path guest.Addr) []uint64 {
	// A signal frame: its fixed part, and the worst padding for both alignments.
	const frameOverhead = 440 + 8 + 15 + 63
	hwcap, hwcap2 := platform.HardwareCapabilities()
	var vector []uint64
	if s.vdso != 0 {
		vector = []uint64{linux.AT_SYSINFO_EHDR, uint64(s.vdso)}
	}
	var secure uint64
	if s.secure {
		secure = 1
	}
	return append(vector,
		atMinSigStackSize, uint64(platform.FPStateSize()+frameOverhead+15)&^15,
		linux.AT_HWCAP, hwcap,
		linux.AT_PAGESZ, platform.PageSize,
		linux.AT_CLKTCK, linux.CLOCKS_PER_SEC,
		linux.AT_PHDR, uint64(s.headers),
		linux.AT_PHENT, programHeaderSize,
		linux.AT_PHNUM, uint64(s.headerCount),
		linux.AT_BASE, uint64(s.interpreterBase),
		linux.AT_FLAGS, 0,
		linux.AT_ENTRY, uint64(s.entry),
		linux.AT_UID, uint64(s.credentials.UserNamespace.ShownUID(s.credentials.RealUID)),
		linux.AT_EUID, uint64(s.credentials.UserNamespace.ShownUID(s.credentials.EffectiveUID)),
		linux.AT_GID, uint64(s.credentials.UserNamespace.ShownGID(s.credentials.RealGID)),
		linux.AT_EGID, uint64(s.credentials.UserNamespace.ShownGID(s.credentials.EffectiveGID)),
		linux.AT_SECURE, secure,
		linux.AT_RANDOM, uint64(random),
		linux.AT_HWCAP2, hwcap2,
		linux.AT_EXECFN, uint64(path),
		linux.AT_PLATFORM, uint64(random)+randomBytes,
		linux.AT_NULL, 0,
	)
}

func textSize(list ...string) (size guest.Addr) {
	for _, text := range list {
		size += guest.Addr(len(text) + 1)
	}
	return size
}

// stackNeeded is the least stack that p can start with.
func stackNeeded(p Program) uint64 {
	const room = 128 << 10
	pointers := pointerSize * (len(p.Args) + len(p.Env))
	return uint64(textSize(p.Path)+textSize(p.Args...)+textSize(p.Env...)) + uint64(pointers) + room
}

// buildStack returns the contents of a new stack that ends at top, and sets the
// fields of layout that point into it. From its start it holds argc, argv, envp
// and auxv; `gap` bytes; the random bytes and the platform's name; the strings;
// the path; and a null pointer.
func buildStack(p Program, s startup, top, gap guest.Addr, layout *mm.Program) []byte {
	path := top - pointerSize - textSize(p.Path)
	layout.Env = mm.Range{Start: path - textSize(p.Env...), End: path}
	layout.Args = mm.Range{Start: layout.Env.Start - textSize(p.Args...), End: layout.Env.Start}
	random := (layout.Args.Start - randomBytes - guest.Addr(len(platformName))) &^ 15
	layout.Auxv = s.auxv(random, path)

	wordCount := 1 + len(p.Args) + 1 + len(p.Env) + 1 + len(layout.Auxv)
	layout.Stack = (random - gap - guest.Addr(wordCount*pointerSize)) &^ 15
	stack := make([]byte, top-layout.Stack)
	at := func(addr guest.Addr) []byte { return stack[addr-layout.Stack:] }

	words := append(make([]uint64, 0, wordCount), uint64(len(p.Args)))
	next := layout.Args.Start
	for _, list := range [][]string{p.Args, p.Env} {
		for _, text := range list {
			words = append(words, uint64(next))
			next += guest.Addr(copy(at(next), text) + 1)
		}
		words = append(words, 0)
	}
	copy(stack, guest.SliceBytes(append(words, layout.Auxv...)))
	_, _ = rand.Read(at(random)[:randomBytes]) // never fails
	copy(at(random+randomBytes), platformName)
	copy(at(path), p.Path)
	return stack
}

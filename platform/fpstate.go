package platform

import (
	"encoding/binary"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/cpu"
)

// Offsets and values in the XSAVE area of a signal frame.
const (
	fpControlWord = 0
	fpMXCSR       = 24
	fpSoftware    = 464 // struct _fpx_sw_bytes
	fpHeader      = 512
	fpExtended    = 576

	fpMagic1     = 0x46505853
	fpMagic2     = 0x46505845
	fpMagic2Size = 4

	featuresLegacy  = 0b11    // x87 and SSE
	featureTileData = 1 << 18 // needs a permission that no guest thread has
)

type xsaveLayout struct {
	features  uint64
	size      int
	mxcsrMask uint32
}

// hostXSAVE is computed on first use, because cpuid traps in a virtual machine.
var hostXSAVE = sync.OnceValue(func() xsaveLayout {
	l := xsaveLayout{features: cpu.XCR0() &^ featureTileData, size: fpExtended, mxcsrMask: 0xffff}
	for bit := uint32(2); bit < 63; bit++ {
		if l.features&(1<<bit) != 0 {
			part := cpu.ID(0xd, bit) // its size and its offset
			l.size = max(l.size, int(part[cpu.EAX]+part[cpu.EBX]))
		}
	}
	return l
})

// FPStateSize is the size of the floating-point state in a signal frame, where
// it is aligned to 64 bytes.
func FPStateSize() int { return hostXSAVE().size + fpMagic2Size }

// CleanFPState is for implementations of Thread. It checks src as
// Thread.SetFPState must, and stores a well-formed copy in dst.
func CleanFPState(dst, src []byte) error {
	l, le := hostXSAVE(), binary.LittleEndian
	dst = dst[:FPStateSize()]
	present := uint64(featuresLegacy)
	switch {
	case src == nil:
		clear(dst)
		le.PutUint16(dst[fpControlWord:], 0x37f)
		le.PutUint32(dst[fpMXCSR:], 0x1f80)
		present = initialPKRU(dst, l) | featuresLegacy
	case len(src) != len(dst) || le.Uint32(src[fpMXCSR:])&^l.mxcsrMask != 0:
		return unix.EINVAL
	default:
		// Without the magic numbers Linux restores the legacy part alone.
		if le.Uint32(src[fpSoftware:]) == fpMagic1 && le.Uint32(src[l.size:]) == fpMagic2 {
			present = le.Uint64(src[fpHeader:])
			if present&^l.features != 0 || le.Uint64(src[fpHeader+8:])|le.Uint64(src[fpHeader+16:]) != 0 {
				return unix.EINVAL
			}
		}
		copy(dst, src)
	}
	clear(dst[fpHeader:fpExtended])
	le.PutUint64(dst[fpHeader:], present)
	MarkFPState(dst)
	return nil
}

// initialPKRU stores Linux's initial protection-key rights, if the processor
// has them, and returns the feature bit that it filled in.
func initialPKRU(dst []byte, l xsaveLayout) uint64 {
	const featurePKRU, allButKeyZero = 1 << 9, 0x55555554
	if l.features&featurePKRU == 0 {
		return 0
	}
	binary.LittleEndian.PutUint32(dst[pkruOffset():], allButKeyZero)
	return featurePKRU
}

var pkruOffset = sync.OnceValue(func() uint32 { return cpu.ID(0xd, 9)[cpu.EBX] })

// MarkFPState is for implementations of Thread. It adds the fields that turn a
// bare XSAVE area into that of a signal frame.
func MarkFPState(state []byte) {
	l, le := hostXSAVE(), binary.LittleEndian
	clear(state[fpSoftware:fpHeader])
	le.PutUint32(state[fpSoftware:], fpMagic1)
	le.PutUint32(state[fpSoftware+4:], uint32(FPStateSize()))
	le.PutUint64(state[fpSoftware+8:], l.features)
	le.PutUint32(state[fpSoftware+16:], uint32(l.size))
	le.PutUint32(state[l.size:], fpMagic2)
}

// FPFeatures has a bit of XCR0 for each part of the state in a signal frame.
func FPFeatures() uint64 { return hostXSAVE().features }

// LimitFPState is for implementations of Thread. It marks the parts of a whole
// XSAVE area that are not among features as absent, and the legacy part as present.
func LimitFPState(state []byte, features uint64) {
	le := binary.LittleEndian
	le.PutUint64(state[fpHeader:], le.Uint64(state[fpHeader:])&features|featuresLegacy)
}

// DebuggerFPState turns the state of a signal frame, in place, into the XSAVE
// area that ptrace and core dumps show.
func DebuggerFPState(state []byte) []byte {
	l := hostXSAVE()
	clear(state[fpSoftware:fpHeader])
	binary.LittleEndian.PutUint64(state[fpSoftware:], l.features)
	return state[:l.size]
}

// OverwriteFPState puts the start of a debugger's XSAVE area into the state of a
// signal frame.
func OverwriteFPState(state, area []byte) {
	if copy(state[:hostXSAVE().size], area) <= fpHeader {
		state[fpHeader] |= featuresLegacy
	}
	MarkFPState(state)
}

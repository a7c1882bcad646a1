// Package host has what the platforms share. Most of it is for systrap and ptrace:
// both run guest code in host processes, called stubs, that descend from one source
// stub. It is not an API.
//
// Above the guest's memory, every stub has the arena:
//
//	Code       one page: the platform's stub, its data, then the bootstrap
//	script     the bootstrap's instructions, in the source stub only
//	vDSO       the host's, with its data pages
//	Free       up to 4 GiB from Code, for the platform
package host

import (
	"bytes"
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
)

const (
	// DataOffset is where a platform's data lies in the page of code.
	DataOffset = platform.PageSize / 2

	bootstrapOffset = platform.PageSize * 3 / 4
	scriptOffset    = platform.PageSize
	scriptSize      = 3 * platform.PageSize
	vdsoOffset      = scriptOffset + scriptSize
	arenaSize       = 1 << 20

	arenaStep    = 4 << 30
	highestArena = 1<<47 - arenaStep
	userSpaceEnd = platform.MaxSegmentBase

	// LowestAddress is the usual vm.mmap_min_addr.
	LowestAddress = 64 << 10

	// EndOfCode is the QUAD that ends a piece of relocatable assembly.
	EndOfCode = 0xcccccccccccccccc
)

// An Arena is the part of every stub's address space that is not the guest's.
type Arena struct {
	// Code is the page that holds the stub's code, at its start.
	Code platform.Addr
	// Free is the start of the space that the platform may map.
	Free platform.Addr

	memory []byte           // in this process, until the source is started
	clock  []platform.Range // the vDSO's mappings in this process, in order
	vdso   platform.Range   // in the stubs
}

// NewArena prepares an arena around position-independent code that ends in
// EndOfCode, and at most 1 KiB of data.
func NewArena(code unsafe.Pointer, data []byte) (*Arena, error) {
	a := new(Arena)
	if err := a.reserve(); err != nil {
		return nil, fmt.Errorf("reserve memory for the stub: %w", err)
	}
	copy(a.memory[:DataOffset], codeAt(code))
	copy(a.memory[DataOffset:bootstrapOffset], data)
	copy(a.memory[bootstrapOffset:scriptOffset], codeAt(bootstrapCode()))
	if err := unix.Mprotect(a.memory[:scriptOffset], unix.PROT_READ|unix.PROT_EXEC); err != nil {
		return nil, fmt.Errorf("make the stub executable: %w", err)
	}
	clock, vdso, err := FindVDSO()
	if err != nil {
		return nil, fmt.Errorf("find the host's vDSO: %w", err)
	}
	if a.clock = clock; vdso.Len() > 0 {
		a.vdso = platform.Range{Start: a.moved(vdso.Start), End: a.moved(vdso.End)}
	}
	return a, nil
}

// Layout is that of every stub.
func (a *Arena) Layout() platform.Layout {
	return platform.Layout{Min: LowestAddress, Max: a.Code, VDSO: a.vdso}
}

func codeAt(p unsafe.Pointer) []byte {
	code := unsafe.Slice((*byte)(p), DataOffset)
	return code[:bytes.Index(code, bytes.Repeat([]byte{EndOfCode & 0xff}, 8))+1]
}

// reserve takes the highest place that this process's own mappings leave free.
func (a *Arena) reserve() error {
	const readWrite, fresh = unix.PROT_READ | unix.PROT_WRITE, unix.MAP_PRIVATE | unix.MAP_ANONYMOUS
	for a.Code = highestArena; ; a.Code -= arenaStep {
		p, err := unix.MmapPtr(-1, 0, unsafe.Add(nil, a.Code), arenaSize, readWrite, fresh|unix.MAP_FIXED_NOREPLACE)
		if errors.Is(err, unix.EEXIST) {
			continue
		} else if err != nil {
			return err
		}
		a.memory, a.Free = unsafe.Slice((*byte)(p), arenaSize), a.Code+arenaSize
		_, err = unix.MmapPtr(-1, 0, unsafe.Add(p, scriptOffset), scriptSize, readWrite,
			unix.MAP_SHARED|unix.MAP_ANONYMOUS|unix.MAP_FIXED)
		return err
	}
}

// moved translates an address in this process's vDSO mappings to the stubs'.
func (a *Arena) moved(addr platform.Addr) platform.Addr {
	return a.Code + vdsoOffset + addr - a.clock[0].Start
}

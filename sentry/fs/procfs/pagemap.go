package procfs

import (
	"encoding/binary"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/mm"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A pageMap has a word for each page. As for a reader without privilege on Linux,
// it shows no frame numbers.
type pageMap struct {
	vfs.AlwaysReady
	memory *mm.AddressSpace
}

func (s subject) openPageMap(c vfs.Caller) (vfs.FileOps, error) {
	memory, err := s.memoryFor(c)
	return pageMap{memory: memory}, err
}

func (f pageMap) ReadAt(_ vfs.Caller, dst []byte, offset int64) (int, error) {
	const wordSize, present, shared = 8, 1 << 63, 1 << 61
	const end = platform.MaxSegmentBase / platform.PageSize * wordSize
	if offset%wordSize != 0 || len(dst)%wordSize != 0 {
		return 0, unix.EINVAL
	}
	if offset >= end || !f.memory.TryHold() {
		return 0, nil
	}
	defer f.memory.Release()
	dst = dst[:min(int64(len(dst)), end-offset)]
	clear(dst)
	first := mm.Addr(offset / wordSize * platform.PageSize)
	parts, _ := f.memory.Find(mm.Range{Start: first, End: first + mm.Addr(len(dst)/wordSize*platform.PageSize)})
	for _, m := range parts {
		word := uint64(present)
		if m.Flags.Has(mm.Shared) || m.File != nil && m.Prot&platform.ProtWrite == 0 {
			word |= shared
		}
		states, err := f.memory.PageStates(m.Range)
		if err != nil {
			return 0, err
		}
		words := dst[(m.Start-first)/platform.PageSize*wordSize:]
		for i, state := range states {
			if state != platform.PageAbsent {
				binary.LittleEndian.PutUint64(words[i*wordSize:], word)
			}
		}
	}
	return len(dst), nil
}

func (pageMap) WriteAt(vfs.Caller, []byte, int64) (int, error) { return 0, unix.EINVAL }

func (pageMap) Close() {}

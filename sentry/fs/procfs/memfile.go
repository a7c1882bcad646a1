package procfs

import (
	"io"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/mm"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func (s subject) openMemory(c vfs.Caller) (vfs.FileOps, error) {
	memory, err := s.memoryFor(c)
	return &memoryFile{memory: memory}, err
}

// A memoryFile shows the address space that it was opened on, without keeping
// that alive. It has an offset of its own, because the VFS would lock its one,
// and forced access may wait for another task.
type memoryFile struct {
	vfs.AlwaysReady
	memory *mm.AddressSpace
	offset atomic.Int64
}

func (f *memoryFile) transfer(c vfs.Caller, data []byte, offset int64, move func(kernel.ForcedMemory, guest.Addr, []byte) (int, error)) (int, error) {
	t, ok := c.(interface {
		Forcing(*mm.AddressSpace) kernel.ForcedMemory
	})
	if !ok || !f.memory.TryHold() {
		return 0, nil
	}
	defer f.memory.Release()
	n, err := move(t.Forcing(f.memory), guest.Addr(offset), data)
	if n == 0 && err != nil {
		return 0, unix.EIO
	}
	return n, nil
}

func (f *memoryFile) ReadAt(c vfs.Caller, dst []byte, offset int64) (int, error) {
	return f.transfer(c, dst, offset, kernel.ForcedMemory.CopyIn)
}

func (f *memoryFile) WriteAt(c vfs.Caller, src []byte, offset int64) (int, error) {
	return f.transfer(c, src, offset, kernel.ForcedMemory.CopyOut)
}

func (f *memoryFile) Read(c vfs.Caller, dst []byte) (int, error) {
	n, err := f.ReadAt(c, dst, f.offset.Load())
	f.offset.Add(int64(n))
	return n, err
}

func (f *memoryFile) Write(c vfs.Caller, src []byte) (int, error) {
	n, err := f.WriteAt(c, src, f.offset.Load())
	f.offset.Add(int64(n))
	return n, err
}

func (f *memoryFile) SeekTo(_ vfs.Caller, _, offset int64, whence vfs.Whence) (int64, error) {
	switch whence {
	case io.SeekStart:
		f.offset.Store(offset)
		return offset, nil
	case io.SeekCurrent:
		return f.offset.Add(offset), nil
	}
	return 0, unix.EINVAL
}

func (*memoryFile) Close() {}

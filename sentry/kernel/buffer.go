package kernel

import (
	"math/bits"
	"sync"
)

const (
	minBufferShift = 12
	maxBufferShift = 20

	// MaxBuffer is the most that Task.Buffer hands out.
	MaxBuffer = 1 << maxBufferShift
)

// A bufferPool keeps idle buffers by size, in powers of two.
type bufferPool [maxBufferShift - minBufferShift + 1]sync.Pool

func bufferClass(n int) int { return max(bits.Len(uint(max(n, 1)-1))-minBufferShift, 0) }

// Buffer returns min(n, MaxBuffer) bytes of scratch memory, valid until the
// syscall returns. A second call may return the same memory. It holds other
// processes' data, so copy out only what you wrote.
func (t *Task) Buffer(n int) []byte {
	n = min(n, MaxBuffer)
	if t.buffer == nil || len(*t.buffer) < n {
		// A buffer that is too small may still be in use, and is left to the collector.
		class := bufferClass(n)
		if t.buffer, _ = t.kernel.buffers[class].Get().(*[]byte); t.buffer == nil {
			t.buffer = new(make([]byte, 1<<(class+minBufferShift)))
		}
	}
	return (*t.buffer)[:n:n]
}

func (t *Task) releaseBuffer() {
	if t.buffer != nil {
		t.kernel.buffers[bufferClass(len(*t.buffer))].Put(t.buffer)
		t.buffer = nil
	}
}

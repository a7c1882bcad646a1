package socket

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
)

func FuzzControlMessages(f *testing.F) {
	f.Add(unix.UnixRights(0, 1, 2), uint8(255))
	f.Add(append(unix.UnixCredentials(&unix.Ucred{Pid: 1}), unix.UnixRights(3)...), uint8(50))
	f.Add(Encode(unix.Cmsghdr{Len: 1 << 63}), uint8(0))
	f.Fuzz(func(t *testing.T, buffer []byte, capacity uint8) {
		messages, err := ParseControl(buffer)
		if err != nil {
			if err != unix.EINVAL {
				t.Fatalf("got %v, want EINVAL", err)
			}
			return
		}
		w := ControlWriter{Capacity: int(capacity)}
		for _, m := range messages {
			w.Add(m)
		}
		again, err := ParseControl(w.Bytes)
		if err != nil || len(w.Bytes) > w.Capacity {
			t.Fatalf("%d bytes of room got %x: %v", w.Capacity, w.Bytes, err)
		}
		if diff := cmp.Diff(messages, again); (diff != "") != w.Truncated {
			t.Fatalf("truncated: %v; messages (-parsed +written):\n%s", w.Truncated, diff)
		}
	})
}

package socket

import (
	"bytes"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

// Whatever fits of some messages parses back as a prefix of them, and the
// writer says whether that is all.
func TestControlWriterTruncatesToAPrefix(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		payloads := rapid.SliceOfN(rapid.SliceOfN(rapid.Byte(), 0, 20), 0, 4).Draw(t, "payloads")
		w := ControlWriter{Capacity: rapid.IntRange(0, 160).Draw(t, "capacity")}
		for i, data := range payloads {
			w.Add(Control{Level: unix.SOL_IP, Type: int32(i), Data: data})
		}
		if len(w.Bytes) > w.Capacity {
			t.Fatalf("wrote %d bytes", len(w.Bytes))
		}
		parsed, err := ParseControl(w.Bytes)
		if err != nil {
			t.Fatal(err)
		}
		whole := len(parsed) == len(payloads)
		for i, m := range parsed {
			if m.Type != int32(i) || !bytes.HasPrefix(payloads[i], m.Data) {
				t.Fatalf("message %d is %v", i, m)
			}
			whole = whole && len(m.Data) == len(payloads[i])
		}
		if w.Truncated == whole {
			t.Fatalf("Truncated is %v for %v", w.Truncated, parsed)
		}
	})
}

func TestParseControlRefusesBadLengths(t *testing.T) {
	for _, length := range []uint64{0, unix.SizeofCmsghdr - 1, unix.SizeofCmsghdr + 1, 1 << 63} {
		if _, err := ParseControl(Encode(unix.Cmsghdr{Len: length})); err != unix.EINVAL {
			t.Errorf("length %d: got %v, want EINVAL", length, err)
		}
	}
}

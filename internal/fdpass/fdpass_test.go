package fdpass

import (
	"io"
	"testing"

	"golang.org/x/sys/unix"
)

func TestReceive(t *testing.T) {
	for name, c := range map[string]struct {
		dataRoom, fdRoom int
		want             error
	}{
		"all fits":             {4, 2, nil},
		"too much data":        {3, 2, unix.EMSGSIZE},
		"too many descriptors": {4, 1, unix.EMFILE},
	} {
		t.Run(name, func(t *testing.T) {
			pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
			if err != nil {
				t.Fatal(err)
			}
			defer unix.Close(pair[1])
			// Sending the sender's own end shows when its last copy has closed.
			if err := Send(pair[0], []byte("data"), pair[0], pair[0]); err != nil {
				t.Fatal(err)
			}
			unix.Close(pair[0])
			data, fds := make([]byte, c.dataRoom), make([]int, c.fdRoom)
			n, count, err := Receive(pair[1], data, fds, 0)
			if err != c.want || err == nil && (string(data[:n]) != "data" || count != 2) {
				t.Fatalf("got %q with %d descriptors, error %v", data[:n], count, err)
			}
			for _, fd := range fds[:count] {
				if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); flags != unix.FD_CLOEXEC {
					t.Errorf("a descriptor has flags %d: %v", flags, err)
				}
				unix.Close(fd)
			}
			if _, _, err := Receive(pair[1], data, fds, unix.MSG_DONTWAIT); err != io.EOF {
				t.Errorf("a copy is still open: got %v, want EOF", err)
			}
		})
	}
}

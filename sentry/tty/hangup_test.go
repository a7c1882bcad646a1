package tty

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func TestRevokingCutsOffOnlyTheFilesThatAreOpen(t *testing.T) {
	m, err := NewDevpts(vfs.New(), Options{}).NewConsole(caller.Credentials(), unix.Termios{}, unix.Winsize{})
	if err != nil {
		t.Fatal(err)
	}
	open := func() vfs.Stream {
		ops, err := m.terminal.openReplica(caller, unix.O_RDWR)
		if err != nil {
			t.Fatal(err)
		}
		return ops.(vfs.Stream)
	}
	old := open()
	m.terminal.Revoke()
	if _, err := old.Write(caller, []byte("old")); err != unix.EIO {
		t.Errorf("write to a revoked file: %v, want EIO", err)
	}
	if _, err := open().Write(caller, []byte("new")); err != nil {
		t.Fatal(err)
	}
	output := make([]byte, 16)
	if n, _ := m.Read(caller, output); string(output[:n]) != "new" {
		t.Errorf("the master read %q, want \"new\"", output[:n])
	}
}

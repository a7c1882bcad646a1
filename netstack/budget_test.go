package netstack

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/socket"
)

// sendToListener leaves size bytes in a connection that nobody has accepted.
func sendToListener(t *testing.T, n *Network, size int) (listener, client socket.Socket) {
	listener, client = mustSocket(t, n, unix.AF_INET, unix.SOCK_STREAM), mustSocket(t, n, unix.AF_INET, unix.SOCK_STREAM)
	retry(t, listener, func() error { return listener.Listen(nobody(), 1) })
	retry(t, client, func() error { return client.Connect(nobody(), listener.LocalAddress()) })
	if sent, err := client.Write(nobody(), make([]byte, size)); sent != size {
		t.Fatalf("sent %d bytes: %v", sent, err)
	}
	return listener, client
}

func expectUnread(t *testing.T, n *Network, want int64) {
	t.Helper()
	if got := n.budget.used.Load(); got != want {
		t.Fatalf("the network counts %d bytes, want %d", got, want)
	}
}

func TestASpentBudgetStopsTCPUntilSomeoneReads(t *testing.T) {
	n := New()
	n.budget.used.Store(maxUnread - 1)
	listener, client := sendToListener(t, n, 100)
	defer listener.Close()
	defer client.Close()
	if _, err := client.Write(nobody(), []byte{0}); err != unix.ENOBUFS {
		t.Fatalf("got %v, want ENOBUFS", err)
	}
	var server socket.Socket
	retry(t, listener, func() (err error) { server, _, err = listener.Accept(); return err })
	defer server.Close()
	retry(t, server, func() error { _, err := server.Read(nobody(), make([]byte, 100)); return err })
	expectUnread(t, n, maxUnread-1)
	if _, err := client.Write(nobody(), []byte{0}); err != nil {
		t.Fatal(err)
	}
}

func TestDataCountsUntilNobodyCanReadIt(t *testing.T) {
	n := New()
	listener, client := sendToListener(t, n, 100)
	client.Close()
	expectUnread(t, n, 100+socket.MessageOverhead)
	listener.Close()
	expectUnread(t, n, 0)
}

func TestASpentBudgetDropsDatagrams(t *testing.T) {
	n := New()
	n.budget.used.Store(maxUnread - 1)
	s := mustSocket(t, n, unix.AF_INET, unix.SOCK_DGRAM)
	self := addressOf(unix.AF_INET, "127.0.0.1", 5000)
	retry(t, s, func() error { return s.Bind(nobody(), self) })
	for range 2 {
		retry(t, s, func() error { _, err := s.Send(nobody(), []byte{0}, socket.Outgoing{To: self}); return err })
	}
	expectUnread(t, n, maxUnread+socket.MessageOverhead)
	s.Close()
	expectUnread(t, n, maxUnread-1)
}

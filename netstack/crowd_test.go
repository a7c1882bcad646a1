package netstack

import (
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestConnectionsThatNoDescriptorHoldsAreBounded(t *testing.T) {
	const limit = 16
	n := New()
	n.budget.crowd.limit = limit
	listener := mustSocket(t, n, unix.AF_INET, unix.SOCK_STREAM)
	retry(t, listener, func() error { return listener.Listen(nobody(), 1000) })
	connectAndClose := func() (err error) {
		client := mustSocket(t, n, unix.AF_INET, unix.SOCK_STREAM)
		defer client.Close()
		if err = client.Connect(nobody(), listener.LocalAddress()); err != unix.EINPROGRESS {
			return err
		}
		retry(t, client, func() error { return client.Connect(nobody(), listener.LocalAddress()) })
		return nil
	}
	for i := range limit {
		if err := connectAndClose(); err != nil {
			t.Fatalf("connection %d: %v", i, err)
		}
	}
	if err := connectAndClose(); err != unix.ENOBUFS {
		t.Fatalf("past the limit: %v, want ENOBUFS", err)
	}

	// Closing the listener resets them all.
	listener.Close()
	for start := time.Now(); !n.budget.crowd.admit(); time.Sleep(recountAfter) {
		if time.Since(start) > time.Minute {
			t.Fatal("the connections still count")
		}
	}
}

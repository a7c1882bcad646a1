package boot

import (
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestTheEndOfTheSandboxIsToldAfterTheRequestThatCausedIt(t *testing.T) {
	ended := &process{done: make(chan struct{})}
	close(ended.done)
	for name, request := range map[string]func(*Client) error{
		"start":  func(c *Client) error { return c.Start("id") },
		"signal": func(c *Client) error { return c.Signal("id", ToProcess, 0, unix.SIGTERM) },
		"resume": func(c *Client) error { return c.Resume("id") },
	} {
		s := &sentry{containers: map[string]*container{"id": {id: "id", init: ended, stopped: true}}}
		connect := func() (*Client, *session) {
			near, far, err := NewChannel()
			if err != nil {
				t.Fatal(err)
			}
			client := NewClient(near, Events{})
			t.Cleanup(client.Close)
			return client, &session{sentry: s, channel: openChannel(far)}
		}
		monitor, control := connect()
		caller, other := connect()
		s.control = control
		go control.serve()
		go other.serve()

		// The answer is held up for a while, as if its thread had lost the processor.
		other.channel.sending.Lock()
		answered := make(chan error)
		go func() { answered <- request(caller) }()
		for s.unanswered.Load() == 0 {
			runtime.Gosched()
		}
		time.AfterFunc(20*time.Millisecond, other.channel.sending.Unlock)
		if _, err := monitor.Wait("id", 0); err != nil {
			t.Fatal(err)
		}
		other.channel.close() // as the Sentry's death does
		if err := <-answered; err == ErrGone {
			t.Errorf("the answer to %s was lost", name)
		}
	}
}

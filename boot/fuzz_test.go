package boot

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"io"
	"strings"
	"testing"
	"unicode"

	"golang.org/x/sys/unix"
)

// The fuzzers' input is packets with this between them.
const packetBreak = "\xff\xfe"

func seedPacket(h header, body []byte) []byte {
	packet, _ := binary.Append([]byte{lastPacket}, binary.LittleEndian, &h)
	return append(packet, body...)
}

// feed returns a channel's end, to which the other sends the input and then no more.
// heard returns the messages that came back, once that end has been closed.
func feed(t *testing.T, input []byte, first func(*channel)) (fd int, heard func() []message) {
	near, far, err := NewChannel()
	if err != nil {
		t.Fatal(err)
	}
	peer, done := openChannel(far), make(chan []message, 1)
	go func() {
		defer peer.close()
		first(peer)
		sent := make(chan struct{})
		go func() {
			defer close(sent)
			for packet := range bytes.SplitSeq(input, []byte(packetBreak)) {
				if _, err := peer.file.Write(packet); err != nil {
					break
				}
			}
			_ = unix.Shutdown(far, unix.SHUT_WR)
		}()
		var all []message
		for m, err := peer.receive(0); err == nil; m, err = peer.receive(0) {
			all = append(all, m)
		}
		<-sent
		done <- all
	}()
	return near, func() []message { return <-done }
}

// FuzzRepliesOfTheSentry plays a Sentry that has fallen. Every call must end, and
// nothing that reaches the user may drive a terminal.
func FuzzRepliesOfTheSentry(f *testing.F) {
	f.Add(seedPacket(header{Op: opDone, Sequence: 1}, []byte(`[{"PID": 1, "Threads": [1], "Args": ["sh"]}]`)), false)
	f.Add(seedPacket(header{Op: opDone, Sequence: 1}, []byte(`{"Tasks": 2, "Interfaces": [{"Name": "lo"}]}`)), true)
	f.Add(seedPacket(header{Op: opFailed, Sequence: 1, Status: 127, Cause: causeNotRunning}, []byte("no\x1b[2J\u009b")), false)
	f.Add(append(seedPacket(header{Op: opNotice}, []byte("a\r\n"+packetBreak)), seedPacket(header{Op: opBroken}, []byte("b"))...), true)
	f.Add(append([]byte{morePackets, byte(opDone)}, packetBreak+"\x00\x02"...), false)
	f.Fuzz(func(t *testing.T, input []byte, usage bool) {
		check := func(text string) {
			if strings.ContainsFunc(text, unicode.IsControl) || len(text) > 8*maxReason {
				t.Errorf("the user would see %q", text)
			}
		}
		fd, heard := feed(t, input, func(peer *channel) { _, _ = peer.receive(0) })
		c := NewClient(fd, Events{Notice: check})
		var err error
		if usage {
			_, err = c.Usage("id")
		} else {
			_, err = c.Processes("id")
		}
		// The input may answer later calls too, but is finite.
		for calls := 0; c.isWhole(); calls++ {
			if err != nil {
				check(err.Error())
			}
			if calls > len(input)+1 {
				t.Fatal("the client outlives its channel")
			}
			_, err = c.Wait("id", 0)
		}
		if err != nil {
			check(err.Error())
		}
		c.Close()
		heard()
	})
}

func (c *Client) isWhole() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.broken == nil
}

// FuzzRequestsToTheSentry sends them to one that has no container, so each must fail.
func FuzzRequestsToTheSentry(f *testing.F) {
	for op, body := range map[operation]any{
		opCreate: createBody{}, opExec: execBody{"id", Process{Args: []string{"sh"}}}, opUpdate: updateBody{ID: "id"},
	} {
		var encoded bytes.Buffer
		if err := gob.NewEncoder(&encoded).Encode(body); err != nil {
			f.Fatal(err)
		}
		f.Add(seedPacket(header{Op: op, Sequence: 1}, encoded.Bytes()))
	}
	f.Add(append(seedPacket(header{Op: opSignal, Signal: 9}, []byte("id"+packetBreak)), seedPacket(header{Op: opWait}, nil)...))
	f.Add(seedPacket(header{Op: opResize}, nil))
	f.Fuzz(func(t *testing.T, input []byte) {
		fd, heard := feed(t, input, func(*channel) {})
		s := &sentry{log: LogConfig{}.NewLog(io.Discard, "sentry")}
		(&session{sentry: s, channel: openChannel(fd)}).serve()
		replies := heard()
		if len(replies) > bytes.Count(input, []byte(packetBreak))+1 {
			t.Errorf("%d replies are more than there were requests", len(replies))
		}
		for _, m := range replies {
			if m.Op != opFailed || len(m.body) == 0 {
				t.Errorf("the reply is %+v, want a failure with a reason", m)
			}
		}
	})
}

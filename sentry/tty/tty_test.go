package tty

import (
	"testing"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"
	"pgregory.net/rapid"

	"github.com/redoubt-sandbox/redoubt/sentry/fs/fstest"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// What a terminal does is compared with Linux by the guest programs. These tests
// are of its limits.

var caller fstest.Caller

func TestTerminalLimit(t *testing.T) {
	fs := NewDevpts(vfs.New(), Options{})
	open := func() (*Master, error) { return fs.NewConsole(caller.Credentials(), unix.Termios{}, unix.Winsize{}) }
	var masters []*Master
	for range maxTerminals {
		m, err := open()
		if err != nil {
			t.Fatal(err)
		}
		masters = append(masters, m)
	}
	if _, err := open(); err != unix.ENOSPC {
		t.Fatalf("one too many: got error %v, want ENOSPC", err)
	}
	masters[7].Close()
	if m, err := open(); err != nil || m.Index() != 7 {
		t.Fatalf("after a close: got %v, %v; want terminal 7", m, err)
	}
}

// TestAnyUse checks, under any settings and any bytes, that the buffers stay
// bounded, that poll agrees with read and write, and that whoever waits is told.
func TestAnyUse(t *testing.T) {
	keys := rapid.SampledFrom([]byte("a \t\n\r\x00\x03\x04\x11\x12\x13\x15\x16\x17\x7f\x80\xc3\xff"))
	rapid.Check(t, func(t *rapid.T) {
		m, _ := NewDevpts(vfs.New(), Options{}).NewConsole(caller.Credentials(), unix.Termios{}, unix.Winsize{})
		term := m.terminal
		r, _ := term.openReplica(caller, unix.O_RDWR)
		ends := [2]vfs.FileOps{m, r}
		var told [2]waiter.EventMask
		for i, end := range ends {
			entry := waiter.NewFunctionEntry(allEvents, func(events waiter.EventMask) { told[i] |= events })
			end.Subscribe(&entry)
		}
		for range 60 {
			before := [2]waiter.EventMask{m.Ready(allEvents), r.Ready(allEvents)}
			told = [2]waiter.EventMask{}
			which := rapid.IntRange(0, 1).Draw(t, "end")
			stream := ends[which].(vfs.Stream)
			switch rapid.SampledFrom([]string{"write", "write", "read", "set", "flow", "flush"}).Draw(t, "operation") {
			case "write":
				var data []byte
				text := rapid.SliceOfN(keys, 1, 6).Draw(t, "text")
				for range rapid.SampledFrom([]int{1, 1, 3000}).Draw(t, "repeats") {
					data = append(data, text...)
				}
				if _, err := stream.Write(caller, data); (err == nil) != (before[which]&waiter.EventOut != 0) {
					t.Fatalf("write gave %v when poll said %#x", err, before[which])
				}
			case "read":
				size := rapid.SampledFrom([]int{1, 5, 20000}).Draw(t, "size")
				if _, err := stream.Read(caller, make([]byte, size)); err != nil && before[which]&waiter.EventIn != 0 {
					t.Fatalf("read gave %v when poll said %#x", err, before[which])
				}
			case "set":
				next := term.settings
				*[]*uint32{&next.input, &next.output, &next.control, &next.local}[rapid.IntRange(0, 3).Draw(t, "field")] ^= rapid.Uint32Range(0, 1<<17).Draw(t, "bits")
				next.chars[rapid.IntRange(0, unix.VEOL2).Draw(t, "character")] = keys.Draw(t, "key")
				term.setSettings(next, false)
			case "flow":
				_ = term.controlFlow([]guest.Addr{unix.TCOOFF, unix.TCOON}[which])
			case "flush":
				_ = term.flush(unix.TCIOFLUSH, term.flushInput, term.flushOutput)
			}
			for i, end := range ends {
				if missed := end.Ready(allEvents) &^ before[i] &^ told[i]; missed != 0 {
					t.Fatalf("end %d became ready for %#x, and nobody was told", i, missed)
				}
			}
			if total := len(term.input) + len(term.backlog) + len(term.output) + len(term.heldEcho); total > 64<<10 {
				t.Fatalf("the terminal holds %d bytes", total)
			}
		}
	})
}

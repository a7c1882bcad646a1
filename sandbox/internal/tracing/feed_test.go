package tracing

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/trace"
)

// A disk takes so many bytes.
type disk struct {
	strings.Builder
	room int
}

func (d *disk) Write(p []byte) (int, error) {
	n, _ := d.Builder.Write(p[:min(len(p), d.room-d.Len())])
	if n < len(p) {
		return n, unix.ENOSPC
	}
	return n, nil
}

// relay returns the events that come of a Sentry that sends some text after its header, and dies.
func relay(t *testing.T, sent string, room int) (written, lost string, err error) {
	near, far, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		_, _ = far.Write(append(trace.Header{Container: "claimed"}.AppendJSON(nil), sent...)) // The feed may give up.
		far.Close()
	}()
	feed, err := newFeed(near, nil)
	if err != nil {
		t.Fatal(err)
	}
	file := &disk{room: room}
	out, err := JSON(file, feed.Header)
	if err != nil || strings.Contains(file.String(), "claimed") {
		t.Fatalf("wrote %s, %v", file, err)
	}
	lost, err = feed.Run(out)
	_, written, _ = strings.Cut(file.String(), "\n")
	return written, lost, err
}

const (
	blockedRead = `{"type":"blocked","time":1,"pid":1,"tid":1,"program":"/a","syscall":"read","args":["0"],"duration":5}` + "\n"
	blockedPoll = `{"type":"blocked","time":2,"pid":1,"tid":2,"program":"/a","syscall":"poll","args":["0"],"duration":5}` + "\n"
	doneRead    = `{"type":"syscall","time":1,"pid":1,"tid":1,"program":"/a","syscall":"read","args":["0"],"result":0,"duration":9}` + "\n"
)

func TestCallsThatWereBlockedOutliveTheSentry(t *testing.T) {
	want := doneRead + `{"type":"syscall","time":2,"pid":1,"tid":2,"program":"/a","syscall":"poll","args":["0"],"result":null,"unfinished":true,"duration":5}
{"type":"end","time":10,"events":2,"lost":"the sandbox died before it had sent its last events"}
`
	if got, lost, err := relay(t, blockedRead+blockedPoll+doneRead+doneRead[:20], 1<<20); got != want || lost == "" || err != nil {
		t.Errorf("got %s, %q, %v", got, lost, err)
	}
}

func TestOnlyEventsReachTheFile(t *testing.T) {
	for _, sent := range []string{"\x1b[2J; rm -r ~\n" + doneRead, strings.Repeat("x", 2*trace.MaxLine), `{"type":"end"}` + "\n" + doneRead} {
		got, lost, err := relay(t, sent, 1<<20)
		if !strings.HasPrefix(got, `{"type":"end","time":0,"events":0,"lost":"the Sentry sent`) || strings.Count(got, "\n") != 1 || lost == "" || err != nil {
			t.Errorf("%.20q: got %.200q, %q, %v", sent, got, lost, err)
		}
	}
	got, _, _ := relay(t, `{"type":"fork","program":"`+"\u202e"+`\u001b","extra":"x"}`+"\n", 1<<20)
	if want := `{"type":"fork","time":0,"pid":0,"tid":0,"program":"\u202e\u001b","parent":0}`; !strings.HasPrefix(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestFullDiskIsAnError(t *testing.T) {
	if got, _, err := relay(t, strings.Repeat(doneRead, 10_000), 4096); err != unix.ENOSPC || !strings.HasPrefix(got, doneRead) {
		t.Errorf("got %.200q, %v", got, err)
	}
}

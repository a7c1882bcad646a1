// Package journal keeps what a sandbox did and was denied: the audit log, and the
// summary at its end. It is not an API.
package journal

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/audit"
	"github.com/redoubt-sandbox/redoubt/internal/escape"
)

// Version is that of the log's format.
const Version = 1

// The kinds of entry that the monitor adds to those of package audit.
const (
	Start audit.Kind = "start" // Args are about to run
	End   audit.Kind = "end"   // with Status
)

// An Entry is a line of the log.
type Entry struct {
	Version int       `json:"version"`
	Time    time.Time `json:"time"`

	// Run tells apart the sandboxes that share a log.
	Run       string `json:"run"`
	Container string `json:"container,omitempty"`

	audit.Event

	// PID is a program's, as the guest sees it.
	PID int32 `json:"pid,omitempty"`

	Status   *int `json:"status,omitempty"`
	TimedOut bool `json:"timed_out,omitempty"`
}

// Open opens a log for appending, or makes one that only its owner can read. It
// refuses a file that holds anything but a log of a known version.
func Open(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|unix.O_NOCTTY, 0o600)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err == nil && info.Mode().IsRegular() && info.Size() > 0 {
		err = resume(file, info.Size())
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

func resume(file *os.File, size int64) error {
	reader, err := os.Open("/proc/self/fd/" + strconv.Itoa(int(file.Fd())))
	if errors.Is(err, os.ErrPermission) {
		return nil // A log may be one that its writers cannot read.
	} else if err != nil {
		return err
	}
	defer reader.Close()
	var version int
	if _, err := fmt.Fscanf(io.LimitReader(reader, 32), `{"version":%d,"time"`, &version); err != nil {
		return errors.New("it holds something else; name a new file")
	} else if version > Version {
		return fmt.Errorf("it has version %d, and this redoubt writes version %d; name a new file", version, Version)
	}
	// A full disk may have cut the last line short.
	var last [1]byte
	if _, err = reader.ReadAt(last[:], size-1); err == nil && last[0] != '\n' {
		_, err = file.WriteString("\n")
	}
	return err
}

// A Log writes the entries of one run.
type Log struct {
	file           io.Writer
	run, container string

	// Once a write has failed, lines are kept here, up to maxUnwritten bytes, or else counted.
	err            error
	unwritten      []string
	bytes, dropped int
}

// maxUnwritten is more than can be on its way from a sandbox that is being killed.
const maxUnwritten = 16 << 20

// NewLog starts a run. The container's ID may be empty.
func NewLog(file io.Writer, container string) *Log {
	return &Log{file: file, run: rand.Text()[:12], container: container}
}

// Write appends a line in one call, so that runs which share a file do not mix theirs. After
// a failure it leaves the file alone, so that the record has no gap in its middle.
func (l *Log) Write(e Entry) error {
	e.Version, e.Time, e.Run, e.Container = Version, time.Now().UTC(), l.run, l.container
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(e); err != nil {
		return err
	}
	text := escape.JSON(line.Bytes())
	if l.err == nil {
		if _, l.err = l.file.Write(text); l.err == nil {
			return nil
		}
	}
	if l.bytes += len(text); l.bytes <= maxUnwritten || e.Kind == End {
		l.unwritten = append(l.unwritten, "not in the audit log: "+string(text[:len(text)-1]))
	} else {
		l.dropped++
	}
	return l.err
}

// Unwritten tells the entries that the file did not take. l may be nil.
func (l *Log) Unwritten() []string {
	if l == nil {
		return nil
	} else if l.dropped > 0 {
		return append(slices.Clip(l.unwritten), fmt.Sprintf("%d more events are not in the audit log", l.dropped))
	}
	return l.unwritten
}

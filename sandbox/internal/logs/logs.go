// Package logs opens the files that the logging flags name. It is not an API.
package logs

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A Log is a file to which whole lines are appended.
type Log struct {
	File *os.File
	// JSON makes each line an object, as engines read them.
	JSON bool
}

// Open opens a log. An empty path is standard error, which is always text.
func Open(path string, asJSON bool) (*Log, error) {
	if path == "" {
		return &Log{File: os.Stderr}, nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND|unix.O_NOCTTY, 0o600)
	if err != nil {
		return nil, err
	}
	return &Log{file, asJSON}, nil
}

// Print adds one entry. Engines show the user the last whose level is "error".
func (l *Log) Print(level, text string) {
	line := []byte("redoubt: " + text)
	if l.JSON {
		line, _ = json.Marshal(struct { // Strings and a time of this era always encode.
			Level string    `json:"level"`
			Text  string    `json:"msg"`
			Time  time.Time `json:"time"`
		}{level, text, time.Now()})
	}
	_, _ = l.File.Write(append(line, '\n')) // There is nowhere to report a failure.
}

// Write implements io.Writer, for whole lines.
func (l *Log) Write(lines []byte) (int, error) {
	if !l.JSON {
		return l.File.Write(lines)
	}
	for line := range bytes.Lines(lines) {
		l.Print("info", string(bytes.TrimSpace(line)))
	}
	return len(lines), nil
}

// IsTerminal reports whether the log goes to one.
func (l *Log) IsTerminal() bool {
	_, err := unix.IoctlGetTermios(int(l.File.Fd()), unix.TCGETS)
	return err == nil
}

// Lend returns a file for a process that writes text. The caller calls lent once
// that process has its copy, and flush once the process has ended.
//
// That is a pipe, for the process is distrusted: it could erase a log file, or read
// what is typed at a terminal while the shell has it. Any other standard error is
// lent as it is, if the guest shares it anyway.
func (l *Log) Lend(shared bool) (file *os.File, lent, flush func(), err error) {
	if shared && l.File == os.Stderr && !l.IsTerminal() {
		return l.File, func() {}, func() {}, nil
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, nil, nil, err
	}
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		defer reader.Close()
		for lines := bufio.NewReader(reader); ; {
			line, err := lines.ReadSlice('\n')
			_, _ = l.Write(line)
			if err == io.EOF || err != nil && err != bufio.ErrBufferFull {
				return
			}
		}
	}()
	return writer, func() { writer.Close() }, func() { <-copied }, nil
}

// Close leaves standard error open.
func (l *Log) Close() {
	if l.File != os.Stderr {
		l.File.Close()
	}
}

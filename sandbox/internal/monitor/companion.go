package monitor

import (
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
)

// Accompany runs one more process in the guest's container, and returns how it ended.
// It has no input, and its output passes through pipes, so it holds no terminal. The
// caller may be in Wait meanwhile. All the output is written when copying is done,
// which is at the latest when the sandbox ends.
func (m *Monitor) Accompany(p boot.Process, stdout, stderr io.Writer, copying *sync.WaitGroup) (boot.Exit, error) {
	near, far, err := boot.NewChannel()
	if err != nil {
		return boot.Exit{}, err
	}
	client := boot.NewClient(near, boot.Events{Notice: m.Tell})
	defer client.Close()
	err = m.client.Attach(far)
	if unix.Close(far); err != nil {
		return boot.Exit{}, err
	}
	pid, err := m.execPiped(client, p, stdout, stderr, copying)
	if err != nil {
		return boot.Exit{}, err
	}
	return client.Wait(m.id, pid)
}

func (m *Monitor) execPiped(client *boot.Client, p boot.Process, stdout, stderr io.Writer, copying *sync.WaitGroup) (boot.PID, error) {
	var streams boot.Streams
	for stream, out := range []io.Writer{nil, stdout, stderr} {
		read, write, err := os.Pipe()
		if err != nil {
			return 0, err
		}
		defer write.Close()
		if out == nil {
			defer read.Close()
			streams.Standard[stream] = int(read.Fd())
			continue
		}
		streams.Standard[stream] = int(write.Fd())
		copying.Go(func() {
			defer read.Close()
			_, _ = io.Copy(out, read) // The process then gets EPIPE.
		})
	}
	p.Terminal = nil
	return client.Exec(m.id, &p, streams)
}

// Signal sends a signal to the guest's first process.
func (m *Monitor) Signal(sig unix.Signal) { m.signal(boot.ToProcess, sig) }

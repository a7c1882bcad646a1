package monitor

import (
	"encoding/gob"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/child"
)

// A gofer reads its Config on descriptor 0, writes a crash report to 2, and has
// these too.
const (
	goferSocketFD = 3 // to serve the Sentry on
	goferAuditFD  = 4 // if it can have anything to report
)

func goferMain() error {
	var config gofer.Config
	if err := gob.NewDecoder(os.Stdin).Decode(&config); err != nil {
		return fmt.Errorf("read the configuration: %w", err)
	}
	return gofer.Serve(goferSocketFD, config)
}

// startGofer returns once the gofer has been sent its Config. If the caller is
// not root, the caller's files belong to the container's user.
func (m *Monitor) startGofer(c *Container, socket int) error {
	var report, pipe [2]int
	if err := unix.Pipe2(report[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return fmt.Errorf("make a pipe for the gofer: %w", err)
	}
	m.goferReport = report[0]
	defer unix.Close(report[1])
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
		return fmt.Errorf("make a pipe for the gofer: %w", err)
	}
	config := os.NewFile(uintptr(pipe[1]), "gofer's configuration")
	defer config.Close()
	served, files := c.Files, []int{pipe[0], report[1], report[1], goferSocketFD: socket}
	if served.HasRules() || m.recorder.wantsAll() {
		reports, all, err := m.auditSocket()
		if err != nil {
			unix.Close(pipe[0])
			return err
		}
		defer unix.Close(reports)
		served.AuditFD, served.AuditAll, files = goferAuditFD, all, append(files, reports)
	}
	process, err := child.Start(child.Spec{
		Name:  goferName,
		Files: files,
		Attr:  *gofer.ProcessAttributes(c.Guest.Owner()),
	})
	unix.Close(pipe[0])
	if err != nil {
		return fmt.Errorf("start the gofer: %w", err)
	}
	m.gofer = process
	// This fails only if the gofer has died, which the Sentry will report.
	_ = gob.NewEncoder(config).Encode(served)
	m.log.Debug("started the gofer")
	return nil
}

// watchGofer kills a container that has lost its files, so that an engine can restart it.
func (m *Monitor) watchGofer() {
	// A gofer exits by itself, with 0, once its container has ended.
	if status := m.gofer.Wait(); status != 0 && !m.ending.Load() {
		m.log.Warn("the gofer has died, so the container is killed")
		m.signal(boot.ToAll, unix.SIGKILL)
	}
}

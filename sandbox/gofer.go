package sandbox

import (
	"encoding/gob"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/child"
	"github.com/redoubt-sandbox/redoubt/sentry/auth"
)

// A gofer reads its Config on descriptor 0, writes a crash report to 2, and
// serves the Sentry on this one.
const goferSocketFD = 3

func goferMain() error {
	var config gofer.Config
	if err := gob.NewDecoder(os.Stdin).Decode(&config); err != nil {
		return fmt.Errorf("read the configuration: %w", err)
	}
	return gofer.Serve(goferSocketFD, config)
}

// startGofer returns once the gofer has been sent its Config. If the caller is
// not root, the caller's files belong to owner.
func startGofer(exports []gofer.Export, owner *auth.Credentials, socket, report int) (*child.Process, error) {
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
		return nil, err
	}
	config := os.NewFile(uintptr(pipe[1]), "gofer's configuration")
	defer config.Close()
	process, err := child.Start(child.Spec{
		Name:  goferName,
		Files: []int{pipe[0], report, report, goferSocketFD: socket},
		Attr:  *gofer.ProcessAttributes(uint32(owner.RealUID), uint32(owner.RealGID)),
	})
	unix.Close(pipe[0])
	if err != nil {
		return nil, fmt.Errorf("start the gofer: %w", err)
	}
	// This fails only if the gofer has died, which the Sentry will report.
	_ = gob.NewEncoder(config).Encode(gofer.Config{Exports: exports})
	return process, nil
}

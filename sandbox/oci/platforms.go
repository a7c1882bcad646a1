package oci

import (
	"fmt"
	"os"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/policy"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/monitor"
)

// A PlatformTrial says whether a platform works on this host, for this user.
type PlatformTrial struct {
	Platform boot.Platform
	Err      error
}

// TryPlatforms runs the host's `true` in a sandbox on each platform.
func TryPlatforms() (trials []PlatformTrial) {
	for _, p := range boot.Platforms() {
		r := Runtime{Platform: string(p)}
		trials = append(trials, PlatformTrial{p, r.runTrue()})
	}
	return trials
}

func (r *Runtime) runTrue() error {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	log, err := r.openLog("")
	if err != nil {
		return err
	}
	defer log.Close()
	m, err := monitor.New(r.options(), log)
	if err != nil {
		return err
	}
	defer m.Close()
	m.Streams.Standard = [3]int{int(null.Fd()), int(null.Fd()), int(null.Fd())}
	_, container, err := r.describeDo(DoOptions{Args: []string{"true"}}, new(policy.Policy))
	if err != nil {
		return err
	}
	if err := m.Create(container, nil); err != nil {
		return err
	}
	if err := m.Start(); err != nil {
		return err
	}
	exit, err := m.Wait()
	if err == nil && exit.Status != 0 {
		return fmt.Errorf("`true` ended with status %d", exit.Status)
	}
	return err
}

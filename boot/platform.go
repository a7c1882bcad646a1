package boot

import (
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/platform/ptrace"
	"github.com/redoubt-sandbox/redoubt/platform/systrap"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
)

// Platform names a platform. The empty name is Systrap where that can run, and
// otherwise Ptrace.
type Platform string

// The platforms.
const (
	Systrap Platform = "systrap"
	Ptrace  Platform = "ptrace"
)

// Check fails if there is no such platform.
func (p Platform) Check() error {
	if p != "" && p != Systrap && p != Ptrace {
		return fmt.Errorf("there is no platform %q; use %s or %s", string(p), Systrap, Ptrace)
	}
	return nil
}

// startPlatform leaves the name of the one that it started in the Config.
func (s *sentry) startPlatform() (platform.Platform, error) {
	// Each task may hold a host thread, and Go dies past its own limit of 10,000.
	debug.SetMaxThreads(2 * kernel.MaxTasks)
	if s.config.Platform != Ptrace {
		p, err := systrap.New()
		switch {
		case !errors.Is(err, systrap.ErrUnavailable):
			s.config.Platform = Systrap
			return p, err
		case s.config.Platform == Systrap:
			return nil, fmt.Errorf("%w; use --platform=ptrace", err)
		}
		s.control.tell(opNotice, fmt.Sprintf("using the slower ptrace platform: %v", err))
	}
	s.config.Platform = Ptrace
	return ptrace.New()
}

package boot

import (
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/platform/kvm"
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
	KVM     Platform = "kvm"
)

// Platforms lists them all.
func Platforms() []Platform { return []Platform{Systrap, Ptrace, KVM} }

// Check fails if there is no such platform.
func (p Platform) Check() error {
	if p != "" && !slices.Contains(Platforms(), p) {
		return fmt.Errorf("there is no platform %q; use %s, %s or %s", string(p), Systrap, Ptrace, KVM)
	}
	return nil
}

// OpenDevice returns what a Sentry on the platform needs as its DeviceFD, or -1.
func (p Platform) OpenDevice() (int, error) {
	if p != KVM {
		return -1, nil
	}
	device, err := kvm.Open()
	if err != nil {
		return -1, fmt.Errorf("%w; or use --platform=%s", err, Systrap)
	}
	return int(device), nil
}

// startPlatform leaves the name of the one that it started in the Config.
func (s *sentry) startPlatform() (platform.Platform, error) {
	// Each task may hold a host thread, and Go dies past its own limit of 10,000.
	debug.SetMaxThreads(2 * kernel.MaxTasks)
	if s.config.Platform == KVM {
		return kvm.New(DeviceFD)
	}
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

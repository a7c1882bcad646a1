package survey

import (
	"context"
	"fmt"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/adhoc"
	"github.com/redoubt-sandbox/redoubt/sandbox/setup"
)

// A PlatformTrial says whether a platform works on this host, for this user.
type PlatformTrial struct {
	Platform boot.Platform
	Err      error
}

// TryPlatforms runs the host's `true` in a sandbox on each platform.
func TryPlatforms() (trials []PlatformTrial) {
	for _, p := range boot.Platforms() {
		trials = append(trials, PlatformTrial{p, runTrue(p)})
	}
	return trials
}

func runTrue(p boot.Platform) error {
	s, err := adhoc.Start(context.Background(), &setup.Flags{Platform: string(p)}, adhoc.Options{Args: []string{"true"}}, adhoc.Listeners{})
	if err != nil {
		return err
	}
	defer s.Close()
	exit, err := s.Monitor.Wait()
	if err == nil && exit.Status != 0 {
		return fmt.Errorf("`true` ended with status %d", exit.Status)
	}
	return err
}

// Package survey tells what this host offers a sandbox, and what it keeps of earlier ones.
// It changes nothing. It is not an API.
package survey

import (
	"os"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/internal/confine"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/doctor"
)

// ExamineHost reads the host's settings, and tries each platform.
func ExamineHost() doctor.Report {
	host := doctor.Host{Root: os.DirFS("/"), UID: os.Geteuid(), Landlock: confine.LandlockVersion(), Trials: map[boot.Platform]error{}}
	for _, trial := range TryPlatforms() {
		host.Trials[trial.Platform] = trial.Err
	}
	return host.Examine()
}

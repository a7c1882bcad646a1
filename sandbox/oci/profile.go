package oci

import (
	"cmp"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/state"
)

// Profiles names a file for each profile that is wanted.
type Profiles struct{ CPU, Heap, Mutex, Block string }

// Profile measures the Sentry of a container for a time, in all the ways at once. A file
// is written only when its profile is complete.
func (r *Runtime) Profile(id string, files Profiles, duration time.Duration) error {
	wanted := map[boot.Profile]string{boot.CPUProfile: files.CPU, boot.HeapProfile: files.Heap, boot.MutexProfile: files.Mutex, boot.BlockProfile: files.Block}
	return r.with("profile", id, func(c *state.Container) error {
		return ask(c, func(client *boot.Client) error {
			var all sync.WaitGroup
			failures := make(chan error, len(wanted))
			for kind, path := range wanted {
				if path != "" {
					all.Go(func() {
						if err := saveProfile(client, kind, path, duration); err != nil {
							failures <- err
						}
					})
				}
			}
			all.Wait()
			close(failures)
			return <-failures
		})
	})
}

func saveProfile(client *boot.Client, kind boot.Profile, path string, duration time.Duration) error {
	// A path that cannot be written should not cost the wait.
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	profile, err := client.Profile(kind, duration)
	if err == nil {
		_ = file.Truncate(0) // A pipe has no size.
		_, err = file.Write(profile)
	}
	if err = cmp.Or(err, file.Close()); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// Stacks returns what each goroutine of a container's Sentry is doing. Escape it for a terminal.
func (r *Runtime) Stacks(id string) (text []byte, err error) {
	err = r.with("debug", id, func(c *state.Container) error {
		return ask(c, func(client *boot.Client) (err error) {
			text, err = client.Profile(boot.Stacks, 0)
			return err
		})
	})
	return text, err
}

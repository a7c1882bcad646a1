package oci

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/state"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/tracing"
)

// AttachOptions are the flags of `trace`.
type AttachOptions struct {
	// Output is the path for JSON lines, or "-" for Stdout. Without one, Stdout gets text.
	Output string
	Stdout io.Writer

	// Detach ends the trace when it is closed.
	Detach <-chan struct{}
}

// Attach traces a container until it stops, or the options say so.
func (r *Runtime) Attach(id string, options AttachOptions) error {
	return r.with("trace", id, func(c *state.Container) error {
		return ask(c, func(client *boot.Client) (err error) {
			var file *os.File
			if options.Output != "" && options.Output != "-" {
				if file, err = tracing.Create(options.Output); err != nil {
					return fmt.Errorf("%s: %w", options.Output, err)
				}
				defer func() { err = cmp.Or(err, file.Close()) }()
			}
			feed, err := tracing.Open(client, id, r.TraceOnly)
			if err != nil {
				return err
			}
			defer feed.Close()
			if feed.Header.Container = id; c.Process != nil {
				feed.Header.Command = tracing.Command(c.Process.Args)
			}
			out := tracing.Text(options.Stdout)
			if file != nil {
				out, err = tracing.Replace(file, feed.Header)
			} else if options.Output != "" {
				out, err = tracing.JSON(options.Stdout, feed.Header)
			}
			if err != nil {
				return err
			}
			return follow(feed, out, options.Detach)
		})
	})
}

func follow(feed *tracing.Feed, out tracing.Output, detach <-chan struct{}) error {
	done := make(chan struct{})
	defer close(done)
	go func() {
		select {
		case <-detach:
			feed.Stop()
		case <-done:
		}
	}()
	lost, err := feed.Run(out)
	if err == nil && lost != "" {
		err = errors.New(lost)
	}
	if err != nil {
		return fmt.Errorf("the trace is incomplete: %w", err)
	}
	return nil
}

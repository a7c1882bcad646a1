package host

import (
	"runtime"

	"github.com/redoubt-sandbox/redoubt/platform"
)

type runner struct {
	ownThread bool
	woken     chan struct{}
}

// NewRunner returns a Runner that is a goroutine, with or without a host thread of its own.
func NewRunner(ownThread bool) platform.Runner { return &runner{ownThread, make(chan struct{}, 1)} }

func (r *runner) Start(body func()) {
	go func() {
		if r.ownThread {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
		}
		body()
	}()
}

func (r *runner) Sleep() { <-r.woken }

func (r *runner) Wake() {
	select {
	case r.woken <- struct{}{}:
	default:
	}
}

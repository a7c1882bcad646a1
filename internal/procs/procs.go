// Package procs sizes Go's scheduler in a sandbox's processes. It is not an API.
//
// Each P that allocates takes pages of its own, so a process starts up on one, and
// is the smaller for it when it then falls idle.
package procs

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"time"
)

const (
	variable = "REDOUBT_PROCS"

	// A thread that waits in the host keeps its P. With no spare one, the runtime's
	// monitor takes those back all the time, and polls every 20 µs.
	spare = 1

	// startUp is about as long as a sandbox takes to start.
	startUp = 20 * time.Millisecond
)

// Environment is for a child. It also keeps that runtime from opening cgroup files,
// and from watching them, by telling it what this one has found there.
func Environment() []string {
	return []string{"GOMAXPROCS=1", fmt.Sprintf("%s=%d", variable, runtime.GOMAXPROCS(0)+spare)}
}

// Grow gives such a child all its Ps.
func Grow() {
	if n, err := strconv.Atoi(os.Getenv(variable)); err == nil {
		runtime.GOMAXPROCS(n)
	}
}

// GrowSoon is Grow once start-up is over. In any process, it stops the runtime from
// rereading the cgroup's limits.
func GrowSoon() {
	runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	time.AfterFunc(startUp, Grow)
}

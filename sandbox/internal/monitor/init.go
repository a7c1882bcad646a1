package monitor

import (
	"fmt"
	"os"
	"sync/atomic"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/child"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/limits"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/network"
)

// The names that the host's ps shows, and by which Init knows its process.
const (
	monitorName = "redoubt-monitor"
	sentryName  = "redoubt-sentry"
	goferName   = "redoubt-gofer"
)

// initCalled guards against a main that does not call Init. Each copy of such a
// program would run main again, and start two more.
var initCalled atomic.Bool

// Init does the work of a process that this package started, and then exits. In
// any other process it returns.
func Init() {
	initCalled.Store(true)
	if len(os.Args) > 0 && os.Args[0] == monitorName {
		os.Exit(detachedMain())
	}
	if len(os.Args) != 1 || os.Getpid() != 1 && os.Args[0] != limits.SweeperName {
		return
	}
	var main func() error
	switch os.Args[0] {
	case sentryName:
		main = boot.Main
	case goferName:
		main = goferMain
	case network.BrokerName:
		main = network.BrokerMain
	case limits.SweeperName:
		main = limits.SweeperMain
	default:
		return
	}
	err := child.CloseStrays()
	if err == nil {
		err = main()
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", os.Args[0], err)
		os.Exit(1)
	}
	os.Exit(0)
}

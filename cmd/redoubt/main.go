// Redoubt runs untrusted Linux programs on a kernel of its own.
package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/redoubt-sandbox/redoubt/sandbox"
)

// The statuses of redoubt's own failures. `do` has the one that env and timeout
// use, beside 126 and 127. The other commands have runsc's.
const (
	statusMisused  = 2
	statusDoFailed = 125
	statusFailed   = 128
)

// A misuse is a command line that cannot be understood.
type misuse struct{ error }

func misused(command *cobra.Command, format string, args ...any) error {
	return misuse{fmt.Errorf("%w; see `%s --help`", fmt.Errorf(format, args...), command.CommandPath())}
}

func main() {
	runtime.MemProfileRate = 0 // until `redoubt debug` asks
	sandbox.Init()

	var c cli
	root := c.commands()
	args := doubleDashes(root, os.Args[1:])
	root.SetArgs(args)
	command, err := root.ExecuteC()
	if err != nil {
		_, isMisuse := errors.AsType[misuse](err)
		if isMisuse {
			c.findLog(args)
		}
		c.runtime.Report(err)
		switch {
		case c.status != 0:
		case command.Name() == "do":
			c.status = statusDoFailed
		case isMisuse:
			c.status = statusMisused
		default:
			c.status = statusFailed
		}
	}
	os.Exit(c.status)
}

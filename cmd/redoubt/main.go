// Redoubt runs untrusted Linux programs on a kernel of its own.
package main

import (
	"errors"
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

func main() {
	runtime.MemProfileRate = 0 // until `redoubt debug` asks
	sandbox.Init()

	var c cli
	status, err := c.execute(c.commands(), os.Args[1:])
	if err != nil {
		c.runtime.Report(err)
	}
	os.Exit(status)
}

// execute runs a command line, and returns the status to exit with.
func (c *cli) execute(root *cobra.Command, args []string) (status int, err error) {
	args = doubleDashes(root, args)
	root.SetArgs(args)
	command, err := root.ExecuteC()
	_, isMisuse := errors.AsType[misuse](err)
	if isMisuse {
		c.findLog(args)
	}
	switch {
	case err == nil || c.status != 0:
		return c.status, err
	case command.Name() == "do":
		return statusDoFailed, err
	case isMisuse:
		return statusMisused, err
	}
	return statusFailed, err
}

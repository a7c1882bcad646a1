// Redoubt runs untrusted Linux programs on a kernel of its own.
package main

import (
	"fmt"
	"os"

	"github.com/redoubt-sandbox/redoubt/sandbox"
)

// The statuses of redoubt's own failures. `do` has the one that env and timeout
// use, beside 126 and 127. The other commands have runsc's.
const (
	statusDoFailed = 125
	statusFailed   = 128
)

func main() {
	sandbox.Init()

	var c cli
	root := c.commands()
	root.SetArgs(doubleDashes(root, os.Args[1:]))
	command, err := root.ExecuteC()
	if err != nil {
		fmt.Fprintln(os.Stderr, "redoubt:", err)
		switch {
		case c.status != 0:
		case command.Name() == "do":
			c.status = statusDoFailed
		default:
			c.status = statusFailed
		}
	}
	os.Exit(c.status)
}

package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// doubleDashes rewrites -name as --name, because engines call a runtime as they
// call runsc, whose flags take either. It leaves a guest's arguments alone.
func doubleDashes(command *cobra.Command, args []string) []string {
	args = slices.Clone(args)
	for i := 0; i < len(args) && args[i] != "--"; i++ {
		arg := args[i]
		if !strings.HasPrefix(arg, "-") {
			if command.Name() == "do" {
				break
			}
			if sub, _, err := command.Find([]string{arg}); err == nil {
				command = sub
			}
			continue
		}
		name, _, hasValue := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		flag := command.Flag(name)
		if len(name) == 1 {
			flag = command.Flags().ShorthandLookup(name)
		} else if len(name) > 1 && !strings.HasPrefix(arg, "--") {
			args[i] = "-" + arg
		}
		if flag != nil && flag.NoOptDefVal == "" && !hasValue {
			i++ // The next argument is the flag's value.
		}
	}
	return args
}

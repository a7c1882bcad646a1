package main

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// A misuse is a command line that cannot be understood.
type misuse struct{ error }

func misused(command *cobra.Command, format string, args ...any) error {
	return misuse{fmt.Errorf("%w; see `%s --help`", fmt.Errorf(format, args...), command.CommandPath())}
}

func oneID(command *cobra.Command, args []string) error {
	if len(args) != 1 {
		return misused(command, "%s needs one container ID, and got %d", command.Name(), len(args))
	}
	return nil
}

// noArguments also suits a command that only has subcommands, since cobra has taken any that it knows.
func noArguments(command *cobra.Command, args []string) error {
	switch {
	case len(args) == 0:
		return nil
	case command.HasSubCommands():
		return misused(command, "unknown command %q%s", args[0], commandHint(command, args[0]))
	}
	return misused(command, "%s takes no argument, and got %q", command.Name(), args[0])
}

// flagError is for a command line whose flags cannot be parsed.
func flagError(command *cobra.Command, err error) error {
	if _, unknown := errors.AsType[*pflag.NotExistError](err); unknown && command.HasSubCommands() {
		// After a mistyped command its flags are unknown too, but they are not the mistake.
		if before := command.Flags().Args(); len(before) > 0 && (!command.HasParent() || commandHint(command, before[0]) != "") {
			return noArguments(command, before)
		}
	}
	return misused(command, "%w%s", err, flagHint(command, err))
}

// commandHint follows a word that is not one of a command's subcommands. It may be empty.
func commandHint(command *cobra.Command, typed string) string {
	var names []string
	for _, sub := range subcommands(command) {
		if slices.Contains(sub.SuggestFor, typed) {
			return didYouMean("", sub.Name())
		}
		names = append(names, sub.Name())
	}
	guesses := nearest(typed, names)
	if command.HasParent() {
		return didYouMean("", guesses...)
	} else if typed == "version" {
		return didYouMean("--", typed)
	}
	for _, deeper := range family(command) {
		if deeper.Name() == typed && deeper.HasParent() {
			guesses = append(guesses, strings.TrimPrefix(deeper.CommandPath(), command.Name()+" "))
		}
	}
	if _, err := exec.LookPath(typed); err == nil {
		guesses = append(guesses, "`redoubt do -- "+typed+"`")
	}
	return didYouMean("", guesses...)
}

// flagHint follows an error of pflag's. It may be empty.
func flagHint(command *cobra.Command, err error) string {
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok && invalid.GetFlag().Value.Type() == "duration" {
		return " (use a time such as 90s, 15m or 168h)"
	}
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return ""
	}
	typed := unknown.GetSpecifiedName()
	var names, owners []string
	if unknown.GetSpecifiedShortnames() != "" {
		// One letter begins too many of the global flags to be a clue.
		for _, flag := range visible(command.LocalNonPersistentFlags()) {
			names = append(names, flag.Name)
		}
		return didYouMean("--", nearest(typed, names)...)
	}
	for _, flag := range visible(command.Flags()) {
		names = append(names, flag.Name)
	}
	for _, other := range family(command.Root()) {
		if flag := other.Flags().Lookup(typed); flag != nil && !flag.Hidden {
			owners = append(owners, "`"+other.CommandPath()+"`")
		}
	}
	if guesses := nearest(typed, names); guesses != nil {
		return didYouMean("--", guesses...)
	} else if owners != nil {
		return " (it goes after " + either(owners) + ")"
	}
	return didYouMean("-", shorthandsIn(command, typed)...)
}

// shorthandsIn takes a short word for flags that were run together, as Docker's -it is.
func shorthandsIn(command *cobra.Command, typed string) (letters []string) {
	for _, flag := range visible(command.LocalNonPersistentFlags()) {
		if len(typed) <= 3 && flag.Shorthand != "" && strings.Contains(typed, flag.Shorthand) {
			letters = append(letters, flag.Shorthand)
		}
	}
	return letters
}

// nearest returns the names that are the smallest slip away from what was typed.
func nearest(typed string, names []string) []string {
	if typed = strings.ToLower(typed); slices.Contains(names, typed) {
		return []string{typed}
	}
	for i := 1; i < len(typed); i++ {
		if swapped := typed[:i-1] + typed[i:i+1] + typed[i-1:i] + typed[i+1:]; slices.Contains(names, swapped) {
			return []string{swapped}
		}
	}
	// cobra finds prefixes and edits, but only among commands, and does not rank them.
	var finder cobra.Command
	for _, name := range names {
		finder.AddCommand(&cobra.Command{Use: name, Run: func(*cobra.Command, []string) {}})
	}
	for edits := 0; typed != "" && edits <= min(len(typed)/3, 2); edits++ {
		finder.SuggestionsMinimumDistance = edits
		if found := finder.SuggestionsFor(typed); len(found) > 0 {
			return found
		}
	}
	return nil
}

func didYouMean(prefix string, guesses ...string) string {
	if len(guesses) == 0 {
		return ""
	}
	for i := range guesses {
		guesses[i] = prefix + guesses[i]
	}
	return " (did you mean " + either(guesses) + "?)"
}

func either(words []string) string {
	last := len(words) - 1
	if last == 0 {
		return words[0]
	}
	return strings.Join(words[:last], ", ") + " or " + words[last]
}

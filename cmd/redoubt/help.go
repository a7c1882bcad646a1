package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"
)

func help() *cobra.Command {
	return &cobra.Command{
		Use:   "help [COMMAND...]",
		Short: "Explain a command",
		Example: `  redoubt help do
  redoubt help policy check`,
		Run: func(command *cobra.Command, args []string) { explain(command.Root(), args) },
	}
}

// explain prints the help of a command, or of the one beneath it that words name.
func explain(command *cobra.Command, words []string) {
	topic, rest, _ := command.Find(words) // Its error is about the rest.
	topic.InitDefaultHelpFlag()
	printHelp(topic.OutOrStdout(), topic)
	if len(rest) > 0 && (!topic.HasParent() || commandHint(topic, rest[0]) != "") {
		fmt.Fprintf(topic.ErrOrStderr(), "\nredoubt: no help for %q%s\n", rest[0], commandHint(topic, rest[0]))
	}
}

// printHelp uses no template: running one would keep the linker from dropping unused methods.
func printHelp(out io.Writer, command *cobra.Command) {
	summary, details, _ := strings.Cut(cmp.Or(command.Long, command.Short+"."), "\n\n")
	section := func(title, body string) {
		if body = strings.TrimRight(body, "\n"); body != "" {
			fmt.Fprintf(out, "\n%s%s\n", title, body)
		}
	}
	fmt.Fprintln(out, summary)
	section("Examples:\n", command.Example)
	section("Usage:\n  ", strings.Join(synopses(command), "\n  "))
	section("", details)
	for _, group := range commandGroups(command) {
		var rows strings.Builder
		for _, sub := range group.commands {
			fmt.Fprintf(&rows, "  %-*s  %s\n", sub.NamePadding(), sub.Name(), sub.Short)
		}
		section(group.title+":\n", rows.String())
	}
	section("Flags:\n", command.LocalNonPersistentFlags().FlagUsagesWrapped(terminalWidth()))
	var global []string
	for _, flag := range visible(command.Root().PersistentFlags()) {
		global = append(global, "--"+flag.Name)
	}
	section("Global flags, which `redoubt flags` explains:\n", fill(global))
}

// synopses are the forms in which a command is typed.
func synopses(command *cobra.Command) (forms []string) {
	if _, operands, _ := strings.Cut(command.Use, " "); operands != "" || !command.HasSubCommands() {
		operands = strings.TrimSpace(strings.TrimPrefix(operands, "[flags]"))
		forms = append(forms, strings.TrimSpace(command.CommandPath()+" [flags] "+operands))
	}
	if command.HasSubCommands() {
		forms = append(forms, command.CommandPath()+" [flags] COMMAND")
	}
	return forms
}

type commandGroup struct {
	title    string
	commands []*cobra.Command
}

// commandGroups has all of a command's subcommands but the hidden ones.
func commandGroups(command *cobra.Command) (groups []commandGroup) {
	for _, sub := range subcommands(command) {
		title := cmp.Or(sub.GroupID, "Commands")
		at := slices.IndexFunc(groups, func(g commandGroup) bool { return g.title == title })
		if at < 0 {
			at, groups = len(groups), append(groups, commandGroup{title: title})
		}
		groups[at].commands = append(groups[at].commands, sub)
	}
	return groups
}

func subcommands(command *cobra.Command) []*cobra.Command {
	return slices.DeleteFunc(slices.Clone(command.Commands()), func(sub *cobra.Command) bool { return sub.Hidden })
}

// family is a command and all that are beneath it, but for the hidden ones.
func family(command *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{command}
	for _, sub := range subcommands(command) {
		all = append(all, family(sub)...)
	}
	return all
}

func visible(flags *pflag.FlagSet) (all []*pflag.Flag) {
	flags.VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden {
			all = append(all, flag)
		}
	})
	return all
}

// terminalWidth is 0 for a pipe, where a flag is better left on one line for grep.
func terminalWidth() int {
	width, _, _ := term.GetSize(int(os.Stdout.Fd()))
	return max(width, 0)
}

// fill sets words in indented lines of at most 80 columns.
func fill(words []string) (text string) {
	line := " "
	for _, word := range words {
		if len(line)+len(word) >= 80 {
			text, line = text+line+"\n", " "
		}
		line += " " + word
	}
	return text + line
}

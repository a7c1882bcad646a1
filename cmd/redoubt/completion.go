package main

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/audit"
	"github.com/redoubt-sandbox/redoubt/internal/escape"
	"github.com/redoubt-sandbox/redoubt/sandbox/images"
	"github.com/redoubt-sandbox/redoubt/sandbox/survey"
	"github.com/redoubt-sandbox/redoubt/syscalls"
)

var shells = []string{"bash", "zsh", "fish"}

func completion() *cobra.Command {
	return &cobra.Command{
		Use:   "completion SHELL",
		Short: "Print the script by which bash, zsh or fish completes redoubt's arguments",
		Example: `  # In ~/.bashrc, after bash-completion is loaded
  source <(redoubt completion bash)

  # In ~/.zshrc, after compinit
  source <(redoubt completion zsh)

  # In ~/.config/fish/config.fish
  redoubt completion fish | source`,
		Args: func(command *cobra.Command, args []string) error {
			if len(args) != 1 || !slices.Contains(shells, args[0]) {
				return misused(command, "completion needs one shell: %s", either(shells))
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error {
			switch root, out := command.Root(), command.OutOrStdout(); args[0] {
			case "bash":
				return root.GenBashCompletionV2(out, true)
			case "zsh":
				return root.GenZshCompletion(out)
			default:
				return root.GenFishCompletion(out, true)
			}
		},
	}
}

// addCompletions runs only when a shell asks, so no other command pays for it. What
// is offered follows from the words of the help, so a new command or flag needs no entry here.
func (c *cli) addCompletions(root *cobra.Command) {
	for _, command := range family(root) {
		if command.ValidArgsFunction == nil {
			command.ValidArgsFunction = c.completeOperand
		}
		for _, flag := range visible(command.LocalFlags()) {
			// It fails only for a flag that has brought its own.
			_ = command.RegisterFlagCompletionFunc(flag.Name, completeValue(flag))
		}
	}
}

// completeOperand goes by the word in capitals that is at its place in the command's usage.
func (c *cli) completeOperand(command *cobra.Command, before []string, typed string) ([]string, cobra.ShellCompDirective) {
	operands := regexp.MustCompile(`[A-Z_]+(\.\.\.)?`).FindAllString(command.Use, -1)
	var operand string
	switch last := len(operands) - 1; {
	case strings.Contains(command.Use, "|"):
		operand = "FILE" // cobra does not tell which of the forms is being typed.
	case len(before) <= last:
		operand = operands[len(before)]
	case last >= 0 && strings.HasSuffix(operands[last], "..."):
		operand = operands[last]
	}
	switch strings.TrimSuffix(operand, "...") {
	case "ID":
		return offer(slices.DeleteFunc(c.containerIDs(), func(id string) bool {
			return slices.ContainsFunc(before, func(named string) bool { return strings.HasPrefix(id, named+"\t") })
		}), typed)
	case "WORKSPACE":
		return offer(workspaceNames(), typed)
	case "IMAGE":
		return offer(imageNames(), typed)
	case "SIGNAL":
		return offer(signalNames(), typed)
	case "SHELL":
		return offer(shells, typed)
	case "COMMAND":
		topic, rest, _ := command.Root().Find(before)
		var names []string
		for _, sub := range subcommands(topic) {
			if len(rest) == 0 {
				names = append(names, cobra.CompletionWithDesc(sub.Name(), sub.Short))
			}
		}
		return offer(names, typed)
	case "PROGRAM":
		// A container has other programs than the host's.
		if len(before) > 0 {
			return offer(nil, typed)
		}
		return programs(typed), cobra.ShellCompDirectiveDefault
	case "FILE", "PATH", "ARGUMENT", "A", "B":
		return nil, cobra.ShellCompDirectiveDefault
	}
	return offer(nil, typed)
}

// completeValue goes by the name that a flag's usage gives the value, or by the choices that it ends with.
func completeValue(flag *pflag.Flag) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		value, usage := pflag.UnquoteUsage(flag)
		switch {
		case value == "file" || value == "path" || value == "glob":
			return nil, cobra.ShellCompDirectiveDefault
		case value == "folder":
			return nil, cobra.ShellCompDirectiveFilterDirs
		case value == "signal":
			return offer(signalNames(), typed)
		case flag.Name == "image":
			cached, _ := offer(imageNames(), typed)
			return cached, cobra.ShellCompDirectiveDefault // It may be an archive.
		case flag.Name == "workspace":
			return offer(workspaceNames(), typed)
		case value == "syscall" || value == "rule" || flag.Name == "trace-only":
			var names []string
			earlier := typed[:strings.LastIndexAny(typed, ",!")+1]
			for _, d := range syscalls.List() {
				names = append(names, earlier+d.Name)
			}
			return offer(names, typed)
		}
		if choices := regexp.MustCompile(`: ((?:\S+, )*\S+) or (\S+)( \(.*)?$`).FindStringSubmatch(usage); choices != nil {
			return offer(append(strings.Split(choices[1], ", "), choices[2]), typed)
		}
		return offer(nil, typed)
	}
}

// offer returns the words that begin as typed, and keeps the shell from adding files.
func offer(words []string, typed string) ([]string, cobra.ShellCompDirective) {
	return slices.DeleteFunc(slices.Clone(words), func(word string) bool { return !strings.HasPrefix(word, typed) }), cobra.ShellCompDirectiveNoFileComp
}

func (c *cli) containerIDs() (ids []string) {
	all, _ := c.runtime.List() // A completion has nowhere to show an error.
	for _, s := range all {
		ids = append(ids, cobra.CompletionWithDesc(s.ID, string(s.Status)))
	}
	return ids
}

func workspaceNames() (names []string) {
	var text bytes.Buffer
	var list struct{ Workspaces []struct{ Name string } }
	if survey.ListWorkspaces(&text, true) == nil && json.Unmarshal(text.Bytes(), &list) == nil {
		for _, w := range list.Workspaces {
			names = append(names, w.Name)
		}
	}
	return names
}

func imageNames() (names []string) {
	var text bytes.Buffer
	var list struct {
		Images []struct{ Names []struct{ Name audit.Text } }
	}
	if images.List(&text, true) == nil && json.Unmarshal(text.Bytes(), &list) == nil {
		for _, image := range list.Images {
			for _, n := range image.Names {
				names = append(names, escape.Line(n.Name.Raw()))
			}
		}
	}
	return names
}

func signalNames() (names []string) {
	for signal := unix.SIGHUP; signal <= unix.SIGSYS; signal++ {
		names = append(names, strings.TrimPrefix(unix.SignalName(signal), "SIG"))
	}
	return names
}

// programs returns those in PATH that begin as typed. For none, the shell offers files.
func programs(typed string) (names []string) {
	if typed == "" {
		return nil
	}
	for _, folder := range filepath.SplitList(os.Getenv("PATH")) {
		entries, _ := os.ReadDir(folder)
		for _, entry := range entries {
			if !strings.HasPrefix(entry.Name(), typed) {
				continue
			}
			if _, err := exec.LookPath(filepath.Join(folder, entry.Name())); err == nil {
				names = append(names, entry.Name())
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

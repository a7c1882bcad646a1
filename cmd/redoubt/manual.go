package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// writeManual is for packaging, and is no promise. The pages are written as roff, because
// cobra's own pass through Markdown, which costs a library and eats the * and [] in the text.
func writeManual() *cobra.Command {
	return &cobra.Command{
		Use:    "__manual FOLDER",
		Short:  "Write a man page for each command",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			source := ownOrigin()
			for _, topic := range family(command.Root()) {
				if err := os.WriteFile(filepath.Join(args[0], pageName(topic)+".1"), []byte(manPage(topic, source)), 0o666); err != nil {
					return err
				}
			}
			return nil
		},
	}
}

func pageName(command *cobra.Command) string {
	return strings.ReplaceAll(command.CommandPath(), " ", "-")
}

// exitStatuses are in the page of redoubt itself.
var exitStatuses = [][2]string{
	{"the program's own", "The program of do, run or exec exited."},
	{"128 + n", "Signal n killed it."},
	{"127", "It was not found."},
	{"126", "It was found, and cannot run."},
	{"125", "do itself failed."},
	{"124", "Its --timeout ran out."},
	{"128", "Another command failed."},
	{"2", "The command line of another command is mistaken."},
}

func manPage(command *cobra.Command, source origin) string {
	var p page
	name := pageName(command)
	date := cmp.Or(source.time, time.Now()).Format(time.DateOnly)
	version, _, _ := strings.Cut(source.version, "-") // A whole pseudo-version overruns the footer.
	p.request(fmt.Sprintf(`TH %s 1 %s "Redoubt %s" "Redoubt Manual"`, strings.ToUpper(name), date, version))
	p.request("nh", "ad l", "SH NAME")
	p.text(name + " - " + strings.ToLower(command.Short[:1]) + command.Short[1:])
	p.request("SH SYNOPSIS")
	for i, form := range synopses(command) {
		if i > 0 {
			p.request("br")
		}
		p.line(bold(command.CommandPath()) + roff(strings.TrimPrefix(form, command.CommandPath())))
	}
	p.request("SH DESCRIPTION")
	p.text(cmp.Or(command.Long, command.Short+"."))
	p.request("SH EXAMPLES", "EX")
	for line := range strings.Lines(command.Example) {
		p.line(roff(strings.TrimPrefix(strings.TrimRight(line, "\n"), "  ")))
	}
	p.request("EE")
	for _, group := range commandGroups(command) {
		p.request(`SH "` + strings.ToUpper(group.title) + `"`)
		for _, sub := range group.commands {
			p.item(bold(pageName(sub))+"(1)", sub.Short+".")
		}
	}
	p.flags("OPTIONS", command.LocalNonPersistentFlags())
	if command.HasParent() {
		p.request(`SH "SEE ALSO"`)
		p.line(bold("redoubt") + "(1) has the global options and the exit statuses.")
		return p.String()
	}
	p.flags("GLOBAL OPTIONS", command.PersistentFlags())
	p.request(`SH "EXIT STATUS"`)
	for _, status := range exitStatuses {
		p.item(roff(status[0]), status[1])
	}
	p.request(`SH "SEE ALSO"`)
	p.text("The full manual is in /usr/share/doc/redoubt or /usr/local/share/doc/redoubt.")
	return p.String()
}

// A page is the source of a man page.
type page struct{ strings.Builder }

func (p *page) request(requests ...string) {
	for _, request := range requests {
		p.WriteString("." + request + "\n")
	}
}

// line adds what is already roff, and is no request.
func (p *page) line(text string) {
	if strings.HasPrefix(text, ".") {
		p.WriteString(`\&`)
	}
	p.WriteString(text + "\n")
}

func (p *page) text(paragraphs string) {
	for line := range strings.SplitSeq(paragraphs, "\n") {
		if line == "" {
			p.request("PP")
		} else {
			p.line(roff(line))
		}
	}
}

func (p *page) item(tag, text string) {
	p.request("TP")
	p.line(tag)
	p.text(text)
}

func (p *page) flags(title string, set *pflag.FlagSet) {
	flags := slices.DeleteFunc(visible(set), func(flag *pflag.Flag) bool { return flag.Name == "help" })
	if len(flags) > 0 {
		p.request(`SH "` + title + `"`)
	}
	for _, flag := range flags {
		value, usage := pflag.UnquoteUsage(flag)
		tag := bold("--" + flag.Name)
		if flag.Shorthand != "" {
			tag = bold("-"+flag.Shorthand) + ", " + tag
		}
		if flag.NoOptDefVal == "" {
			tag += ` \fI` + roff(value) + `\fR`
		}
		if !slices.Contains([]string{"", "0", "0s", "false", "[]"}, flag.DefValue) {
			usage += " (default: " + flag.DefValue + ")"
		}
		p.item(tag, usage)
	}
}

// roff keeps the characters that a formatter would make typographic, so that they can be pasted.
func roff(text string) string {
	return strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "~", `\(ti`, "^", `\(ha`).Replace(text)
}

func bold(text string) string { return `\fB` + roff(text) + `\fR` }

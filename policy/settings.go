package policy

import (
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/redoubt-sandbox/redoubt/internal/escape"
)

// An Origin gives a meaning to ~ and to relative paths. If either folder is empty,
// paths that need it are refused.
type Origin struct {
	Home, Dir string
}

// A Setting is a kind of rule. Its name is both a flag of `do` and a key of a file.
type Setting struct {
	Name  string
	Usage string

	// List says that it may be given many times.
	List bool

	set func(p *Policy, text string, at Origin) error
}

// Set adds a rule to a policy. An error starts with the setting's name.
func (s Setting) Set(p *Policy, text string, at Origin) (err error) {
	if strings.TrimSpace(text) == "" {
		err = errors.New("it is empty")
	} else if strings.Contains(text, "\x00") {
		err = errors.New("it holds a zero byte")
	} else if err = s.set(p, text, at); err == nil {
		return nil
	}
	reason := escape.Line(err.Error())
	if len(reason) > 4*maxQuoted {
		reason = shorten(reason, maxQuoted) + strings.ToValidUTF8(reason[len(reason)-2*maxQuoted:], "")
	}
	// The value of a variable may be a secret, and some parsers quote the text themselves.
	if s.Name == "env" || s.Name == "secret" || strings.Contains(err.Error(), strconv.Quote(strings.TrimSpace(text))) {
		return fmt.Errorf("%s: %s", s.Name, reason)
	}
	return fmt.Errorf("%s %s: %s", s.Name, quote(text), reason)
}

// Settings lists them all.
func Settings() []Setting {
	return []Setting{
		{"read", "show the host's `path`", true, func(p *Policy, text string, at Origin) error {
			return add(&p.Files.Read, at.path, text)
		}},
		{"write", "show the host's `path`, and let writes go straight through", true, func(p *Policy, text string, at Origin) error {
			return add(&p.Files.Write, at.path, text)
		}},
		{"hide", "hide the files that match a `glob`", true, func(p *Policy, text string, at Origin) error {
			return add(&p.Files.Hide, func(text string) (Glob, error) { return ParseGlob(text, at.Home, at.Dir) }, text)
		}},
		{"allow-host", "allow connections to `host[:port]`: a name, *.name, an address or a CIDR", true, func(p *Policy, text string, _ Origin) error {
			return add(&p.Network.Allow, ParseHostRule, strings.TrimSpace(text))
		}},
		{"add-host", "pin a name to an address, as `name:ip`", true, func(p *Policy, text string, _ Origin) error {
			return add(&p.Network.Pins, ParsePin, strings.TrimSpace(text))
		}},
		{"publish", "expose a guest's port on the host's loopback, as `[host:]guest`", true, func(p *Policy, text string, _ Origin) error {
			return add(&p.Network.Publish, ParsePort, strings.TrimSpace(text))
		}},
		{"secret", "show a placeholder for your variable, and send its value only to a host, as `variable=host`", true, func(p *Policy, text string, _ Origin) error {
			return add(&p.Network.Secrets, ParseSecret, strings.TrimSpace(text))
		}},
		{"env", "set `name[=value]`; without a value, pass on yours", true, func(p *Policy, text string, _ Origin) error {
			v, err := ParseVariable(text)
			if err == nil {
				p.setVariable(v)
			}
			return err
		}},
		{"memory", "limit memory to a `size`, such as 512M", false, func(p *Policy, text string, _ Origin) error {
			return set(&p.Limits.Memory, parseMemory, text)
		}},
		{"cpus", "keep at most this `number` of processors busy", false, func(p *Policy, text string, _ Origin) error {
			return set(&p.Limits.CPUs, parseCPUs, text)
		}},
		{"pids", "allow at most this `number` of processes and threads", false, func(p *Policy, text string, _ Origin) error {
			return set(&p.Limits.Tasks, parseTasks, text)
		}},
		{"timeout", "kill the sandbox after a `time`, such as 10m", false, func(p *Policy, text string, _ Origin) error {
			return set(&p.Limits.Timeout, parseTimeout, text)
		}},
	}
}

func add[T any](list *[]T, parse func(string) (T, error), text string) error {
	rule, err := parse(text)
	if err == nil {
		*list = append(*list, rule)
	}
	return err
}

func set[T any](limit *T, parse func(string) (T, error), text string) (err error) {
	*limit, err = parse(strings.TrimSpace(text))
	return err
}

// path returns a clean, absolute one.
func (at Origin) path(text string) (string, error) {
	switch first, rest, _ := strings.Cut(text, "/"); {
	case first == "~" && filepath.IsAbs(at.Home):
		return filepath.Join(at.Home, rest), nil
	case first == "~":
		return "", errors.New("~ means nothing, as HOME is not set; use an absolute path")
	case strings.HasPrefix(first, "~"):
		return "", errors.New("only ~ and ~/ are understood; use an absolute path, or start with ./")
	case filepath.IsAbs(text):
		return filepath.Clean(text), nil
	case at.Dir == "":
		return "", errors.New("there is no current folder for it to start from; use an absolute path")
	}
	return filepath.Join(at.Dir, text), nil
}

package adhoc

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/network"
	"github.com/redoubt-sandbox/redoubt/sandbox/setup"
)

// Command describes one more process: like the first, but for its arguments, some
// variables and, unless dir is empty, its folder. It gets no secret's value.
func (s *Sandbox) Command(args, env []string, dir string) (boot.Process, error) {
	p := s.Process
	p.Args, p.Idle, p.Terminal = args, false, nil
	if path.IsAbs(dir) {
		p.Dir = dir
	} else if dir != "" {
		p.Dir = path.Join(p.Dir, dir)
	}
	p.SetEnv(append([]string{"PWD=" + p.Dir}, env...)...)
	for i, variable := range env {
		if strings.Index(variable, "=") < 1 {
			return p, fmt.Errorf("variable %d is not of the form NAME=VALUE", i)
		}
	}
	if slices.ContainsFunc(slices.Concat(args, env, []string{dir}), func(text string) bool { return strings.Contains(text, "\x00") }) {
		return p, errors.New("an argument, a variable or the folder holds a zero byte")
	}
	return p, network.SetVariables(s.policy.Network, &p)
}

// CheckStreams is for those of a Command.
func (s *Sandbox) CheckStreams(streams boot.Streams) error {
	return setup.CheckStreams(streams, s.flags.Policies, s.flags.AuditLog)
}

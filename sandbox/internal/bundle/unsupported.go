package bundle

import (
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// defaultProfiles begin the names of the AppArmor profiles that engines give every
// container. They keep a container from the host's kernel, which no guest reaches.
const defaultProfiles = "unconfined docker-default nerdctl-default cri-containerd.apparmor.d containers-default- crio-default"

// settings are names of fields.
type settings []string

func (s *settings) add(name string, set bool) {
	if set {
		*s = append(*s, name)
	}
}

func refusal(names settings) error {
	if names == nil {
		return nil
	}
	return fmt.Errorf("not supported, and not safe to ignore: %s", strings.Join(names, ", "))
}

// unsupported names the settings that a sandbox cannot honour.
func unsupported(spec *specs.Spec) settings {
	names, linux := unsupportedProcess(spec.Process), spec.Linux
	names.add("linux.seccomp.listenerPath", linux.Seccomp != nil && linux.Seccomp.ListenerPath != "")
	names.add("linux.intelRdt", linux.IntelRdt != nil)
	names.add("linux.timeOffsets", len(linux.TimeOffsets) > 0)
	names.add("linux.personality.flags", linux.Personality != nil && len(linux.Personality.Flags) > 0)
	for i, m := range spec.Mounts {
		names.add(fmt.Sprintf("mounts[%d].uidMappings", i), len(m.UIDMappings) > 0)
		names.add(fmt.Sprintf("mounts[%d].gidMappings", i), len(m.GIDMappings) > 0)
	}
	return names
}

func unsupportedProcess(p *specs.Process) (names settings) {
	names.add("process.apparmorProfile", p.ApparmorProfile != "" && !slices.ContainsFunc(strings.Fields(defaultProfiles), func(name string) bool {
		return strings.HasPrefix(p.ApparmorProfile, name)
	}))
	names.add("process.selinuxLabel (an engine leaves it out with --security-opt label=disable)", p.SelinuxLabel != "")
	names.add("process.scheduler", p.Scheduler != nil)
	names.add("process.ioPriority", p.IOPriority != nil)
	return names
}

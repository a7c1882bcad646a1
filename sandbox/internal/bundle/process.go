package bundle

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// The names of capabilities and of resources, in order of number.
const (
	capabilityNames = `CAP_CHOWN CAP_DAC_OVERRIDE CAP_DAC_READ_SEARCH CAP_FOWNER CAP_FSETID CAP_KILL
		CAP_SETGID CAP_SETUID CAP_SETPCAP CAP_LINUX_IMMUTABLE CAP_NET_BIND_SERVICE CAP_NET_BROADCAST
		CAP_NET_ADMIN CAP_NET_RAW CAP_IPC_LOCK CAP_IPC_OWNER CAP_SYS_MODULE CAP_SYS_RAWIO CAP_SYS_CHROOT
		CAP_SYS_PTRACE CAP_SYS_PACCT CAP_SYS_ADMIN CAP_SYS_BOOT CAP_SYS_NICE CAP_SYS_RESOURCE CAP_SYS_TIME
		CAP_SYS_TTY_CONFIG CAP_MKNOD CAP_LEASE CAP_AUDIT_WRITE CAP_AUDIT_CONTROL CAP_SETFCAP CAP_MAC_OVERRIDE
		CAP_MAC_ADMIN CAP_SYSLOG CAP_WAKE_ALARM CAP_BLOCK_SUSPEND CAP_AUDIT_READ CAP_PERFMON CAP_BPF
		CAP_CHECKPOINT_RESTORE`
	resourceNames = `RLIMIT_CPU RLIMIT_FSIZE RLIMIT_DATA RLIMIT_STACK RLIMIT_CORE RLIMIT_RSS RLIMIT_NPROC
		RLIMIT_NOFILE RLIMIT_MEMLOCK RLIMIT_AS RLIMIT_LOCKS RLIMIT_SIGPENDING RLIMIT_MSGQUEUE RLIMIT_NICE
		RLIMIT_RTPRIO RLIMIT_RTTIME`
)

// CapabilityNames lists the capabilities that a process may be given.
func CapabilityNames() []string { return strings.Fields(capabilityNames) }

// Process checks and translates all of a process but its terminal.
func Process(spec *specs.Process) (boot.Process, error) {
	p := boot.Process{Args: spec.Args, Dir: spec.Cwd, Umask: 0o022}
	if err := refusal(unsupportedProcess(spec)); err != nil {
		return p, err
	}
	if spec.OOMScoreAdj != nil {
		p.OOMScoreAdj = *spec.OOMScoreAdj
	}
	switch {
	case len(spec.Args) == 0:
		return p, errors.New("process.args is empty")
	case slices.ContainsFunc(spec.Args, hasZero):
		return p, errors.New("process.args holds a zero byte")
	case p.OOMScoreAdj < -1000 || p.OOMScoreAdj > 1000:
		return p, fmt.Errorf("process.oomScoreAdj is %d, and must be from -1000 to 1000", p.OOMScoreAdj)
	case !path.IsAbs(spec.Cwd):
		return p, fmt.Errorf("process.cwd is %q, and must be an absolute path", spec.Cwd)
	}
	if spec.User.Umask != nil {
		p.Umask = vfs.Mode(*spec.User.Umask & 0o777)
	}
	var err error
	if p.Env, err = environment(spec.Env); err != nil {
		return p, err
	}
	if p.Limits, err = limits(spec.Rlimits); err != nil {
		return p, err
	}
	p.Credentials, err = credentials(spec)
	return p, err
}

func hasZero(s string) bool { return strings.Contains(s, "\x00") }

// environment keeps the last value of a name that is given twice.
func environment(list []string) ([]string, error) {
	var env []string
	places := map[string]int{}
	for i, variable := range list {
		name, _, ok := strings.Cut(variable, "=")
		if !ok || name == "" || hasZero(variable) {
			return nil, fmt.Errorf("process.env[%d] is not of the form NAME=VALUE", i)
		}
		if place, seen := places[name]; seen {
			env[place] = variable
		} else {
			places[name], env = len(env), append(env, variable)
		}
	}
	return env, nil
}

func limits(list []specs.POSIXRlimit) (map[int]unix.Rlimit, error) {
	limits := map[int]unix.Rlimit{}
	for i, l := range list {
		resource := slices.Index(strings.Fields(resourceNames), l.Type)
		switch _, seen := limits[resource]; {
		case resource < 0:
			return nil, fmt.Errorf("process.rlimits[%d]: unknown type %q", i, l.Type)
		case seen:
			return nil, fmt.Errorf("process.rlimits[%d]: %s is given twice", i, l.Type)
		case l.Soft > l.Hard:
			return nil, fmt.Errorf("process.rlimits[%d]: the soft limit of %s is above the hard one", i, l.Type)
		}
		if resource == unix.RLIMIT_NOFILE {
			// Engines pass on the host's limit. The guest is told the one that it really has.
			l.Soft, l.Hard = min(l.Soft, vfs.MaxFDs), min(l.Hard, vfs.MaxFDs)
		}
		limits[resource] = unix.Rlimit{Cur: l.Soft, Max: l.Hard}
	}
	return limits, nil
}

func credentials(spec *specs.Process) (auth.Credentials, error) {
	creds := *auth.New(auth.UID(spec.User.UID), auth.GID(spec.User.GID))
	for _, gid := range spec.User.AdditionalGids {
		creds.Groups = append(creds.Groups, auth.GID(gid))
	}
	if creds.RealUID == auth.NoUID || creds.RealGID == auth.NoGID || slices.Contains(creds.Groups, auth.NoGID) {
		return creds, fmt.Errorf("process.user: %d is not a valid ID", auth.NoUID)
	}
	if len(creds.Groups) > auth.MaxGroups {
		return creds, fmt.Errorf("process.user.additionalGids has more than %d groups", auth.MaxGroups)
	}
	slices.Sort(creds.Groups)
	creds.NoNewPrivs = spec.NoNewPrivileges
	if spec.Capabilities == nil {
		return creds, nil
	}
	known := CapabilityNames()
	for _, set := range []struct {
		field string
		names []string
		bits  *auth.CapSet
	}{
		{"bounding", spec.Capabilities.Bounding, &creds.Bounding},
		{"permitted", spec.Capabilities.Permitted, &creds.Permitted},
		{"effective", spec.Capabilities.Effective, &creds.Effective},
		{"inheritable", spec.Capabilities.Inheritable, &creds.Inheritable},
		{"ambient", spec.Capabilities.Ambient, &creds.Ambient},
	} {
		for _, name := range set.names {
			capability := slices.Index(known, name)
			if capability < 0 {
				return creds, fmt.Errorf("process.capabilities.%s: unknown capability %q", set.field, name)
			}
			*set.bits |= 1 << capability
		}
	}
	if !creds.Effective.Within(creds.Permitted) {
		return creds, errors.New("process.capabilities.effective has a capability that is not permitted")
	}
	// `runc spec` lists ambient capabilities that Linux will not raise.
	creds.Ambient &= creds.Permitted & creds.Inheritable
	return creds, nil
}

// DescribeProcess undoes Process, for one that has the default limits.
func DescribeProcess(p boot.Process) *specs.Process {
	creds := p.Credentials
	names := func(set auth.CapSet) (all []string) {
		for capability, name := range CapabilityNames() {
			if set&(1<<capability) != 0 {
				all = append(all, name)
			}
		}
		return all
	}
	spec := &specs.Process{
		Args: p.Args, Env: p.Env, Cwd: p.Dir, NoNewPrivileges: creds.NoNewPrivs,
		User: specs.User{UID: uint32(creds.RealUID), GID: uint32(creds.RealGID), Umask: new(uint32(p.Umask))},
		Capabilities: &specs.LinuxCapabilities{
			Bounding: names(creds.Bounding), Permitted: names(creds.Permitted), Effective: names(creds.Effective),
			Inheritable: names(creds.Inheritable), Ambient: names(creds.Ambient),
		},
	}
	for _, gid := range creds.Groups {
		spec.User.AdditionalGids = append(spec.User.AdditionalGids, uint32(gid))
	}
	return spec
}

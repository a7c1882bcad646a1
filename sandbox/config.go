package sandbox

import (
	"io"
	"strconv"
	"time"

	"github.com/redoubt-sandbox/redoubt/policy"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/adhoc"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/image"
	"github.com/redoubt-sandbox/redoubt/sandbox/setup"
)

// A Config describes a sandbox. The zero value sees the system's folders and the current
// folder, but no home folders or credentials, has a clean environment, reaches no host, and
// throws its writes away.
type Config struct {
	Policy Policy

	// Dir is the host's folder that the sandbox sees and works in, if not the current one.
	// Relative paths in rules, and that of an Image, start from it.
	Dir string

	// Workspace, unless it is empty, keeps the changes to Dir. It is made if need be.
	Workspace Workspace

	// Image, unless its Ref is empty, takes the place of the system's folders.
	Image Image

	// Name, unless it is empty, lets `redoubt exec`, `ps`, `trace` and `kill` reach the sandbox.
	Name string

	// LoopbackOnly leaves out the interface by which a guest tries other hosts, and so the
	// reports that it did. The Policy may then have no rule for the network.
	LoopbackOnly bool

	// Messages, if not nil, takes lines for people: the progress of a pull, and at the
	// end what was denied and what would allow it.
	Messages io.Writer

	// Audit and Trace, if not nil, are called with each event. Each is called from another
	// goroutine, one call at a time, and perhaps after the command that caused the event has
	// ended, but not after the sandbox has. The guest waits while they are behind, so they
	// must not call the Sandbox or its commands.
	Audit func(AuditEvent)
	Trace func(TraceEvent)

	// AuditFile is a file to append the audit log to, and TraceFile one to write the trace to.
	AuditFile, TraceFile string

	// TraceOnly narrows a trace to some syscalls and classes, such as "openat", "%network"
	// or "!futex". With "none" only the events of processes and signals are left.
	TraceOnly []string

	// Deny makes syscalls fail, and Fake skips them, by rules such as "clone3" or "ioctl:TCGETS=EINVAL".
	Deny, Fake []string
}

// A Policy says what a sandbox may reach, beyond the default. Each rule is written as the flag
// of `redoubt do` takes it. A limit of 0 is none, or that of Files.
type Policy struct {
	// Files are policies in TOML. They are read in order, and the other fields come on top.
	Files []string

	// Read shows the host's paths, and Write also lets writes go straight through to them.
	// Hide takes away the files that match a glob.
	Read, Write, Hide []string

	// AllowHost has HOST[:PORT], where HOST is a name, *.name, an address or a CIDR.
	AllowHost []string
	// AddHost has NAME:ADDRESS, which pins a name.
	AddHost []string
	// Publish has [HOST:]GUEST, which exposes a guest's port on the host's loopback.
	Publish []string
	// Secret has VARIABLE=HOST. The guest gets a placeholder for the caller's variable,
	// whose value is put in only on the way to that host.
	Secret []string
	// Env has NAME=VALUE, or NAME to pass on the caller's value.
	Env []string

	Memory  int64         // in bytes
	CPUs    float64       // how many processors it may keep busy
	PIDs    int           // processes and threads
	Timeout time.Duration // of the whole sandbox; a command has its context
}

// An Image is an OCI image to run in. A [Sandbox] takes its environment, user and working folder.
type Image struct {
	// Ref names it in a registry, such as "debian:12", or is "oci:DIR[:TAG]" or "docker-archive:FILE[:TAG]".
	Ref string

	// Pull says when the registry is asked: "missing", which is the default, "always" or "never".
	Pull string

	// User, unless it is empty, replaces the image's, as USER[:GROUP].
	User string

	// Entrypoint, unless it is nil, replaces the image's for [Runtime.DoWith]. It may be empty.
	Entrypoint *string
}

func (p *Policy) rules() (rules []setup.Rule) {
	limit := func(set bool, text string) []string {
		if !set {
			return nil
		}
		return []string{text}
	}
	values := map[string][]string{
		"read": p.Read, "write": p.Write, "hide": p.Hide, "env": p.Env,
		"allow-host": p.AllowHost, "add-host": p.AddHost, "publish": p.Publish, "secret": p.Secret,
		"memory":  limit(p.Memory != 0, strconv.FormatInt(p.Memory, 10)),
		"cpus":    limit(p.CPUs != 0, strconv.FormatFloat(p.CPUs, 'f', -1, 64)),
		"pids":    limit(p.PIDs != 0, strconv.Itoa(p.PIDs)),
		"timeout": limit(p.Timeout != 0, p.Timeout.String()),
	}
	for _, setting := range policy.Settings() {
		for _, value := range values[setting.Name] {
			rules = append(rules, setup.Rule{Setting: setting, Value: value})
		}
	}
	return rules
}

func (c *Config) translate(r *Runtime) (*setup.Flags, adhoc.Options, error) {
	flags := r.flags()
	if flags.Command = "do"; !c.LoopbackOnly {
		flags.Network = ""
	}
	flags.Policies, flags.AuditLog = c.Policy.Files, c.AuditFile
	flags.Trace, flags.TraceOnly, flags.Deny, flags.Fake = c.TraceFile, c.TraceOnly, c.Deny, c.Fake
	return &flags, adhoc.Options{
		Dir: c.Dir, Rules: c.Policy.rules(), Workspace: string(c.Workspace), Name: c.Name,
		Image: c.Image.Ref, Pull: image.PullPolicy(c.Image.Pull), Entrypoint: c.Image.Entrypoint, User: c.Image.User,
	}, flags.Check()
}

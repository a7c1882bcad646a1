package bundle

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// inertOptions ask for what is so already, or for what a guest cannot tell.
const inertOptions = "bind rbind defaults newinstance async acl silent loud iversion noiversion lazytime nolazytime nomand"

// flagOptions returns what each option does to a mount. With a leading r it does the
// same, since the guest sees a bind mount and those beneath it as one.
func flagOptions(m *boot.Mount) map[string]func() {
	set := func(flag *bool, to bool) func() { return func() { *flag = to } }
	propagate := func(how boot.Propagation) func() { return func() { m.Propagation = how } }
	atime := func(never, always bool) func() { return func() { m.NoAtime, m.StrictAtime = never, always } }
	return map[string]func(){
		"ro": set(&m.ReadOnly, true), "rw": set(&m.ReadOnly, false),
		"noexec": set(&m.NoExec, true), "exec": set(&m.NoExec, false),
		"nosuid": set(&m.NoSUID, true), "suid": set(&m.NoSUID, false),
		"nodev": set(&m.NoDev, true), "dev": set(&m.NoDev, false),
		"nosymfollow": set(&m.NoSymlinks, true), "symfollow": set(&m.NoSymlinks, false),
		"nodiratime": set(&m.NoDirAtime, true), "diratime": set(&m.NoDirAtime, false),
		"noatime": atime(true, false), "atime": set(&m.NoAtime, false),
		"strictatime": atime(false, true), "nostrictatime": set(&m.StrictAtime, false),
		"relatime": atime(false, false), "norelatime": func() {},
		"private": propagate(boot.Private), "shared": propagate(boot.Shared),
		"slave": propagate(boot.Slave), "unbindable": propagate(boot.Unbindable),
	}
}

// MountOptions lists the options that take no value.
func MountOptions() []string {
	names := append(strings.Fields(inertOptions), "tmpcopyup")
	for name := range maps.Keys(flagOptions(&boot.Mount{})) {
		names = append(names, name, "r"+name)
	}
	slices.Sort(names)
	return names
}

func setOptions(m *boot.Mount, options []string) error {
	flags := flagOptions(m)
	for _, option := range options {
		if set := flags[option]; set != nil {
			set()
		} else if set := flags[strings.TrimPrefix(option, "r")]; set != nil {
			set()
		} else if slices.Contains(strings.Fields(inertOptions), option) {
			continue
		} else if err := setValue(m, option); err != nil {
			return fmt.Errorf("option %q: %w", option, err)
		}
	}
	return nil
}

// setValue takes an option that is a filesystem's own.
func setValue(m *boot.Mount, option string) (err error) {
	name, value, _ := strings.Cut(option, "=")
	number := func(base, bits int) uint32 {
		n, bad := strconv.ParseUint(value, base, bits)
		if bad != nil {
			err = fmt.Errorf("%q is not a valid %s", value, name)
		}
		return uint32(n)
	}
	switch tmpfs, owned := m.Kind == boot.Tmpfs, m.Kind == boot.Tmpfs || m.Kind == boot.Devpts; {
	case name == "mode" && owned:
		m.Mode = vfs.Mode(number(8, 12))
	case name == "uid" && owned:
		m.UID = auth.UID(number(10, 32))
	case name == "gid" && owned:
		m.GID = auth.GID(number(10, 32))
	case name == "ptmxmode" && m.Kind == boot.Devpts:
		m.PtmxMode = vfs.Mode(number(8, 12))
	case name == "size" && tmpfs:
		m.Size, err = parseSize(value)
	case name == "nr_inodes" && tmpfs && !strings.HasSuffix(value, "%"):
		m.Inodes, err = parseSize(value)
	case (option == "tmpcopyup" || option == "notmpcopyup") && tmpfs:
		m.CopyUp = option == "tmpcopyup"
	case (name == "mode" || name == "size") && m.Kind == boot.Bind:
		// Linux ignores these on a bind mount.
	case (option == "nsdelegate" || option == "memory_recursiveprot") && m.Kind == boot.Cgroup:
		// These concern groups beneath the container's, and it can make none.
	default:
		err = fmt.Errorf("it is not supported on a %s mount", m.Kind)
	}
	return err
}

// parseSize reads a tmpfs's size: bytes with an optional k, m, g or t, or a
// percentage of the host's memory.
func parseSize(text string) (int64, error) {
	digits := strings.TrimRight(text, "kmgtKMGT%")
	unit := int64(1)
	switch suffix := strings.ToLower(text[len(digits):]); {
	case suffix == "%":
		var host unix.Sysinfo_t
		if err := unix.Sysinfo(&host); err != nil {
			return 0, err
		}
		unit = int64(host.Totalram) * int64(host.Unit) / 100
	case len(suffix) == 1:
		unit = 1024 << (10 * strings.Index("kmgt", suffix))
	case suffix != "":
		digits = ""
	}
	n, err := strconv.ParseInt(digits, 10, 64)
	if err != nil || n < 0 || n > math.MaxInt64/unit {
		return 0, fmt.Errorf("%q is not a valid size", text)
	}
	return n * unit, nil
}

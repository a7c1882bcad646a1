package bundle

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/redoubt-sandbox/redoubt/gofer"
)

// FileOptions are what the global flags say of a container's files.
type FileOptions struct {
	// OverlayRoot and OverlayMounts keep writes in memory, up to OverlaySize
	// bytes for each mount if that is not 0.
	OverlayRoot, OverlayMounts bool
	OverlaySize                int64

	// SharedRoot and ExclusiveMounts reverse the defaults for whether the host may
	// change files in ways that raise no event.
	SharedRoot, ExclusiveMounts bool

	HostSockets gofer.HostSockets
}

// ParseFileOptions reads the values of --overlay2, --file-access, --file-access-mounts
// and --host-uds. Empty ones are the defaults.
func ParseFileOptions(overlay, rootAccess, mountAccess, sockets string) (o FileOptions, err error) {
	o.SharedRoot, o.ExclusiveMounts = rootAccess == "shared", mountAccess == "exclusive"
	switch sockets {
	case "", "none":
	case "open":
		o.HostSockets = gofer.OpenSockets
	case "create":
		o.HostSockets = gofer.CreateSockets
	case "all":
		o.HostSockets = gofer.OpenSockets | gofer.CreateSockets
	default:
		return o, fmt.Errorf("--host-uds is %q; use none, open, create or all", sockets)
	}
	err = cmp.Or(checkAccess("--file-access", rootAccess), checkAccess("--file-access-mounts", mountAccess), o.setOverlay(overlay))
	return o, err
}

func checkAccess(flag, value string) error {
	if value != "" && value != "exclusive" && value != "shared" {
		return fmt.Errorf("%s is %q; use exclusive or shared", flag, value)
	}
	return nil
}

func (o *FileOptions) setOverlay(value string) (err error) {
	if value == "" || value == "none" {
		return nil
	}
	rest, size, sized := strings.Cut(value, ",size=")
	mounts, medium, _ := strings.Cut(rest, ":")
	// runsc's other media are files that it deletes at the end. Memory differs only in capacity.
	if mounts != "root" && mounts != "all" || medium != "memory" && medium != "self" && !strings.HasPrefix(medium, "dir=/") {
		return fmt.Errorf("--overlay2 is %q; use none, root:memory or all:memory, with ,size=SIZE if you like", value)
	}
	if o.OverlayRoot, o.OverlayMounts = true, mounts == "all"; sized {
		if o.OverlaySize, err = parseSize(size); err != nil {
			return fmt.Errorf("--overlay2: %w", err)
		}
	}
	return nil
}

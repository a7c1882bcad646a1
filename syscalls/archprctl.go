package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
)

func archPrctlCalls() []entry {
	return []entry{
		call2(unix.SYS_ARCH_PRCTL, archPrctl).partial("has the FS and GS bases; others return EINVAL"),
	}
}

// archOption is the first argument of arch_prctl.
type archOption int32

const (
	archSetGS archOption = 0x1001 + iota
	archSetFS
	archGetFS
	archGetGS
)

func archPrctl(t *kernel.Task, option archOption, addr guest.Addr) (int, error) {
	base := &t.Registers().Fs_base
	if option == archSetGS || option == archGetGS {
		base = &t.Registers().Gs_base
	}
	switch option {
	case archSetFS, archSetGS:
		if addr >= platform.MaxSegmentBase {
			return 0, unix.EPERM
		}
		*base = uint64(addr)
		return 0, nil
	case archGetFS, archGetGS:
		return 0, guest.Ptr[uint64](addr).Store(t, *base)
	}
	return 0, unix.EINVAL
}

package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
)

func pkeyCalls() []entry {
	const noKeys = "there is no key to allocate, as on a processor that has none"
	return []entry{
		call4(unix.SYS_PKEY_MPROTECT, pkeyMprotect).partial(noKeys),
		call2(unix.SYS_PKEY_ALLOC, pkeyAlloc).partial(noKeys),
		call1(unix.SYS_PKEY_FREE, pkeyFree).partial(noKeys),
	}
}

// A protectionKey is -1 for none.
type protectionKey int32

func pkeyMprotect(t *kernel.Task, addr guest.Addr, length uint64, prot protFlags, key protectionKey) (int, error) {
	if key != -1 && length != 0 {
		return 0, unix.EINVAL
	}
	return mprotect(t, addr, length, prot)
}

func pkeyAlloc(_ *kernel.Task, flags, rights uint64) (protectionKey, error) {
	const disableAccessAndWrite = 3
	if flags != 0 || rights&^disableAccessAndWrite != 0 {
		return 0, unix.EINVAL
	}
	return 0, unix.ENOSPC
}

func pkeyFree(*kernel.Task, protectionKey) (int, error) { return 0, unix.EINVAL }

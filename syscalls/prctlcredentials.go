package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
)

// prctlCredentials has the options that are about privilege. rest is the last
// two arguments, which some options require to be 0.
func prctlCredentials(t *kernel.Task, option prctlOption, a2, a3, rest uint64) (int, error) {
	c := t.Credentials()
	commit := identityChange{t}.to
	switch {
	case option == unix.PR_SET_NO_NEW_PRIVS && a2 == 1 && a3|rest == 0:
		return commit(c.SetNoNewPrivs(), nil)
	case option == unix.PR_GET_NO_NEW_PRIVS && a2|a3|rest == 0:
		return oneIf(c.NoNewPrivs), nil
	case option == unix.PR_SET_KEEPCAPS && a2 <= 1:
		return commit(c.SetKeepCaps(a2 == 1))
	case option == unix.PR_GET_KEEPCAPS:
		return oneIf(c.KeepsCaps()), nil
	case option == unix.PR_SET_SECUREBITS:
		return commit(c.SetSecureBits(a2))
	case option == unix.PR_GET_SECUREBITS:
		return int(c.SecureBits), nil
	case option == unix.PR_CAPBSET_READ && a2 <= unix.CAP_LAST_CAP:
		return oneIf(c.Bounding.Has(auth.Capability(a2))), nil
	case option == unix.PR_CAPBSET_DROP && a2 <= unix.CAP_LAST_CAP:
		return commit(c.DropBounding(auth.Capability(a2)))
	case option != unix.PR_CAP_AMBIENT, rest != 0, a3 > unix.CAP_LAST_CAP:
	case a2 == unix.PR_CAP_AMBIENT_IS_SET:
		return oneIf(c.Ambient.Has(auth.Capability(a3))), nil
	case a2 == unix.PR_CAP_AMBIENT_RAISE:
		return commit(c.RaiseAmbient(auth.Capability(a3)))
	case a2 == unix.PR_CAP_AMBIENT_LOWER:
		return commit(c.LowerAmbient(1<<a3), nil)
	case a2 == unix.PR_CAP_AMBIENT_CLEAR_ALL && a3 == 0:
		return commit(c.LowerAmbient(c.Ambient), nil)
	}
	return 0, unix.EINVAL
}

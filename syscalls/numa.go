package syscalls

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/mm"
)

// The guest's machine has one node, so every valid policy is met, and no page ever moves.
func numaCalls() []entry {
	return []entry{
		call3(unix.SYS_SET_MEMPOLICY, setMempolicy),
		call5(unix.SYS_GET_MEMPOLICY, getMempolicy),
		call6(unix.SYS_MBIND, mbind),
		call4(unix.SYS_SET_MEMPOLICY_HOME_NODE, setMempolicyHomeNode),
		call4(unix.SYS_MIGRATE_PAGES, migratePages),
		call6(unix.SYS_MOVE_PAGES, movePages),
	}
}

// A policyMode is one of MPOL_*, with its flags.
type policyMode uint32

const (
	policyDefault policyMode = iota
	policyPreferred
	policyBind
	policyInterleave
	policyLocal
	policyPreferredMany
	policyWeightedInterleave

	policyBalancing, policyRelative, policyStatic policyMode = 1 << 13, 1 << 14, 1 << 15
)

func (m policyMode) base() policyMode { return m &^ (policyBalancing | policyRelative | policyStatic) }

// moveFlags is a set of MPOL_MF_*.
type moveFlags uint32

const moveStrict, moveOwn, moveAll moveFlags = 1, 2, 4

func (f moveFlags) check(t *kernel.Task, known moveFlags) error {
	switch {
	case f&^known != 0:
		return unix.EINVAL
	case f&moveAll != 0 && !t.Credentials().Can(unix.CAP_SYS_NICE):
		return unix.EPERM
	}
	return nil
}

// A nodeMask points at a set of nodes. Its size counts one bit too many.
type nodeMask guest.Ptr[uint64]

const maxNodeBits = 8 * platform.PageSize

// load reports whether the set has node 0, and whether it has any other.
func (mask nodeMask) load(t *kernel.Task, size uint64) (zero, others bool, err error) {
	bits := size - 1
	if mask == 0 || bits == 0 {
		return false, false, nil
	}
	if bits > maxNodeBits {
		return false, false, unix.EINVAL
	}
	words, err := guest.Ptr[uint64](mask).LoadSlice(t, int(bits+63)/64)
	if bits%64 != 0 {
		words[len(words)-1] &= 1<<(bits%64) - 1
	}
	zero = words[0]&1 != 0
	words[0] &^= 1
	return zero, slices.Max(words) != 0, err
}

func loadPolicy(t *kernel.Task, mode policyMode, mask nodeMask, size uint64) (mm.Policy, error) {
	const placing = policyRelative | policyStatic
	base := mode.base()
	if base > policyWeightedInterleave || mode&placing == placing || mode&policyBalancing != 0 && base != policyBind && base != policyPreferredMany {
		return mm.Policy{}, unix.EINVAL
	}
	zero, others, err := mask.load(t, size)
	switch empty := !zero && !others; {
	case err != nil:
		return mm.Policy{}, err
	case base == policyDefault && empty:
		return mm.Policy{}, nil
	case (mode == policyLocal || mode == policyPreferred) && empty:
		return mm.Policy{Mode: uint16(policyLocal)}, nil
	case base == policyDefault, base == policyLocal, empty, !zero && mode&policyRelative == 0:
		return mm.Policy{}, unix.EINVAL
	}
	return mm.Policy{Mode: uint16(mode), HasNode: true}, nil
}

func setMempolicy(t *kernel.Task, mode policyMode, mask nodeMask, size uint64) (int, error) {
	policy, err := loadPolicy(t, mode, mask, size)
	if err == nil {
		t.UpdateAttributes(func(a *kernel.Attributes) { a.MemoryPolicy = policy })
	}
	return 0, err
}

func getMempolicy(t *kernel.Task, out guest.Ptr[policyMode], mask nodeMask, size uint64, addr guest.Addr, flags uint64) (int, error) {
	const ofNode, ofAddress, allowedNodes = 1, 2, 4
	policy := t.Attributes().MemoryPolicy
	interleaves := policyMode(policy.Mode).base() == policyInterleave || policyMode(policy.Mode).base() == policyWeightedInterleave
	switch {
	case mask != 0 && (size == 0 || size-1 > maxNodeBits), flags > allowedNodes, flags == ofNode && !interleaves:
		return 0, unix.EINVAL
	case flags == allowedNodes:
		policy = mm.Policy{HasNode: true}
	case flags&ofAddress != 0:
		parts, _ := t.Memory().Find(mm.Range{Start: addr, End: addr + 1})
		if len(parts) == 0 {
			return 0, unix.EFAULT
		}
		policy = parts[0].Policy
	case addr != 0:
		return 0, unix.EINVAL
	}
	if flags&ofNode != 0 {
		policy.Mode = 0
	}
	if err := out.StoreIfSet(t, policyMode(policy.Mode)); err != nil || mask == 0 || size == 1 {
		return 0, err
	}
	words := make([]uint64, (size-1+63)/64)
	words[0] = uint64(oneIf(policy.HasNode))
	return 0, guest.Ptr[uint64](mask).StoreSlice(t, words)
}

func policyRange(addr guest.Addr, length uint64) (mm.Range, error) {
	r := mm.Range{Start: addr, End: addr + guest.Addr(length).RoundUp()}
	if !addr.Aligned() || r.End < r.Start {
		return r, unix.EINVAL
	}
	return r, nil
}

func mbind(t *kernel.Task, addr guest.Addr, length uint64, mode policyMode, mask nodeMask, size uint64, flags moveFlags) (int, error) {
	policy, err := loadPolicy(t, mode, mask, size)
	if err != nil {
		return 0, err
	}
	if err := flags.check(t, moveStrict|moveOwn|moveAll); err != nil {
		return 0, err
	}
	r, err := policyRange(addr, length)
	if err != nil || r.Len() == 0 {
		return 0, err
	}
	return 0, t.Memory().SetPolicy(r, policy)
}

func setMempolicyHomeNode(t *kernel.Task, addr guest.Addr, length, node, flags uint64) (int, error) {
	r, err := policyRange(addr, length)
	if err != nil || node != 0 || flags != 0 {
		return 0, unix.EINVAL
	}
	if r.Len() > 0 {
		err = unix.ENOENT
	}
	parts, _ := t.Memory().Find(r)
	for _, m := range parts {
		switch policyMode(m.Policy.Mode).base() {
		case policyDefault:
		case policyBind, policyPreferredMany:
			err = nil
		default:
			return 0, unix.EOPNOTSUPP
		}
	}
	return 0, err
}

// holdMemoryToMove returns the address space of pid, for the caller to Release.
func holdMemoryToMove(t *kernel.Task, pid kernel.PID) (*mm.AddressSpace, error) {
	target, err := taskOrSelf(t, pid)
	if err != nil {
		return nil, err
	}
	memory, err := t.HoldMemoryOf(target, t.MayAttach)
	if err == unix.ESRCH {
		err = unix.EINVAL
	}
	return memory, err
}

func migratePages(t *kernel.Task, pid kernel.PID, size uint64, from, to nodeMask) (int, error) {
	if _, _, err := from.load(t, size); err != nil {
		return 0, err
	}
	zero, others, err := to.load(t, size)
	if err != nil {
		return 0, err
	}
	memory, err := holdMemoryToMove(t, pid)
	if err != nil {
		return 0, err
	}
	memory.Release()
	switch {
	case others && !t.Credentials().Can(unix.CAP_SYS_NICE):
		return 0, unix.EPERM
	case !zero:
		return 0, unix.EINVAL
	}
	return 0, nil
}

func movePages(t *kernel.Task, pid kernel.PID, count uint64, pages guest.Ptr[guest.Addr], nodes, status guest.Ptr[int32], flags moveFlags) (int, error) {
	if err := flags.check(t, moveOwn|moveAll); err != nil {
		return 0, err
	}
	memory, err := holdMemoryToMove(t, pid)
	if err != nil {
		return 0, err
	}
	defer memory.Release()
	for done := 0; count > 0 && !t.Killed(); {
		n := int(min(count, 1024))
		addresses, err := pages.Index(done).LoadSlice(t, n)
		if err != nil {
			return 0, err
		}
		if nodes != 0 {
			wanted, err := nodes.Index(done).LoadSlice(t, n)
			if err != nil {
				return 0, err
			}
			if slices.ContainsFunc(wanted, func(node int32) bool { return node != 0 }) {
				return 0, unix.ENODEV
			}
		}
		found, err := memory.Locate(addresses)
		if err != nil {
			return 0, err
		}
		if err := status.Index(done).StoreSlice(t, found); err != nil {
			return 0, err
		}
		done, count = done+n, count-uint64(n)
	}
	return 0, nil
}

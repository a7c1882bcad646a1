package platform

// A Budgeter is a Platform that keeps guest memory in the Sentry's own process. At
// a limit the host could only kill the whole sandbox, so it chooses a victim first.
type Budgeter interface {
	// SetBudget replaces the budget. Anyone may call it. With nil there is none.
	SetBudget(*Budget)
}

// A Budget bounds the anonymous memory and the page tables of all address spaces together. Its functions
// are called from anywhere, and take no lock.
type Budget struct {
	// Room is the bound in bytes, which may change.
	Room func() int64

	// Killed follows the death of an address space that was the largest.
	Killed func()
}

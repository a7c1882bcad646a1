package platform

// A HugePager is an AddressSpace whose host may back memory with huge pages.
type HugePager interface {
	// AdviseHuge says whether r should have them. The host's own setting has the
	// last word, and a host that has none returns unix.EINVAL.
	AdviseHuge(on Thread, r Range, wanted bool) error
}

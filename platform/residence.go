package platform

// PageState says whether a page takes up memory.
type PageState uint8

// The states of a mapped page.
const (
	PageAbsent PageState = iota // never touched, discarded or paged out
	PageZero                    // only ever read, so it shows the host's page of zeros
	PageResident
)

// An Inspector is an AddressSpace that can tell which pages are in memory.
type Inspector interface {
	// PageStates returns the state of each of pages, or unix.ENOSYS on a host
	// that will not say. Anyone may call it at any time.
	PageStates(pages []Addr) ([]PageState, error)
}

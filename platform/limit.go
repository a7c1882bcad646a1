package platform

// A Limitable is a Platform that leaves a memory limit to the host. Once it knows of one, it
// spends some time and memory so that the host kills no more than one address space there.
type Limitable interface {
	// ExpectLimit may be called by anyone, and more than once.
	ExpectLimit() error
}

// A Prefaulter is an AddressSpace whose own thread should be the one to meet such a limit.
// Its Populate need not be serialised with other methods.
type Prefaulter interface {
	// ToPopulate returns the end of r, from the first page that should be populated before
	// a Write. It is empty while no limit is expected. r is whole pages.
	ToPopulate(r Range) Range
}

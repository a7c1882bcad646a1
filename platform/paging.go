package platform

// Paging is what the host has counted for an address space and its threads.
type Paging struct {
	PeakResident             uint64 // in bytes
	MinorFaults, MajorFaults uint64
	Preemptions              uint64
}

// Add counts other in, as getrusage does.
func (p *Paging) Add(other Paging) {
	p.PeakResident = max(p.PeakResident, other.PeakResident)
	p.MinorFaults += other.MinorFaults
	p.MajorFaults += other.MajorFaults
	p.Preemptions += other.Preemptions
}

// A Ledger takes in the Paging of address spaces that have gone.
type Ledger interface {
	// Expect announces one call of Enter, which comes soon, with no platform lock held.
	Expect()
	Enter(Paging)
}

// An Accountant is an AddressSpace that knows its Paging once it has been freed.
type Accountant interface {
	// ReportTo comes just before Release.
	ReportTo(Ledger)
}

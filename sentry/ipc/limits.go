package ipc

import (
	"math"

	"golang.org/x/sys/unix"
)

// A Limit is one of a namespace's settings.
type Limit int

// The settings, with their names under /proc/sys.
const (
	MessageSize     Limit = iota // kernel.msgmax
	QueueBytes                   // kernel.msgmnb
	Queues                       // kernel.msgmni
	SetSize                      // the four of kernel.sem
	Semaphores                   //
	Operations                   //
	Sets                         //
	SegmentSize                  // kernel.shmmax
	SegmentPages                 // kernel.shmall
	Segments                     // kernel.shmmni
	RemoveUnused                 // kernel.shm_rmid_forced
	POSIXQueues                  // fs.mqueue.queues_max
	POSIXDepth                   // fs.mqueue.msg_max
	POSIXSize                    // fs.mqueue.msgsize_max
	POSIXUsualDepth              // fs.mqueue.msg_default
	POSIXUsualSize               // fs.mqueue.msgsize_default
	limitCount
)

// Limits is a value for each Limit.
type Limits [limitCount]uint64

// The most that privilege allows in a POSIX queue.
const (
	maxPOSIXDepth = 1 << 16
	maxPOSIXSize  = 16 << 20
)

// bounds returns Linux's default for a setting, and the range that it allows.
func (l Limit) bounds() (initial, least, most uint64) {
	const noMemoryLimit, anyInt = math.MaxUint64 - 1<<24, math.MaxInt32
	row := [limitCount][3]uint64{
		MessageSize:     {8192, 0, anyInt},
		QueueBytes:      {16384, 0, anyInt},
		Queues:          {32000, 0, maxObjects},
		SetSize:         {32000, 0, anyInt},
		Semaphores:      {32000 * 32000, 0, anyInt},
		Operations:      {500, 0, anyInt},
		Sets:            {32000, 0, maxObjects},
		SegmentSize:     {noMemoryLimit, 0, math.MaxUint64},
		SegmentPages:    {noMemoryLimit, 0, math.MaxUint64},
		Segments:        {4096, 0, maxObjects},
		RemoveUnused:    {0, 0, 1},
		POSIXQueues:     {256, 0, anyInt},
		POSIXDepth:      {10, 1, maxPOSIXDepth},
		POSIXSize:       {8192, 128, maxPOSIXSize},
		POSIXUsualDepth: {10, 1, maxPOSIXDepth},
		POSIXUsualSize:  {8192, 128, maxPOSIXSize},
	}[l]
	return row[0], row[1], row[2]
}

func defaultLimits() (limits Limits) {
	for l := range limitCount {
		limits[l], _, _ = l.bounds()
	}
	return limits
}

// Limits returns the present settings.
func (ns *Namespace) Limits() Limits {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	return ns.limits
}

// SetLimits gives the values to first and the settings that follow it, or
// changes nothing.
func (ns *Namespace) SetLimits(first Limit, values ...uint64) error {
	for i, value := range values {
		if _, least, most := (first + Limit(i)).bounds(); value < least || value > most {
			return unix.EINVAL
		}
	}
	ns.mu.Lock()
	defer ns.mu.Unlock()
	copy(ns.limits[first:], values)
	if first == RemoveUnused {
		for _, s := range ns.segments.all() {
			if s.orphaned {
				ns.destroyIfUnused(s)
			}
		}
	}
	return nil
}

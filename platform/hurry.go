package platform

// A Hurrier is a Thread whose guest can be slow to let go of it.
type Hurrier interface {
	// Hurry shortens the time that the thread has to stop, or to finish a call,
	// before its address space is killed. Anyone may call it, also after Release.
	Hurry()
}

package kernel

import "golang.org/x/sys/unix"

// SignalUrgentData sends SIGURG to the file's owner, whether or not it has O_ASYNC.
func (s *SignalledIO) SignalUrgentData() {
	r := s.recipient.Load()
	deliver := func(to *Task, send func(SignalInfo) error) {
		if r.maySignal(to.Credentials()) {
			_ = send(KernelSignal(unix.SIGURG)) // A standard signal cannot fail.
		}
	}
	switch {
	case r.task != nil:
		deliver(r.task, r.task.SendSignal)
	case r.process != nil:
		deliver(r.process.Leader(), r.process.SendSignal)
	case r.group != nil:
		for _, p := range r.group.Processes() {
			deliver(p.Leader(), p.SendSignal)
		}
	}
}

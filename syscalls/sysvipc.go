package syscalls

import (
	"math"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/ipc"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
)

func systemVCalls() []entry {
	return []entry{
		call3(unix.SYS_SEMGET, semget),
		call3(unix.SYS_SEMOP, semop),
		call4(unix.SYS_SEMTIMEDOP, semtimedop),
		call4(unix.SYS_SEMCTL, semctl),
		call2(unix.SYS_MSGGET, msgget),
		call4(unix.SYS_MSGSND, msgsnd).partial("a message over 1 MiB returns ENOMEM, whatever kernel.msgmax allows"),
		call5(unix.SYS_MSGRCV, msgrcv),
		call3(unix.SYS_MSGCTL, msgctl),
		call3(unix.SYS_SHMGET, shmget).partial("SHM_HUGETLB fails as on a host that has no huge pages"),
		call3(unix.SYS_SHMAT, shmat),
		call1(unix.SYS_SHMDT, shmdt),
		call3(unix.SYS_SHMCTL, shmctl).partial("a host with swap may page out what SHM_LOCK has locked"),
	}
}

// An ipcCommand is what semctl, msgctl or shmctl is to do.
type ipcCommand int32

// The commands that each call has beside unix.IPC_RMID, IPC_SET and IPC_STAT.
const (
	ipcInfo ipcCommand = 3

	semGetPID, semGetValue, semGetAll, semRaisers, semZeroers ipcCommand = 11, 12, 13, 14, 15
	semSetValue, semSetAll, semStat, semInfo, semStatAny      ipcCommand = 16, 17, 18, 19, 20

	msgStat, msgInfo, msgStatAny ipcCommand = 11, 12, 13

	shmLock, shmUnlock, shmStat, shmInfo, shmStatAny ipcCommand = 11, 12, 13, 14, 15
)

// reportStatus serves IPC_STAT, and the two commands that take an index and return an ID.
func reportStatus[S any](t *kernel.Task, id ipc.ID, command, unchecked ipcCommand, out guest.Addr,
	stat func(*kernel.Task, ipc.ID, ipc.Lookup) (ipc.Entry[S], error),
) (int, error) {
	how := ipc.ByIndex
	switch command {
	case unix.IPC_STAT:
		how = ipc.ByID
	case unchecked:
		how = ipc.ByIndexUnchecked
	}
	e, err := stat(t, id, how)
	if err != nil {
		return 0, err
	}
	if how == ipc.ByID {
		e.ID = 0
	}
	return int(e.ID), guest.Ptr[S](out).Store(t, e.Status)
}

func changeStatus[S any](t *kernel.Task, id ipc.ID, in guest.Addr, change func(*kernel.Task, ipc.ID, S) error) (int, error) {
	status, err := guest.Ptr[S](in).Load(t)
	if err != nil {
		return 0, err
	}
	return 0, change(t, id, status)
}

func semget(t *kernel.Task, key ipc.Key, size int32, flags ipc.Flags) (ipc.ID, error) {
	return ipc.Of(t).GetSet(t, key, int(size), flags)
}

func semop(t *kernel.Task, id ipc.ID, in guest.Ptr[ipc.Step], count uint32) (int, error) {
	return semtimedop(t, id, in, count, 0)
}

func semtimedop(t *kernel.Task, id ipc.ID, in guest.Ptr[ipc.Step], count uint32, timeout guest.Ptr[unix.Timespec]) (int, error) {
	var deadline time.Time
	if timeout != 0 {
		d, err := loadDuration(t, timeout)
		if err != nil {
			return 0, err
		}
		deadline = time.Now().Add(d)
	}
	ns := ipc.Of(t)
	switch {
	case uint64(count) > ns.Limits()[ipc.Operations]:
		return 0, unix.E2BIG
	case count == 0:
		return 0, unix.EINVAL
	case count > math.MaxUint16:
		return 0, unix.ENOMEM
	}
	steps, err := in.LoadSlice(t, int(count))
	if err != nil {
		return 0, err
	}
	return 0, ns.Operate(t, id, steps, deadline)
}

func semctl(t *kernel.Task, id ipc.ID, index int32, command ipcCommand, arg guest.Addr) (int, error) {
	if id < 0 {
		return 0, unix.EINVAL
	}
	switch ns := ipc.Of(t); command {
	case unix.IPC_RMID:
		return 0, ns.RemoveSet(t, id)
	case unix.IPC_SET:
		return changeStatus(t, id, arg, ns.ChangeSet)
	case unix.IPC_STAT, semStat, semStatAny:
		return reportStatus(t, id, command, semStatAny, arg, ns.StatSet)
	case ipcInfo, semInfo:
		info, last := ns.DescribeSets(command == semInfo)
		return last, guest.Ptr[ipc.SetInfo](arg).Store(t, info)
	case semGetPID, semGetValue, semRaisers, semZeroers:
		r, err := ns.Read(t, id, int(index))
		return [...]int{semGetPID: int(r.Last), semGetValue: r.Value, semRaisers: r.ForRaise, semZeroers: r.ForZero}[command], err
	case semGetAll:
		values, err := ns.Values(t, id)
		if err != nil {
			return 0, err
		}
		return 0, guest.Ptr[uint16](arg).StoreSlice(t, values)
	case semSetValue:
		return 0, ns.SetValue(t, id, int(index), int32(arg))
	case semSetAll:
		return 0, ns.SetValues(t, id, func(n int) ([]uint16, error) { return guest.Ptr[uint16](arg).LoadSlice(t, n) })
	}
	return 0, unix.EINVAL
}

func msgget(t *kernel.Task, key ipc.Key, flags ipc.Flags) (ipc.ID, error) {
	return ipc.Of(t).GetQueue(t, key, flags)
}

// loadText reads a message's text into the task's buffer.
func loadText(t *kernel.Task, addr guest.Addr, size uint64) ([]byte, error) {
	if size > kernel.MaxBuffer {
		return nil, unix.ENOMEM
	}
	text := t.Buffer(int(size))
	_, err := t.CopyIn(addr, text)
	return text, err
}

func msgsnd(t *kernel.Task, id ipc.ID, in guest.Ptr[int64], size uint64, flags ipc.Flags) (int, error) {
	kind, err := in.Load(t)
	if err != nil {
		return 0, err
	}
	ns := ipc.Of(t)
	if size > ns.Limits()[ipc.MessageSize] {
		return 0, unix.EINVAL
	}
	text, err := loadText(t, guest.Addr(in.Index(1)), size)
	if err != nil {
		return 0, err
	}
	return 0, ns.Send(t, id, ipc.Message{Type: kind, Text: text}, flags)
}

// msgrcv loses the message if it cannot store it, as Linux does.
func msgrcv(t *kernel.Task, id ipc.ID, out guest.Ptr[int64], room int, wanted int64, flags ipc.Flags) (int, error) {
	m, err := ipc.Of(t).Receive(t, id, wanted, room, flags)
	if err == nil {
		err = out.Store(t, m.Type)
	}
	if err != nil {
		return 0, err
	}
	return t.CopyOut(guest.Addr(out.Index(1)), m.Text)
}

func msgctl(t *kernel.Task, id ipc.ID, command ipcCommand, arg guest.Addr) (int, error) {
	if id < 0 {
		return 0, unix.EINVAL
	}
	switch ns := ipc.Of(t); command {
	case unix.IPC_RMID:
		return 0, ns.RemoveQueue(t, id)
	case unix.IPC_SET:
		return changeStatus(t, id, arg, ns.ChangeQueue)
	case unix.IPC_STAT, msgStat, msgStatAny:
		return reportStatus(t, id, command, msgStatAny, arg, ns.StatQueue)
	case ipcInfo, msgInfo:
		info, last := ns.DescribeQueues(command == msgInfo)
		return last, guest.Ptr[ipc.QueueInfo](arg).Store(t, info)
	}
	return 0, unix.EINVAL
}

func shmget(t *kernel.Task, key ipc.Key, size uint64, flags ipc.Flags) (ipc.ID, error) {
	return ipc.Of(t).GetSegment(t, key, size, flags)
}

func shmat(t *kernel.Task, id ipc.ID, addr guest.Addr, flags ipc.Flags) (guest.Addr, error) {
	return ipc.Of(t).Attach(t, id, addr, flags)
}

func shmdt(t *kernel.Task, addr guest.Addr) (int, error) { return 0, ipc.Detach(t, addr) }

func shmctl(t *kernel.Task, id ipc.ID, command ipcCommand, arg guest.Addr) (int, error) {
	if id < 0 {
		return 0, unix.EINVAL
	}
	switch ns := ipc.Of(t); command {
	case unix.IPC_RMID:
		return 0, ns.RemoveSegment(t, id)
	case unix.IPC_SET:
		return changeStatus(t, id, arg, ns.ChangeSegment)
	case unix.IPC_STAT, shmStat, shmStatAny:
		return reportStatus(t, id, command, shmStatAny, arg, ns.StatSegment)
	case ipcInfo:
		info, _, last := ns.DescribeSegments(t)
		return last, guest.Ptr[ipc.SegmentInfo](arg).Store(t, info)
	case shmInfo:
		_, usage, last := ns.DescribeSegments(t)
		return last, guest.Ptr[ipc.SegmentUsage](arg).Store(t, usage)
	case shmLock, shmUnlock:
		return 0, ns.LockSegment(t, id, command == shmLock)
	}
	return 0, unix.EINVAL
}

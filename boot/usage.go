package boot

import (
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/mm"
	"github.com/redoubt-sandbox/redoubt/sentry/tty"
)

// maxListedArgs bounds the bytes of a command line in a list of processes.
const maxListedArgs = 4096

func (c *container) usage() Usage {
	cpu := c.group.CPUTime()
	u := Usage{
		Tasks: int64(c.group.TaskCount()), UserCPU: int64(cpu.User), SystemCPU: int64(cpu.System),
		Memory: c.group.MemoryUse().Total(), OOMKills: c.group.OOMKills(), Files: c.store.Used(), RefusedTasks: c.group.RefusedTasks(),
	}
	for _, i := range c.network.Interfaces() {
		u.Interfaces = append(u.Interfaces, InterfaceUsage{i.Name, i.Received.Bytes, i.Received.Packets, i.Sent.Bytes, i.Sent.Packets})
	}
	c.life.Lock()
	defer c.life.Unlock()
	u.Resources = c.resources
	return u
}

func (c *container) processes() []ProcessInfo {
	list, pids := []ProcessInfo{}, c.init.guest.PIDNamespace()
	for _, p := range pids.Processes() {
		leader := p.ID().Task()
		if p.Container() != c.group || leader == nil {
			continue
		}
		s := leader.Snapshot()
		info := ProcessInfo{
			PID: PID(s.PID.In(pids)), Parent: PID(s.Parent.In(pids)), UID: uint32(c.users.ShownUID(leader.Credentials().EffectiveUID)),
			State: string(s.State), Started: s.Started.UnixNano(), CPU: int64(p.CPUTime().Total()), Name: s.Name, Args: arguments(leader, maxListedArgs),
		}
		for _, t := range p.Tasks() {
			info.Threads = append(info.Threads, PID(t.ID().In(pids)))
		}
		if terminal, ok := p.Terminal().(*tty.Terminal); ok {
			info.Terminal = "pts/" + strconv.Itoa(int(unix.Minor(uint64(terminal.Device()))))
		}
		list = append(list, info)
	}
	return list
}

func arguments(t *kernel.Task, limit uint64) []string {
	memory := t.HoldMemory()
	if memory == nil {
		return nil
	}
	defer memory.Release()
	return readArguments(memory, limit)
}

func readArguments(memory *mm.AddressSpace, limit uint64) []string {
	args := memory.Program().Args
	text := make([]byte, min(args.Len(), limit))
	n, _ := memory.CopyIn(args.Start, text) // The program may have unmapped them.
	return strings.Split(strings.TrimRight(string(text[:n]), "\x00"), "\x00")
}

package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/mm"
)

// prctlMachine has the options that are about memory and the processor.
func prctlMachine(t *kernel.Task, option prctlOption, a2, a3, a4, a5 uint64) (int, error) {
	rest := a4 | a5
	switch {
	case option == unix.PR_GET_AUXV && rest == 0:
		return storeAuxv(t, guest.Addr(a2), a3)
	case option == unix.PR_SET_MM && rest == 0:
		return 0, moveTitle(t, a2, guest.Addr(a3))
	case option == unix.PR_GET_TSC:
		return 0, guest.Ptr[int32](a2).Store(t, unix.PR_TSC_ENABLE)
	case option == unix.PR_SET_TSC && a2 == unix.PR_TSC_ENABLE,
		option == unix.PR_GET_TIMING, option == unix.PR_SET_TIMING && a2 == unix.PR_TIMING_STATISTICAL,
		option == unix.PR_TASK_PERF_EVENTS_DISABLE, option == unix.PR_TASK_PERF_EVENTS_ENABLE:
		// Each asks for what is so already, or acts on counters that no task can have.
		// The time stamp counter cannot be barred, since stubs read it themselves.
		return 0, nil
	case option == unix.PR_SET_THP_DISABLE && a3|rest == 0:
		for _, thread := range t.Process().Tasks() {
			thread.UpdateAttributes(func(a *kernel.Attributes) { a.NoHugePages = a2 != 0 })
		}
		return 0, nil
	case option == unix.PR_GET_THP_DISABLE && a2|a3|rest == 0:
		return oneIf(t.Attributes().NoHugePages), nil
	case option == unix.PR_MCE_KILL && rest == 0 &&
		(a2 == unix.PR_MCE_KILL_CLEAR && a3 == 0 || a2 == unix.PR_MCE_KILL_SET && a3 <= unix.PR_MCE_KILL_DEFAULT):
		t.UpdateAttributes(func(a *kernel.Attributes) {
			a.ChoseMemoryErrors = a2 == unix.PR_MCE_KILL_SET && a3 != unix.PR_MCE_KILL_DEFAULT
			a.EarlyMemoryErrors = a3 == unix.PR_MCE_KILL_EARLY
		})
		return 0, nil
	case option == unix.PR_MCE_KILL_GET && a2|a3|rest == 0:
		if a := t.Attributes(); a.ChoseMemoryErrors {
			return oneIf(a.EarlyMemoryErrors), nil
		}
		return unix.PR_MCE_KILL_DEFAULT, nil
	}
	return prctlCredentials(t, option, a2, a3, rest)
}

func storeAuxv(t *kernel.Task, at guest.Addr, room uint64) (int, error) {
	auxv := guest.SliceBytes(t.Memory().Program().Auxv)
	_, err := t.CopyOut(at, auxv[:min(uint64(len(auxv)), room)])
	return len(auxv), err
}

// moveTitle is the part of PR_SET_MM with which a program changes what ps shows of it.
func moveTitle(t *kernel.Task, field uint64, to guest.Addr) error {
	layout := t.Memory().Layout()
	switch {
	case !t.Credentials().Can(unix.CAP_SYS_RESOURCE):
		return unix.EPERM
	case field < unix.PR_SET_MM_ARG_START, field > unix.PR_SET_MM_ENV_END, to < layout.Min, to >= layout.Max:
		return unix.EINVAL
	}
	return t.Memory().MoveStrings(func(args, env *mm.Range) {
		*[...]*guest.Addr{&args.Start, &args.End, &env.Start, &env.End}[field-unix.PR_SET_MM_ARG_START] = to
	})
}

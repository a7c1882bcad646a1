package syscalls

// families lists every file's entries, by subject.
func families(s Services) [][]entry {
	return [][]entry{
		// Processes and signals.
		cloneCalls(), processCalls(), waitCalls(), prctlCalls(), signalCalls(), killCalls(), pidfdCalls(),

		ptraceCalls(), seccompCalls(), syslogCalls(),

		// Memory, programs and futexes.
		memoryCalls(), execCalls(), futexCalls(),
		futex2Calls(), membarrierCalls(), processMemoryCalls(), numaCalls(),

		// Paths and descriptors.
		openCalls(), descriptorCalls(), fcntlCalls(), fileLockCalls(), ioctlCalls(), storageCalls(),
		cwdCalls(), directoryCalls(), getdentsCalls(), statCalls(), setattrCalls(), xattrCalls(),
		inotifyCalls(), mountCalls(), mountTreeCalls(), handleCalls(),

		// Reading, writing and waiting.
		readWriteCalls(),
		spliceCalls(),
		pipeCalls(s),
		pollCalls(),
		epollCalls(),

		// In-memory files.
		memfdCalls(s),

		// IPC objects, and asynchronous reading and writing.
		systemVCalls(), mqueueCalls(), aioCalls(s),

		// Identity, limits and the system.
		identityCalls(),
		keyCalls(),
		limitCalls(),
		priorityCalls(),
		schedCalls(), schedAttrCalls(),
		systemCalls(),

		// Clocks and timers.
		clockCalls(), adjtimexCalls(),
		timerCalls(),

		// Sockets.
		socketCalls(s),
		socketSendCalls(),
		socketReceiveCalls(),
	}
}

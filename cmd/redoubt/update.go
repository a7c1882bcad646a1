package main

import (
	"errors"
	"strconv"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/spf13/cobra"

	"github.com/redoubt-sandbox/redoubt/sandbox/oci"
)

func (c *cli) update() *cobra.Command {
	var file string
	changes := &specs.LinuxResources{Memory: &specs.LinuxMemory{}, CPU: &specs.LinuxCPU{}, Pids: &specs.LinuxPids{}, BlockIO: &specs.LinuxBlockIO{}}
	command := &cobra.Command{
		Use:   "update ID",
		Short: "Change a container's limits",
		Example: `  redoubt update --memory 512M --pids-limit 100 web
  redoubt update --resources limits.json web`,
		Args: oneID,
		RunE: func(_ *cobra.Command, args []string) (err error) {
			if file != "" {
				if changes, err = oci.ReadResources(file); err != nil {
					return err
				}
			}
			return c.runtime.Update(args[0], changes)
		},
	}
	flags, memory, cpu := command.Flags(), changes.Memory, changes.CPU
	flags.StringVarP(&file, "resources", "r", "", "`file` with the JSON of linux.resources, or - for standard input; other flags are then ignored")
	flags.Func("memory", "limit on memory, in `bytes`, or -1", size(&memory.Limit))
	flags.Func("memory-reservation", "soft limit on memory, in `bytes`", size(&memory.Reservation))
	flags.Func("memory-swap", "limit on memory and swap together, in `bytes`, or -1", size(&memory.Swap))
	flags.Int64Var(&changes.Pids.Limit, "pids-limit", 0, "limit on the `number` of the guest's tasks, or -1")
	flags.Func("cpu-quota", "`microseconds` that it may run in each period, or -1", number(&cpu.Quota))
	flags.Func("cpu-period", "length of that period, in `microseconds`", number(&cpu.Period))
	flags.Func("cpu-burst", "`microseconds` of unused quota that it may save up", number(&cpu.Burst))
	flags.Func("cpu-share", "`weight` against other containers", number(&cpu.Shares))
	flags.Func("cpu-idle", "`1` to run only when others do not, or 0", number(&cpu.Idle))
	flags.Func("cpu-rt-runtime", "`microseconds` of real-time running in each period", number(&cpu.RealtimeRuntime))
	flags.Func("cpu-rt-period", "length of that period, in `microseconds`", number(&cpu.RealtimePeriod))
	flags.StringVar(&cpu.Cpus, "cpuset-cpus", "", "`list` of processors")
	flags.StringVar(&cpu.Mems, "cpuset-mems", "", "`list` of memory nodes")
	flags.Func("blkio-weight", "`weight` for block I/O, from 10 to 1000", number(&changes.BlockIO.Weight))
	return command
}

func size(field **int64) func(string) error {
	return func(text string) error {
		n, err := oci.ParseBytes(text)
		*field = &n
		return err
	}
}

func number[T int64 | uint64 | uint16](field **T) func(string) error {
	return func(text string) error {
		n, err := strconv.ParseInt(text, 10, 64)
		if *field = new(T(n)); err != nil || int64(**field) != n || n < 0 != (**field < 0) {
			return errors.New("it is not a number in range")
		}
		return nil
	}
}

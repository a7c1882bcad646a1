package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// foreignFlags are flags of runsc or runc that Redoubt does not act on, and treats alike.
type foreignFlags struct {
	// commands have the flags. With none they are global.
	commands string

	// names end in "=" if they take a value.
	names string

	// refusal, if not empty, says why they cannot be ignored. They are then accepted
	// only as false, or with one of the harmless values.
	refusal, harmless string

	// silent ones ask for what is so anyway.
	silent bool
}

// foreign has the rows of a table in docs/oci.md.
var foreign = []foreignFlags{
	{names: `app-huge-pages buffer-pooling cgroupfs cpu-num-from-quota dcache= directfs fuse gso gvisor-gro host-settings= kvm-use-cpu-nums lisafs
		net-disconnect-ok network-processors-per-channel= num-network-channels= platform_device_path= qdisc= restore-spec-validation=
		rx-checksum-offload save-restore-netstack software-gso tx-checksum-offload vfs2 watchdog-action= EXPERIMENTAL-xdp= EXPERIMENTAL-xdp-need-wakeup
		allow-flag-override allow-rootfs-tar-annotation allow-packet-socket-write gvisor-marker-file iouring net-raw
		nvproxy-allowed-driver-capabilities= nvproxy-driver-version= criu=`},
	{names: `alsologtostderr coverage-fd= coverage-report= debug-command= debug-log-fd= debug-to-user-log final-metrics-log= log-fd= log-packets
		metric-server= panic-log-fd= panic-signal= pcap-log= profile profile-block= profile-cpu= profile-gc-interval= profile-heap= profile-mutex=
		profiling-metrics= profiling-metrics-log= profiling-metrics-rate-us= ref-leak-mode= strace-event strace-log-size= strace-syscalls= traceback=`},
	{names: "allow-suid oci-seccomp"},
	{names: "overlay", refusal: "use --overlay2=all:memory"},
	{names: "fsgofer-host-uds", refusal: "use --host-uds=all"},
	{names: "host-fifo=", harmless: "none", refusal: "the host's FIFOs cannot be shared"},
	{names: "fdlimit=", harmless: "-1", refusal: "set the runtime's own limit on open files"},
	{names: "nvproxy nvproxy-docker tpuproxy", refusal: "the host's devices cannot be shared"},
	{names: "enable-core-tags", refusal: "a sandbox may share a core with other processes"},
	{names: "pause-external-networking", refusal: "the network would be open from the start"},
	{names: "reproduce-nat reproduce-nftables", refusal: "the sandbox has no firewall to copy rules into"},
	{names: "pod-init-config=", refusal: "its steps would not be taken"},
	{names: `TESTONLY-afs-syscall-panic TESTONLY-autosave-image-path= TESTONLY-autosave-resume TESTONLY-nftables TESTONLY-test-name-env=
		TESTONLY-unsafe-nonroot`, refusal: "it is for runsc's own tests"},
	{commands: "create run", names: "no-pivot no-new-keyring no-subreaper", silent: true},
	{commands: "run exec", names: "exec-fd=", harmless: "-1", refusal: "name a program in the container"},
	{commands: "exec", names: "apparmor= process-label=", harmless: "unconfined", refusal: "a guest is under no security module"},
	{commands: "exec", names: "cgroup=", harmless: "/", refusal: "a container has no cgroups beneath its own"},
	{commands: "exec", names: "ignore-paused", refusal: "resume the container first"},
	{commands: "wait", names: "checkpoint restore", refusal: "there are no checkpoints yet"},
	{commands: "update", names: "l3-cache-schema= mem-bw-schema=", refusal: "Intel RDT is not used"},
	{commands: "spec", names: "tpu", refusal: "the host's devices cannot be shared"},
}

// A foreignValue is what was given for one of them.
type foreignValue struct {
	*foreignFlags
	text string
}

func (v *foreignValue) String() string { return v.text }
func (v *foreignValue) Type() string   { return "string" }

func (v *foreignValue) Set(text string) error {
	v.text = text
	return nil
}

func addForeignFlags(root *cobra.Command) {
	for i := range foreign {
		f := &foreign[i]
		if f.commands == "" {
			f.addTo(root.PersistentFlags())
			continue
		}
		commands := strings.Fields(f.commands)
		for _, command := range root.Commands() {
			if slices.Contains(commands, command.Name()) {
				f.addTo(command.Flags())
			}
		}
	}
}

func (f *foreignFlags) addTo(flags *pflag.FlagSet) {
	for name := range strings.FieldsSeq(f.names) {
		flag := &pflag.Flag{Name: strings.TrimSuffix(name, "="), Value: &foreignValue{foreignFlags: f}, Hidden: true}
		if flag.Name == name {
			flag.NoOptDefVal = "true"
		}
		flags.AddFlag(flag)
	}
}

// checkForeign refuses flags that were given and cannot be ignored. Engines pass the
// others to every command, so only those that start a sandbox name them.
func (c *cli) checkForeign(command *cobra.Command) (err error) {
	var ignored []string
	command.Flags().Visit(func(flag *pflag.Flag) {
		switch v, ok := flag.Value.(*foreignValue); {
		case !ok || v.silent:
		case v.refusal == "":
			ignored = append(ignored, "--"+flag.Name)
		case v.text != "" && v.text != v.harmless && (flag.NoOptDefVal == "" || !isFalse(v.text)):
			err = fmt.Errorf("--%s is not supported, and not safe to ignore: %s", flag.Name, v.refusal)
		}
	})
	if name := command.Name(); err == nil && ignored != nil && (name == "create" || name == "run" || name == "do") {
		c.runtime.Warn("these flags of runsc or runc have no effect: " + strings.Join(ignored, ", "))
	}
	return err
}

func isFalse(text string) bool {
	value, err := strconv.ParseBool(text)
	return err == nil && !value
}

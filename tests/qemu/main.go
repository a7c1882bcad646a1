// Command qemu runs a command as root under a Debian kernel in QEMU, and exits
// with its status. It is for what the host may lack: cgroup v2, systemd, standard
// KVM, another kernel version, or a capability.
//
// The guest sees the host's files at their own paths, beneath a layer in memory
// that takes its writes. It has no network device. The processor is emulated, so
// QEMU needs no privilege, and the guest's timings mean nothing.
//
//	go run ./tests/qemu [flags] command [argument...]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

var (
	kernelPackage = flag.String("kernel", "linux-image-amd64", "the Debian `package` of the kernel, which must have 9p: cloud kernels do not")
	cache         = flag.String("cache", "/var/tmp/redoubt-kernels", "the `folder` in which kernels are unpacked")
	systemd       = flag.Bool("systemd", false, "boot the host's systemd, and run the command as its only service")
	parameters    = flag.String("append", "", "more kernel `parameters`, such as kvm-amd.npt=0")
	processors    = flag.Int("smp", 2, "the `number` of processors")
	parallel      = flag.Bool("parallel", false, "give each processor a host thread, which finds more races, but can hang QEMU 7.2")
	memory        = flag.String("memory", "4G", "the `size` of memory")
	timeout       = flag.Duration("timeout", 30*time.Minute, "how long the guest may run")
)

func main() {
	flag.Parse()
	status, err := run(flag.Args())
	if err != nil {
		fmt.Fprintln(os.Stderr, "qemu:", err)
		status = 125
	}
	os.Exit(status)
}

func run(command []string) (status int, err error) {
	if len(command) == 0 {
		return 0, errors.New("name a command to run; -help lists the flags")
	}
	for tool, debian := range map[string]string{"qemu-system-x86_64": "qemu-system-x86", "busybox": "busybox-static", "depmod": "kmod", "cpio": "cpio"} {
		if _, err := exec.LookPath(tool); err != nil {
			return 0, fmt.Errorf("%s is missing: apt-get install %s", tool, debian)
		}
	}
	k, err := findKernel(*kernelPackage, *cache)
	if err != nil {
		return 0, err
	}
	folder, err := os.MkdirTemp("", "redoubt-qemu-")
	if err != nil {
		return 0, err
	}
	defer func() { _ = os.RemoveAll(folder) }()
	initrd, console, result := filepath.Join(folder, "initrd"), filepath.Join(folder, "console"), filepath.Join(folder, "status")
	if err := writeInitrd(initrd, k, command); err != nil {
		return 0, err
	}

	threads := "single"
	if *parallel {
		threads = "multi"
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, *timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, "qemu-system-x86_64", "-accel", "tcg,thread="+threads, "-cpu", "max", "-smp", strconv.Itoa(*processors), "-m", *memory,
		"-nodefaults", "-nic", "none", "-display", "none", "-no-reboot",
		"-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap",
		// The serial ports carry the kernel's messages, the command's output, and its status.
		"-serial", "file:"+console, "-serial", "stdio", "-serial", "file:"+result,
		// The engines refuse a kernel with AppArmor unless the host has its tools.
		"-kernel", k.image(), "-initrd", initrd, "-append", "console=ttyS0 panic=-1 mitigations=off apparmor=0 "+*parameters)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	err = cmd.Run()
	text, _ := os.ReadFile(result)
	if status, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil {
		return status, nil
	}
	messages, _ := os.ReadFile(console)
	return 0, errors.Join(errors.New("the command did not finish"), ctx.Err(), err, fmt.Errorf("the console ends:\n%s", messages[max(0, len(messages)-4096):]))
}

// shell runs a script in a folder, with arguments, and returns its output.
func shell(folder, script string, args ...string) (string, error) {
	cmd := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...)
	cmd.Dir, cmd.Stderr = folder, os.Stderr
	out, err := cmd.Output()
	return strings.TrimSpace(string(out)), err
}

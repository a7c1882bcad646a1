package harness

import (
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"slices"

	"golang.org/x/sys/unix"
)

// Platforms are the values of --platform that every behaviour is tested on. Main may add kvm.
var Platforms = []string{"systrap", "ptrace"}

const kvmDevice = "/dev/kvm"

// A KVMUse says when a package's tests run on kvm too. Under a software hypervisor
// they are slow there.
type KVMUse int

// The flag -kvm makes each of these KVMAlways.
const (
	KVMOnRequest KVMUse = iota
	KVMWithoutCgo
	KVMAlways
)

var kvmRequested = flag.Bool("kvm", false, "run on the kvm platform too")

// apply leaves kvm out where it cannot run, except in CI or on request.
func (use KVMUse) apply() {
	switch {
	case *kvmRequested:
	case use == KVMOnRequest, use == KVMWithoutCgo && hasCgo():
		return
	case os.Getenv("CI") == "" && unix.Access(kvmDevice, unix.W_OK) != nil:
		fmt.Fprintln(os.Stderr, "The kvm platform is not tested, for want of", kvmDevice)
		return
	}
	Platforms = append(Platforms, "kvm")
}

func hasCgo() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "CGO_ENABLED", Value: "1"})
}

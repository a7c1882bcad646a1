package bundle

import (
	"fmt"
	"os"
	"reflect"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// unsupported names the settings that a sandbox cannot honour.
func unsupported(spec *specs.Spec) []string {
	var names []string
	refuse := func(name string, set bool) {
		if set {
			names = append(names, name)
		}
	}
	process, linux := spec.Process, spec.Linux
	refuse("hooks", isSet(reflect.ValueOf(spec.Hooks)))
	refuse("process.apparmorProfile", process.ApparmorProfile != "" && process.ApparmorProfile != "unconfined")
	refuse("process.selinuxLabel", process.SelinuxLabel != "")
	refuse("process.scheduler", process.Scheduler != nil)
	refuse("process.ioPriority", process.IOPriority != nil)
	refuse("linux.seccomp", linux.Seccomp != nil)
	refuse("linux.sysctl", len(linux.Sysctl) > 0)
	refuse("linux.devices", len(linux.Devices) > 0)
	refuse("linux.cgroupsPath", linux.CgroupsPath != "")
	refuse("linux.mountLabel", linux.MountLabel != "")
	refuse("linux.intelRdt", linux.IntelRdt != nil)
	refuse("linux.timeOffsets", len(linux.TimeOffsets) > 0)
	refuse("linux.personality", linux.Personality != nil && linux.Personality.Domain != specs.PerLinux)
	refuse("linux.uidMappings", !rootless(linux.UIDMappings, os.Geteuid()))
	refuse("linux.gidMappings", !rootless(linux.GIDMappings, os.Getegid()))
	if linux.Resources != nil {
		resources := *linux.Resources
		resources.Devices = nil // The guest can reach no host device, whatever the rules allow.
		for field, value := range reflect.ValueOf(resources).Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			refuse("linux.resources."+name, isSet(value))
		}
	}
	for i, ns := range linux.Namespaces {
		refuse(fmt.Sprintf("linux.namespaces[%d].path", i), ns.Path != "")
	}
	for i, m := range spec.Mounts {
		refuse(fmt.Sprintf("mounts[%d].uidMappings", i), len(m.UIDMappings) > 0)
		refuse(fmt.Sprintf("mounts[%d].gidMappings", i), len(m.GIDMappings) > 0)
	}
	return names
}

// rootless reports whether mappings asks for no more than every sandbox has:
// that the user who starts it is its root.
func rootless(mappings []specs.LinuxIDMapping, id int) bool {
	return len(mappings) == 0 || len(mappings) == 1 && mappings[0] == specs.LinuxIDMapping{HostID: uint32(id), Size: 1}
}

// isSet reports whether a part of a spec holds anything but empty objects,
// empty lists and zeros, which is how engines write "no limit".
func isSet(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.Pointer:
		return !v.IsNil() && isSet(v.Elem())
	case reflect.Slice, reflect.Map:
		return v.Len() > 0
	case reflect.Struct:
		for _, field := range v.Fields() {
			if isSet(field) {
				return true
			}
		}
		return false
	}
	return !v.IsZero()
}

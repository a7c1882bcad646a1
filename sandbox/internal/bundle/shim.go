package bundle

import (
	"path"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// PodTypeAnnotation is on every container of a pod of containerd's.
const PodTypeAnnotation = "io.kubernetes.cri.container-type"

// restorePodVolumes undoes an edit of gVisor's shim. It relabels the bind mounts of
// a pod's volumes in memory, /dev/shm among them, as tmpfs, and leaves their sources.
// A tmpfs is each container's own here, so they would no longer be shared.
// containerd itself never gives a tmpfs a path as its source.
func restorePodVolumes(spec *specs.Spec) {
	if spec.Annotations[PodTypeAnnotation] == "" {
		return
	}
	for i, m := range spec.Mounts {
		if m.Type == "tmpfs" && path.IsAbs(m.Source) {
			spec.Mounts[i].Type = "bind"
		}
	}
}

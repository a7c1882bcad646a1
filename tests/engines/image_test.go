package engines

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// image holds BusyBox and testdata/probe.c. Its name is of no registry, and its command waits for a signal.
const image = "localhost/busybox:test"

func imageRoot() string    { return filepath.Join(scratch, "image") }
func imageArchive() string { return filepath.Join(scratch, "image.tar") }

// writeImage packs imageRoot as `docker save` would, which every engine can load.
func writeImage() error {
	layer, err := exec.Command("tar", "-C", imageRoot(), "-c", ".").Output()
	if err != nil {
		return fmt.Errorf("pack the image: %w", err)
	}
	config := fmt.Appendf(nil, `{"architecture": "amd64", "os": "linux", "config": {"Env": ["PATH=/bin"], "Cmd": ["probe", "idle"]},
		"rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]}}`, sha256.Sum256(layer))
	manifest := fmt.Appendf(nil, `[{"Config": "config.json", "RepoTags": [%q], "Layers": ["layer.tar"]}]`, image)

	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for name, data := range map[string][]byte{"layer.tar": layer, "config.json": config, "manifest.json": manifest} {
		if err := w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(data))}); err != nil {
			return err
		}
		if _, err := w.Write(data); err != nil {
			return err
		}
	}
	if err := w.Close(); err != nil {
		return err
	}
	return os.WriteFile(imageArchive(), archive.Bytes(), 0o644)
}

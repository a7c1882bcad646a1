package main

import (
	"embed"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

//go:embed guest
var guestFiles embed.FS

// writeInitrd packs the files in guest/ with BusyBox, the modules that mount the
// host's files, and the script "command".
func writeInitrd(path string, k kernel, command []string) error {
	tree := path + ".d"
	files, _ := fs.Sub(guestFiles, "guest")
	if err := os.CopyFS(tree, files); err != nil {
		return err
	}
	here, err := os.Getwd()
	if err != nil {
		return err
	}
	environment := []string{"env", "-i"}
	for _, name := range []string{"PATH", "HOME", "CI"} {
		environment = append(environment, name+"="+os.Getenv(name))
	}
	for name, text := range map[string]string{
		"command":  fmt.Sprintf("cd %s && exec %s %s\n", quote(here), quote(environment...), quote(command...)),
		"settings": fmt.Sprintf("modules=%s systemd=%t\n", quote(filepath.Join(k.root, "lib/modules")), *systemd),
	} {
		if err := os.WriteFile(filepath.Join(tree, name), []byte(text), 0o644); err != nil {
			return err
		}
	}
	_, err = shell(tree, `
		chmod +x init run
		cp "$(command -v busybox)" busybox
		for module in $(modprobe -d "$1" -S "$2" --show-depends -a virtio_pci 9pnet_virtio 9p overlay | awk '$1 == "insmod" && !seen[$2]++ {print $2}'); do
			cp "$module" .
			basename "$module"
		done >modules
		find . | cpio --quiet -o -H newc -R 0:0 >"$3"`, k.root, k.release, path)
	if err != nil {
		return fmt.Errorf("pack the initial files: %w", err)
	}
	return nil
}

func quote(words ...string) string {
	var quoted []string
	for _, word := range words {
		quoted = append(quoted, "'"+strings.ReplaceAll(word, "'", `'\''`)+"'")
	}
	return strings.Join(quoted, " ")
}

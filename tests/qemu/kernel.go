package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// A kernel is a Debian package that has been unpacked, not installed.
type kernel struct{ root, release string }

func (k kernel) image() string { return filepath.Join(k.root, "boot", "vmlinuz-"+k.release) }

// findKernel downloads a package into the cache, unless it is there.
func findKernel(name, cache string) (kernel, error) {
	root, err := filepath.Abs(filepath.Join(cache, name))
	if err != nil {
		return kernel{}, err
	}
	if _, err := os.Stat(root); err != nil {
		if err := download(name, root); err != nil {
			return kernel{}, fmt.Errorf("get the kernel %s: %w; apt-get update may help", name, err)
		}
	}
	images, _ := filepath.Glob(filepath.Join(root, "boot", "vmlinuz-*"))
	if len(images) != 1 {
		return kernel{}, fmt.Errorf("%s holds %d kernels, not one; remove it", root, len(images))
	}
	return kernel{root, strings.TrimPrefix(filepath.Base(images[0]), "vmlinuz-")}, nil
}

func download(name, root string) error {
	if err := os.MkdirAll(filepath.Dir(root), 0o755); err != nil {
		return err
	}
	partial, err := os.MkdirTemp(filepath.Dir(root), "partial-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(partial) }()
	// A name without a version is of a package that only depends on the real one.
	_, err = shell(partial, `
		real=$(apt-cache depends "$1" | sed -n 's/.*Depends: \(linux-image-.*\)/\1/p')
		apt-get -qq -o APT::Sandbox::User="$(id -un)" download "${real:-$1}"
		dpkg-deb -x ./*.deb root
		[ -e root/lib ] || ln -s usr/lib root/lib
		depmod -b root "$(ls root/lib/modules)"
		mv -T root "$2"`, name, root)
	return err
}

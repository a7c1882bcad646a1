package hostview

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/gofer/inventory"
	"github.com/redoubt-sandbox/redoubt/internal/escape"
	"github.com/redoubt-sandbox/redoubt/policy"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/image"
	"github.com/redoubt-sandbox/redoubt/sentry/auth"
)

// An image's programs need all that is in vitalTrees, and vitalFolders themselves.
const (
	vitalTrees   = "/etc /bin /sbin /lib /lib32 /lib64 /libx32 /usr/bin /usr/sbin /usr/lib /usr/lib64 /usr/libexec /usr/local/bin /usr/local/sbin /usr/local/lib /nix/store"
	vitalFolders = "/usr/share /var/lib /opt"
)

// rootBundles are where distributions keep the certificate authorities that they trust.
const rootBundles = "/etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/ca-bundle.pem /etc/ssl/cert.pem"

// maxImageFile bounds what is read of an image's accounts and authorities.
const maxImageFile = 2 << 20

// An ImageRequest is what the caller puts in place of an image's own settings.
type ImageRequest struct {
	// Args, unless there are none, replace the image's Cmd.
	Args []string

	// Entrypoint, unless it is nil, replaces the image's and drops its Cmd. It may be empty.
	Entrypoint *string

	// User, unless it is empty, is USER[:GROUP], each a name or a number.
	User string

	// Idle asks for no program.
	Idle bool
}

// FromImage describes a sandbox whose root is an image, which must stay open. dir is
// the host's current folder, and has no symlinks.
func FromImage(img *image.Image, r ImageRequest, dir string, files policy.Files) (*View, error) {
	v := newView(dir, files)
	v.image = &imageFiles{img}
	process, err := v.image.process(r)
	if err != nil {
		return nil, errors.New(escape.Line(fmt.Sprintf("image %s: %v", img.Name, err)))
	}
	v.Files.Exports = []gofer.Export{{HostPath: img.Root, ReadOnly: true, Inventory: img.InventoryPath}}
	v.Config.Root = boot.Mount{Kind: boot.Bind, Path: "/", ThrowAway: true, Installed: true}
	v.standIn.Guest = gofer.Owner{UID: uint32(process.Credentials.RealUID), GID: uint32(process.Credentials.RealGID)}
	v.addHostname()
	if at := v.image.find("/tmp"); at.absent() && at.real == "/tmp" {
		v.add("/tmp", unix.S_IFDIR|0o1777, "")
	}
	if err := v.checkAdditions(files); err != nil {
		return nil, err
	}
	start, err := v.addPaths(files)
	if err != nil {
		return nil, err
	} else if process.Dir == "" {
		process.Dir = start
	}
	v.Config.Process = process
	v.clearTheWay()
	return v, nil
}

// imageFiles answers for an image's files as the guest will find them.
type imageFiles struct{ *image.Image }

// An imagePath is what a path leads to in an image. Its Mode is 0 if that is nothing.
type imagePath struct {
	inventory.Entry
	real string
	err  error
}

func (p imagePath) absent() bool { return p.err == unix.ENOENT }
func (p imagePath) isDir() bool  { return p.Mode&unix.S_IFMT == unix.S_IFDIR }

// find follows symlinks within the image.
func (f *imageFiles) find(path string) (p imagePath) {
	if p.real, _, p.err = resolveIn(f.Root, path); p.err == nil {
		p.Entry, _ = f.Inventory.Find(p.real[1:])
	}
	return p
}

// read returns a regular file whole, or nothing.
func (f *imageFiles) read(path string) (text, real string, err error) {
	p := f.find(path)
	if p.Mode&unix.S_IFMT != unix.S_IFREG {
		return "", "", nil
	}
	file, err := os.OpenFile(f.Root+p.real, os.O_RDONLY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return "", "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxImageFile+1))
	if len(data) > maxImageFile {
		return "", "", fmt.Errorf("its %s is larger than %d MiB", path, maxImageFile>>20)
	}
	return string(data), p.real, err
}

// hasFiles reports whether a path leads to a folder that is not empty.
func (f *imageFiles) hasFiles(p imagePath) bool {
	if !p.isDir() {
		return false
	}
	dir, err := os.Open(f.Root + p.real)
	if err != nil {
		return false
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(1)
	return len(names) != 0
}

// obstacle is why a host path cannot be mounted at its own place in the image, or "".
func (f *imageFiles) obstacle(path string, isDir bool) string {
	switch p := f.find(path); {
	case p.real == "/" || isKernels(p.real):
		return "in the image that path leads to " + escape.Line(p.real)
	case p.absent():
	case p.err != nil:
		return "in the image that path cannot be followed: " + p.err.Error()
	case isDir && !p.isDir():
		return "the image has a file there"
	case !isDir && p.isDir():
		return "the image has a folder there"
	}
	return ""
}

// objection is why the current folder, which nobody named, is not shown, or "".
func (f *imageFiles) objection(dir string) string {
	if obstacle := f.obstacle(dir, true); obstacle != "" {
		return obstacle
	}
	p := f.find(dir)
	encloses := func(vital string) bool { return policy.Within(vital, p.real) }
	vital := withinAny(p.real, strings.Fields(vitalTrees)) || slices.ContainsFunc(strings.Fields(vitalTrees+" "+vitalFolders), encloses)
	if vital && f.hasFiles(p) {
		return "it would cover the image's own system; run from a project's folder"
	}
	return ""
}

// checkAdditions refuses a path of --read or --write that has no place in the image.
func (v *View) checkAdditions(files policy.Files) error {
	for _, typed := range slices.Concat(files.Read, files.Write) {
		if real, _, _ := resolve(typed); real == "/" {
			return fmt.Errorf("%s cannot be shared with an image, which is the root itself; name the folders that you need", typed)
		}
	}
	wanted, _, err := v.additions(files)
	for i, a := range wanted {
		if a.fileType == 0 || slices.ContainsFunc(wanted[:i], func(outer addition) bool { return policy.Within(a.real, outer.real) }) ||
			a.real != v.Dir && v.showsDir(a.real) {
			continue // The image has no say in what is there.
		} else if obstacle := v.image.obstacle(a.real, a.fileType == unix.S_IFDIR); obstacle != "" {
			return fmt.Errorf("%v: %s", a, obstacle)
		}
	}
	return err
}

// addFolderToImage is addCurrentFolder where the root is an image. It reports whether
// it has settled the matter.
func (v *View) addFolderToImage() (start string, settled bool) {
	if v.Dir == "/" || isKernels(v.Dir) || v.enclosing(v.Dir) != nil {
		return "", false
	}
	p, objection := v.image.find(v.Dir), v.objection()
	switch {
	case objection == "" && v.image.hasFiles(p):
		v.Notices = append(v.Notices, fmt.Sprintf("the current folder covers the image's own files in %s", v.Dir))
		return "", false
	case objection == "", p.absent() && !isKernels(p.real):
		return "", false
	}
	// An empty folder in its place would take away what the image has there.
	if v.withholds(v.Dir, objection); p.isDir() {
		return v.Dir, true
	}
	return "/", true
}

// clearTheWay gives the image's user those of its folders, such as /root, that would
// keep that user from the host's folders beneath.
func (v *View) clearTheWay() {
	creds := &v.Config.Process.Credentials
	if creds.RealUID == 0 {
		return
	}
	mounts := v.Config.Added
	if v.Config.Workspace != nil {
		mounts = append(slices.Clone(mounts), *v.Config.Workspace)
	}
	for _, m := range mounts {
		for parent := filepath.Dir(m.Path); parent != "/"; parent = filepath.Dir(parent) {
			for p := v.image.find(parent); p.real != "/"; p = v.image.find(filepath.Dir(p.real)) {
				given := func(n boot.Node) bool { return n.Path == p.real }
				if p.isDir() && !maySearch(creds, p.Entry) && !slices.ContainsFunc(v.Config.Nodes, given) {
					v.addOwned(p.real, 0o755)
				}
			}
		}
	}
}

func maySearch(creds *auth.Credentials, dir inventory.Entry) bool {
	switch {
	case creds.RealUID == auth.UID(dir.UID):
		return dir.Mode&unix.S_IXUSR != 0
	case slices.Contains(creds.Groups, auth.GID(dir.GID)):
		return dir.Mode&unix.S_IXGRP != 0
	}
	return dir.Mode&unix.S_IXOTH != 0
}

// NetworkFiles returns what an image needs in order to use a name server and to trust
// an authority, which may be empty. Without an image there are none.
func (v *View) NetworkFiles(nameServer, authority string) (nodes []boot.Node) {
	if v.image == nil {
		return nil
	}
	const mode = unix.S_IFREG | 0o644
	nodes = []boot.Node{{Path: "/etc/resolv.conf", Mode: mode, Data: "nameserver " + nameServer + "\n"}}
	if authority == "" {
		return nodes
	}
	// This is for programs that heed no variable, or are started with none.
	for path := range strings.FieldsSeq(rootBundles) {
		roots, real, _ := v.image.read(path)
		if real != "" && !slices.ContainsFunc(nodes, func(n boot.Node) bool { return n.Path == real }) {
			nodes = append(nodes, boot.Node{Path: real, Mode: mode, Data: authority + roots})
		}
	}
	return nodes
}

// Packaging makes the tarball and the .deb of the checkout that it is run in.
//
// Their bytes depend only on the commit, its tags and the Go release. So no tool of
// the host's writes any part of them, and nothing is taken from a file but its contents.
package main

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"net/mail"
	"os"
	"path/filepath"
	"strings"
)

// A .deb must name a maintainer. The top-level domain of this one is reserved, and reaches nobody.
const noMaintainer = "Redoubt project <nobody@redoubt.invalid>"

func main() {
	out := flag.String("o", "bin/dist", "`folder` for the packages")
	maintainer := flag.String("maintainer", noMaintainer, "the .deb's maintainer, as `NAME <ADDRESS>`")
	flag.Parse()
	if err := run(*out, *maintainer); err != nil {
		fmt.Fprintln(os.Stderr, "packaging:", err)
		os.Exit(1)
	}
}

func run(out, maintainer string) error {
	if who, err := mail.ParseAddress(maintainer); err != nil || who.Name == "" {
		return fmt.Errorf("the maintainer is %q; use NAME <ADDRESS>", maintainer)
	}
	scratch, err := os.MkdirTemp("", "redoubt-dist-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()

	r, err := build(scratch)
	if err != nil {
		return err
	}
	files, err := gather(r, scratch)
	if err != nil {
		return err
	}
	tarball, err := makeTarball(r, files)
	if err != nil {
		return err
	}
	deb, err := makeDeb(r, files, maintainer)
	if err != nil {
		return err
	}
	return publish(out, tarball, deb)
}

// publish writes packages, and last their checksums.
func publish(folder string, packages ...file) error {
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return err
	}
	var sums strings.Builder
	for _, p := range packages {
		if err := os.WriteFile(filepath.Join(folder, p.path), p.data, 0o666); err != nil {
			return err
		}
		fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(p.data), p.path)
	}
	fmt.Print(sums.String())
	return os.WriteFile(filepath.Join(folder, "SHA256SUMS"), []byte(sums.String()), 0o666)
}

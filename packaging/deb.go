package main

import (
	"bytes"
	"crypto/md5"
	"embed"
	"fmt"
	"path"
	"slices"
	"strings"
	"text/template"
	"time"
)

//go:embed debian
var debian embed.FS

// debFields fill in the templates in the folder debian.
type debFields struct {
	Version, Commit, Date, Maintainer string
	KiB                               int
}

// debianVersion keeps the order of Go's versions: a tilde sorts before the release,
// as Go's first hyphen does. Any other hyphen would begin a Debian revision.
func debianVersion(version string) string {
	return strings.ReplaceAll(strings.Replace(version, "-", "~", 1), "-", ".")
}

func makeDeb(r release, files []file, maintainer string) (file, error) {
	fields := debFields{Version: debianVersion(r.version), Commit: r.commit, Date: r.time.Format(time.RFC1123Z), Maintainer: maintainer}
	installed, err := debContents(files, fields)
	if err != nil {
		return file{}, err
	}
	control, err := debControl(installed, fields)
	if err != nil {
		return file{}, err
	}
	members := []file{{path: "debian-binary", data: []byte("2.0\n")}, {path: "control.tar.gz"}, {path: "data.tar.gz"}}
	for i, part := range [][]file{control, installed} {
		if members[i+1].data, err = tarGz("./", withFolders(part), r.time); err != nil {
			return file{}, err
		}
	}
	return file{path: "redoubt_" + fields.Version + "_amd64.deb", data: ar(members, r.time)}, nil
}

// debContents moves files to where Debian's policy has them, and adds what it asks for.
func debContents(files []file, fields debFields) (installed []file, err error) {
	changelog, err := fields.fill("changelog")
	if err != nil {
		return nil, err
	}
	overrides, err := fields.fill("lintian-overrides")
	if err != nil {
		return nil, err
	}
	for _, f := range slices.Concat(files, []file{
		{path: docFolder + "changelog.gz", data: compress(changelog)},
		{path: "share/lintian/overrides/redoubt", data: overrides},
	}) {
		switch {
		case f.path == zshCompletion:
			f.path = "share/zsh/vendor-completions/_redoubt"
		case strings.HasPrefix(f.path, manFolder):
			f.path, f.data = f.path+".gz", compress(f.data)
		case strings.HasPrefix(f.path, dataFolder):
			f.data = bytes.ReplaceAll(f.data, []byte("/usr/local/bin/redoubt"), []byte("/usr/bin/redoubt"))
		}
		f.path = "usr/" + f.path
		installed = append(installed, f)
	}
	slices.SortFunc(installed, byPath)
	return installed, nil
}

// debControl returns the files that dpkg itself reads.
func debControl(installed []file, fields debFields) ([]file, error) {
	sums := file{path: "md5sums"}
	for _, f := range installed {
		sums.data = fmt.Appendf(sums.data, "%x  %s\n", md5.Sum(f.data), f.path)
		fields.KiB += (len(f.data) + 1023) / 1024
	}
	control := []file{sums}
	for _, name := range []string{"control", "triggers", "postinst", "prerm", "postrm"} {
		data, err := fields.fill(name)
		if err != nil {
			return nil, err
		}
		control = append(control, file{path: name, data: data, executable: bytes.HasPrefix(data, []byte("#!"))})
	}
	return control, nil
}

func (fields debFields) fill(name string) ([]byte, error) {
	form, err := template.ParseFS(debian, "debian/"+name)
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	err = form.Execute(&text, fields)
	return text.Bytes(), err
}

// withFolders adds the folders above files, since dpkg makes only those that are listed.
func withFolders(files []file) []file {
	all := append([]file{{path: ""}}, files...)
	listed := map[string]bool{".": true}
	for _, f := range files {
		for folder := path.Dir(f.path); !listed[folder]; folder = path.Dir(folder) {
			listed[folder] = true
			all = append(all, file{path: folder + "/"})
		}
	}
	return all
}

// ar writes the outer archive, as deb(5) describes it.
func ar(members []file, modified time.Time) []byte {
	archive := []byte("!<arch>\n")
	for _, m := range members {
		const owner, group, mode = 0, 0, 0o100644
		archive = fmt.Appendf(archive, "%-16s%-12d%-6d%-6d%-8o%-10d`\n%s", m.path, modified.Unix(), owner, group, mode, len(m.data), m.data)
		if len(m.data)%2 == 1 {
			archive = append(archive, '\n')
		}
	}
	return archive
}

package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A file is a member of an archive. It is a folder if its path ends in a slash.
type file struct {
	path       string
	data       []byte
	executable bool
}

func byPath(a, b file) int { return strings.Compare(a.path, b.path) }

// makeTarball lists no folders, so that unpacking it over /usr/local leaves the modes
// and the symbolic links of those that are there.
func makeTarball(r release, files []file) (file, error) {
	name := "redoubt_" + r.version + "_linux_amd64"
	data, err := tarGz(name+"/", files, r.time)
	return file{path: name + ".tar.gz", data: data}, err
}

// tarGz archives files beneath a prefix, in order of path, all root's and all of one time.
func tarGz(prefix string, files []file, modified time.Time) ([]byte, error) {
	var buffer bytes.Buffer
	archive := tar.NewWriter(&buffer)
	files = slices.SortedFunc(slices.Values(files), byPath)
	for i, f := range files {
		if i > 0 && f.path == files[i-1].path {
			return nil, fmt.Errorf("two files would be installed as %s", f.path)
		}
		header := &tar.Header{
			Name: prefix + f.path, Typeflag: tar.TypeReg, Mode: 0o644, Size: int64(len(f.data)),
			Uname: "root", Gname: "root", ModTime: modified, Format: tar.FormatGNU, // dpkg refuses PAX
		}
		if strings.HasSuffix(header.Name, "/") {
			header.Typeflag, header.Mode = tar.TypeDir, 0o755
		} else if f.executable {
			header.Mode = 0o755
		}
		if err := archive.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := archive.Write(f.data); err != nil {
			return nil, err
		}
	}
	if err := archive.Close(); err != nil {
		return nil, err
	}
	return compress(buffer.Bytes()), nil
}

// compress is gzip -9n. With a valid level and a buffer, nothing can fail.
func compress(data []byte) []byte {
	var buffer bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&buffer, gzip.BestCompression)
	_, _ = writer.Write(data)
	_ = writer.Close()
	return buffer.Bytes()
}

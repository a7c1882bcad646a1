package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A component is Go or a module, of which the binary has some packages.
type component struct {
	root     string   // its folder
	packages []string // their folders
}

var (
	licenceName = regexp.MustCompile(`(?i)^((un)?licen[cs]e|copying)([-._].*)?$`)
	noticeName  = regexp.MustCompile(`(?i)^(notice|patents|copyright|authors)(\.(txt|md))?$`)
)

func thirdPartyNotices() ([]byte, error) {
	components, err := linkedComponents()
	if err != nil {
		return nil, err
	}
	return notices(components)
}

// linkedComponents are keyed by name and version. go.mod has more, for tests and other systems.
func linkedComponents() (map[string]component, error) {
	settings, err := output("go", "env", "GOVERSION", "GOROOT")
	if err != nil {
		return nil, err
	}
	goVersion, goRoot, _ := strings.Cut(strings.TrimSpace(string(settings)), "\n")
	list, err := output("go", "list", "-buildvcs=false", "-deps", "-json=Dir,Module", mainPackage)
	if err != nil {
		return nil, err
	}
	components := map[string]component{}
	for decoder := json.NewDecoder(bytes.NewReader(list)); decoder.More(); {
		var p struct {
			Dir    string
			Module *struct {
				Path, Version, Dir string
				Main               bool
			}
		}
		if err := decoder.Decode(&p); err != nil {
			return nil, fmt.Errorf("read the output of go list: %w", err)
		}
		name, root := "Go "+goVersion, goRoot
		if p.Module != nil {
			if p.Module.Main {
				continue
			}
			name, root = p.Module.Path+" "+p.Module.Version, p.Module.Dir
		}
		components[name] = component{root, append(components[name].packages, p.Dir)}
	}
	return components, nil
}

func notices(components map[string]component) ([]byte, error) {
	var text bytes.Buffer
	text.WriteString("The program redoubt includes the following works of others.\n")
	for _, name := range slices.Sorted(maps.Keys(components)) {
		c := components[name]
		paths, err := c.legalFiles()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		fmt.Fprintf(&text, "\n\n======== %s\n", name)
		for _, path := range paths {
			contents, err := os.ReadFile(filepath.Join(c.root, path))
			if err != nil {
				return nil, err
			}
			fmt.Fprintf(&text, "\n-------- %s\n\n%s\n", path, bytes.Trim(contents, "\n"))
		}
	}
	return text.Bytes(), nil
}

// legalFiles looks in each linked package and the folders above it, because code that
// a module has taken from elsewhere keeps a licence of its own.
func (c component) legalFiles() (paths []string, err error) {
	folders := map[string]bool{".": true}
	for _, folder := range c.packages {
		if folder, err = filepath.Rel(c.root, folder); err != nil {
			return nil, err
		}
		for ; !folders[folder]; folder = filepath.Dir(folder) {
			folders[folder] = true
		}
	}
	licensed := false
	for _, folder := range slices.Sorted(maps.Keys(folders)) {
		entries, err := os.ReadDir(filepath.Join(c.root, folder))
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			name := entry.Name()
			isLicence := licenceName.MatchString(name) && filepath.Ext(name) != ".go"
			if !entry.IsDir() && (isLicence || noticeName.MatchString(name)) {
				paths = append(paths, filepath.Join(folder, name))
				licensed = licensed || isLicence && folder == "."
			}
		}
	}
	if !licensed {
		return nil, fmt.Errorf("%s has no LICENSE or COPYING, so the binary may not be passed on", c.root)
	}
	return paths, nil
}

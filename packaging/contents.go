package main

import (
	_ "embed"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// Places beneath the prefix, which is /usr or /usr/local.
const (
	dataFolder    = "share/redoubt/"
	docFolder     = "share/doc/redoubt/"
	manFolder     = "share/man/man1/"
	zshCompletion = "share/zsh/site-functions/_redoubt"
)

//go:embed copyright
var copyright []byte

// gather returns what both packages install.
func gather(r release, scratch string) ([]file, error) {
	binary, err := os.ReadFile(r.binary)
	if err != nil {
		return nil, err
	}
	notices, err := thirdPartyNotices()
	if err != nil {
		return nil, err
	}
	files := []file{
		{path: "bin/redoubt", data: binary, executable: true},
		{path: docFolder + "copyright", data: copyright},
		{path: docFolder + "THIRD-PARTY-NOTICES", data: notices},
	}
	for shell, place := range map[string]string{
		"bash": "share/bash-completion/completions/redoubt",
		"fish": "share/fish/vendor_completions.d/redoubt.fish",
		"zsh":  zshCompletion,
	} {
		script, err := output(r.binary, "completion", shell)
		if err != nil {
			return nil, err
		}
		files = append(files, file{path: place, data: script})
	}
	for place, list := range map[string]func() ([]string, error){
		manFolder:  func() ([]string, error) { return manPages(r, scratch) },
		dataFolder: func() ([]string, error) { return tracked("deploy") },
		docFolder:  func() ([]string, error) { return tracked("docs") },
	} {
		sources, err := list()
		if err != nil {
			return nil, err
		}
		for _, source := range sources {
			data, err := os.ReadFile(source)
			if err != nil {
				return nil, err
			}
			files = append(files, file{path: place + path.Base(source), data: data})
		}
	}
	return files, nil
}

func manPages(r release, scratch string) ([]string, error) {
	if _, err := output(r.binary, "__manual", scratch); err != nil {
		return nil, err
	}
	return filepath.Glob(filepath.Join(scratch, "*.1"))
}

// tracked lists a folder without what an editor has left in it.
func tracked(folder string) ([]string, error) {
	list, err := output("git", "ls-files", "-z", folder)
	return strings.FieldsFunc(string(list), func(r rune) bool { return r == 0 }), err
}

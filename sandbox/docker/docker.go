// Package docker adds Redoubt to the runtimes in Docker's configuration, and removes it. It is
// not an API.
package docker

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// InstallOptions are the flags and arguments of `install`.
type InstallOptions struct {
	ConfigFile, Name string
	// Args are the flags with which Docker is to call this program.
	Args []string
	// Clobber replaces a runtime of that name, and a cgroup driver.
	Clobber      bool
	Experimental bool
	CgroupDriver string
}

// A jsonObject keeps the values that it is not asked about as they were.
type jsonObject map[string]json.RawMessage

func (o jsonObject) get(key string, value any) error {
	if text, ok := o[key]; ok && json.Unmarshal(text, value) != nil {
		return fmt.Errorf("%s has the wrong type", key)
	}
	return nil
}

// set takes strings, and structures of them, which always encode.
func (o jsonObject) set(key string, value any) { o[key], _ = json.Marshal(value) }

// Install adds this program to the runtimes in Docker's configuration.
func Install(o InstallOptions) error {
	path, err := os.Executable()
	if err != nil {
		return fmt.Errorf("find this program: %w", err)
	} else if o.Name == "" || o.Name == "runc" {
		return fmt.Errorf("a runtime of Docker's cannot be named %q", o.Name)
	} else if o.CgroupDriver != "" && o.CgroupDriver != "systemd" && o.CgroupDriver != "cgroupfs" {
		return fmt.Errorf("--cgroupdriver is %q; use systemd or cgroupfs", o.CgroupDriver)
	}
	return editDocker(o.ConfigFile, func(config, runtimes jsonObject) error {
		if _, taken := runtimes[o.Name]; !taken || o.Clobber {
			runtimes.set(o.Name, struct {
				Path string   `json:"path"`
				Args []string `json:"runtimeArgs,omitempty"`
			}{path, o.Args})
		}
		if o.Experimental {
			config.set("experimental", true)
		}
		if o.CgroupDriver == "" {
			return nil
		}
		const driver = "native.cgroupdriver="
		isDriver := func(option string) bool { return strings.HasPrefix(option, driver) }
		var options []string
		err := config.get("exec-opts", &options)
		if o.Clobber || !slices.ContainsFunc(options, isDriver) {
			config.set("exec-opts", append(slices.DeleteFunc(options, isDriver), driver+o.CgroupDriver))
		}
		return err
	})
}

// Uninstall removes a runtime from Docker's configuration.
func Uninstall(configFile, name string) error {
	return editDocker(configFile, func(config, runtimes jsonObject) error {
		var byDefault string
		if _, ok := runtimes[name]; !ok {
			return fmt.Errorf("it has no runtime named %s", name)
		} else if err := config.get("default-runtime", &byDefault); err != nil {
			return err
		} else if byDefault == name {
			return fmt.Errorf("%s is its default-runtime, without which Docker would not start; change that first", name)
		}
		delete(runtimes, name)
		return nil
	})
}

// editDocker replaces the file whole, and keeps the old one with a ~ after its name.
func editDocker(path string, edit func(config, runtimes jsonObject) error) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s is unchanged: %w", path, err)
		}
	}()
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	old, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	config, runtimes := jsonObject{}, jsonObject{}
	if len(bytes.TrimSpace(old)) > 0 {
		if err := json.Unmarshal(old, &config); err != nil || config == nil {
			return errors.Join(errors.New("it is not a JSON object"), err)
		}
	}
	if err := config.get("runtimes", &runtimes); err != nil {
		return err
	} else if runtimes == nil {
		runtimes = jsonObject{}
	}
	if err := edit(config, runtimes); err != nil {
		return err
	}
	config.set("runtimes", runtimes)
	text, err := json.MarshalIndent(config, "", "    ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	like, _ := os.Stat(path)
	if like != nil {
		if err := replaceFile(path+"~", old, like); err != nil {
			return err
		}
	}
	return replaceFile(path, append(text, '\n'), like)
}

// replaceFile gives the file the mode and the owner of like, if that is not nil.
func replaceFile(path string, text []byte, like fs.FileInfo) error {
	draft, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path))
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name()) //nolint:errcheck // It is gone if all went well.
	mode := fs.FileMode(0o644)
	if _, err = draft.Write(text); err == nil && like != nil {
		owner := like.Sys().(*syscall.Stat_t)
		mode, err = like.Mode(), draft.Chown(int(owner.Uid), int(owner.Gid))
	}
	if err := errors.Join(err, draft.Chmod(mode), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}

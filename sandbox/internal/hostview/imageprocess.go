package hostview

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/sentry/auth"
)

// terminalVariables are those of keptVariables that need no file, which an image may lack.
const terminalVariables = "TERM COLORTERM NO_COLOR"

// maxGroups is Linux's bound on a process's groups.
const maxGroups = 1 << 16

// process follows Docker's rules. It leaves Dir empty unless the image has one.
func (f *imageFiles) process(r ImageRequest) (p boot.Process, err error) {
	config := f.Config
	if p.Args = r.command(config.Entrypoint, config.Cmd); len(p.Args) == 0 && !r.Idle {
		return p, errors.New("it has no command of its own; name a program")
	}
	passwd, _, err := f.read("/etc/passwd")
	if err != nil {
		return p, err
	}
	group, _, err := f.read("/etc/group")
	if err != nil {
		return p, err
	}
	a, err := findAccount(cmp.Or(r.User, config.User), passwd, group)
	if err != nil {
		return p, err
	}
	p.Credentials, p.Umask, p.Env = credentials(a.uid, a.gid, a.groups), 0o022, environment(config.Env, a.home)
	if config.WorkingDir != "" {
		p.Dir = path.Join("/", config.WorkingDir)
	}
	if slices.ContainsFunc(slices.Concat(p.Args, p.Env, []string{p.Dir}), func(text string) bool { return strings.Contains(text, "\x00") }) {
		return p, errors.New("its command, a variable or its working folder holds a zero byte")
	}
	return p, nil
}

func (r ImageRequest) command(entrypoint, cmd []string) []string {
	if r.Idle {
		return nil
	} else if r.Entrypoint != nil {
		entrypoint, cmd = []string{*r.Entrypoint}, nil
	}
	if slices.Equal(entrypoint, []string{""}) {
		entrypoint = nil
	}
	if len(r.Args) != 0 {
		cmd = r.Args
	}
	return slices.Concat(entrypoint, cmd)
}

// environment lets the image's variables replace the defaults, and a later one an earlier.
func environment(own []string, home string) (env []string) {
	defaults := []string{"PATH=" + boot.StandardPath, "HOSTNAME=" + hostname, "HOME=" + home}
	for name := range strings.FieldsSeq(terminalVariables) {
		if value, ok := os.LookupEnv(name); ok {
			defaults = append(defaults, name+"="+value)
		}
	}
	places := map[string]int{}
	for _, variable := range slices.Concat(defaults, own) {
		name, _, ok := strings.Cut(variable, "=")
		if i, seen := places[name]; ok && seen {
			env[i] = variable
		} else if ok && name != "" {
			places[name], env = len(env), append(env, variable)
		}
	}
	return env
}

// An account is a user of an image.
type account struct {
	uid    auth.UID
	gid    auth.GID
	groups []auth.GID
	home   string
}

func parseID(text string) (id uint32, ok bool) {
	number, err := strconv.ParseUint(text, 10, 32)
	return uint32(number), err == nil && number != math.MaxUint32
}

// A row is a line of /etc/passwd or /etc/group. Both have a name first, and a number third.
type row struct {
	name   string
	id     uint32
	fields [7]string
}

func rows(file string) (all []row) {
	for line := range strings.Lines(file) {
		var r row
		copy(r.fields[:], strings.SplitN(strings.TrimSpace(line), ":", len(r.fields)))
		if id, ok := parseID(r.fields[2]); ok && !strings.HasPrefix(r.fields[0], "#") {
			r.name, r.id = r.fields[0], id
			all = append(all, r)
		}
	}
	return all
}

// lookUp takes a name or a number. A number needs no row.
func lookUp(all []row, wanted string) (r row, ok bool) {
	id, numeric := parseID(wanted)
	if i := slices.IndexFunc(all, func(r row) bool { return numeric && r.id == id || !numeric && r.name == wanted }); i >= 0 {
		return all[i], true
	}
	return row{id: id}, numeric
}

// findAccount takes USER[:GROUP]. Without a group, the user has those that list its name.
func findAccount(spec, passwd, group string) (a account, err error) {
	userName, groupName, _ := strings.Cut(spec, ":")
	if userName == "" {
		userName = "0"
	}
	u, ok := lookUp(rows(passwd), userName)
	if !ok && userName != "root" {
		return a, fmt.Errorf("its /etc/passwd has no user %q; give --user a name from there, or a number", userName)
	} else if !ok {
		u = row{}
	}
	groups := rows(group)
	gid, _ := parseID(u.fields[3])
	if groupName != "" {
		g, ok := lookUp(groups, groupName)
		if gid, groups = g.id, nil; !ok {
			return a, fmt.Errorf("its /etc/group has no group %q; give --user a name from there, or a number", groupName)
		}
	}
	a = account{uid: auth.UID(u.id), gid: auth.GID(gid), groups: []auth.GID{auth.GID(gid)}, home: cmp.Or(u.fields[5], "/")}
	for _, g := range groups {
		if u.name != "" && slices.Contains(strings.Split(g.fields[3], ","), u.name) && len(a.groups) < maxGroups {
			a.groups = append(a.groups, auth.GID(g.id))
		}
	}
	slices.Sort(a.groups)
	a.groups = slices.Compact(a.groups)
	return a, nil
}

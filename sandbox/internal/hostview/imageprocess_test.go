package hostview

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestAccountsAreFoundAsByDocker(t *testing.T) {
	const (
		passwd = "# comment:x:5:5\nroot:x:0:0::/root:/bin/sh\nbroken\napp:x:10:20::/home/app:/bin/sh\ntwin:x:10:21::/twin:\nshort:x:11\n"
		group  = "root:x:0:\nstaff:x:50:apple,app\nother:x:51:apple\nwheel:x:1:root"
	)
	for spec, want := range map[string]string{
		"":           "{0 0 [0 1] /root}",
		"app":        "{10 20 [20 50] /home/app}",
		"10":         "{10 20 [20 50] /home/app}",
		"twin":       "{10 21 [21] /twin}",
		"short":      "{11 0 [0] /}",
		"app:other":  "{10 51 [51] /home/app}",
		"app:7":      "{10 7 [7] /home/app}",
		":staff":     "{0 50 [50] /root}",
		"5":          "{5 0 [0] /}",
		"nemo":       `no user "nemo"`,
		"-1":         `no user "-1"`,
		"4294967295": `no user "4294967295"`,
		"app:nemo":   `no group "nemo"`,
	} {
		a, err := findAccount(spec, passwd, group)
		if got := fmt.Sprint(a); err == nil && got != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %s (%v), want %s", spec, got, err, want)
		}
	}
	if a, err := findAccount("root", "", ""); err != nil || fmt.Sprint(a) != "{0 0 [0] /}" {
		t.Errorf("root, in an image with no accounts: %v (%v)", a, err)
	}
}

func TestTheCommandIsMadeAsByDocker(t *testing.T) {
	for _, c := range []struct {
		request         ImageRequest
		entrypoint, cmd []string
		want            []string
	}{
		{ImageRequest{}, []string{"e"}, []string{"c"}, []string{"e", "c"}},
		{ImageRequest{}, []string{""}, []string{"c"}, []string{"c"}},
		{ImageRequest{Args: []string{"a"}}, []string{"e"}, []string{"c"}, []string{"e", "a"}},
		{ImageRequest{Entrypoint: new("x y")}, []string{"e"}, []string{"c"}, []string{"x y"}},
		{ImageRequest{Entrypoint: new(""), Args: []string{"a"}}, []string{"e"}, []string{"c"}, []string{"a"}},
		{ImageRequest{Idle: true}, []string{"e"}, []string{"c"}, nil},
	} {
		if got := c.request.command(c.entrypoint, c.cmd); !slices.Equal(got, c.want) {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestAnImagesVariablesReplaceTheDefaults(t *testing.T) {
	t.Setenv("TERM", "of-the-host")
	t.Setenv("LANG", "of-the-host")
	env := environment([]string{"PATH=/a", "A=1", "NOTHING", "A=2=3"}, "/home/app")
	env = slices.DeleteFunc(env, func(variable string) bool { return strings.Contains(variable, "COLOR") })
	if want := []string{"PATH=/a", "HOSTNAME=redoubt", "HOME=/home/app", "TERM=of-the-host", "A=2=3"}; !slices.Equal(env, want) {
		t.Errorf("got %q", env)
	}
}
